"""The fitter shows the signatures and docstrings that it borrows."""

import inspect
import pickle
import pydoc

import pytest
from lifelines.exceptions import StatisticalWarning

from compound_survival import CompoundFitter, methods
from compound_survival.results import Results


def arguments(function):
    return list(inspect.signature(function).parameters)


def test_help_shows_a_question_with_its_arguments():
    text = pydoc.plain(pydoc.render_doc(CompoundFitter.forecast))
    assert "forecast(self, horizons" in text
    assert "A warranty limit" in text
    assert arguments(CompoundFitter().plot_estimates) == ["ax", "units"]


def test_every_public_name_has_a_docstring():
    public = [name for name in dir(CompoundFitter) if not name.startswith("_")]
    assert {"forecast", "estimates_", "to_html"} <= set(public)
    assert [name for name in public if not getattr(CompoundFitter, name).__doc__] == []


def test_the_fitter_offers_every_answer_that_is_for_users():
    for_the_package = {
        *("of", "in_sequence", "extended", "is_sequence", "sample", "calendar", "diagnostics"),
        *("worst_first", "positions", "read_span", "kaplan_meier_by_unit", "hazard_curves"),
    }
    missing = {name for name in set(dir(Results)) - set(dir(CompoundFitter)) if name[0] != "_"}
    assert missing <= for_the_package


def test_a_reader_lends_only_arguments_that_are_documented():
    fit = CompoundFitter()
    for call in (fit.fit, fit.fit_counts, fit.fit_history, fit.fit_sequence):
        lines = {line.strip() for line in (fit.fit.__doc__ + call.__doc__).splitlines()}
        assert set(arguments(call)) <= lines


def test_a_sequence_takes_the_arguments_of_a_fit():
    fit = CompoundFitter()
    assert arguments(fit.fit)[:4] == ["durations", "event_observed", "data", "unit"]
    assert arguments(fit.fit_sequence) == [*arguments(fit.fit), "refit_growth"]
    for call in (fit.fit, fit.fit_sequence):
        with pytest.raises(TypeError, match="negative"):
            call([1, 2, 3], negative=True)


def test_a_method_can_be_sent_to_another_process():
    fit = CompoundFitter("exponential", "pooled").fit([1, 2, 3], [1, 1, 0])
    assert pickle.loads(pickle.dumps(fit.forecast))(1).equals(fit.forecast(1))
    assert pickle.loads(pickle.dumps(CompoundFitter.forecast)) is CompoundFitter.forecast


def test_an_unfitted_fitter_has_no_results():
    assert not hasattr(CompoundFitter(), "estimates_")


def test_a_sequence_is_fitted_whole_only_when_asked(monkeypatch):
    sizes, fit_rule = [], methods.Pooled.fit

    def counted(self, sample, *others):
        sizes.append(len(sample))
        return fit_rule(self, sample, *others)

    monkeypatch.setattr(methods.Pooled, "fit", counted)
    fit = CompoundFitter("exponential", "pooled").fit_sequence(range(1, 8), refit_growth=1)
    assert (len(fit.estimates_), fit._repr_html_()) == (7, None)
    assert "7 units" in repr(fit)
    assert 7 not in sizes
    assert fit.pooled_ == pytest.approx(7 / 28)
    assert fit.summary["rows"] == 7
    assert sizes.count(7) == 1


def test_a_warning_points_at_the_users_line():
    with pytest.warns(StatisticalWarning, match="rough") as caught:
        CompoundFitter().fit_sequence([1], [0]).update([2], [0])
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_scoring_skips_a_refusal_but_not_a_bug(monkeypatch):
    fit = CompoundFitter("exponential").fit_counts([0, 3, 9, 1, 4, 2], [10, 10, 12, 8, 9, 7])
    assert "product-limit" not in fit.compare_methods(folds=2).index

    def bug(*_):
        raise ValueError("a bug")

    monkeypatch.setattr(methods.Pooled, "fit", bug)
    with pytest.raises(ValueError, match=r"^a bug"):
        fit.compare_methods(folds=2)
