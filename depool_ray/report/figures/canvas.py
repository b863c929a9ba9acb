"""The look that all figures share, and their export."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from matplotlib.layout_engine import ConstrainedLayoutEngine

Look = dict[str, Any]
"""Options of a line or a mark, such as its colour."""

WIDTH_INCHES = 7.2
LINE_CHARACTERS = 120
LINE_INCHES = 0.14
DOTS_PER_INCH = 200
# Okabe and Ito's palette. Markers differ too, so colour never carries a meaning alone.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "osD^vPX<>"
BLUE, VERMILION, GREY = COLOURS[0], COLOURS[1], "#6b6b6b"
FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "Arial Unicode MS", "SimHei")
STYLE: dict[Any, Any] = {
    # A user's name may hold dollar signs.
    "text.parse_math": False,
    "font.size": 8,
    # Titles are not bold: embedding a font in a PDF takes about as long as drawing the figure.
    "axes.titlesize": 9.5,
    # A fixed place saves measuring every tick label to find one.
    "axes.titley": 1.0,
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


def export(
    draw: Callable[[], Drawing], caveats: list[str], suffixes: list[str]
) -> dict[str, bytes]:
    """Draw a figure with the caveats under it, and return its file for each suffix."""
    with matplotlib.style.context(["default", STYLE | {"font.family": list(_fonts())}]):
        drawing = draw()
        FigureCanvasAgg(drawing)
        characters = int(LINE_CHARACTERS * drawing.get_figwidth() / WIDTH_INCHES)
        footer = "\n".join(label(caveat, characters) for caveat in caveats)
        footer_inches = LINE_INCHES * len(footer.splitlines())
        height = drawing.get_figheight() + footer_inches
        drawing.set_figheight(height)
        drawing.text(0.008, 0.03 / height, footer, size=7, va="bottom")

        # Laid out once, for all files.
        bottom = footer_inches / height
        ConstrainedLayoutEngine(rect=(0, bottom, 1, 1 - bottom), h_pad=0.06).execute(drawing)
        drawing.set_layout_engine(None)
        files = {}
        for suffix in suffixes:
            file = io.BytesIO()
            drawing.savefig(file, format=suffix, dpi=DOTS_PER_INCH, metadata={"CreationDate": None})
            files[suffix] = file.getvalue()
    return files


def sheet(heights: list[float], columns: int, **options: Any) -> tuple[Drawing, np.ndarray]:
    """Return a figure and its grid of axes, in rows of the given heights in inches."""
    titles_and_ticks = 0.65 * len(heights)
    drawing = Drawing((WIDTH_INCHES, sum(heights) + titles_and_ticks), layout="constrained")
    grid = drawing.subplots(len(heights), columns, squeeze=False, height_ratios=heights, **options)
    return drawing, grid


def tiles(number: int, height: float, most_columns: int = 2) -> tuple[Drawing, list[Axes]]:
    """Return a figure with `number` axes of one size, filled in row by row."""
    columns = min(number, most_columns)
    drawing, grid = sheet([height] * math.ceil(number / columns), columns)
    for unused in grid.flat[number:]:
        unused.remove()
    return drawing, list(grid.flat[:number])


def same_limits(tiles: list[Axes], axis: Literal["x", "y"]) -> None:
    """Give all `tiles` the range along `axis` that holds what each of them shows."""
    limits = [axes.get_xlim() if axis == "x" else axes.get_ylim() for axes in tiles]
    for axes in tiles:
        axes.set(**{f"{axis}lim": (np.min(limits), np.max(limits))})


def label(text: object, width: int = 30) -> str:
    """Wrap a user's name, with a code in place of any character that no font here has."""
    characters = []
    for character in str(text):
        drawable = any(ord(character) in known for known in _fonts().values())
        characters.append(character if drawable else f"[U+{ord(character):04X}]")
    return textwrap.fill("".join(characters), width)


def looks(names: Iterable[str]) -> dict[str, Look]:
    """Return a colour and a marker for each distinct name."""
    styles = zip(dict.fromkeys(names), cycle(COLOURS), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in styles}


def legend(drawing: Drawing, handles: dict[str, Any]) -> None:
    """Put a legend above the figure, in as few rows as fit its width."""
    names = [label(name, 40) for name in handles]
    marker_characters = 6
    widths = [max(map(len, name.split("\n"))) + marker_characters for name in names]
    rows = 1
    if sum(widths) > LINE_CHARACTERS:
        rows = math.ceil(len(names) / (LINE_CHARACTERS // max(widths)))
    drawing.set_figheight(drawing.get_figheight() + 0.2 * rows)
    drawing.legend(
        handles.values(),
        names,
        loc="outside upper center",
        ncols=math.ceil(len(names) / rows),
        columnspacing=1.0,
        handletextpad=0.3,
    )


def name_rows(axes: Axes, names: Iterable[str], banded: bool = False) -> None:
    """Give each name a row, the first on top. Bands hold a row's several marks together."""
    labels = [label(name) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    if banded:
        for row in range(1, len(labels), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)


def rows_height(names: Iterable[str], least: float = 0.19) -> float:
    """Return the inches that a row for each name needs, at `least` inches a row."""
    lines = [label(name).count("\n") + 1 for name in names]
    return len(lines) * max(least, LINE_INCHES * max(lines))


def offsets(number: int, room: float = 0.7) -> np.ndarray:
    """Return where `number` marks stand within one row or column."""
    return (np.arange(number) - (number - 1) / 2) * room / number


def ranges(axes: Axes, rows: Any, value: Any, low: Any, high: Any, **look: Any) -> Any:
    """Draw a mark with its interval on each row. Returns the handle for a legend."""
    axes.hlines(rows, low, high, color=look["color"])
    axes.grid(True, axis="x")
    return axes.plot(value, rows, linestyle="", **look)[0]


def shaded_cells(
    axes: Axes, texts: list[list[str]], shades: np.ndarray, rows: list[str], columns: list[str]
) -> None:
    """Draw a matrix of `texts`, on blue that is darker where `shades` is nearer to 1."""
    column_edges = np.arange(len(columns) + 1) - 0.5
    row_edges = np.arange(len(rows) + 1) - 0.5
    axes.pcolormesh(column_edges, row_edges, shades, cmap="Blues", vmin=0, vmax=1, edgecolor="w")
    for (y, x), shade in np.ndenumerate(shades):
        if texts[y][x]:
            colour = "white" if shade > 0.6 else "black"
            centred: dict[str, Any] = {"ha": "center", "va": "center", "in_layout": False}
            axes.text(x, y, texts[y][x], color=colour, size=7, **centred)
    names = [label(name, 20) for name in columns]
    if len(names) * max(map(len, names)) > 36:
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
    else:
        axes.set_xticks(range(len(names)), names)
    name_rows(axes, rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


@cache
def _fonts() -> dict[str, set[int]]:
    """The characters of each of FONTS that is installed."""
    installed = set(font_manager.get_font_names())
    characters = {}
    for name in FONTS:
        if name in installed:
            font = font_manager.get_font(font_manager.findfont(name))
            characters[name] = set(font.get_charmap())
    return characters
