"""What the shared parameters were found to be."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from compound_survival.arrays import Floats
from compound_survival.inference.amplitudes import AmplitudePosterior
from compound_survival.inference.laplace import Laplace
from compound_survival.model import hyperpriors
from compound_survival.model.model import Model
from compound_survival.posterior import Scenarios

_MOVES = np.linspace(-100, 15, 4601)


@dataclass(frozen=True, eq=False)
class Effects:
    """The parameters' estimates and errors.

    Attributes
    ----------
    coefficients, errors
        Of the covariates, and then of any strata less their average.
    amplitudes
        The posterior of each block's standard deviation, where the data were to show it.
    information
        The likelihood's curvature in each parameter of the regression.
    """

    model: Model
    means: Floats
    coefficients: Floats
    errors: Floats
    amplitudes: dict[str, AmplitudePosterior]
    information: Floats

    @classmethod
    def of(cls, fit: Laplace, scenarios: Scenarios) -> Self:
        """The estimates: the mean over the places."""
        model, places = fit.model, scenarios.places[1:]
        means, regression, part = places.mean(axis=0), model.regression, model["coefficients"]
        coding = regression.coding
        variances = np.vecdot(coding @ fit.gaussian.covariance[part, part], coding)
        # Doubt about the kind of prior can add to what the one-component fit's curvature shows.
        variances = np.maximum(variances, (places[:, part] @ coding.T).var(axis=0))
        coefficients = regression.coefficients(means[part])
        for row in np.eye(len(model.shares))[: len(model.shares) * model.has("strata")]:
            contrast = np.zeros(model.size)
            contrast[model["strata"]] = row - model.shares
            coefficients = np.append(coefficients, contrast @ means)
            variances = np.append(variances, contrast @ fit.gaussian.solve(contrast))
        information = np.abs(np.diag(fit.expansion.information.common)[part])
        errors = np.sqrt(variances)
        return cls(model, means, coefficients, errors, fit.prior.amplitudes, information)

    def margins(self, alpha: float) -> tuple[Floats, Floats]:
        """How far each coefficient's interval reaches below it and above it.

        A level without a failure is bounded by its record on one side, and by the prior alone on
        the other. Its margins join the others' in quadrature (Zou and Donner, 2008).
        """
        regression, score = self.model.regression, special.ndtri(1 - alpha / 2)
        squares = np.tile((score * self.errors) ** 2, (2, 1))
        freedom = hyperpriors.COEFFICIENT_FREEDOM
        for at in np.flatnonzero((regression.failures < 1e-6) & (self.model.family.link == "log")):
            mode = self.means[self.model["coefficients"]][at]
            expected = self.information[at]
            scale = regression.scales[at]
            logs = stats.t.logpdf(mode + _MOVES, freedom, scale=scale) - expected * np.exp(_MOVES)
            ends = np.interp([alpha / 2, 1 - alpha / 2], np.cumsum(special.softmax(logs)), _MOVES)
            normal = score**2 / (expected + (freedom + 1) / (freedom * scale**2 + mode**2))
            for row in np.flatnonzero(column := regression.coding[:, at]):
                squares[:, row] += (ends if column[row] > 0 else ends[::-1]) ** 2 - normal
        below, above = np.sqrt(np.maximum(squares, 0.0))
        return below, above
