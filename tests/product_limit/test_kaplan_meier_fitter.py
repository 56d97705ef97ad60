import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter, NelsonAalenFitter
from lifelines.datasets import load_waltons
from lifelines.plotting import add_at_risk_counts
from lifelines.statistics import logrank_test, survival_difference_at_fixed_point_in_time_test
from lifelines.utils import median_survival_times, restricted_mean_survival_time
from scipy import stats

from compound_survival import CompoundFitter, DeleteOneKaplanMeierFitter
from compound_survival.product_limit import Kernel, delete_one

FLIES = load_waltons()


@pytest.fixture(autouse=True)
def tidy():
    with np.errstate():  # lifelines switches NumPy's warnings off.
        yield
    plt.close("all")


def both(data=FLIES, **options):
    kinds = DeleteOneKaplanMeierFitter, KaplanMeierFitter
    return [kind().fit(data["T"], data["E"], **options) for kind in kinds]


@pytest.mark.parametrize("name", ["genfan", "bearing_cage", "power_transformer"])
def test_curves_match_r(name, reference):
    case = reference("kaplan_meier")[name]
    rows, curve = case["input"], pd.DataFrame(case["curve"]).set_index("time")
    km = DeleteOneKaplanMeierFitter().fit(
        rows["time"], rows["event"], entry=rows.get("entry"), weights=rows.get("weight")
    )
    np.testing.assert_allclose(km.predict(curve.index), curve["survival"], atol=1e-12)
    np.testing.assert_allclose(
        km.cumulative_hazard_at_times(curve.index), curve["cumulative_hazard"], atol=1e-12
    )
    limits = curve[["lower_95", "upper_95"]].dropna()
    np.testing.assert_allclose(km.confidence_interval_.loc[limits.index], limits, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"timeline": [0, 10.5, 50, 90], "label": "flies", "alpha": 0.2},
        {"weights": 1 + np.arange(len(FLIES)) % 3, "ci_labels": ["low", "high"]},
        {"entry": np.arange(len(FLIES)) % 2 * FLIES["T"] / 2},
    ],
)
@pytest.mark.filterwarnings("ignore:Approximating")
def test_tables_match_lifelines(options):
    ours, theirs = both(**options)
    assert isinstance(ours, KaplanMeierFitter)
    for name in (
        "survival_function_",
        "cumulative_density_",
        "confidence_interval_",
        "confidence_interval_survival_function_",
        "confidence_interval_cumulative_density_",
        "conditional_time_to_event_",
        "event_table",
    ):
        found, expected = getattr(ours, name), getattr(theirs, name)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, obj=name)
    assert ours.median_survival_time_ == theirs.median_survival_time_
    assert ours.percentile(0.9) == theirs.percentile(0.9)


@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
def test_lifelines_helpers_give_the_same_results():
    groups = [both(group) for _, group in FLIES.groupby("group")]
    found, expected = (
        [
            restricted_mean_survival_time(a, 50),
            *restricted_mean_survival_time(b, 30, return_variance=True),
            *median_survival_times(a.confidence_interval_).to_numpy().ravel(),
            logrank_test(a.durations, b.durations, a.event_observed, b.event_observed).p_value,
            survival_difference_at_fixed_point_in_time_test(30, a, b).test_statistic,
            a.subtract(b).loc[26].item(),
            a.divide(b).loc[26].item(),
        ]
        for a, b in zip(*groups, strict=True)
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "plot", ["plot_survival_function", "plot_cumulative_density", "plot_loglogs"]
)
def test_lifelines_plots_draw_the_same_lines(plot):
    lines = []
    for km in both():
        _, ax = plt.subplots()
        getattr(km, plot)(ax=ax)
        lines.append(np.array(ax.lines[0].get_xydata()))
    np.testing.assert_allclose(*lines)


def test_at_risk_counts_match_lifelines():
    labels = []
    for km in both():
        figure, ax = plt.subplots()
        add_at_risk_counts(km, ax=km.plot_survival_function(ax=ax, show_censors=True))
        labels.append([label.get_text() for label in figure.axes[1].get_xticklabels()])
    assert labels[0] == labels[1]


