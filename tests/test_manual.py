"""Every code block of the manual, and every example, runs."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest
from matplotlib import pyplot as plt

import compound_survival
from compound_survival import CompoundFitter, families, methods, simulation

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, monkeypatch):
    module = ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), vars(module))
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
