"""One immutable object that holds a fit and answers every question about it."""

from compound_survival.results.diagnostics import Diagnostics
from compound_survival.results.results import Results
from compound_survival.results.settings import Settings

__all__ = ["Diagnostics", "Results", "Settings"]