@pytest.mark.parametrize("name", ["density", "hazard", "cumulative_hazard"])
def test_new_plots_draw_their_estimates(name):
    km, (_, ax) = both()[0], plt.subplots()
    assert getattr(km, f"plot_{name}")(ax=ax) is ax
    x, y = ax.lines[0].get_xydata().T
    np.testing.assert_allclose(y, getattr(km, f"{name}_at_times")(x))


@pytest.mark.parametrize("n", [*range(30, 301, 30), 300_000])
def test_there_is_one_median(n):
    ages = np.arange(1.0, n + 1)
    km = DeleteOneKaplanMeierFitter().fit(ages)
    assert km.median_survival_time_ == km.percentile(0.5) == n / 2
    assert median_survival_times(km.survival_function_) == n / 2
    assert km.percentile([0.9, 1 / 3, 0]).iloc[:, 0].tolist() == [n / 10, 2 * n / 3, n]
    left = np.ceil((n - km.timeline) / 2)
    np.testing.assert_array_equal(km.conditional_time_to_event_.iloc[:, 0], left)
    if n < 1000:
        table = CompoundFitter("exponential", "pooled").fit(ages).compare_km().table
        assert table.loc[["B10 life", "median life"], "kaplan_meier"].tolist() == [n / 10, n / 2]


def test_a_percentile_is_a_probability():
    with pytest.raises(ValueError, match="p must be between 0 and 1"):
        both()[0].percentile(50)


def test_it_survives_pickling_refitting_and_a_failed_fit():
    km = both()[0]
    values = km.pseudo_values([20, 50])
    with pytest.raises(ValueError, match="negative"):
        km.fit([1, -2])
    for same in (km, pickle.loads(pickle.dumps(km))):
        pd.testing.assert_frame_equal(same.pseudo_values([20, 50]), values)
        assert same.median_survival_time_ == 56
    km.fit([1, 2, 3])
    assert km.median_survival_time_ == 2
    np.testing.assert_allclose(km.pseudo_values(1.5)[1.5], [0, 1, 1], atol=1e-12)


def test_results_keep_the_order_and_labels_of_the_rows():
    data = FLIES.rename(index="fly {}".format)
    shuffled = data.sample(frac=1, random_state=0)
    a, b = (DeleteOneKaplanMeierFitter().fit("T", "E", data=rows) for rows in (data, shuffled))
    pd.testing.assert_frame_equal(b.pseudo_values(40), a.pseudo_values(40).loc[shuffled.index])
    pd.testing.assert_series_equal(b.delete_one_hazard(), a.delete_one_hazard()[shuffled.index])


def test_batches_change_nothing(monkeypatch):
    options = {"weights": np.linspace(1, 2, len(FLIES)), "weight_type": "sampling"}
    km = DeleteOneKaplanMeierFitter().fit(FLIES["T"], FLIES["E"], **options)
    whole = km.pseudo_values([20, 50], "rmst"), km.delete_one_density()
    monkeypatch.setattr(delete_one, "_SMALLEST_BATCH", 10)
    np.testing.assert_allclose(km.pseudo_values([20, 50], "rmst"), whole[0], atol=1e-9)
    np.testing.assert_allclose(km.delete_one_density(), whole[1], atol=1e-12)


def test_fractional_weights_let_the_curve_reach_zero():
    km = DeleteOneKaplanMeierFitter()
    km.fit([1, 2, 3], weights=[0.1, 0.2, 0.3], weight_type="sampling")
    np.testing.assert_allclose(km.predict([1, 2, 3]), [5 / 6, 0.5, 0])


