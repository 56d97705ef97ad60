import io

import openpyxl
import pandas as pd
import pytest

from compound_survival.cli.writing import table_bytes, write_files

LABELS = ["=1+1", "@SUM(A1)", "+1+1", "<script>", "$x$", "007", "-40", "http://a.test", "Müller"]
LABELS += ["<r>A&B</r>"]
TABLE = pd.DataFrame({"estimate": [1 / 3e7 * i for i in range(10)]}, pd.Index(LABELS, name="=unit"))


@pytest.mark.parametrize(("suffix", "sep"), [(".csv", ","), (".TSV", "\t")])
def test_text_files_defuse_formulas_and_keep_every_digit(suffix, sep):
    content = table_bytes(TABLE, suffix)
    back = pd.read_csv(io.BytesIO(content), sep=sep, dtype=str)
    assert content.startswith(b"\xef\xbb\xbf")
    assert list(back["'=unit"]) == [*(f"'{label}" for label in LABELS[:3]), *LABELS[3:]]
    assert list(map(float, back["estimate"])) == list(TABLE["estimate"])


def test_a_workbook_holds_labels_as_text():
    sheet = openpyxl.load_workbook(io.BytesIO(table_bytes(TABLE, ".xlsx"))).active
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]]
    assert cells == [(label, "s", None) for label in ["=unit", *LABELS]]
    assert [cell.value for cell in sheet["B"][1:]] == pytest.approx(list(TABLE["estimate"]))


def test_parquet_holds_the_table_as_it_is():
    back = pd.read_parquet(io.BytesIO(table_bytes(TABLE, ".parquet")))
    pd.testing.assert_frame_equal(back, TABLE.reset_index())


def test_a_unit_column_named_like_a_result_is_kept_apart():
    content = table_bytes(TABLE.rename_axis("estimate"), ".csv")
    assert list(pd.read_csv(io.BytesIO(content))) == ["estimate_label", "estimate"]


def test_only_a_workbook_has_a_limit_on_rows():
    many = pd.DataFrame({"estimate": range(2**20)})
    assert table_bytes(many, ".csv").count(b"\n") == 2**20 + 1
    with pytest.raises(ValueError, match="Excel cannot hold"):
        table_bytes(many, ".xlsx")


def test_a_label_too_long_for_excel_is_not_cut_short():
    with pytest.raises(ValueError, match="Row 7 of the results is too long"):
        table_bytes(TABLE.rename({"007": "7" * 40_000}), ".xlsx")


def test_one_failed_file_leaves_the_others_untouched(tmp_path):
    old = tmp_path / "old.csv"
    old.write_text("old")
    with pytest.raises(OSError, match=r"new\.html"):
        write_files({old: b"new", tmp_path / "missing" / "new.html": b"new"})
    assert old.read_text() == "old"
    assert list(tmp_path.iterdir()) == [old]
