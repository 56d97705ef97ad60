import pytest

from compound_survival import CompoundFitter


@pytest.fixture(scope="module")
def fit():
    units = ["<script>", "$x$", "007"] * 4
    return CompoundFitter().fit([0, *range(1, 12)], [1, 1, 0] * 4, unit=units)


def test_the_notebook_display_keeps_labels_as_text(fit):
    page = fit._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "007" in page
    assert "<table" in fit.compare_km()._repr_html_()
    assert CompoundFitter()._repr_html_() is None


def test_the_summary_counts_and_explains_failures_at_age_zero(fit, capsys):
    counts = fit.summary[["units", "rows", "failures", "failures at age zero"]]
    assert counts.tolist() == [3, 12, 8, 1]
    fit.print_summary()
    assert "half the smallest positive age" in " ".join(capsys.readouterr().out.split())


def test_results_before_a_fit_say_what_to_call():
    with pytest.raises(ValueError, match="no fit yet"):
        CompoundFitter().forecast(1)
