"""Apply a method to a sample."""

from compound_survival.families import Family
from compound_survival.methods import Method, Rule
from compound_survival.methods.base import Bounds
from compound_survival.sample import Sample


def fit_rule(
    sample: Sample, family: Family, method: Method, bounds: Bounds, reference_age: float | None
) -> tuple[Sample, Rule]:
    """The sample in the family's terms, and the fitted rule."""
    sample.require_failure()
    prepared = family.prepare(sample)
    family = family.adapted(prepared, reference_age)
    method.check(prepared, family)
    return prepared, method.fit(prepared, family, bounds)
