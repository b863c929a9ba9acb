"""Figures of scores: the overview, heat maps and spreads."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Drawing

from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, GREY, Look, label
from depool_ray.report.run_view import Panels
from depool_ray.report.wording import decimal, metric_name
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


def heat_maps(task: Task, panels: Panels) -> Drawing:
    """Draw each cell's mean scores, with backbones down and heads across."""
    heights = [canvas.rows_height(part["backbone"].unique(), 0.27) for part in panels.values()]
    drawing, grid = canvas.sheet([height + 0.3 for height in heights], 2, sharey="row")
    for (title, cells), row in zip(panels.items(), grid, strict=True):
        backbones = list(cells["backbone"].unique())
        heads = list(cells["head"].unique())
        for metric, axes in zip(task.lead_metrics, row, strict=True):
            texts = [[""] * len(heads) for _ in backbones]
            values = np.full((len(backbones), len(heads)), np.nan)
            for cell in cells.to_dict("records"):
                y, x = backbones.index(cell["backbone"]), heads.index(cell["head"])
                values[y, x] = cell[metric]
                texts[y][x] = decimal(cell[metric], 2)
                if metric != task.main_metric and cell["collapsed"]:
                    texts[y][x] += f"\n({cell['collapsed']}/{cell['trials']})"
            canvas.shaded_cells(axes, texts, shades(values, metric, task), backbones, heads)
            axes.set_title(label(f"{metric_name(metric)}: {title}", 40))
    return drawing


def shades(values: np.ndarray, metric: str, task: Task) -> np.ndarray:
    """Scale scores to between 0 and 1, so that better is darker."""
    if metric in task.lower_is_better:
        # An error has no scale of its own, so it is shaded against the largest.
        return 0.15 + 2 * (1 - values / (np.nanmax(values) or 1))
    return (values - 0.4 * task.chance) / (1 - 0.4 * task.chance)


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
