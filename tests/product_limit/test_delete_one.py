import numpy as np
import pytest
from hypothesis import given, settings
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from product_limit.refits import exact_curve, float_curve, kernel, small_samples, without

from compound_survival import DeleteOneKaplanMeierFitter
from compound_survival.product_limit import bands

AGES = np.arange(0, 11.0)
SUPPORTS = {"both": (-1, 1), "right": (0, 1), "left": (-1, 0)}


def fit(time, failed, weights, entry, weight_type):
    return DeleteOneKaplanMeierFitter().fit(
        time, failed, entry=entry, weights=weights, weight_type=weight_type
    )


def refit(sample, row, curve=exact_curve):
    time, failed, weights, entry, weight_type = sample
    return curve(time, failed, without(weights, row, weight_type), entry)


def survival(curve, times):
    return 1 - (curve[0] <= times[:, None]) @ curve[1]


def restricted_mean(curve, times):
    return times - np.maximum(times[:, None] - curve[0], 0) @ curve[1]


def smoothed(curve, times, c, order, derivative, side="both", hazard=False):
    values = kernel(order, derivative, *SUPPORTS[side])((curve[0] - times[:, None]) / c)
    return values @ curve[2 if hazard else 1] / c ** (derivative + 1)


def simulated(n, weights, entry, seed=0):
    rng = np.random.default_rng(seed)
    life, end = rng.exponential(size=n), rng.exponential(2, n)
    start = rng.uniform(0, 3, n) * entry
    sizes = {
        "count": rng.integers(0, 4, n) * 1.0,
        "uniform": rng.uniform(0, 1, n),
        "narrow": rng.uniform(1, 1.2, n),
        "heavy-tailed": rng.pareto(0.8, n),
    }[weights]
    time = np.round(start + np.minimum(life, end), 2) + 0.01
    return time, life < end, sizes, start, "count" if weights == "count" else "sampling"


@settings(max_examples=300)
@given(small_samples())
def test_curves_match_exact_refits(sample):
    curves = fit(*sample).delete_one_survival(AGES).to_numpy()
    for row, found in enumerate(curves.T):
        curve = refit(sample, row)
        np.testing.assert_allclose(found, survival(curve, AGES), atol=1e-10, rtol=0)
        assert curve[3] > 0 or found[-1] == 0


@settings(max_examples=100)
@given(small_samples())
def test_smoothers_match_exact_refits(sample):
    km, time = fit(*sample), sample[0]
    density = km.delete_one_density(AGES, bandwidth=2, order=3, derivative=1)
    hazard = km.delete_one_hazard(bandwidth=3)
    for row in range(len(time)):
        curve = refit(sample, row)
        np.testing.assert_allclose(density[row], smoothed(curve, AGES, 2, 3, 1), atol=1e-10)
        expected = smoothed(curve, time[[row]], 3, 2, 0, hazard=True)
        np.testing.assert_allclose(hazard[row], expected, atol=1e-10)


@given(small_samples(entry=False))
def test_pseudo_values_match_exact_refits(sample):
    km, weights = fit(*sample), sample[2]
    for kind, statistic in (("survival", survival), ("rmst", restricted_mean)):
        full = statistic(exact_curve(*sample[:4]), AGES)
        for row, found in enumerate(km.pseudo_values(AGES, kind).to_numpy()):
            left = without(weights, row, sample[4]).sum()
            change = full - statistic(refit(sample, row), AGES)
            expected = full + (change * left / (weights.sum() - left) if weights[row] else 0)
            np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize("entry", [False, True])
def test_curves_match_lifelines_refits(entry):
    time, failed, weights, start, _ = simulated(30, "count", entry)
    weights, start[:15] = weights + 1, 0
    km = fit(time, failed, weights, start, "count")
    curves, means = km.delete_one_survival(AGES / 2), None if entry else km.pseudo_values(2, "rmst")
    for row in range(len(time)):
        left = without(weights, row, "count")
        with np.errstate():
            other = KaplanMeierFitter().fit(time, failed, entry=start, weights=left)
        np.testing.assert_allclose(curves[row], other.predict(AGES / 2), atol=1e-10)
        if not entry:
            full, part = (restricted_mean_survival_time(model, 2) for model in (km, other))
            assert means.iloc[row, 0] == pytest.approx(weights.sum() * full - left.sum() * part)


