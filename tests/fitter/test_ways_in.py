"""Every question, after every way in with all of its options, agrees with the others or refuses."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from compound_survival import CompoundFitter, load
from compound_survival.errors import Refusal

AS_OF, DAY = pd.Timestamp("2024-12-31"), pd.Timedelta(days=1)


def simulated(size=240):
    """Six lots in two strata, crossed with three sites, that leak early or wear out."""
    rng, lot = np.random.default_rng(0), np.arange(size) % 6
    rows = pd.DataFrame({"lot": lot, "kind": lot < 3, "load": rng.normal(size=size)})
    leak = 900 * rng.exponential(size=size) * np.exp(-0.3 * rows["load"]) / (1 + (lot == 0))
    life = np.ceil(np.minimum(leak, 600 * rng.weibull(3, size)))
    watched = rng.integers(100, 700, size)
    failed, start = life <= watched, pd.Series(AS_OF - watched * DAY)
    lower, days = np.where(failed, (life - 1) // 50 * 50, watched), np.minimum(life, watched)
    return rows.assign(
        site=rng.choice(list("xyz"), size),
        n=rng.integers(1, 4, size),
        days=days,
        failed=failed,
        cause=pd.Series(np.where(leak <= life, "leak", "wear")).where(failed),
        lower=lower,
        upper=pd.Series(lower + 50).where(failed),
        entry=50 * ((lower > 100) & (rng.random(size) < 0.3)),
        start=start,
        end=(start + life * DAY).where(failed),
        hours=days * rng.integers(4, 12, size),
    )


FLEET = simulated()
OPTIONS = {"groups": "site", "formula": "load", "strata": "kind"}
ROWS = OPTIONS | {"data": FLEET, "unit": "lot", "weights": "n", "entry": "entry"}


def fitter():
    return CompoundFitter("weibull", "gamma")


def chart():
    rng, months = np.random.default_rng(0), pd.period_range("2024-01", periods=6, freq="M")
    lots = pd.MultiIndex.from_product([months, ["A", "B"]], names=["month", "plant"])
    shipped = lots.to_frame(index=False).assign(shipped=60, load=rng.normal(size=12))
    shipped = shipped.assign(site=list("xyz") * 4, kind=shipped["plant"] == "A")
    cells = pd.MultiIndex.from_product(
        [months, months, ["A", "B"]], names=["month", "returned", "plant"]
    ).to_frame(index=False)
    cells = cells[cells["returned"] > cells["month"]].assign(returns=rng.poisson(3, 30))
    return fitter().fit_warranty(cells, shipped, unit="plant", max_age=5, **OPTIONS)


def log():
    repairs = FLEET.loc[FLEET["failed"], ["days", "cause"]].assign(machine=lambda t: t.index % 30)
    repairs = repairs.join(FLEET[["site", "load", "kind"]], on="machine")
    repairs["date"] = AS_OF + (repairs["days"] - 700) * DAY
    options = OPTIONS | {"data": repairs, "unit": "machine", "mode": "cause", "as_of": AS_OF}
    return fitter().fit_dates(AS_OF - 700 * DAY, repair_date="date", **options)


DATED = ROWS | {"as_of": AS_OF, "age": "hours", "time_unit": "hours"}
WAYS = {
    "inspections": (lambda: fitter().fit_interval_censoring("lower", "upper", **ROWS), 50),
    "inspected modes": (
        lambda: fitter().fit_interval_censoring("lower", "upper", mode="cause", **ROWS),
        50,
    ),
    "metered modes": (lambda: fitter().fit_dates("start", "end", mode="cause", **DATED), 1200),
    "chart": (chart, 2),
    "dated log of modes": (log, 300),
}


@pytest.fixture(scope="module", params=list(WAYS))
def case(request):
    make, horizon = WAYS[request.param]
    return make(), horizon


def levels(fit):
    return ["unit", "site", *(["mode", ["site", "mode"]] if fit.modes_ else [])]


def assert_within_bounds(table, column):
    assert np.isfinite(table[column]).all()
    assert ((table["lower"] <= table[column]) & (table[column] <= table["upper"])).all()


def test_counts_agree(case):
    fit, horizon = case
    assert_within_bounds(table := fit.forecast(horizon), "expected")
    expected = table["expected"].item()
    for by in levels(fit):
        assert fit.forecast(horizon, by=by)["expected"].sum() == pytest.approx(expected, 0.01)
    assert fit.forecast_samples(horizon).mean() == pytest.approx(expected, 0.04)
    spares = fit.spares(horizon).iloc[0]
    assert spares["stock"] > spares["expected"] > 0.98 * expected
    life, unlimited = fit.remaining_life(horizon), {"after_failure": "lost", "max_age": np.inf}
    first = fit.forecast(horizon, **unlimited)["expected"].item()
    assert (life["failure_probability"] * life.get("count", 1)).sum() == pytest.approx(first, 0.01)
    assert (fit.rank(horizon)["risk"] >= 0).all()
    assert fit.flag(relative_risk=100, horizon=horizon).empty


def test_lives_agree_with_the_curves(case):
    fit, _ = case
    assert_within_bounds(fit.estimates_, "estimate")
    life = fit.life_summary(10).loc["B10", "estimate"]
    assert fit.survival_function_at_times(life).item() == pytest.approx(0.9, abs=0.003)
    if fit.modes_:
        assert fit.cumulative_incidence(life).iloc[0].sum() == pytest.approx(0.1, abs=0.003)
    tables = [fit.life_summary(10, by=by).xs("B10", level=-1) for by in levels(fit)[:3]]
    for table in tables:
        assert_within_bounds(table, "estimate")
    assert_allclose(np.diag(fit.predict_survival_function(tables[0]["estimate"])), 0.9, atol=0.005)
    policies = fit.replacement_age(1, 10, by="unit")
    assert (policies["cost_rate"] <= policies["run_to_failure"]).all()
    assert np.isfinite(fit.compare_km().table["compound"].iloc[0])


def test_a_backtest_counts_the_same_failures_by_any_level(case):
    fit, horizon = case
    whole, parts = fit.backtest(horizon), fit.backtest(horizon, by=levels(fit)[-1])
    assert whole["observed"].item() == parts["observed"].sum() > 0
    assert parts["expected"].sum() == pytest.approx(whole["expected"].item(), 0.01)


def test_a_stored_fit_answers_and_draws(case, tmp_path):
    fit, horizon = case
    fit.save(tmp_path / "fit")
    later, drawn = load(tmp_path / "fit"), 0
    assert_frame_equal(later.forecast(horizon, cost=3), fit.forecast(horizon, cost=3))
    names = [name for name in dir(CompoundFitter) if name.startswith("plot_")]
    plots = {name: getattr(later, name) for name in names}
    for plot in (plots | {"plot_forecast": partial(later.plot_forecast, horizon)}).values():
        with suppress(Refusal):
            drawn += plot().has_data()
        plt.close("all")
    assert drawn >= 6


@pytest.mark.parametrize("by", [["site", "cause"], ["cause", "lot"]])
def test_a_backtest_puts_each_failure_under_its_own_labels(by):
    # The mode that comes first in order is not seen until after the cut.
    rows = FLEET.assign(cause=FLEET["cause"].mask(FLEET["failed"] & (FLEET["days"] > 300), "fire"))
    fit = fitter().fit("days", mode="cause", data=rows, unit="lot", groups="site")
    table = fit.backtest(150, cut_age=250, by=[name.replace("cause", "mode") for name in by])
    came = rows[rows["days"].between(251, 400)].groupby(by).size()
    observed = table["observed"].droplevel(-1)
    assert observed[observed > 0].to_dict() == came.to_dict()
    assert (table.xs("fire", level="mode")["expected"] == 0).all()


def test_a_stratum_expects_the_failures_of_its_units():
    fit = fitter().fit("days", "failed", data=FLEET, unit="lot", strata="kind")
    items = pd.DataFrame({"lot": [4, 0, 9], "kind": [False, True, False], "age": [0, 300, 100]})
    by_unit, by_kind = (fit.forecast(50, items=items, by=by)["expected"] for by in ("lot", "kind"))
    assert_allclose(by_kind[True], by_unit[0], rtol=1e-3)
    assert by_kind.sum() == pytest.approx(by_unit.sum(), 1e-3)


def test_a_column_of_units_may_be_called_mode():
    rows = FLEET.rename(columns={"lot": "mode"})
    plain = fitter().fit("days", "failed", data=rows, unit="mode")
    assert_frame_equal(plain.forecast(50, by="mode"), plain.forecast(50, by="unit"))
    both = fitter().fit("days", data=rows, unit="mode", mode="cause")
    assert list(both.backtest(50, by="mode").index.unique("mode")) == ["leak", "wear"]


@pytest.mark.parametrize(
    ("lower", "options"),
    [(0, {}), (0, {"weights": [1, 1, 1, 0]}), (0.5, {"entry": [0.5] * 4})],
)
def test_failures_alone_before_their_first_inspections_are_refused(lower, options):
    last = 4 if "weights" in options else lower
    with pytest.raises(Refusal, match="No item was found sound"):
        CompoundFitter().fit_interval_censoring([lower] * 3 + [last], [1, 2, 3, 5], **options)
