"""Read a table from a file as people save it."""

from compound_survival.cli.reading.files import read_table
from compound_survival.cli.reading.numbers import read_numbers
from compound_survival.cli.reading.table import Table

__all__ = ["Table", "read_numbers", "read_table"]
