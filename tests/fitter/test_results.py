"""A fit's answers depend on nothing that happens after it."""

import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from matplotlib.figure import Figure
from scipy import stats

from compound_survival import CompoundFitter, families, methods
from compound_survival.prediction.comparison import Comparison
from compound_survival.simulation import simulate_fleet

NEW = pd.DataFrame({"duration": [1.0, 2.0], "failed": [1, 0], "load": [0.0, 1.0]})
ATTRIBUTES = [name for name, member in vars(CompoundFitter).items() if isinstance(member, property)]
QUESTIONS = {
    **{
        name: lambda fit, name=name: getattr(fit, name)
        for name in ATTRIBUTES
        if name != "results_" and not name.startswith("_")
    },
    "cumulative_hazard_at_times": lambda fit: fit.cumulative_hazard_at_times([1]),
    "survival_function_at_times": lambda fit: fit.survival_function_at_times([1]),
    "predict": lambda fit: fit.predict("duration", "failed", data=NEW),
    "predict_counts": lambda fit: fit.predict_counts("failed", "duration", data=NEW),
    "predict_history": lambda fit: fit.predict_history(
        "duration", "failed", data=NEW, unit=NEW["load"] - 9
    ),
    "predict_survival_function": lambda fit: fit.predict_survival_function([1]),
    "remaining_life": lambda fit: fit.remaining_life(1),
    "remaining_life of all": lambda fit: fit.remaining_life(1, in_service=True),
    "forecast": lambda fit: fit.forecast(1),
    "forecast by unit": lambda fit: fit.forecast(1, by="unit"),
    "forecast_samples": lambda fit: fit.forecast_samples(1, 5, by="unit"),
    "spares": lambda fit: fit.spares(1, by="unit"),
    "life_summary": lambda fit: fit.life_summary(10, by="unit"),
    "replacement_age": lambda fit: fit.replacement_age(1, 10, by="unit"),
    "backtest": lambda fit: fit.backtest(0.5),
    "flag": lambda fit: fit.flag(fdr=0.4),
    "rank": lambda fit: fit.rank(),
    "decide": lambda fit: fit.decide(1),
    "compare_km": lambda fit: fit.compare_km(),
    "compare_units": lambda fit: fit.compare_units(),
    "compare_families": lambda fit: fit.compare_families("exponential", folds=2),
    "compare_methods": lambda fit: fit.compare_methods("pooled", folds=2),
}


def fleet():
    rows = simulate_fleet("exponential", stats.gamma(2), 10, items=6, censoring=0.8, seed=4)
    rows = rows.assign(load=np.arange(60) % 3 / 2, n=1.0).set_axis(np.arange(60) * 2)
    return rows[["duration", "failed", "unit", "load", "n"]].copy()


WAYS = {
    "rows": lambda fit, rows: fit.fit("duration", "failed", data=rows, weights="n"),
    "units": lambda fit, rows: fit.fit(
        "duration", "failed", data=rows, unit="unit", formula="load"
    ),
    "sequence": lambda fit, rows: fit.fit_sequence(
        "duration", "failed", data=rows, unit="unit", formula="load", refit_growth=1
    ),
    "arrays": lambda fit, rows: fit.fit(
        rows["duration"].to_numpy(), rows["failed"].to_numpy(), unit=rows["unit"].to_numpy()
    ),
}


def fitted(way, rows=None):
    return WAYS[way](CompoundFitter("exponential", "gamma"), fleet() if rows is None else rows)


def tables_of(answer):
    if isinstance(answer, KaplanMeierFitter):
        return [answer.survival_function_, answer.event_table, answer.pseudo_values([0.5])]
    return [answer.table if isinstance(answer, Comparison) else answer]


def answers(fit):
    return {
        name: [t.to_csv() if hasattr(t, "to_csv") else repr(t) for t in tables_of(ask(fit))]
        for name, ask in QUESTIONS.items()
    }


