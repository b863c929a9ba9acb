"""Figures of the best model, of transfers, and of the curve over layers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import MaxNLocator

from depool_ray.analysis.scores.operating import binned, mean_roc
from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, GREY, Look, label
from depool_ray.report.run_view import Panels
from depool_ray.report.wording import decimal, metric_name, percent
from depool_ray.tasks import Task

DOTTED: Look = {"color": GREY, "linestyle": ":", "linewidth": 0.8}
UNIT = (-0.02, 1.02)


def roc_curves(panels: Panels) -> Drawing:
    """Draw the mean ROC curve of each panel's answers."""
    drawing, tiles = _squares(panels)
    for answers, axes in zip(panels.values(), tiles, strict=True):
        curve = mean_roc(answers)
        axes.plot([0, 1], [0, 1], **DOTTED)
        axes.plot([0, *curve["false_positive_rate"]], [0, *curve["sensitivity"]], color=BLUE)
        point = 1 - answers["specificity"].mean(), answers["sensitivity"].mean()
        axes.plot(*point, color="black", marker="o")
        axes.set(xlim=UNIT, ylim=UNIT, xlabel="1 - specificity", ylabel="Sensitivity")
    return drawing


def calibration_curves(panels: Panels) -> Drawing:
    """Draw the share of positive speakers against the probability that they were given."""
    drawing, tiles = _squares(panels)
    for answers, axes in zip(panels.values(), tiles, strict=True):
        groups = binned(answers, by="prediction")
        axes.plot([0, 1], [0, 1], **DOTTED)
        axes.plot(groups["prediction"], groups["target"], color=BLUE, marker="o")
        axes.set(xlim=UNIT, ylim=UNIT, xlabel="Predicted probability", ylabel="Share positive")
    return drawing


def predicted_against_true(panels: Panels) -> Drawing:
    """Draw the mean predicted score against the mean true one, for groups of speakers."""
    drawing, tiles = _squares(panels)
    for answers, axes in zip(panels.values(), tiles, strict=True):
        groups = binned(answers, by="target")
        axes.errorbar(
            groups["target"], groups["prediction"], groups["prediction_sd"], color=BLUE, marker="o"
        )
        limits = (*axes.get_xlim(), *axes.get_ylim())
        ends = min(limits), max(limits)
        axes.plot(ends, ends, **DOTTED)
        axes.set(xlim=ends, ylim=ends, xlabel="True score", ylabel="Predicted score")
    return drawing


def confusion_matrices(classes: int, panels: Panels) -> Drawing:
    """Draw the `share` of each `true` class, down, that was given each class, across."""
    most_columns = 2 if classes <= 5 else 1
    drawing, tiles = canvas.tiles(len(panels), 0.5 + 0.3 * classes, most_columns)
    if len(panels) == 1:
        drawing.set_figwidth(min(canvas.WIDTH_INCHES, 2 + 0.6 * classes))
    for (title, table), axes in zip(panels.items(), tiles, strict=True):
        shares = table["share"].to_numpy().reshape(-1, classes)
        texts = [list(map(percent, row)) for row in shares]
        names = list(table["true"][::classes]), list(table["predicted"][:classes])
        canvas.shaded_cells(axes, texts, shares, *names)
        axes.set(title=label(title, 40), xlabel="The model's answer", ylabel="True class")
    return drawing


def transfer_matrices(task: Task, panels: Panels) -> Drawing:
    """Draw the main metric, with the corpus trained on down and the corpus tested on across."""
    metric = task.main_metric
    most_rows = max(scores["train"].nunique() for scores in panels.values())
    drawing, tiles = canvas.tiles(len(panels), 0.3 + 0.45 * most_rows)
    for (title, scores), axes in zip(panels.items(), tiles, strict=True):
        trains = list(scores["train"].unique())
        tests = list(dict.fromkeys([*trains, *scores["test"]]))
        texts = [[""] * len(tests) for _ in trains]
        values = np.full((len(trains), len(tests)), np.nan)
        for row in scores.to_dict("records"):
            y, x = trains.index(row["train"]), tests.index(row["test"])
            values[y, x] = row[metric]
            low, high = decimal(row[f"{metric}_low"], 2), decimal(row[f"{metric}_high"], 2)
            texts[y][x] = f"{decimal(row[metric], 2)}\n({low} to {high})"
        palest = 0.4 * task.chance
        canvas.shaded_cells(axes, texts, (values - palest) / (1 - palest), trains, tests)
        axes.set(title=label(title, 40), xlabel="Tested on", ylabel="Trained on")
    return drawing


def layer_curves(task: Task, panels: Panels) -> Drawing:
    """Draw the main metric over layers: a panel for each backbone, and a line for each head."""
    metric = task.main_metric
    drawing, tiles = canvas.tiles(len(panels), 1.5)
    looks = canvas.looks(pd.concat(panels.values())["head"])
    handles = {}
    for (title, cells), axes in zip(panels.items(), tiles, strict=True):
        for head, part in cells.groupby("head", sort=False):
            handles[head] = axes.plot(part["layer"], part[metric], markersize=3, **looks[head])[0]
        chance = axes.axhline(task.chance, **DOTTED)
        axes.set(title=label(title, 42), xlabel="Layer", ylabel=metric_name(metric))
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    canvas.same_limits(tiles, "y")
    canvas.legend(drawing, handles | {"chance": chance})
    return drawing


def balance_plot(panels: Panels) -> Drawing:
    """Draw each attribute's standardized difference, before matching and after."""
    height = max(canvas.rows_height(table["attribute"]) for table in panels.values())
    drawing, tiles = canvas.tiles(len(panels), max(height, 0.6))
    handles = {}
    for (title, table), axes in zip(panels.items(), tiles, strict=True):
        rows = range(len(table))
        axes.axvspan(-0.1, 0.1, color="#e8f1f8", linewidth=0)
        axes.axvline(0, **DOTTED)
        handles["before"] = axes.plot(table["before"], rows, "o", color=GREY, fillstyle="none")[0]
        handles["after"] = axes.plot(table["after"], rows, "o", color=BLUE)[0]
        canvas.name_rows(axes, table["attribute"])
        axes.set(title=label(title, 40), xlabel="Standardized difference")
    canvas.legend(drawing, handles)
    return drawing


def _squares(panels: Panels, inches: float = 1.9) -> tuple[Drawing, list[Axes]]:
    drawing, tiles = canvas.tiles(len(panels), inches, most_columns=3)
    drawing.set_figwidth(min(canvas.WIDTH_INCHES, 3.0 * len(panels)))
    for title, axes in zip(panels, tiles, strict=True):
        axes.set_box_aspect(1)
        axes.set_title(label(title, 26))
    return drawing, tiles
