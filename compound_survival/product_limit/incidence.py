"""The nonparametric chance of having failed by each mode."""

import numpy as np
from scipy import special

from compound_survival.arrays import Floats, sum_by
from compound_survival.product_limit.risk import RiskTable, with_limits
from compound_survival.product_limit.turnbull import Turnbull
from compound_survival.sample import Sample


def observed_incidence(sample: Sample, times: Floats, alpha: float) -> Floats:
    """The estimate and its two limits × modes × times. Failures in intervals get no limits."""
    assert sample.mode is not None
    assert sample.modes is not None
    count = len(sample.modes)
    if sample.inspected:
        curve = Turnbull.of(sample)
        estimate = np.pad(curve.incidence(count), [(0, 0), (1, 0)])[:, curve.passed(times)]
        return np.stack([estimate, np.nan * estimate, np.nan * estimate])
    risk = RiskTable.of(sample)
    cells = (sample.mode[risk.order] * len(risk.times) + risk.stop - 1)[risk.failed]
    deaths = sum_by(cells, risk.weight[risk.failed], count * len(risk.times)).reshape(count, -1)
    estimate = _aalen_johansen(risk, deaths)
    with np.errstate(all="ignore"):
        error = np.sqrt(_variance(risk, deaths, estimate)) / (estimate * -np.log(estimate))
        table = with_limits(estimate, special.ndtri(1 - alpha / 2) * error)
    return np.pad(table, [(0, 0), (0, 0), (1, 0)])[..., risk.passed(times)]


def _aalen_johansen(risk: RiskTable, deaths: Floats) -> Floats:
    """The estimate of statsmodels, which takes entrants only as rows of negative weight."""
    from statsmodels.duration.survfunc import CumIncidenceRight

    (count, size), leaving = deaths.shape, risk.survivors - np.append(risk.at_risk[1:], 0.0)
    found = CumIncidenceRight(
        np.tile(np.arange(size), count + 1),
        np.arange(count + 1).repeat(size),
        freq_weights=np.append(leaving, deaths),
    )
    return np.array(found.cinc)


def _variance(risk: RiskTable, deaths: Floats, estimate: Floats) -> Floats:
    """By the delta method (Marubini and Valsecchi, 1995), with Greenwood's terms."""
    greenwood, at_risk = np.diff(risk.variance), risk.at_risk
    # Sampling weights count as the number of equal ones that would give the same Greenwood term.
    each = np.where(risk.n_survivors > 0, greenwood * at_risk * risk.survivors / risk.deaths, 1.0)
    before = np.append(1.0, risk.survival(risk.times[:-1]))
    own = np.maximum(each, 0.0) * before * deaths / at_risk**2

    def total(values: Floats) -> Floats:
        return np.cumsum(values, axis=-1)

    later = estimate**2 * total(greenwood) - 2 * estimate * total(estimate * greenwood)
    later += total(estimate**2 * greenwood)
    both = estimate * total(own) - total(estimate * own)
    return np.maximum(later + total(own * before * (1 - deaths / at_risk)) - 2 * both, 0.0)
