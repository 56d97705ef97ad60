"""Weibull paper, hazards and bands, and every plot after every way in."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.presentation.plots.observed import mean_repairs, plotting_positions
from compound_survival.sample import read_history, read_intervals, read_lifetimes
from tests.presentation.ways import WAYS, fitted, pumps, repairs

PLOTS = [name for name in dir(CompoundFitter) if name.startswith("plot_")]
OF_AGES = ["plot_hazard", "plot_probability", "plot_survival_function"]


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def band(ax):
    """Its lower and upper edges, by age."""
    corners = pd.DataFrame(ax.collections[0].get_paths()[0].vertices)
    return corners.groupby(0)[1].agg(["min", "max"])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("plot", PLOTS)
def test_every_plot_draws_or_gives_its_reason(way, plot, ax):
    reason = {("modes", "plot_prior"): "its own prior", ("totals", "plot_forecast"): "exposure"}
    reason |= {("totals", name): "do not show the ages" for name in OF_AGES}
    reason |= {
        (name, "plot_cumulative_repairs"): "repair log" for name in WAYS if name != "repairs"
    }
    draw, given = getattr(fitted(way), plot), [3] * (plot == "plot_forecast")
    if (way, plot) in reason:
        with pytest.raises(Refusal, match=reason[way, plot]):
            draw(*given, ax=ax)
    else:
        assert draw(*given, ax=ax).lines
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_median_ranks_are_johnsons_adjusted_ones():
    rng = np.random.default_rng(0)
    ages, failed, rank, ranks = np.sort(rng.uniform(size=30)), rng.uniform(size=30) < 0.6, 0, []
    for place in np.flatnonzero(failed):
        rank += (31 - rank) / (1 + 30 - place)
        ranks.append(rank)
    found = plotting_positions(read_lifetimes(ages, failed))
    np.testing.assert_allclose(found, [ages[failed], (np.array(ranks) - 0.3) / 30.4])
    counts = rng.integers(1, 4, 30)
    np.testing.assert_allclose(
        plotting_positions(read_lifetimes(ages, failed, weights=counts)),
        plotting_positions(read_lifetimes(ages.repeat(counts), failed.repeat(counts))),
    )


def test_positions_allow_for_entry_and_for_intervals():
    rng = np.random.default_rng(0)
    life, entry = rng.weibull(3, 4000), rng.uniform(-0.5, 1, 4000).clip(0)
    ages, shares = plotting_positions(read_lifetimes(life[life > entry], entry=entry[life > entry]))
    np.testing.assert_allclose(shares, stats.weibull_min.cdf(ages, 3), atol=0.03)
    rows = read_intervals([0, 1, 2], [1, 2, None], weights=[1, 3, 6])
    np.testing.assert_allclose(plotting_positions(rows), [[1, 2], [0.1, 0.4]], atol=1e-5)


def test_a_weibull_is_straight_on_its_paper_and_the_band_is_the_summarys(ax):
    fit = CompoundFitter("weibull", "pooled").fit("days", "failed", data=pumps())
    x, y = fit.plot_probability(ax).transData.transform(ax.lines[0].get_xydata()).T
    assert np.corrcoef(x, y)[0, 1] == pytest.approx(1, abs=1e-9)
    table, edges = fit.life_summary(), band(ax)
    crossings = [np.interp(0.1, edges[side], edges.index) for side in ("max", "min")]
    np.testing.assert_allclose(crossings, table.loc["B10", ["lower", "upper"]].astype(float), 2e-3)
    assert f"β = {fit.params_['shape']:.2f}" in legend(ax)[0]
    assert ax.get_xlabel() == "Age (days)"


def test_modes_and_units_each_have_a_line(ax):
    fit = fitted("modes")
    assert [name.split(":")[0] for name in legend(fit.plot_probability(ax))] == list(fit.modes_)
    marks = [len(line.get_xdata()) for line in ax.lines if line.get_marker() == "o"]
    assert marks == [(pumps()["mode"] == mode).sum() for mode in fit.modes_]
    ages, shares = fit.plot_probability(Figure().subplots(), units="M1").lines[0].get_data()
    np.testing.assert_allclose(1 - shares, fit.predict_survival_function(ages)["M1"], rtol=0.02)


@pytest.mark.parametrize("way", ["lifetimes", "inspections", "repairs", "warranty"])
def test_the_hazard_is_the_slope_of_the_fleets_curve_and_lies_in_its_band(way, ax):
    ages, rates = fitted(way).plot_hazard(ax).lines[0].get_data()
    edges = np.append(0, ages + ages[0])
    totals = fitted(way).cumulative_hazard_at_times(edges)
    np.testing.assert_allclose(rates, np.diff(totals) / np.diff(edges), rtol=0.02)
    assert pd.Series(rates, ages).between(*band(ax).T.to_numpy()).all()
    observed, steps, _ = ax.patches[0].get_data()
    assert observed @ np.diff(steps) == pytest.approx(totals.iloc[-1], 0.25)


def test_a_units_hazard_is_its_rate_with_its_interval(ax):
    fit = CompoundFitter("exponential", "gamma").fit("days", "failed", data=pumps(), unit="model")
    own = fit.estimates_.loc["M0"]
    np.testing.assert_allclose(
        fit.plot_hazard(ax, units="M0").lines[0].get_ydata(), own.estimate, 0.01
    )
    np.testing.assert_allclose(band(ax).iloc[5], own[["lower", "upper"]], rtol=0.04)


def test_the_band_of_repairs_has_lawless_and_nadeaus_variance():
    rows = repairs().assign(entry=lambda rows: 100.0 * (rows["truck_id"] % 3)).query("days > entry")
    table = mean_repairs(
        read_history("days", "repaired", unit="truck_id", entry="entry", data=rows), 0.05
    )
    ages, ends = table.index.to_numpy(), rows.groupby("truck_id")[["entry", "days"]].max()
    watched = (ends[["entry"]].to_numpy() <= ages) & (ages <= ends[["days"]].to_numpy())
    counts = rows.pivot_table("repaired", "truck_id", "days", "sum").reindex(columns=ages).fillna(0)
    steps = counts.to_numpy(float).sum(axis=0) / watched.sum(axis=0)
    residuals = np.cumsum(watched * (counts.to_numpy(float) - steps) / watched.sum(axis=0), axis=1)
    error = np.sqrt((residuals**2).sum(axis=0))[1:] / steps.cumsum()[1:]
    np.testing.assert_allclose(
        table["upper"].iloc[1:], steps.cumsum()[1:] * np.exp(1.959964 * error), 1e-6
    )


def test_intervals_are_labelled_turnbull(ax):
    assert "Turnbull" in legend(fitted("inspections").plot_survival_function(ax))
    assert "Turnbull" in legend(fitted("inspections").plot_survival_function(ax, units="M1"))


def test_incidences_lie_beside_the_observed_ones(ax):
    fit = fitted("modes")
    steps, curve = fit.plot_survival_function(ax, by="mode").lines[:2]
    first = next(iter(fit.modes_))
    np.testing.assert_allclose(
        curve.get_ydata(), fit.cumulative_incidence(curve.get_xdata())[first]
    )
    observed = fit.compare_km(steps.get_xdata()[-1]).table.filter(like=f"of {first}", axis=0)
    assert steps.get_ydata()[-1] == pytest.approx(observed["kaplan_meier"].item())
    with pytest.raises(Refusal, match="no failure modes"):
        fitted("lifetimes").plot_survival_function(by="mode")


def test_each_period_has_a_bar(ax):
    fit = fitted("dates")
    bars = sorted(
        fit.plot_forecast(ax=ax, periods=4, freq="Q").patches, key=lambda bar: bar.get_x()
    )
    expected = fit.forecast(periods=4, freq="Q")["expected"]
    np.testing.assert_allclose([bar.get_height() for bar in bars], expected)
    assert ax.get_xticklabels()[0].get_text() == "2026Q1"
