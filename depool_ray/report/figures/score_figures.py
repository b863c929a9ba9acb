"""Figures of scores: intervals, heat maps, spreads and the variance split."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import PercentFormatter

from depool_ray.analysis.robustness.spread import SOURCES
from depool_ray.analysis.verdict.rivals import JOINT
from depool_ray.report.figures import canvas
from depool_ray.report.figures.canvas import BLUE, COLOURS, GREY, VERMILION, Look, label
from depool_ray.report.run_view import Panels
from depool_ray.report.wording import decimal, metric_name
from depool_ray.tasks import Task

SOURCE_NAMES = {source: source for source in SOURCES} | {
    "interaction": "backbone x head",
    "model_by_fold": "model x fold",
}
# By the kind of row: its name in the legend, and its look.
ROW_KINDS: dict[str, tuple[str, Look]] = {
    "winner": ("best model", {"color": VERMILION, "marker": "*", "markersize": 7}),
    "all": ("all models", {"color": "black", "marker": "D"}),
    "head": ("by learner", {"color": BLUE, "marker": "o"}),
    "backbone": ("by features", {"color": COLOURS[2], "marker": "s"}),
    "baseline": ("baselines", {"color": GREY, "marker": "^"}),
}
MOST_RIVALS = 4
HOLLOW: Look = {"fillstyle": "none", "linestyle": ""}


def intervals(task: Task, panels: Panels) -> Drawing:
    """Draw the score of each head, backbone and leading baseline, with its interval."""
    panels = {title: _with_few_baselines(scores, task) for title, scores in panels.items()}
    heights = [canvas.rows_height(scores["name"]) for scores in panels.values()]
    drawing, grid = canvas.sheet(heights, 2, sharey="row")
    handles = {}
    for (title, scores), row in zip(panels.items(), grid, strict=True):
        trivial = scores[(scores["by"] == "baseline") & (scores["name"] == task.trivial_baseline)]
        for metric, axes in zip(task.lead_metrics, row, strict=True):
            for floor in trivial[metric].dropna():
                axes.axvline(floor, color=GREY, linestyle=":", linewidth=0.8)
            for by, part in scores.groupby("by", sort=False):
                name, look = ROW_KINDS[by]
                handles[name] = canvas.ranges(axes, part.index, *_ends(part, metric), **look)
            _name_metric(axes, metric, task)
        canvas.name_rows(row[0], scores["name"])
        row[1].tick_params(axis="y", length=0)
        row[0].set_title(label(title, 80))
    canvas.legend(drawing, handles)
    return drawing


def overview(task: Task, panels: Panels) -> Drawing:
    """Draw a row for each setting: the mean of all models, beside its baselines."""
    drawing, grid = canvas.sheet([canvas.rows_height(panels, 0.3)], 2, sharey=True)
    scores = _numbered(panels)
    models = scores[scores["by"] == "all"]
    baselines = scores[scores["by"] == "baseline"]
    singles = baselines[~baselines["name"].isin([task.trivial_baseline, JOINT])]
    best_singles = singles.sort_values(task.main_metric, ascending=False).drop_duplicates("row")
    rivals = {
        task.trivial_baseline: ("|", baselines[baselines["name"] == task.trivial_baseline]),
        "best single baseline": ("o", best_singles),
        "all baselines together": ("s", baselines[baselines["name"] == JOINT]),
    }
    handles = {}
    for metric, axes in zip(task.lead_metrics, grid[0], strict=True):
        handles["all models"] = canvas.ranges(
            axes, models["row"] - 0.12, *_ends(models, metric), color=BLUE, marker="D"
        )
        for name, (marker, part) in rivals.items():
            if len(part):
                look = {"color": GREY, "marker": marker, **HOLLOW}
                handles[name] = axes.plot(part[metric], part["row"] + 0.18, **look)[0]
        _name_metric(axes, metric, task)
        canvas.name_rows(axes, panels, banded=True)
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


def variance_bars(task: Task, panels: Panels) -> Drawing:
    """Draw a bar for each setting, divided among the sources of variance."""
    drawing, grid = canvas.sheet([canvas.rows_height(panels, 0.3)], 2, sharey=True)
    split = _numbered(panels)
    handles = {}
    for metric, axes in zip(task.lead_metrics, grid[0], strict=True):
        part = split[split["metric"] == metric]
        left = np.zeros(len(part))
        for source, colour in zip(SOURCES, COLOURS, strict=False):
            if part[source].notna().any():
                width = part[source].fillna(0).to_numpy()
                bars = axes.barh(part["row"], width, 0.7, left, color=colour, edgecolor="white")
                handles[SOURCE_NAMES[source]] = bars
                left = left + width
        axes.set(xlim=(0, 1), xlabel=f"Share of the variance in {metric_name(metric)}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        canvas.name_rows(axes, panels)
    canvas.legend(drawing, handles)
    return drawing


def _numbered(panels: Panels) -> pd.DataFrame:
    return pd.concat(part.assign(row=number) for number, part in enumerate(panels.values()))


def _ends(scores: pd.DataFrame, metric: str) -> tuple[pd.Series, pd.Series, pd.Series]:
    return scores[metric], scores[f"{metric}_low"], scores[f"{metric}_high"]


def _name_metric(axes: Axes, metric: str, task: Task) -> None:
    name = metric_name(metric)
    axes.set_xlabel(f"{name} (lower is better)" if metric in task.lower_is_better else name)
    if task.lowest.get(metric) == 0:
        axes.set_xlim(-0.02, 1.02)


def _with_few_baselines(scores: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Keep the trivial and the joint baseline, and the best few of the others."""
    scores = scores.reset_index(drop=True)
    is_single = (scores["by"] == "baseline") & ~scores["name"].isin([task.trivial_baseline, JOINT])
    weaker = scores[is_single].sort_values(task.main_metric, ascending=False).index[MOST_RIVALS:]
    return scores.drop(weaker).reset_index(drop=True)
