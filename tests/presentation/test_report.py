import base64
import errno
import warnings
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from compound_survival import CompoundFitter, simulation
from compound_survival.presentation.report.times import describe_span, read_span
from compound_survival.presentation.words import unit_in
from compound_survival.results import Results

LABELS = ["<script>alert(1)</script>", "$x$", "007", "=1+1", "泵 & \x07co"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def fit():
    rows = simulation.simulate_fleet(
        "exponential", [2e-6, 5e-5], 5, items=80, censoring=2e4, seed=1
    )
    unit = np.array(LABELS)[rows["unit"]]
    return CompoundFitter("exponential").fit(rows["duration"], rows["failed"], unit=unit)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    fit.to_html(path, title="<b>Pumps</b>", time_unit="h")
    return Page(path.read_text("utf-8"))


def test_the_page_needs_no_other_file(page):
    assert len(page.links) == 8
    assert all(link.startswith("data:image/svg+xml;base64,") for link in page.links)


def test_labels_stay_text_in_the_page_and_its_pictures(page):
    assert "script" not in page.tags
    assert {*LABELS, "<b>Pumps</b>"} <= set(page.texts)
    pictures = [ElementTree.fromstring(base64.b64decode(src.split(",")[1])) for src in page.links]
    assert {*LABELS[:4], "泵 &  co"} <= set(pictures[1].itertext())


def test_units_are_ranked_with_their_annual_failure_rates(fit, page):
    rates, texts = fit.rank()["estimate"], page.texts[page.texts.index("Rank") :]
    assert [text for text in texts if text in LABELS] == list(rates.index)
    assert f"{rates.iloc[0] * 876_600:.3g}%" in texts[texts.index(rates.index[0]) :][:6]


def test_the_default_forecast_is_for_a_year(fit, page):
    expected = fit.forecast(8766)["expected"].iloc[0]
    assert f"Expect {expected:.3g} failures in the next year" in "".join(page.texts)


def test_counts_are_forecast_only_when_asked():
    fit = CompoundFitter().fit_counts([0, 3, 9, 1], [10, 10, 12, 8])
    assert "Forecast" not in Page(fit.to_html()).texts
    assert "one item that runs all the time" in fit.to_html(horizon=5, exposure=1)


def test_a_forecast_that_was_asked_for_is_never_dropped():
    fit = CompoundFitter("exponential", "pooled").fit([1, 2, 3, 4.0])
    assert "Forecast" not in Page(fit.to_html()).texts
    with pytest.raises(ValueError, match="in service"):
        fit.to_html(horizon=1)


@pytest.mark.parametrize(
    ("column", "unit"),
    [
        ("hours", "hours"),
        ("Age (h)", "hours"),
        ("ageDays", "days"),
        ("thousand_hours", None),
        ("hours_per_day", None),
        ("min_age", None),
    ],
)
def test_a_column_name_gives_a_unit_only_where_it_is_plain(column, unit):
    assert unit_in(column) == unit


@pytest.mark.parametrize(
    ("text", "unit", "amount", "words"),
    [
        ("1 year", "hours", 8766, "1 year"),
        ("6mo", "days", 182.625, "6 months"),
        ("90d", "hours", 2160, "2,160 hours"),
        ("300 cycles", "cycles", 300, "300 cycles"),
    ],
)
def test_spans_are_read_and_described(text, unit, amount, words):
    assert read_span(text, "horizon", unit) == pytest.approx(amount)
    assert describe_span(amount, unit) == words


def test_a_failed_write_leaves_the_old_report_whole(fit, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=r"report\.html"):
        fit.to_html(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_threads_give_the_same_pages_and_leave_the_settings_alone(fit):
    def colours(_):
        return [line.get_color() for line in fit.plot_shrinkage(Figure().subplots()).lines]

    alone, coloured = fit.to_html(), colours(None)
    with mpl.rc_context({"font.size": 17, "axes.facecolor": "pink"}):
        settings, filters = mpl.rcParams.copy(), list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            pages = [pool.submit(fit.to_html) for _ in range(3)]
            plots = list(pool.map(colours, range(3)))
        assert [page.result() == alone for page in pages] == [True] * 3
        assert plots == [coloured] * 3
        assert (mpl.rcParams.copy(), warnings.filters) == (settings, filters)


def test_a_bug_is_never_taken_for_a_refusal(fit, monkeypatch):
    def bug(*_, **__):
        raise ValueError("a bug")

    for question in ("forecast", "compare_km"):
        with monkeypatch.context() as patch:
            patch.setattr(Results, question, bug)
            with pytest.raises(ValueError, match="a bug"):
                fit.to_html()


def test_a_forecast_from_totals_needs_the_service_ahead():
    fitted = CompoundFitter(method="gamma").fit_counts([150, 40, 700], [4e6, 2e6, 9e6])
    with pytest.raises(ValueError, match="pass exposure"):
        fitted.to_html(horizon=365)
    assert "at the pace given" in fitted.to_html(horizon=365, exposure=[900, 400, 2000])


def test_the_report_and_the_summary_name_the_worst_groups(capsys):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": np.repeat(LABELS, 8), "length": rng.uniform(1, 9, 40)})
    rows["breaks"] = rng.poisson(rows["length"] * np.where(rows["site"] == "007", 10, 2))
    fit = CompoundFitter().fit_counts(
        "breaks", data=rows, groups="site", formula="offset(log(length))"
    )
    page = Page(fit.to_html())
    texts = [text for text in page.texts if text.strip()]
    first = texts.index("site")
    assert texts[first + 1 : first + 3] == ["007", str(rows["breaks"][16:24].sum())]
    assert "script" not in page.tags
    for words in ("log(length)) as 0", "effects of the unit's groups", "within their groups,"):
        assert words in " ".join(texts)
    fit.print_summary()
    assert capsys.readouterr().out.split("Worst groups")[1].splitlines()[3].split()[1] == "007"


def test_a_meters_hours_do_not_pass_for_the_calendars():
    ends, hours = ["2024-06-01", "2024-09-01", None], pd.Series([900, 1500, 2400], name="hours")
    fit = CompoundFitter("exponential", "pooled")
    fit.fit_dates("2024-01-01", ends, as_of="2024-12-31", age=hours)
    with pytest.raises(ValueError, match="pass periods"):
        fit.to_html(horizon="1 year")
