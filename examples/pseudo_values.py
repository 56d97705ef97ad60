"""Regression on pseudo-values: what hormone therapy adds to five years without a recurrence.

The data are the 686 women of the German Breast Cancer Study Group 2 trial, as lifelines ships
them. A pseudo-value stands in for a censored outcome, provided that censoring does not depend on
the covariates.
"""

from lifelines.datasets import load_gbsg2

from compound_survival import DeleteOneKaplanMeierFitter

women, formula = load_gbsg2(), "horTh + tgrade + pnodes"
km = DeleteOneKaplanMeierFitter().fit(women["time"] / 365.25, women["cens"], failure_value=1)

models = {
    "The chance of 5 years without recurrence or death": km.regress(formula, women, 5),
    "Years without either, of the first 5": km.regress(formula, women, 5, kind="rmst"),
    "Log hazard ratios": km.regress(formula, women, [1, 2, 3, 4, 5], link="cloglog"),
}
for title, model in models.items():
    table = model.conf_int().set_axis(["lower", "upper"], axis=1)
    table.insert(0, "effect", model.params)
    print(f"{title}:\n{table.round(3)}\n")
