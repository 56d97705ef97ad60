"""Which units are bad."""

from numbers import Real

import numpy as np
import pandas as pd

from compound_survival.fitter.state import FitterState
from compound_survival.prediction import flags


class DecidingMixin(FitterState):
    """Decisions that respect each unit's uncertainty."""

    def flag(
        self, *, estimate: float | None = None, relative_risk: float | None = None, fdr: float = 0.1
    ) -> pd.DataFrame:
        """The units that are worse than a threshold, with the false discovery rate held.

        Parameters
        ----------
        estimate, relative_risk
            The threshold, on either scale. By default it is the pooled estimate.
        fdr
            The greatest expected share of the flagged units that are not in fact worse.

        Returns
        -------
        DataFrame
            The flagged rows of ``estimates_``, likeliest first, with the ``probability`` that
            each is worse.
        """
        fit = self._fit
        posterior = fit.bayes("flagging").uncertain
        if not 0 < _number(fdr, "fdr") < 1:
            raise ValueError(f"fdr must be between 0 and 1, not {fdr!r}.")
        if estimate is not None and relative_risk is not None:
            raise ValueError("Give estimate or relative_risk, not both.")
        if relative_risk is not None and not fit.has_rates:
            raise ValueError(
                f"The {fit.rule.family.name} family has no relative risk; use estimate."
            )
        if estimate is None:
            ratio = 1.0 if relative_risk is None else _number(relative_risk, "relative_risk")
            estimate = ratio * fit.pooled
        threshold = _number(estimate, "estimate")
        rows, chances = flags.discoveries(posterior, threshold, fdr)
        return self.estimates_.iloc[rows].assign(probability=chances)

    def rank(self) -> pd.DataFrame:
        """``estimates_`` in order of ``expected_rank``, worst first.

        A unit with little data stays near the middle, however high its estimate.
        """
        ranks = flags.expected_ranks(self._fit.bayes("a ranking").posterior)
        order = np.argsort(ranks, kind="stable")
        return self.estimates_.iloc[order].assign(expected_rank=ranks[order])

    def decide(self, threshold: float) -> pd.DataFrame:
        """Fox's compound test of θ ≤ threshold under linear loss, from the posterior.

        Returns
        -------
        DataFrame
            ``estimate``, the ``probability`` that θ is above the threshold, and the decision
            ``above``, which is true where the estimate is.
        """
        rule = self._fit.bayes("this decision")
        threshold = _number(threshold, "threshold")
        chances = rule.uncertain.expect(rule.uncertain.beyond(threshold))
        table = {"estimate": rule.estimates, "probability": chances}
        return pd.DataFrame(table | {"above": rule.estimates > threshold}, self._sample.unit_index)


def _number(value: object, name: str) -> float:
    if not (isinstance(value, Real) and np.isfinite(float(value))):
        raise ValueError(f"{name} must be one number, not {value!r}.")
    return float(value)
