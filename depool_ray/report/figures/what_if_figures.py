"""The figures of `degrade` and `learning_curve`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Drawing

from depool_ray.report.figures import canvas
from depool_ray.report.wording import metric_name
from depool_ray.tasks import Task


def degraded_figure(panels: dict[str, pd.DataFrame]) -> Drawing:
    """Draw a row of panels for each corpus: each metric's change under each degradation."""
    first = next(iter(panels.values()))
    metrics = list(first["metric"].unique())
    heights = [0.3 * table["degrade"].nunique() for table in panels.values()]
    drawing, grid = canvas.sheet(heights, len(metrics), sharex="col", sharey="row")
    for row, (corpus, table) in zip(grid, panels.items(), strict=True):
        for axes, metric in zip(row, metrics, strict=True):
            own = table[table["metric"] == metric]
            change = own["change"], own["change_low"], own["change_high"]
            canvas.ranges(axes, np.arange(len(own)), *change, color=canvas.BLUE, marker="o")
            canvas.name_rows(axes, own["degrade"])
            axes.locator_params(axis="x", nbins=4)
            axes.axvline(0, color=canvas.GREY, linewidth=0.8)
            axes.set_xlabel(f"Change in {metric_name(metric)}, from {own['clean'].iloc[0]:.2f}")
        if len(panels) > 1:
            row[0].set_title(canvas.label(corpus))
    return drawing


def learning_curve_figure(panels: dict[str, pd.DataFrame], task: Task) -> Drawing:
    """Draw the main metric, with its interval, against the number of training speakers."""
    metric = task.main_metric
    drawing, tiles = canvas.tiles(len(panels), height=2.0)
    for axes, (name, points) in zip(tiles, panels.items(), strict=True):
        speakers, ends = points["speakers"], points[[f"{metric}_low", f"{metric}_high"]]
        axes.fill_between(speakers, *ends.to_numpy().T, color=canvas.BLUE, alpha=0.15, linewidth=0)
        axes.plot(speakers, points[metric], color=canvas.BLUE, marker="o")
        axes.axhline(task.chance, color=canvas.GREY, linewidth=0.8, linestyle="--")
        axes.annotate(
            "chance", (0.01, task.chance), xycoords=("axes fraction", "data"), va="bottom"
        )
        axes.set(xticks=speakers, xlabel="Training speakers", ylabel=metric_name(metric))
        if len(panels) > 1:
            axes.set_title(canvas.label(name))
    canvas.same_limits(tiles, "y")
    return drawing
