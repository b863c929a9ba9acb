"""Figures of scores: intervals, heat maps, spreads and the variance split."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import PercentFormatter

from depool_ray.analysis.baselines import ALWAYS_POSITIVE, BASELINES
from depool_ray.analysis.variance import SOURCES
from depool_ray.report import canvas
from depool_ray.report.canvas import BLUE, COLOURS, GREY, label
from depool_ray.report.study import Panels
from depool_ray.report.wording import METRIC_NAMES, decimal

SOURCE_NAMES = {
    **{source: source for source in SOURCES},
    "interaction": "backbone x head",
    "model_by_fold": "model x fold",
}
ROW_LOOKS = {
    "all": {"color": "black", "marker": "D"},
    "head": {"color": BLUE, "marker": "o"},
    "backbone": {"color": COLOURS[2], "marker": "s"},
    "baseline": {"color": GREY, "marker": "^"},
}
ROW_NAMES = {"all": "all models", "head": "heads", "backbone": "backbones", "baseline": "baselines"}


def ranges(axes: Axes, rows: Any, value: Any, low: Any, high: Any, **look: Any) -> Any:
    """A mark with its interval on each row. Returns the handle for a legend."""
    axes.hlines(rows, low, high, color=look["color"])
    axes.set_xlim(-0.02, 1.02)
    axes.grid(True, axis="x")
    return axes.plot(value, rows, linestyle="", **look)[0]


def intervals(panels: Panels) -> Drawing:
    heights = [canvas.rows_height(scores["name"]) for scores in panels.values()]
    drawing, grid = canvas.sheet(heights, 2, sharey="row")
    handles = {}
    for (title, scores), row in zip(panels.items(), grid, strict=True):
        scores = scores.reset_index(drop=True)
        for metric, axes in zip(("auc", "f1"), row, strict=True):
            floor = scores[(scores["by"] == "baseline") & (scores["name"] == ALWAYS_POSITIVE)]
            axes.axvline(floor[metric].iloc[0], color=GREY, linestyle=":", linewidth=0.8)
            for by, part in scores.groupby("by", sort=False):
                ends = (part[metric + end] for end in ("", "_low", "_high"))
                handles[ROW_NAMES[by]] = ranges(axes, part.index, *ends, **ROW_LOOKS[by])
            axes.set_xlabel(METRIC_NAMES[metric])
        canvas.name_rows(row[0], scores["name"])
        row[1].tick_params(axis="y", length=0)
        row[0].set_title(label(title, 80))
    canvas.legend(drawing, handles)
    return drawing


def overview(panels: Panels) -> Drawing:
    drawing, grid = canvas.sheet([canvas.rows_height(panels, 0.3)], 2, sharey=True)
    scores = pd.concat(part.assign(row=number) for number, part in enumerate(panels.values()))
    models, baselines = (scores[scores["by"] == by] for by in ("all", "baseline"))
    markers = dict(zip(BASELINES, "|o^s", strict=True))
    handles = {}
    for metric, axes in zip(("auc", "f1"), grid[0], strict=True):
        ends = (models[metric + end] for end in ("", "_low", "_high"))
        look = {"color": BLUE, "marker": "D"}
        handles["all models"] = ranges(axes, models["row"] - 0.12, *ends, **look)
        for name, part in baselines.groupby("name", sort=False):
            look = {"color": GREY, "marker": markers[name], "fillstyle": "none", "linestyle": ""}
            handles[name] = axes.plot(part[metric], part["row"] + 0.18, **look)[0]
        axes.set_xlabel(METRIC_NAMES[metric])
        canvas.name_rows(axes, panels, banded=True)
    canvas.legend(drawing, handles)
    return drawing


def heat_maps(panels: Panels) -> Drawing:
    heights = [canvas.rows_height(part["backbone"].unique(), 0.27) for part in panels.values()]
    drawing, grid = canvas.sheet([height + 0.3 for height in heights], 2, sharey="row")
    for (title, models), row in zip(panels.items(), grid, strict=True):
        backbones, heads = (pd.Index(models[axis].unique()) for axis in ("backbone", "head"))
        down, across = backbones.get_indexer(models["backbone"]), heads.get_indexer(models["head"])
        for metric, axes in zip(("auc", "f1"), row, strict=True):
            cells = np.full((len(backbones), len(heads)), np.nan)
            cells[down, across] = models[metric]
            edges = (np.arange(len(names) + 1) - 0.5 for names in (heads, backbones))
            axes.pcolormesh(*edges, cells, cmap="Blues", vmin=0.2, vmax=1, edgecolor="white")
            for x, y, model in zip(across, down, models.to_dict("records"), strict=True):
                text = decimal(model[metric], 2)
                if metric == "f1" and model["collapsed"]:
                    text += f"\n({model['collapsed']}/{model['trials']})"
                colour = "white" if model[metric] > 0.68 else "black"
                look = {"color": colour, "size": 7, "in_layout": False}
                axes.text(x, y, text, ha="center", va="center", **look)
            names = [label(head, 20) for head in heads]
            slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
            crowded = len(heads) * max(map(len, names)) > 36
            axes.set_xticks(range(len(heads)), names, **(slant if crowded else {}))
            canvas.name_rows(axes, backbones)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
            axes.set_title(label(f"{METRIC_NAMES[metric]}: {title}", 40))
    return drawing


def spreads(panels: Panels) -> Drawing:
    """Mean F1 with `spread` either side, per backbone and head. Published means are hollow."""
    columns = 1 if len(panels) == 1 else 2
    rows = -(-len(panels) // columns)
    looks = canvas.looks(head for part in panels.values() for head in part["head"])
    height = max(
        canvas.rows_height(part["backbone"].unique(), 0.1 + 0.08 * part["head"].nunique())
        for part in panels.values()
    )
    drawing, grid = canvas.sheet([max(height, 0.6)] * rows, columns)
    limits = _f1_limits(pd.concat(panels.values()))
    handles, published = {}, {}
    for (title, models), axes in zip(panels.items(), grid.flat, strict=False):
        backbones = pd.Index(models["backbone"].unique())
        heads = models.groupby("head", sort=False)
        for (head, part), offset in zip(heads, canvas.offsets(len(heads)), strict=True):
            y = backbones.get_indexer(part["backbone"]) + offset
            mean, spread = part["f1"], part["spread"].fillna(0)
            handles[head] = ranges(axes, y, mean, mean - spread, mean + spread, **looks[head])
            if "published_f1" in part and part["published_f1"].notna().any():
                look = looks[head] | {"fillstyle": "none", "linestyle": ""}
                published[f"{head}, published"] = axes.plot(part["published_f1"], y, **look)[0]
        canvas.name_rows(axes, backbones, banded=True)
        axes.set(title=label(title, 68 // columns), xlabel="F1", xlim=limits)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    canvas.legend(drawing, handles | published)
    return drawing


def _f1_limits(models: pd.DataFrame) -> tuple[float, float]:
    spread = models["spread"].fillna(0)
    ends = pd.concat([models["f1"] - spread, models["f1"] + spread, models.get("published_f1")])
    return max(ends.min() - 0.05, -0.02), min(ends.max() + 0.05, 1.02)


def variance_bars(panels: Panels) -> Drawing:
    drawing, grid = canvas.sheet([canvas.rows_height(panels, 0.3)], 2, sharey=True)
    split = pd.concat(part.assign(row=number) for number, part in enumerate(panels.values()))
    handles = {}
    for metric, axes in zip(("auc", "f1"), grid[0], strict=True):
        part = split[split["metric"] == metric]
        left = np.zeros(len(part))
        for source, colour in zip(SOURCES, COLOURS, strict=False):
            if part[source].notna().any():
                width = part[source].fillna(0).to_numpy()
                bars = axes.barh(part["row"], width, 0.7, left, color=colour, edgecolor="white")
                handles[SOURCE_NAMES[source]], left = bars, left + width
        axes.set(xlim=(0, 1), xlabel=f"Share of the variance in {METRIC_NAMES[metric]}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        canvas.name_rows(axes, panels)
    canvas.legend(drawing, handles)
    return drawing
