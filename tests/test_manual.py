"""Every code block of the manual, and every example, runs, and prints what the manual shows.

To rewrite the printed output in the pages: REFRESH_MANUAL=1 pytest tests/test_manual.py
"""

import os
import re
import runpy
import sys
from decimal import Decimal
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
from matplotlib import pyplot as plt

import compound_survival
from compound_survival import CompoundFitter, families, methods, simulation

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[+-]\d+)?)")
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in p.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Importing the reliability package changes how pandas prints.
    with pd.option_context("display.float_format", None, "display.width", 120):
        yield
    plt.close("all")


def agrees(shown, printed):
    """Platforms differ, so a decimal may be off by 1% or by one in its last place."""
    ours, theirs = (DECIMAL.split(" ".join(text.split())) for text in (shown, printed))
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return ours[::2] == theirs[::2] and all(
        abs(a - b) <= max(abs(a) / 100, Decimal(1).scaleb(a.as_tuple().exponent)) for a, b in pairs
    )


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("22    0.45 236.9\n", True),
        ("22 0.46 236.0", False),
        ("22 0.44 240.0", False),
        ("23 0.44 236.0", False),
        ("22 0.44 236.0 1.0", False),
        ("22 0.44 nan", False),
    ],
)
def test_only_small_differences_in_output_pass(printed, expected):
    assert agrees("22 0.44 236.0", printed) == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_what_it_shows(page, monkeypatch, capsys):
    module, printed = ModuleType("page"), []
    monkeypatch.setitem(sys.modules, "page", module)
    monkeypatch.setenv("COLUMNS", "120")  # pandas hides columns that do not fit the terminal.

    def run(block):
        if block[1] == "python":
            exec(compile(block[2], page.name, "exec"), vars(module))
            printed[:] = [capsys.readouterr().out]
        elif printed and not agrees(block[2], output := printed.pop()):
            return re.sub(r" +\n", "\n", f"```text\n{output}```")
        return block[0]

    shown = page.read_text("utf-8")
    real = BLOCK.sub(run, shown)
    if os.environ.get("REFRESH_MANUAL"):
        page.write_text(real, "utf-8", newline="\n")
    else:
        assert shown == real
    origins = [
        getattr(value, "__module__", None) or getattr(value, "__name__", "")
        for value in vars(module).values()
    ]
    assert any(origin.startswith("compound_survival") for origin in origins)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_prints_results(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output)


def test_the_api_page_lists_every_public_name():
    listed = set(
        re.findall(
            r"^::: compound_survival\.(\S+)",
            (ROOT / "docs/api.md").read_text("utf-8"),
            re.MULTILINE,
        )
    )
    assert set(compound_survival.__all__) <= listed
    for module in (families, methods, simulation):
        assert all(getattr(module, name).__doc__ for name in module.__all__)
    assert all(
        getattr(CompoundFitter, name).__doc__ for name in dir(CompoundFitter) if name[0] != "_"
    )
