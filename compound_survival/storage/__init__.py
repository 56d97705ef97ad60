"""A fit in a file of JSON and arrays, from which no code is run."""

import os
from contextlib import suppress
from dataclasses import replace

from compound_survival.errors import Refusal
from compound_survival.results import Results
from compound_survival.results.fit import Fit
from compound_survival.storage import archive, graph
from compound_survival.storage.records import RECORDS
from compound_survival.storage.values import VALUES

__all__ = ["read", "save"]

# Labels come in more types than can be foreseen, so they are built once before a file is replaced.
_LABELS_ONLY = {
    name: VALUES.get(name) or replace(record, build=lambda *_: None, check=lambda _: None)
    for name, record in RECORDS.items()
}


def save(results: Results, path: str | os.PathLike[str]) -> None:
    """Store the fit in a file, which `compound_survival.load` opens in this or any later release.

    The file holds the fitted rows, so share it only where you would share them. If saving fails,
    a file that was there stays as it was. A family, a method or a function of your own cannot be
    stored, nor can a formula that uses more of Python than arithmetic and the usual transforms.

    Parameters
    ----------
    path
        The file, which is a zip archive whatever its name.
    """
    fit = None
    # A sequence puts this fit off, but its answers must not depend on the release that opens it.
    with suppress(Refusal):
        fit = results._fit
    contents = graph.flatten({"results": results, "fit": fit}, RECORDS)
    try:
        graph.rebuild(contents, _LABELS_ONLY)
    except (ValueError, TypeError, LookupError, NotImplementedError) as error:
        problem = f"The fit has labels that could not be read back ({error})"
        raise Refusal(problem, "turn them into text or numbers, and fit again") from error
    archive.write(path, contents)


def read(path: str | os.PathLike[str]) -> Results:
    """The results that `save` stored."""
    contents = archive.read(path)
    with archive.reporting_damage(path):
        match graph.rebuild(contents, RECORDS):
            case {"results": Results() as results, "fit": Fit() as fit}:
                vars(results)["_fit"] = fit
            case {"results": Results() as results, "fit": None}:
                pass
            case _:
                raise Refusal("it holds no results")
    return results
