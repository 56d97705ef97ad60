"""The local-likelihood smoother of the delete-one fitter. All lifetimes are simulated."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from compound_survival import DeleteOneKaplanMeierFitter, families
from compound_survival.errors import Refusal
from compound_survival.product_limit.local.poisson import Regressions

LOMAX = stats.lomax(2, scale=2)  # Exponential lifetimes with gamma rates.


def draw(law, n, seed=0, entry=False):
    rng = np.random.default_rng(seed)
    life, end = law.rvs(n, random_state=rng), law.ppf(rng.uniform(0.3, 1, n))
    rows = pd.DataFrame({"time": np.minimum(life, end), "failed": life <= end})
    if entry:
        rows["entry"] = law.ppf(rng.uniform(-0.5, 0.5, n).clip(0))
        return rows[rows["time"] > rows["entry"]]
    return rows


def fit(rows, **options):
    entry = "entry" if "entry" in rows else None
    return DeleteOneKaplanMeierFitter().fit("time", "failed", data=rows, entry=entry, **options)


def test_local_fits_and_their_refits_are_weighted_poisson_regressions():
    rng = np.random.default_rng(0)
    u, exposure = np.linspace(-2, 3, 20), rng.uniform(1, 30, 20)
    failures, kernel = rng.poisson(exposure * np.exp(-u)), np.exp(-(u**2) / 4)

    def glm(failures, exposure):
        design, poisson = sm.add_constant(np.stack([u, u**2 / 2]).T), sm.families.Poisson()
        fit = sm.GLM(failures, design, poisson, exposure=exposure, var_weights=kernel).fit(
            tol=1e-12
        )
        return np.array([*fit.params[:2], fit.cov_params()[0, 0]])

    ridge = np.full((1, 2), 1e-12)
    ours = Regressions(np.log([[kernel]]), u[None, None], ridge, failures, np.log([exposure]))
    assert_allclose(np.ravel(ours.fits), glm(failures, exposure), rtol=1e-6)
    fewer, less = failures - (u == u[12]), exposure - (u <= u[12])
    step = np.ravel(ours.refits(np.array([True]), fewer[None], (less / exposure)[None, None]))
    change = glm(fewer, less) - glm(failures, exposure)
    assert_allclose((step - np.ravel(ours.fits))[:2], change[:2], rtol=0.05)
    assert step[2] == pytest.approx(glm(fewer, less)[2], rel=0.02)


@pytest.mark.parametrize("weight_type", ["count", "sampling"])
def test_cells_sum_the_risk_sets_and_lack_exactly_the_row_s_own_unit(weight_type):
    rows = draw(LOMAX, 40, entry=True)
    rows = rows.assign(w=np.random.default_rng(1).integers(1, 4, len(rows)))
    cells = fit(rows, weights="w", weight_type=weight_type).local_fit().cells
    time, failed, entry, w = rows.to_numpy(float).T
    w = w if weight_type == "count" else w * w.sum() / (w @ w)
    left, right = cells.grid.edges[:-1], cells.grid.edges[1:]
    overlap = (np.minimum(time[:, None], right) - np.maximum(entry[:, None], left)).clip(0)
    cell = np.searchsorted(left, time) - 1
    alone = np.flatnonzero(~pd.DataFrame({"cell": cell, "failed": failed}).duplicated(keep=False))
    assert len(alone) > 10
    lost = np.eye(len(w))[alone] * (1 if weight_type == "count" else w)
    for replicate, others in zip([0, *cells.without[alone]], [w, *(w - lost)], strict=True):
        assert_allclose(cells.at_risk[replicate], others @ overlap / (right - left), atol=1e-9)
        expected = np.bincount(cell, others * failed, len(left))
        assert_allclose(cells.failures[replicate], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("law", "family"),
    [
        (LOMAX, None),
        (stats.burr12(2, 2), families.Weibull(2)),
        (stats.betaprime(3, 4), families.Gamma(3)),
        (stats.betaprime(0.5, 4), families.Gamma(0.5)),
        (stats.lognorm(1.0), families.LogNormal(0.6)),
        (stats.weibull_min(2), None),
    ],
)
def test_without_noise_the_curves_and_two_derivatives_are_the_law_s(law, family):
    time = law.ppf((np.arange(50_000) + 0.5) / 50_000)
    km = DeleteOneKaplanMeierFitter().fit(time, weights=np.full(len(time), 20))
    ages = law.ppf(np.linspace(0.15, 0.9, 30))
    step = 1e-3 * ages
    for smooth, true in (
        (km.density_at_times, law.pdf),
        (km.hazard_at_times, lambda t: law.pdf(t) / law.sf(t)),
    ):
        below, at, above = true(ages - step), true(ages), true(ages + step)
        wanted = at, (above - below) / (2 * step), (above - 2 * at + below) / step**2
        for derivative, tolerance in enumerate([0.015, 0.06, 0.25]):
            found = smooth(ages, smoother="local", derivative=derivative, family=family)
            size = np.abs(wanted[derivative]) + at / ages**derivative
            assert np.mean(np.abs(found - wanted[derivative]) / size) < tolerance


def test_it_is_sound_at_age_zero_where_the_kernel_is_not_and_blank_past_the_data():
    km = fit(draw(LOMAX, 5000))
    assert km.hazard_at_times(0, smoother="local")[0] == pytest.approx(1, abs=0.1)
    assert -1 < km.hazard_at_times(0, smoother="local", derivative=1)[0] < -0.25
    assert km.hazard_at_times(0)[0] < 0.6
    assert km.density_at_times(1e6, smoother="local").isna().all()
    for plot in (km.plot_hazard, km.plot_density):
        assert plot(smoother="local").lines[-1].get_ydata()[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("entry", [False, True])
def test_deletion_follows_true_refits(entry):
    rows = draw(LOMAX, 80, seed=2, entry=entry)
    km, ages = fit(rows), LOMAX.ppf([0.2, 0.5, 0.7])
    for each, whole in (
        (km.delete_one_hazard, DeleteOneKaplanMeierFitter.hazard_at_times),
        (km.delete_one_density, DeleteOneKaplanMeierFitter.density_at_times),
    ):
        table, own = each(ages, smoother="local"), each(smoother="local")
        gaps, changes = [], []
        for j in rows.index[:12]:
            times = np.append(ages, rows["time"][j])
            refit = whole(fit(rows.drop(j)), times, smoother="local").to_numpy()
            gaps.append(np.append(table[j], own[j]) / refit - 1)
            changes.append(whole(km, times, smoother="local").to_numpy() / refit - 1)
        assert np.nanmean(np.abs(gaps)) < 0.25 * np.nanmean(np.abs(changes))


@pytest.mark.parametrize("entry", [False, True])
def test_the_jackknife_gives_the_variance_of_a_constant_hazard(entry):
    """With m failures, the log of the pooled rate has the variance 1/m."""
    rng = np.random.default_rng(0)
    start, life = rng.uniform(0, 50 * entry, 4000), rng.exponential(size=4000)
    rows = pd.DataFrame({"time": start + life.clip(max=2), "failed": life < 2, "entry": start})
    local = fit(rows).local_fit()
    variance = local.cells.variance(np.log(-local.pooled))
    assert variance == pytest.approx(1 / rows["failed"].sum(), rel=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smoother": "spline"}, "smoother must be"),
        ({"family": "weibull"}, "no use to a kernel"),
        ({"smoother": "local", "bandwidth": 1}, "tunes itself"),
        ({"smoother": "local", "side": "left"}, "tunes itself"),
        ({"smoother": "local", "derivative": 3}, "0, 1 or 2"),
        ({"smoother": "local", "family": "weibull"}, "known shape"),
        ({"smoother": "local", "family": "poisson"}, "continuous"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(Refusal, match=message):
        DeleteOneKaplanMeierFitter().fit([1, 2, 3]).hazard_at_times(1, **options)


def test_data_without_a_failure_are_refused():
    with pytest.raises(Refusal, match="no failure"):
        DeleteOneKaplanMeierFitter().fit([1, 2], [0, 0]).local_fit()
