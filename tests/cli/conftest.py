import pytest

from compound_survival.cli.arguments import read_arguments
from compound_survival.cli.options import Options
from compound_survival.errors import Refusal


@pytest.fixture
def read(tmp_path):
    """The arguments that a file's content gives. A refusal is worded as the command words it."""

    def read(content, **options):
        path = tmp_path / "fleet"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        chosen = Options(path, **options)
        try:
            arguments = read_arguments(chosen)
        except Refusal as refusal:
            raise ValueError(refusal.worded(chosen.flags)) from None
        return arguments.fit | arguments.forecast | {"notes": " ".join(arguments.notes)}

    return read
