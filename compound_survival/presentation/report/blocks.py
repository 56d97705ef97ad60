"""What a section of the report is made of."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 5.2  # In inches. Two such plots fit a page's width, and one is still legible on a phone.
_STYLE = {
    # The browser draws the text, so labels may be in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
}


@dataclass(frozen=True)
class Picture:
    """A plot, as base64 SVG, and the caption that says how to read it."""

    data: str
    caption: str
    kind: ClassVar[str] = "picture"

    @classmethod
    def of(cls, draw: Callable[["Axes"], object], caption: str, height: float = 3.3) -> Self:
        """Draw apart from pyplot and from the user's style."""
        import matplotlib.style
        from matplotlib.figure import Figure

        buffer = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure((_WIDTH, height), layout="constrained")
            ax = figure.subplots()
            # Set on the axes, these never reach a figure that another thread is making.
            ax.spines[["top", "right"]].set_visible(False)
            ax.set_axisbelow(True)
            ax.grid(color="#eeeeee")
            draw(ax)
            figure.savefig(buffer, format="svg", metadata={"Date": None})
        return cls(base64.b64encode(buffer.getvalue()).decode(), caption)


class Column(NamedTuple):
    """A column of a table.

    Attributes
    ----------
    role
        A ``"label"`` is text, and a ``"minor"`` column is left out on a narrow screen.
    bars
        Lengths from 0 to 1 to draw behind the cells.
    """

    name: str
    cells: Sequence[str]
    role: Literal["label", "number", "minor"] = "number"
    bars: Sequence[float] = ()


@dataclass(frozen=True)
class Grid:
    """A table of text. One of few columns may stand beside a picture.

    Attributes
    ----------
    folded
        If given, the table is hidden behind these words.
    """

    columns: Sequence[Column]
    caption: str = ""
    folded: str = ""
    kind: ClassVar[str] = "grid"

    def part(self, rows: slice, folded: str = "") -> Self:
        """The table of some rows. A folded part has no caption."""
        columns = [c._replace(cells=c.cells[rows], bars=c.bars[rows]) for c in self.columns]
        return type(self)(columns, "" if folded else self.caption, folded)


Block: TypeAlias = str | Picture | Grid


class Section(NamedTuple):
    """A heading, its blocks, and the sentences that it adds to the summary."""

    heading: str = ""
    blocks: Sequence[Block] = ()
    points: Sequence[str] = ()
