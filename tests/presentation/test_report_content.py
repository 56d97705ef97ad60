"""What the report says after each way in, against what the fit says."""

import html
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

from compound_survival import CompoundFitter
from compound_survival.errors import Refusal
from compound_survival.presentation.report.blocks import Picture
from compound_survival.presentation.words import Noun
from tests.fleets import Fleet
from tests.presentation.ways import WAYS, fitted, pumps


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(Picture, "of", lambda _, caption, *__: Picture("", caption))


@cache
def page_of(way):
    return fitted(way).to_html()


def text(page):
    return " ".join(
        html.unescape(re.sub(r"<style.*</style>|<[^>]*>", " ", page, flags=re.S)).split()
    )


def in_short(page):
    return text(page[: page.index("<section>")])


def table(page, heading):
    """The tables of one section that have the first one's columns, as one."""
    section = page.split(f"<h2>{heading}</h2>")[1].split("</section>")[0]
    rows = [
        list(map(text, row.split("</td>")[:-1])) for row in re.findall("<tr>(.*)</tr>", section)
    ]
    names = re.findall("<th [^>]*>(.*?)</th>", section.split("</thead>")[0])
    return pd.DataFrame([row for row in rows if len(row) == len(names)], columns=names)


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_has_a_clean_report(way):
    said = text(page_of(way))
    assert not re.search(r"\b(nan|inf|None)\b", said)
    assert ("A backtest on these data" in said) == (way != "totals")
    assert "first column" not in said
    assert ("B10" in said) == (way != "totals")


@pytest.mark.parametrize("way", ["lifetimes", "modes", "dates", "warranty", "repairs", "totals"])
def test_the_report_and_flag_agree(way):
    noun = {"warranty": "Shipment", "repairs": "Truck"}.get(way, "Model")
    shown = table(page_of(way), f"How the {noun.lower()}s compare")
    flagged = fitted(way).flag().index
    assert len(flagged)
    assert set(shown.loc[shown["Worse than the fleet"] == "yes", noun]) == set(map(str, flagged))


def test_it_leads_with_where_the_failures_will_come_from():
    fit, page = fitted("lifetimes"), page_of("lifetimes")
    coming = fit.forecast(365.25, by="unit")["expected"].droplevel(-1).sort_values(ascending=False)
    running = (~pumps()["failed"]).groupby(pumps()["model"]).sum()[coming.index]
    shown = table(page, "Where the failures will come from")
    assert list(shown["Model"]) == list(coming.index)
    assert list(shown["Running"]) == list(map(str, running))
    np.testing.assert_allclose(
        shown["Percent to fail"].str[:-1].astype(float), 100 * coming / running, 0.05
    )
    assert fit.rank().index[0] == "M0"
    assert in_short(page).index("M1") < in_short(page).index("M0")
    assert f"Provide for {fit.spares(365.25)['stock'].item()} replacements" in in_short(page)


def test_it_uses_the_users_words_and_percent_a_year():
    said, rows = text(page_of("lifetimes")), pumps()
    assert "1,025 items across 8 models" in said
    assert f"{36525 * rows['failed'].sum() / rows['days'].sum():.3g}% Annual failure rate" in said
    assert not re.search(r"\bunits?\b", said.split("The fit in detail")[0], re.I)
    assert "30 trucks" in text(page_of("repairs"))


@pytest.mark.parametrize(
    ("column", "one", "many"),
    [
        ("pumpId", "pump", "pumps"),
        ("Drive model no", "drive model", "drive models"),
        ("batch", "batch", "batches"),
        ("assembly", "assembly", "assemblies"),
        ("batteries", "battery", "batteries"),
        ("bus", "bus", "buses"),
        ("aircraft", "aircraft", "aircraft"),
        ("serial_number", "unit", "units"),
        ("x1", "unit", "units"),
        ("泵", "unit", "units"),
        (3, "unit", "units"),
    ],
)
def test_a_columns_name_gives_a_noun_where_it_holds_one(column, one, many):
    assert Noun.of(column, "unit") == (one, many)


@pytest.mark.parametrize(
    ("hazard", "words"),
    [
        (lambda t: t**3, "The fleet wears out"),
        (lambda t: t**0.5, "does not wear out"),
        (lambda t: 0.2 * t + 1 / (1 + np.exp(20 - 40 * t)), "has a peak at about 0.5"),
        (lambda t: t, "no clear wear-out"),
        (lambda t: 0.25 * t**0.3 + t**6, "bathtub"),
    ],
)
def test_it_says_whether_the_fleet_wears_out(hazard, words, no_pictures):
    fit = Fleet(np.random.default_rng(1), hazard, np.ones(1500)).fit()
    said = in_short(fit.to_html())
    assert words in said
    assert f"have failed, is {fit.life_summary().at['B10', 'estimate']:.3g} (" in said


def test_units_that_are_alike_get_no_ranking(no_pictures):
    alike = pumps().query("model > 'M1'")
    for page in (
        CompoundFitter().fit("days", "failed", data=alike, unit="model").to_html(),
        page_of("single items"),
    ):
        assert "none is ranked" in in_short(page)
        assert "Rank" not in text(page)
    bands = table(page, "Where the failures will come from")
    assert bands["Running"].astype(int).sum() == (~pumps()["failed"]).sum()
    total = fitted("single items").forecast(365.25)["expected"].item()
    assert bands["Expected failures"].astype(float).sum() == pytest.approx(total, 0.02)


def test_only_running_items_are_listed():
    section = page_of("covariates").split("Chance of failing")[1].split("</table>")[0]
    rows = list(map(int, re.findall(r'class="label"><span>(\d+)', section)))
    assert rows == list(fitted("covariates").remaining_life(365.25).nsmallest(10, "rank").index)
    assert not pumps()["failed"][rows].any()


def test_a_calendar_gives_months_and_a_backtest_of_the_last_ones():
    fit, page = fitted("dates"), page_of("dates")
    assert list(table(page, "Forecast")["Period"].iloc[[0, -1]]) == ["Jan 2026", "Dec 2026"]
    shown = table(page, "How far to trust it")
    assert shown["Period"].iloc[-1] == "Dec 2025"
    assert list(shown["Observed"].astype(int)) == list(fit.backtest(periods=len(shown))["observed"])


def test_a_forecasts_arguments_reach_the_report(no_pictures):
    fit, options = fitted("warranty"), {"periods": 3, "shipments": 2000, "max_age": 4, "cost": 50}
    said, total = text(fit.to_html(**options)), fit.forecast(**options).sum()
    assert f"Expect {total['expected']:.0f} failures in the next 3 months" in said
    assert f"cost about {round(total['cost'], -1):,.0f}" in said
    assert "under warranty" in said
    assert "next 30 days" in text(fitted("dates").to_html(horizon="2026-01-30"))
    with pytest.raises(Refusal, match="chosen by the report"):
        fit.to_html(by="unit")


def test_modes_come_in_the_order_of_their_failures_to_come():
    shown = table(page_of("modes"), "Failure modes")
    assert list(shown["Mode"]) == ["seal", "bearing"]
    assert list(shown["Failures so far"].astype(int)) == list(pumps()["mode"].value_counts())


def test_a_noun_that_ends_in_unit_is_put_in_once(no_pictures):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.weibull(2, 60), "power_unit": np.arange(60)})
    said = text(CompoundFitter("weibull").fit("age", data=rows, unit="power_unit").to_html())
    assert "With one lifetime a power unit, the shape and the spread between power units" in said