def test_sampling_weights_get_limits_from_the_influence_of_each_row():
    rng = np.random.default_rng(0)
    entry, weights = rng.uniform(0, 1, 40) * (np.arange(40) % 2), rng.uniform(0.5, 3, 40)
    time, failed = entry + rng.exponential(size=40), rng.random(40) < 0.7

    def fit(weights):
        km = DeleteOneKaplanMeierFitter()
        return km.fit(time, failed, [1], entry, weights=weights, weight_type="sampling")

    km, nudged = fit(weights), (fit(weights * (1 + 1e-6 * row)) for row in np.eye(40))
    log_s = np.log(km.predict(1))
    error = np.linalg.norm([(np.log(other.predict(1)) - log_s) / 1e-6 for other in nudged])
    expected = np.exp(log_s * np.exp(np.array([-1, 1]) * stats.norm.ppf(0.975) * error / log_s))
    np.testing.assert_allclose(km.confidence_interval_.loc[1], expected, rtol=1e-5)


def test_the_smoothed_hazard_estimates_the_true_one_and_its_integral_is_nelson_aalen():
    rng = np.random.default_rng(0)
    life, end = rng.weibull(2, 20_000), rng.exponential(2, 20_000)
    sample = np.minimum(life, end), life < end
    km, times = DeleteOneKaplanMeierFitter().fit(*sample), np.array([0.4, 0.8, 1.2])
    np.testing.assert_allclose(km.hazard_at_times(times), 2 * times, rtol=0.05)
    np.testing.assert_allclose(
        km.density_at_times(times), stats.weibull_min.pdf(times, 2), rtol=0.05
    )
    expected = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(*sample).predict(times)
    np.testing.assert_allclose(km.cumulative_hazard_at_times(times), expected)


@pytest.mark.parametrize("unit", [1e-6, 1 / 7, 1e9])
@pytest.mark.parametrize("bandwidth", [None, 7])
def test_smoothers_suit_any_unit_of_time(unit, bandwidth):
    km = DeleteOneKaplanMeierFitter().fit(FLIES["T"] * unit, FLIES["E"])
    found = km.delete_one_density(bandwidth=bandwidth and bandwidth * unit) * unit
    np.testing.assert_allclose(found, both()[0].delete_one_density(bandwidth=bandwidth), atol=1e-12)


def test_a_sample_without_failures_has_flat_results():
    km = DeleteOneKaplanMeierFitter().fit([1, 2], [0, 0])
    assert (km.delete_one_survival(3) == 1).all(axis=None)
    assert (km.pseudo_values(3, "rmst") == 3).all(axis=None)
    assert not km.delete_one_hazard().any()


@pytest.mark.parametrize("side", ["both", "right", "left"])
@pytest.mark.parametrize(("order", "derivative"), [(2, 0), (2, 1), (3, 2), (8, 1)])
def test_kernels_meet_their_moment_conditions(order, derivative, side):
    kernel = Kernel(order, derivative, side)
    low, high = kernel.support
    nodes, weights = np.polynomial.legendre.leggauss(order)
    y = low + (nodes + 1) * (high - low) / 2
    moments = (y ** np.arange(order)[:, None] * kernel(y)) @ weights * (high - low) / 2
    np.testing.assert_allclose(moments, np.eye(order)[derivative] * max(derivative, 1), atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda km: DeleteOneKaplanMeierFitter().pseudo_values(1), "call fit first"),
        (lambda km: km.fit_left_censoring([1, 2]).delete_one_density(), "right-censored"),
        (lambda km: km.fit([2, 3], entry=[0, 1]).pseudo_values(1), "delayed entry"),
        (lambda km: km.fit([2, 3], weights=[0.5, 1]), "sampling"),
        (lambda km: km.fit([2, 3], [1, 2]), "failure_value"),
        (lambda km: km.fit([2, 3], entry=[2, 0]), "entry"),
        (lambda km: km.pseudo_values(1, "mean"), "kind"),
        (lambda km: km.pseudo_values([np.nan]), "times"),
        (lambda km: km.delete_one_survival(np.arange(2e6)), "limit"),
        (lambda km: km.density_at_times(1, bandwidth=0), "bandwidth"),
        (lambda km: km.density_at_times(1, derivative=2), "derivative"),
        (lambda km: km.hazard_at_times(1, order=1), "order"),
        (lambda km: km.hazard_at_times(1, side="up"), "side"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(both()[0])