@pytest.mark.parametrize("spare_legs", [200_000, 0])
@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize("weights", ["count", "uniform", "narrow", "heavy-tailed"])
def test_large_risk_sets_match_refits(weights, entry, spare_legs, monkeypatch):
    monkeypatch.setattr(bands, "_SPARE_LEGS", spare_legs)
    sample = simulated(500, weights, entry)
    km, times = fit(*sample), np.linspace(0.003, 6, 7)
    found = (
        km.delete_one_survival(times),
        km.delete_one_density(times, bandwidth=0.7, derivative=1),
        km.delete_one_hazard(times, bandwidth=0.7, order=3, side="right"),
    )
    ranks = [*range(10), *range(10, 490, 30), *range(490, 500)]
    for row in [*np.argsort(sample[0])[ranks], *np.argsort(sample[3])[:5], sample[2].argmax()]:
        curve = refit(sample, row, float_curve)
        expected = (
            survival(curve, times),
            smoothed(curve, times, 0.7, 2, 1),
            smoothed(curve, times, 0.7, 3, 0, "right", hazard=True),
        )
        for table, values in zip(found, expected, strict=True):
            np.testing.assert_allclose(table[row], values, atol=1e-10, rtol=0)


@pytest.mark.parametrize("weight_type", ["count", "sampling"])
def test_a_curve_may_fall_below_the_smallest_float(weight_type):
    start = np.arange(4000.0)
    weights = np.random.default_rng(0).uniform(1, 2, 4000) ** (weight_type == "sampling")
    sample = (start + 3.5, start >= 0, weights, start, weight_type)
    curves = fit(*sample).delete_one_survival([5, 20, 4000])
    early = [part[:30] for part in sample[:4]]
    for row in (0, 3, 12):
        curve = refit((*early, weight_type), row)
        expected = [*survival(curve, np.array([5, 20])), 0]
        np.testing.assert_allclose(curves[row], expected, atol=1e-10)


@pytest.mark.parametrize("weight_type", ["count", "sampling"])
def test_uncensored_pseudo_values_are_the_outcomes_at_any_size(weight_type):
    rng = np.random.default_rng(1)
    time = rng.exponential(size=100_000)
    weights = rng.uniform(0.2, 3, len(time)) if weight_type == "sampling" else None
    km = DeleteOneKaplanMeierFitter().fit(time, weights=weights, weight_type=weight_type)
    times = np.array([0.5, 3, 20])
    np.testing.assert_allclose(km.pseudo_values(times), time[:, None] > times, atol=1e-8)
    means = km.pseudo_values(times, "rmst")
    np.testing.assert_allclose(means, np.minimum(time[:, None], times), atol=1e-7)


@pytest.mark.parametrize("side", SUPPORTS)
@pytest.mark.parametrize(("order", "derivative"), [(2, 0), (2, 1), (4, 0), (5, 2)])
def test_full_sample_smoothers_match_direct_sums(order, derivative, side):
    sample = simulated(300, "uniform", entry=True)
    km, curve, times = fit(*sample), float_curve(*sample[:4]), np.linspace(7.003, 0.003, 15)
    options = {"bandwidth": 0.8, "order": order, "derivative": derivative, "side": side}
    for method, hazard in ((km.density_at_times, False), (km.hazard_at_times, True)):
        expected = smoothed(curve, times, 0.8, order, derivative, side, hazard)
        np.testing.assert_allclose(method(times, **options), expected, atol=1e-7, rtol=1e-8)


def test_work_that_would_grow_faster_than_the_rows_is_refused():
    rng = np.random.default_rng(0)
    start, weights = rng.uniform(0, 10_000, 300_000), rng.uniform(0.2, 3, 300_000)
    km = fit(start + 1, None, weights, start, "sampling")
    with pytest.raises(ValueError, match="round the ages"):
        km.delete_one_hazard()