def spoil(answer):
    if isinstance(answer, KaplanMeierFitter):
        answer.durations.flags.writeable = True
        answer.durations[:] = 0
    for table in tables_of(answer):
        if isinstance(table, list):
            table.append("spoilt")
        elif isinstance(table, pd.Series | pd.DataFrame):
            for axis in table.axes:
                axis.names = [f"spoilt {level}" for level in range(axis.nlevels)]
            table.iloc[:] = table.iloc[::-1].copy().set_axis(table.index)
            table.drop(table.index[:1], inplace=True)


@pytest.fixture(scope="module", params=WAYS)
def way(request):
    return request.param


@pytest.fixture(scope="module")
def expected(way):
    return answers(fitted(way))


def test_every_question_is_asked_here():
    public = {name for name in vars(CompoundFitter) if not name.startswith(("_", "fit", "plot"))}
    assert public - set(QUESTIONS) == {
        "update",
        "results_",
        "print_summary",
        "to_html",
        "cumulative_incidence",
        "save",
    }


def test_editing_an_answer_changes_no_other(way, expected):
    rows = fleet()
    fit = fitted(way, rows)
    for ask in QUESTIONS.values():
        spoil(ask(fit))
    assert answers(fit) == expected
    pd.testing.assert_frame_equal(rows, fleet())
    assert NEW.index.name is None


def test_editing_the_input_changes_no_answer(way, expected):
    rows = fleet()
    fit = fitted(way, rows)
    rows.index.name = "renamed"
    for column in range(rows.shape[1]):
        rows.iloc[:, column] = rows.iloc[::-1, column].to_numpy().copy()
    assert answers(fit) == expected


def test_editing_the_array_of_row_labels_changes_no_answer():
    labels = np.arange(60)
    fit = fitted("rows", fleet().set_axis(pd.Index(labels, copy=False)))
    labels[:] = 0
    assert list(fit.estimates_.index) == list(range(60))


def test_a_later_setting_changes_only_the_next_fit(way, expected):
    fit = fitted(way)
    fit.family, fit.method, fit.bounds = "weibull", "pooled", (0.1, 9)
    fit.alpha, fit.reference_age, fit.label = 0.5, 0.1, "Later"
    assert answers(fit) == expected
    assert '"gamma"' in repr(fit)
    later = CompoundFitter("weibull", "pooled", bounds=(0.1, 9), reference_age=0.1, alpha=0.5)
    pd.testing.assert_frame_equal(*(WAYS["rows"](f, fleet()).estimates_ for f in (fit, later)))


def test_a_later_setting_changes_no_report_or_plot():
    fit = fitted("units")
    page = fit.to_html()
    fit.method, fit.alpha, fit.label = "pooled", 0.5, "Later"
    assert fit.to_html() == page
    assert "95% interval" in fit.plot_estimates(Figure().subplots()).get_legend_handles_labels()[1]


def test_editing_the_array_in_a_method_changes_no_answer():
    grid = np.linspace(0.1, 6, 20)
    fit = WAYS["rows"](CompoundFitter("exponential", methods.NPMLE(grid=grid)), fleet())
    before = fit.backtest(0.5), fit.prior_
    grid *= 100
    for found, wanted in zip((fit.backtest(0.5), fit.prior_), before, strict=True):
        pd.testing.assert_frame_equal(found, wanted)


def test_a_bad_setting_is_refused_by_the_next_fit():
    fit = CompoundFitter(families.Exponential())
    fit.alpha = 5
    with pytest.raises(ValueError, match="alpha is a tail probability"):
        fit.fit([1, 2, 3])


def test_results_outlive_an_update_and_cannot_be_set():
    fit = fitted("sequence")
    results, before = fit.results_, fitted("sequence").forecast(1)
    fit.update(data=fleet().head(9).assign(duration=0.5))
    pd.testing.assert_frame_equal(results.forecast(1), before)
    assert not fit.forecast(1).equals(before)
    with pytest.raises(FrozenInstanceError):
        results.settings.alpha = 0.5


def test_a_pickled_fit_gives_the_same_answers(way, expected):
    assert answers(pickle.loads(pickle.dumps(fitted(way)))) == expected
