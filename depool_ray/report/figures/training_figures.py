"""Figures of training: collapse rates, curves and layer weights."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from depool_ray.analysis.robustness.training import curve_names
from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, GREY, VERMILION, label
from depool_ray.report.run_view import Panels
from depool_ray.report.wording import metric_name
from depool_ray.tasks import Task

OUTCOMES = {
    False: ("not collapsed", {"color": BLUE, "linestyle": "-"}),
    True: ("collapsed", {"color": VERMILION, "linestyle": "--"}),
}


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


def curves(task: Task, panels: Panels) -> Drawing:
    """Draw each curve's median and quartiles over epochs, for collapsed trials and the rest."""
    test_title = f"Test {metric_name(task.main_metric)}"
    titles = ("Training loss", test_title, "Gradient norm", "Embedding variance")
    drawing, grid = canvas.sheet([1.15] * len(panels), len(titles))
    handles = {}
    for (setting, frame), row in zip(panels.items(), grid, strict=True):
        for curve, title, axes in zip(curve_names(task), titles, row, strict=True):
            values = frame[frame["curve"] == curve]
            for collapsed, part in values.groupby("collapsed"):
                outcome, look = OUTCOMES[collapsed]
                marker = "o" if len(part) == 1 else ""
                epochs = part["epoch"]
                handles[outcome] = axes.plot(epochs, part["median"], marker=marker, **look)[0]
                axes.fill_between(
                    epochs, part["low"], part["high"], color=look["color"], alpha=0.18, linewidth=0
                )
            axes.set(xlabel="Epoch", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
            if title != test_title:
                _fit_scale(axes, values["median"])
            elif task.lowest.get(task.main_metric) == 0:
                axes.set_ylim(0, 1.02)
        row[0].set_title(label(setting, 100))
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
