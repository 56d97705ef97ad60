"""The command line: arguments, and reading and writing files."""

from collections.abc import Sequence

import click

from compound_survival.cli.commands import commands
from compound_survival.cli.console import show
from compound_survival.errors import Refusal

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> int:
    """Run `compound-survival`, and give its exit status. An error is one line, not a traceback."""
    try:
        return int(commands.main(args, "compound-survival", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except click.Abort:
        message, status = "Interrupted.", 130
    except Refusal as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename or 'The file'}: {error.strerror or error}.", 1
    except MemoryError:
        message, status = "There is not enough memory for this file.", 1
    except Exception as error:
        message, status = f"The program failed with {type(error).__name__}: {error}", 70
    show("Error: " + " ".join(message.splitlines()), err=True)
    return status
