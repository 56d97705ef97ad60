"""The delete-one Kaplan-Meier fitter."""

from compound_survival.product_limit.standard import CheckedKaplanMeierFitter
from compound_survival.sample import Sample


class DeleteOneKaplanMeierFitter(CheckedKaplanMeierFitter):
    """The Kaplan-Meier estimator, with all n delete-one curves from one fit."""


def kaplan_meier(
    sample: Sample, label: str | None = None, alpha: float = 0.05
) -> DeleteOneKaplanMeierFitter:
    """The fitter of lifetimes that are already validated."""
    return DeleteOneKaplanMeierFitter(alpha=alpha, label=label)._fit_sample(sample)
