import pytest

from compound_survival.cli.arguments import read_arguments
from compound_survival.cli.options import Options
from compound_survival.errors import Refusal
from compound_survival.sample import read_dates


@pytest.fixture
def read(tmp_path):
    """The arguments that a file's content gives. A refusal is worded as the command words it.

    Dates become ages in the library, whose sample is then given as ``rows``.
    """

    def read(content, **options):
        path = tmp_path / "fleet"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        chosen = Options(path, **options)
        try:
            arguments = read_arguments(chosen)
            if chosen.start:
                arguments.fit["rows"] = read_dates(**arguments.fit)
        except Refusal as refusal:
            raise ValueError(refusal.worded(chosen.flags)) from None
        return arguments.fit | arguments.forecast | {"notes": " ".join(arguments.notes)}

    return read
