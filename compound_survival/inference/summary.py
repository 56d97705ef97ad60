"""What the shared parameters were found to be."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from compound_survival.arrays import Floats
from compound_survival.inference.amplitudes import AmplitudePosterior
from compound_survival.inference.laplace import Laplace
from compound_survival.model.model import Model
from compound_survival.posterior import Scenarios


@dataclass(frozen=True, eq=False)
class Effects:
    """The parameters' estimates and errors.

    Attributes
    ----------
    coefficients, errors
        Of the covariates, and then of any strata less their average.
    amplitudes
        The posterior of each block's standard deviation, where the data were to show it.
    """

    model: Model
    means: Floats
    variances: Floats
    coefficients: Floats
    errors: Floats
    amplitudes: dict[str, AmplitudePosterior]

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
        return cls(
            model, means, fit.variances, coefficients, np.sqrt(variances), fit.prior.amplitudes
        )
