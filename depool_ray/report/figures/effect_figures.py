"""The figure of the features that go most with the target."""

import numpy as np
from matplotlib.figure import Figure as Drawing

from depool_ray.analysis.effects import ADJUSTED, EFFECT
from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, GREY, VERMILION, label
from depool_ray.report.run_view import Panels


def effects(measure: str, panels: Panels) -> Drawing:
    """Draw each feature's effect with its interval, and below it the adjusted one if it differs."""
    heights = [canvas.rows_height(rows["feature"], 0.22) for rows in panels.values()]
    drawing, grid = canvas.sheet(heights, 1)
    handles = {}
    for (title, rows), (axes,) in zip(panels.items(), grid, strict=True):
        series = [("as measured", EFFECT, BLUE, "o")]
        if rows["adjusted_for"].any():
            series.append(("adjusted for the confounds", ADJUSTED, VERMILION, "s"))
        for (name, columns, colour, marker), offset in zip(
            series, canvas.offsets(len(series)), strict=True
        ):
            places, ends = np.arange(len(rows)) + offset, rows[columns].to_numpy().T
            handles[name] = canvas.ranges(axes, places, *ends, color=colour, marker=marker)
        axes.axvline(0, color=GREY, linestyle=":", linewidth=0.8)
        canvas.name_rows(axes, rows["feature"], banded=True)
        axes.set(title=label(title, 80), xlabel=measure)
    canvas.legend(drawing, handles)
    return drawing
