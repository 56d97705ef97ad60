import json
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from hypothesis import settings

mpl.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"
REFERENCE = Path(__file__).parent / "reference"


def _shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"{path} is not distributed with the project")
    return SHARED / path


@pytest.fixture(scope="session")
def reference():
    return lambda name: json.loads(_shared(f"reference/{name}.json").read_text())


@pytest.fixture(scope="session")
def public():
    return lambda name: pd.read_csv(_shared(f"public/{name}.csv"))


@pytest.fixture(scope="session")
def r_values():
    return lambda name: json.loads((REFERENCE / f"{name}.json").read_text())


@pytest.fixture(scope="session")
def r_table():
    return lambda name: pd.read_csv(REFERENCE / f"{name}.csv")
