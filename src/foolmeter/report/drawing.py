"""Give all figures one style, and embed them in a page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

INK, GREY, ALERT = "#1c2430", "#7b8494", "#d1491f"
_PALETTE = ("#1f62b4", "#d1491f", "#12866a", "#9450a8", "#c08a00", "#2d9cc4", "#a3475e")


@dataclass(frozen=True)
class Picture:
    """A figure for a page. ``source`` is a data URI, and a ``wide`` one fills a whole row."""

    title: str
    caption: str
    source: str
    wide: bool = False


def colours(attacks: list[str]) -> dict[str, str]:
    """Return a colour for each attack, so that it has the same one in every figure of a page."""
    fixed = {"noise": GREY, "white-box": INK}
    others = [name for name in dict.fromkeys(attacks) if name not in fixed]
    return fixed | {name: _PALETTE[i % len(_PALETTE)] for i, name in enumerate(others)}


@contextmanager
def house_style() -> Iterator[None]:
    """Apply foolmeter's Matplotlib style within the block.

    The user's names are drawn as plain text, never as mathematics, and a missing glyph gives no
    warning.
    """
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context(
            {
                "text.parse_math": False,
                "text.usetex": False,
                "font.size": 9,
                "axes.titlesize": 9,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.edgecolor": GREY,
                "legend.frameon": False,
                "figure.constrained_layout.use": True,
            }
        ),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def embedded(figure: Figure) -> str:
    """Return the figure as a PNG image in a data URI."""
    with io.BytesIO() as file:
        figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
