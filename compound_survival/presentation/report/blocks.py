"""What a section of the report is made of."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    def of(cls, draw: Callable[["Axes"], object], caption: str, height: float = 3.6) -> Self:
        """Draw apart from pyplot and from the user's style."""
        import matplotlib.style
        from matplotlib.figure import Figure

        buffer = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure((8.5, height), layout="constrained")
            ax = figure.subplots()
            # Set on the axes, these never reach a figure that another thread is making.
            ax.spines[["top", "right"]].set_visible(False)
            ax.set_axisbelow(True)
            ax.grid(color="#eeeeee")
            draw(ax)
            figure.savefig(buffer, format="svg", metadata={"Date": None})
        return cls(base64.b64encode(buffer.getvalue()).decode(), caption)


@dataclass(frozen=True)
class Grid:
    """A table of text.

    Attributes
    ----------
    labels
        How many columns, from the left, are labels and not numbers.
    folded
        If given, the table is hidden behind these words.
    """

    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    folded: str = ""
    kind: ClassVar[str] = "grid"


@dataclass(frozen=True)
class Points:
    """A list of sentences."""

    sentences: list[str]
    kind: ClassVar[str] = "points"


Block: TypeAlias = str | Picture | Grid | Points
