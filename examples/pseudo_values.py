"""Regression on pseudo-values: what hormone therapy adds to five years without a recurrence.

The data are the 686 women of the German Breast Cancer Study Group 2 trial, as lifelines ships
them. A pseudo-value stands in for a censored outcome, so ordinary least squares applies. It needs
robust standard errors, and censoring that does not depend on the covariates.
"""

import statsmodels.formula.api as smf
from lifelines.datasets import load_gbsg2

from compound_survival import DeleteOneKaplanMeierFitter

YEARS = 5

women = load_gbsg2()
km = DeleteOneKaplanMeierFitter().fit(women["time"] / 365.25, women["cens"], failure_value=1)
women["chance"] = km.pseudo_values(YEARS)[YEARS]
women["years"] = km.pseudo_values(YEARS, "rmst")[YEARS]

for outcome, title in (
    ("chance", f"The chance of {YEARS} years without recurrence or death"),
    ("years", f"Years without recurrence or death, of the first {YEARS}"),
):
    model = smf.ols(f"{outcome} ~ horTh + tgrade + pnodes", women).fit(cov_type="HC3")
    table = model.conf_int().set_axis(["lower", "upper"], axis=1)
    table.insert(0, "effect", model.params)
    print(f"{title} (mean {women[outcome].mean():.3f}):\n{table.round(3)}\n")
