"""Figures of scores: the overview, spreads over seeds, and collapse rates."""

import pandas as pd
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import PercentFormatter

from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, GREY, Look, label
from depool_ray.report.run_view import Panels
from depool_ray.report.wording import metric_name
from depool_ray.tasks import Task

HOLLOW: Look = {"fillstyle": "none", "linestyle": ""}


def overview(task: Task, models: pd.DataFrame, rivals: pd.DataFrame) -> Drawing:
    """Draw each `name`'s `score`, from `low` to `high`. A model and a rival may share a name."""
    names = pd.Index([*models["name"], *rivals["name"]]).unique()
    shift = 0.16 if len(names) < len(models) + len(rivals) else 0
    drawing, grid = canvas.sheet([canvas.rows_height(names, 0.22 + shift / 2)], 1)
    axes = grid[0, 0]
    handles = {}
    for title, scores, offset, look in (
        ("model", models, -shift, {"color": BLUE, "marker": "D", "markersize": 5}),
        ("rival", rivals, shift, {"color": GREY, "marker": "o"}),
    ):
        if len(scores):
            rows = names.get_indexer(scores["name"]) + offset
            ends = scores["score"], scores["low"], scores["high"]
            handles[title] = canvas.ranges(axes, rows, *ends, **look)
    handles["chance"] = axes.axvline(task.chance, color="black", linestyle=":", linewidth=0.9)
    canvas.name_rows(axes, names, banded=shift > 0)
    axes.set_xlabel(f"{metric_name(task.main_metric)}, with its 95% interval")
    axes.set_xlim(right=1.02)
    canvas.legend(drawing, handles)
    return drawing


def themes(task: Task, panels: Panels) -> Drawing:
    """Draw each `theme`'s score with its interval, and under the `best` its corrected score."""
    metric = task.main_metric
    heights = [canvas.rows_height(table["theme"], 0.3) for table in panels.values()]
    drawing, tiles = canvas.tiles(len(panels), max(heights))
    handles = {}
    for (title, table), axes in zip(panels.items(), tiles, strict=True):
        shifts = 0.16 * table["best"].to_numpy()
        for name, column, offsets, look in (
            ("its own score", metric, -shifts, {"color": GREY, "marker": "o"}),
            ("the best, corrected", f"corrected_{metric}", shifts, {"color": BLUE, "marker": "D"}),
        ):
            if table[column].notna().any():
                ends = table[column], table[f"{column}_low"], table[f"{column}_high"]
                handles[name] = canvas.ranges(axes, range(len(table)) + offsets, *ends, **look)
        chance = axes.axvline(task.chance, color="black", linestyle=":", linewidth=0.9)
        canvas.name_rows(axes, table["theme"], banded=True)
        axes.set(title=label(title, 34), xlabel=f"{metric_name(metric)}, with its 95% interval")
    canvas.same_limits(tiles, "x")
    canvas.legend(drawing, handles | {"chance": chance})
    return drawing


def spreads(task: Task, panels: Panels) -> Drawing:
    """Draw each cell's mean F1 or RMSE, with its `spread` either side. Published F1 is hollow."""
    metric = task.default_selection
    everything = pd.concat(panels.values())
    looks = canvas.looks(everything["head"])
    row_inches = 0.1 + 0.08 * max(cells["head"].nunique() for cells in panels.values())
    heights = [
        canvas.rows_height(part["backbone"].unique(), row_inches) for part in panels.values()
    ]
    drawing, tiles = canvas.tiles(len(panels), max(*heights, 0.6))
    handles, published = {}, {}
    for (title, cells), axes in zip(panels.items(), tiles, strict=True):
        backbones = pd.Index(cells["backbone"].unique())
        heads = cells.groupby("head", sort=False)
        for (head, part), offset in zip(heads, canvas.offsets(len(heads)), strict=True):
            y = backbones.get_indexer(part["backbone"]) + offset
            mean = part[metric]
            spread = part["spread"].fillna(0)
            handles[head] = canvas.ranges(
                axes, y, mean, mean - spread, mean + spread, **looks[head]
            )
            if "published_f1" in part and part["published_f1"].notna().any():
                marks = axes.plot(part["published_f1"], y, **looks[head], **HOLLOW)
                published[f"{head}, published"] = marks[0]
        canvas.name_rows(axes, backbones, banded=True)
        axes.set(title=label(title, 68 if len(panels) == 1 else 34), xlabel=metric_name(metric))
    canvas.same_limits(tiles, "x")
    canvas.legend(drawing, handles | published)
    return drawing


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
