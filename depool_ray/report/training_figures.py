"""Figures of training: collapse rates, curves and layer weights."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from depool_ray.report import canvas
from depool_ray.report.canvas import BLUE, GREY, VERMILION, label
from depool_ray.report.score_figures import ranges
from depool_ray.report.study import Panels

CURVE_NAMES = {
    "loss": "Training loss",
    "test_auc": "Test AUC",
    "gradient_norm": "Gradient norm",
    "embedding_variance": "Embedding variance",
}
OUTCOMES = {False: ("not collapsed", BLUE, "-"), True: ("collapsed", VERMILION, "--")}


def collapse_rates(collapse: pd.DataFrame) -> Drawing:
    looks = canvas.looks(collapse["condition"])
    parts = {by: collapse[collapse["by"] == by] for by in ("head", "backbone")}
    height = max(
        canvas.rows_height(part["name"].unique(), 0.14 + 0.08 * len(looks))
        for part in parts.values()
    )
    drawing, grid = canvas.sheet([max(height, 0.6)], 2)
    offsets = dict(zip(looks, canvas.offsets(len(looks)), strict=True))
    handles = {}
    for (by, rates), axes in zip(parts.items(), grid[0], strict=True):
        names = pd.Index(rates["name"].unique())
        for condition, part in rates.groupby("condition", sort=False):
            rows = names.get_indexer(part["name"]) + offsets[condition]
            ends = (part[end] for end in ("rate", "low", "high"))
            handles[condition] = ranges(axes, rows, *ends, **looks[condition])
        canvas.name_rows(axes, names, banded=len(looks) > 1)
        axes.set(title=f"By {by}", xlabel="Trials that collapsed")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    if len(looks) > 1:
        canvas.legend(drawing, handles)
    return drawing


def curves(panels: Panels) -> Drawing:
    drawing, grid = canvas.sheet([1.15] * len(panels), len(CURVE_NAMES))
    handles = {}
    for (title, frame), row in zip(panels.items(), grid, strict=True):
        for (curve, name), axes in zip(CURVE_NAMES.items(), row, strict=True):
            values = frame[frame["curve"] == curve]
            for collapsed, part in values.groupby("collapsed"):
                outcome, colour, dashes = OUTCOMES[collapsed]
                look = {"color": colour, "linestyle": dashes, "marker": "o" * (len(part) == 1)}
                handles[outcome] = axes.plot(part["epoch"], part["median"], **look)[0]
                band = part["epoch"], part["low"], part["high"]
                axes.fill_between(*band, color=colour, alpha=0.18, linewidth=0)
            axes.set(xlabel="Epoch", ylabel=name)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
            if curve == "test_auc":
                axes.set_ylim(0, 1.02)
            else:
                _fit_scale(axes, values["median"])
        row[0].set_title(label(title, 100))
    canvas.legend(drawing, handles)
    return drawing


def layers(panels: Panels) -> Drawing:
    """A row per backbone, and in it a line per `setting`."""
    drawing, grid = canvas.sheet([0.95] * len(panels), 2)
    looks = canvas.looks(name for part in panels.values() for name in part["setting"])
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
    """Logarithmic where the values span orders of magnitude, and from zero otherwise."""
    if values.min() > 0 and values.max() > 100 * values.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(numticks=5))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:g}")
