"""Figures of training: collapse rates and layer weights."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import GREY, label
from depool_ray.report.run_view import Panels


def collapse_rates(collapse: pd.DataFrame) -> Drawing:
    """Draw the rows of collapse.csv by head and by backbone, with a mark for each condition."""
    looks = canvas.looks(collapse["condition"])
    parts = {by: collapse[collapse["by"] == by] for by in ("head", "backbone")}
    row_inches = 0.14 + 0.08 * len(looks)
    heights = [canvas.rows_height(part["name"].unique(), row_inches) for part in parts.values()]
    drawing, grid = canvas.sheet([max(*heights, 0.6)], 2)
    offsets = dict(zip(looks, canvas.offsets(len(looks)), strict=True))
    handles = {}
    for (by, rates), axes in zip(parts.items(), grid[0], strict=True):
        names = pd.Index(rates["name"].unique())
        for condition, part in rates.groupby("condition", sort=False):
            rows = names.get_indexer(part["name"]) + offsets[condition]
            handles[condition] = canvas.ranges(
                axes, rows, part["rate"], part["low"], part["high"], **looks[condition]
            )
        canvas.name_rows(axes, names, banded=len(looks) > 1)
        axes.set(title=f"By {by}", xlabel="Trials that collapsed", xlim=(-0.02, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(looks) > 1:
        canvas.legend(drawing, handles)
    return drawing


def layers(panels: Panels) -> Drawing:
    """Draw layer weights and scales: a row for each backbone, and a line for each `setting`."""
    drawing, grid = canvas.sheet([0.95] * len(panels), 2)
    looks = canvas.looks(pd.concat(panels.values())["setting"])
    handles = {}
    for (backbone, frame), (weights, scales) in zip(panels.items(), grid, strict=True):
        for setting, part in frame.groupby("setting", sort=False):
            look = {"markersize": 2.5, **looks[setting]}
            handles[setting] = weights.plot(part["layer"], part["weight"], **look)[0]
            scales.plot(part["layer"], part["scale"], **look)
        uniform = 1 / frame["layer"].nunique()
        even = weights.axhline(uniform, color=GREY, linestyle=":", linewidth=0.8)
        weights.set(title=label(backbone, 100), ylabel="Weight")
        weights.set_ylim(0, 1.25 * frame["weight"].fillna(uniform).max())
        scales.set_ylabel("Scale")
        _fit_scale(scales, frame["scale"])
        for axes in (weights, scales):
            axes.set_xlabel("Layer")
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    canvas.legend(drawing, handles | {"equal weights": even})
    return drawing


def _fit_scale(axes: Axes, values: pd.Series) -> None:
    """Make the scale logarithmic where values span orders of magnitude, and else start it at 0."""
    if values.min() > 0 and values.max() > 100 * values.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=5))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}")
