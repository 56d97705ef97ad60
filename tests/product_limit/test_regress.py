import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod.generalized_estimating_equations import GEEResultsWrapper

from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter
from compound_survival.errors import Refusal

pytestmark = pytest.mark.filterwarnings("error")
WEIGHTS = {
    "plain": {},
    "count": {"weights": "count"},
    "weight": {"weights": "weight", "weight_type": "sampling"},
}


def fit(data, **options):
    return DeleteOneKaplanMeierFitter().fit("time", "failed", data=data, **options)


@pytest.fixture
def rows(r_table):
    return r_table("lifetimes")


@pytest.mark.parametrize("kind", ["survival", "rmst"])
@pytest.mark.parametrize("case", WEIGHTS)
def test_effects_and_errors_match_geepack(r_values, rows, case, kind):
    km = fit(rows, **WEIGHTS[case])
    for wanted in r_values("geepack")[case][kind]:
        found = km.regress("load + site", rows, wanted["times"], kind, link=wanted["link"])
        assert isinstance(found, GEEResultsWrapper)
        assert_allclose(found.params, wanted["coef"], rtol=1e-6, atol=1e-8)
        assert_allclose(found.bse, wanted["se"], rtol=1e-6)


def test_without_censoring_effects_are_differences_of_means(rows):
    rows = rows.assign(failed=1)
    means = rows["time"].clip(upper=2).groupby(rows["site"]).mean()
    found = fit(rows).regress("site", rows, 2, "rmst").params
    assert list(found.index) == ["Intercept", "site[T.b]", "site[T.c]"]
    assert_allclose(found, [means["a"], *(means[1:] - means["a"])])


def test_cloglog_recovers_a_hazard_ratio_and_takes_an_offset():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500), "known": rng.normal(size=1500) / 2 + 3})
    life, end = (
        rng.exponential(np.exp(3 - 0.7 * data["x"] - data["known"])),
        rng.uniform(0, 3, 1500),
    )
    km = fit(data.assign(time=np.minimum(life, end), failed=life < end))
    found = km.regress("x + offset(known)", data, [1, 0.5, 1], link="cloglog")
    assert list(found.params.index) == ["Intercept[0.5]", "Intercept[1]", "x"]
    assert (np.abs(found.params - [np.log(0.5) - 3, -3, 0.7]) < 3 * found.bse).all()


def test_counts_are_repeated_rows_in_every_test(rows):
    rows.loc[:20, "count"] = 0
    repeated = rows.loc[rows.index.repeat(rows["count"])]
    ours = fit(rows, weights="count").regress("load + site", rows, [1, 2], link="logit")
    theirs = fit(repeated).regress("load + site", repeated, [1, 2], link="logit")
    for read in (
        lambda r: r.cov_params(),
        lambda r: r.conf_int(),
        lambda r: r.pvalues,
        lambda r: r.wald_test(np.eye(5)[3:], scalar=True).statistic,
    ):
        assert_allclose(read(ours), read(theirs), rtol=1e-6)
    assert "site[T.b]" in str(ours.summary())


def test_units_of_time_and_of_covariates_change_nothing(rows):
    scaled = rows.assign(time=rows["time"] * 3e9, load=rows["load"] * 1e3 + 1e5)
    for link, factor in (("log", 1e3), ("identity", 1e3 / 3e9)):
        base = fit(rows).regress("load", rows, 2, "rmst", link=link)
        found = fit(scaled).regress("load", scaled, 6e9, "rmst", link=link)
        assert_allclose(found.params["load"] * factor, base.params["load"], rtol=1e-6)
        assert_allclose(found.bse["load"] * factor, base.bse["load"], rtol=1e-6)


def test_rows_are_matched_by_label_where_both_have_labels_and_else_by_position(rows):
    wanted = fit(rows).regress("load", rows, 2).params
    of_arrays = DeleteOneKaplanMeierFitter().fit(*rows[["time", "failed"]].to_numpy().T)
    shuffled, relabelled = rows.sample(frac=1, random_state=0), rows.set_axis(rows.index + 1000)
    for km, data in (
        (fit(rows), shuffled),
        (fit(shuffled), rows),
        (fit(relabelled), pl.from_pandas(rows)),
        (of_arrays, relabelled),
    ):
        assert_allclose(km.regress("load", data, 2).params, wanted)
    for km, data in ((of_arrays, shuffled), (fit(rows), relabelled)):
        with pytest.raises(Refusal, match="which fitted row is which"):
            km.regress("load", data, 2)


def test_rows_of_one_unit_are_one_cluster(rows):
    fitter = CompoundFitter("exponential", "pooled").fit("time", "failed", data=rows, unit="batch")
    assert fitter.kaplan_meier_.regress("load", rows, 2).model.num_group == rows["batch"].nunique()


def test_a_common_entry_is_a_landmark(rows):
    later = rows[rows["time"] > 0.5].assign(entry=0.5)
    found = fit(later, entry="entry").regress("load", later, 2, "rmst").params
    shifted = fit(later.assign(time=later["time"] - 0.5)).regress("load", later, 1.5, "rmst").params
    assert_allclose(found, shifted + np.array([0.5, 0]))


@pytest.mark.parametrize("link", ["log", "logit", "cloglog"])
def test_an_infinite_effect_is_refused(rows, link):
    rows = rows.assign(failed=1, early=rows["time"] < 0.5)
    with pytest.raises(Refusal, match="infinite"):
        fit(rows).regress("early", rows, 1, link=link)
    assert fit(rows).regress("early", rows, 1).params.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: DeleteOneKaplanMeierFitter().regress("load", d, 1), "call fit first"),
        (lambda d: fit(d, entry="entry").regress("load", d, 1), "delayed entry"),
        (lambda d: fit(d).regress("load", d, 1, "median"), "kind"),
        (lambda d: fit(d).regress("load", d, 1, "rmst", link="logit"), "link must be"),
        (lambda d: fit(d).regress("load", d, [0, 1]), "first failure"),
        (lambda d: fit(d.assign(failed=d["time"] < 1)).regress("load", d, 1e3), "follow-up"),
        (lambda d: fit(d.assign(failed=1)).regress("load", d, 1e3), "every row has failed"),
        (lambda d: fit(d.assign(failed=0)).regress("load", d, 1), "no failure"),
        (lambda d: fit(d).regress("load", d[1:], 1), "399 rows"),
        (lambda d: fit(d).regress("load", None, 1), "data must be"),
        (lambda d: fit(d).regress(None, d, 1), "must list covariates"),
        (lambda d: fit(d).regress("time ~ load", d, 1), 'no "~"'),
        (lambda d: fit(d).regress("load + I(2 * load)", d, 1), "follow from the others"),
        (lambda d: fit(d).regress("load", d.assign(load=np.nan), 1), "missing"),
    ],
)
def test_refusals(rows, call, message):
    with pytest.raises(Refusal, match=message):
        call(rows)


def test_statsmodels_is_imported_only_when_needed():
    code = "import sys; from compound_survival import *; sys.exit('statsmodels' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
