"""The look that all figures share, and their export."""

import io
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from matplotlib.layout_engine import ConstrainedLayoutEngine

WIDTH_INCHES = 7.2
LINE_CHARACTERS = 120
DOTS_PER_INCH = 200
# Okabe and Ito's palette. Markers differ too, so colour never carries a meaning alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>"
BLUE, VERMILION, GREY = COLOURS[0], COLOURS[1], "#6b6b6b"
FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Arial Unicode MS", "SimHei")
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "grid.color": "#e0e0e0",
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    # Journals refuse the default, Type 3.
    "pdf.fonttype": 42,
}


def export(draw: Callable[[], Drawing], caveats: list[str]) -> dict[str, bytes]:
    """The figure as `png` and `pdf`, with the caveats drawn into it."""
    with matplotlib.style.context(["default", STYLE | {"font.family": list(_fonts())}]):
        drawing = draw()
        FigureCanvasAgg(drawing)
        lines = [label(caveat, LINE_CHARACTERS) for caveat in caveats]
        footer = sum(0.14 * (line.count("\n") + 1) for line in lines)
        drawing.set_figheight(drawing.get_figheight() + footer)
        drawing.text(0.008, 0.03 / drawing.get_figheight(), "\n".join(lines), size=7, va="bottom")
        foot = footer / drawing.get_figheight()
        # Laid out once, for both files.
        ConstrainedLayoutEngine(rect=(0, foot, 1, 1 - foot), h_pad=0.06).execute(drawing)
        drawing.set_layout_engine(None)
        files = {}
        for suffix, metadata in {"png": {}, "pdf": {"CreationDate": None}}.items():
            buffer = io.BytesIO()
            drawing.savefig(buffer, format=suffix, dpi=DOTS_PER_INCH, metadata=metadata)
            files[suffix] = buffer.getvalue()
    return files


def sheet(heights: list[float], columns: int, **options: Any) -> tuple[Drawing, np.ndarray]:
    """Rows of axes of the given heights in inches, with room for each row's titles and ticks."""
    drawing = Drawing((WIDTH_INCHES, sum(heights) + 0.65 * len(heights)), layout="constrained")
    return drawing, drawing.subplots(
        len(heights), columns, squeeze=False, height_ratios=heights, **options
    )


def label(text: object, width: int = 30) -> str:
    """A user's name, wrapped, with a code in place of any character that no font here has."""
    known = set().union(*_fonts().values()) if not str(text).isascii() else range(32, 127)
    drawable = "".join(c if ord(c) in known else f"[U+{ord(c):04X}]" for c in str(text))
    return textwrap.fill(drawable, width)


def looks(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """A colour and a marker for each distinct name."""
    styles = zip(dict.fromkeys(names), cycle(COLOURS), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in styles}


def legend(drawing: Drawing, handles: dict[str, Any]) -> None:
    names = [label(name, 40) for name in handles]
    widths = [max(map(len, name.split("\n"))) + 6 for name in names]
    columns = len(names) if sum(widths) <= LINE_CHARACTERS else LINE_CHARACTERS // max(widths)
    rows = -(-len(names) // columns)
    drawing.set_figheight(drawing.get_figheight() + 0.2 * rows)
    spacing = {"ncols": -(-len(names) // rows), "columnspacing": 1.0, "handletextpad": 0.3}
    drawing.legend(handles.values(), names, loc="outside upper center", **spacing)


def name_rows(axes: Axes, names: Iterable[str], banded: bool = False) -> None:
    """One row for each name, the first on top. Bands hold a row's several marks together."""
    labels = [label(name) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    for row in range(1, len(labels) * banded, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)


def rows_height(names: Iterable[str], least: float = 0.19) -> float:
    lines = [label(name).count("\n") + 1 for name in names]
    return len(lines) * max(least, 0.14 * max(lines))


def offsets(number: int, room: float = 0.7) -> np.ndarray:
    """Where several marks stand within one row or column."""
    return (np.arange(number) - (number - 1) / 2) * room / number


@cache
def _fonts() -> dict[str, set[int]]:
    installed = set(font_manager.get_font_names())
    return {
        name: set(font_manager.get_font(font_manager.findfont(name)).get_charmap())
        for name in FONTS
        if name in installed
    }
