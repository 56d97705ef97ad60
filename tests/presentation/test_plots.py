"""What the plots draw is what the fit says."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.figure import Figure
from scipy import stats

from compound_survival import CompoundFitter, families, simulation

LABELS = ["$x$", "_hidden", "007", r"$\nonsense{$", *"abcdef"]
PLOTS = ["plot_estimates", "plot_shrinkage", "plot_prior", "plot_rule", "plot_survival_function"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def rows():
    prior = stats.lognorm(1.2, scale=0.2)
    fleet = simulation.simulate_fleet("exponential", prior, 10, items=12, censoring=1, seed=2)
    return fleet.assign(unit=np.array(LABELS)[fleet["unit"]])


@pytest.fixture(scope="module")
def grouped(rows):
    return CompoundFitter("exponential").fit("duration", "failed", data=rows, unit="unit")


@pytest.fixture(scope="module")
def many():
    return simulation.simulate_fleet(
        "exponential", [0.5, 4], 20_000, censoring=stats.expon(), seed=3
    )


@pytest.fixture(scope="module")
def large(many):
    return CompoundFitter("exponential").fit("duration", "failed", data=many)


def line(ax, label):
    (found,) = [artist for artist in ax.lines if artist.get_label() == label]
    return found.get_xydata().T


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("size", ["grouped", "large"])
def test_a_plot_returns_its_axes_and_draws_few_marks(request, ax, size, plot):
    assert getattr(request.getfixturevalue(size), plot)(ax) is ax
    ax.figure.draw_without_rendering()
    assert sum(len(artist.get_xydata()) for artist in ax.lines) < 2000


def test_without_axes_a_plot_uses_the_current_ones(grouped):
    assert grouped.plot_rule() is plt.gca()
    plt.close()


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_needs_a_fit(plot):
    with pytest.raises(ValueError, match="no fit yet"):
        getattr(CompoundFitter(), plot)()


def test_pyplot_loads_only_on_use():
    script = "import sys, compound_survival.fitter; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_estimates_are_named_and_worst_first(grouped, ax):
    table = grouped.estimates_.sort_values("estimate", ascending=False, kind="stable")
    grouped.plot_estimates(ax)
    np.testing.assert_allclose(line(ax, "Estimate")[0], table["estimate"])
    upper = [segment[1, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(upper, table["upper"])
    assert [t.get_text().replace(r"\$", "$") for t in ax.get_yticklabels()] == list(table.index)
    assert ax.yaxis_inverted()


def test_a_large_fleet_keeps_its_worst_and_its_best(large, ax):
    drawn, estimates = line(large.plot_estimates(ax), "Estimate"), large.estimates_["estimate"]
    np.testing.assert_allclose(drawn[:, [0, -1]], [[estimates.max(), estimates.min()], [1, 20_000]])


def test_a_short_life_ranks_worst_where_the_parameter_is_a_mean(ax):
    fit = CompoundFitter(families.Normal(sigma=1.0)).fit([10, 2, 6, 11, 3.0])
    assert fit.plot_estimates(ax).get_yticklabels()[0].get_text() == "1"


def test_shrinkage_joins_each_units_two_estimates(grouped, ax):
    grouped.plot_shrinkage(ax)
    drawn = {tuple(a.get_ydata()) for a in ax.lines if a.get_linestyle() == "-"}
    pairs = zip(grouped.unpooled_.clip(*ax.get_ylim()), grouped.estimates_["estimate"], strict=True)
    assert drawn == set(pairs)


def test_an_instant_failure_leaves_the_compound_estimates_on_the_scale(ax):
    fit = CompoundFitter("exponential").fit([1e-9, *range(1, 30)])
    assert fit.estimates_["estimate"].between(*fit.plot_shrinkage(ax).get_ylim()).all()


def test_the_prior_shows_two_kinds_of_unit(large, ax):
    shares, edges, _ = large.plot_prior(ax).patches[0].get_data()
    assert shares.sum() == pytest.approx(1, abs=0.05)
    assert shares[edges[1:] < 1.5].sum() == pytest.approx(0.5, abs=0.1)


def test_the_rule_is_what_predict_gives(large, ax):
    large.plot_rule(ax)
    for label, failed in (("Failed", 1), ("Censored", 0)):
        ages, drawn = line(ax, label)
        predicted = large.predict(ages, np.full(len(ages), failed))["estimate"]
        np.testing.assert_allclose(drawn, predicted, rtol=0.01)


def test_the_steps_are_those_of_lifelines(large, many, ax):
    ages, drawn = line(large.plot_survival_function(ax), "Kaplan-Meier")
    expected = KaplanMeierFitter().fit(many["duration"], many["failed"])
    np.testing.assert_allclose(drawn, expected.survival_function_at_times(ages), atol=1e-10)
    assert ages[-1] == many["duration"].max()


def test_each_unit_has_its_own_two_curves(grouped, rows, ax):
    grouped.plot_survival_function(ax, units=["_hidden", "$x$"])
    (ages, steps), (times, curve) = (artist.get_xydata().T for artist in ax.lines[:2])
    own = rows[rows["unit"] == "_hidden"]
    expected = KaplanMeierFitter().fit(own["duration"], own["failed"])
    np.testing.assert_allclose(steps, expected.survival_function_at_times(ages))
    np.testing.assert_allclose(curve, grouped.predict_survival_function(times)["_hidden"])
    assert [text.get_text() for text in ax.get_legend().get_texts()[:2]] == ["_hidden", r"\$x\$"]


def test_cumulative_repairs_count_the_units_watched(ax):
    log = pd.DataFrame(
        [("a", 2, 1, 0), ("a", 5, 2, 0), ("a", 9, 0, 0), ("b", 4, 1, 0), ("c", 8, 1, 3)],
        columns=["unit", "age", "repairs", "entry"],
    )
    fit = CompoundFitter("exponential", "pooled")
    fit.fit_history("age", "repairs", unit="unit", entry="entry", data=log)
    ages, observed = line(fit.plot_cumulative_repairs(ax), "Observed")
    np.testing.assert_allclose(ages, [0, 2, 4, 5, 8, 9])
    np.testing.assert_allclose(observed, np.cumsum([0, 1 / 2, 1 / 3, 2 / 2, 1 / 2, 0]))


def test_the_fan_ends_at_the_forecast(grouped, ax):
    grouped.plot_forecast(2, ax, after_failure="replaced")
    expected = grouped.forecast(2, after_failure="replaced").iloc[0]
    np.testing.assert_allclose(ax.lines[-1].get_xydata()[-1], [2, expected["expected"]], rtol=0.01)
    assert ax.lines[-1].get_linestyle() == "--"


def test_a_method_without_a_posterior_plots_what_it_has(many):
    fit = CompoundFitter("exponential", "product-limit").fit("duration", "failed", data=many[:500])
    for plot in set(PLOTS) - {"plot_prior"}:
        assert getattr(fit, plot)(Figure().subplots()).lines
    assert fit.plot_forecast(1, Figure().subplots()).lines
    with pytest.raises(ValueError, match="auto"):
        fit.plot_prior()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.plot_cumulative_repairs(), "repair log"),
        (lambda fit: fit.plot_estimates(units=["a", "z"]), "not fitted: 'z'"),
        (lambda fit: fit.plot_survival_function(units=LABELS), "up to 8"),
        (lambda fit: fit.plot_forecast([1, 2]), "one positive time"),
    ],
)
def test_a_refusal_opens_no_figure(grouped, call, cause):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=cause):
        call(grouped)
    assert plt.get_fignums() == before


def test_one_far_unit_leaves_the_others_on_the_scale():
    fit = CompoundFitter(method="npmle").fit_counts([100] * 10, [1e-3] + [1e6] * 9)
    assert fit.plot_estimates().get_xlim()[0] < fit.estimates_["estimate"].min()


def test_a_log_normal_fit_names_its_parameter(rows, ax):
    fit = CompoundFitter(families.LogNormal(1.0), "gamma")
    fit.fit("duration", "failed", data=rows, unit="unit").plot_estimates(ax)
    assert ax.get_xlabel() == "Mean of log age"
