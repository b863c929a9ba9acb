"""The tables by head and by backbone that end a run."""

from collections.abc import Callable

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import PAPER_METRICS, SETTING, finished, means
from depool_ray.report.wording import caveats, decimal, setting_namer, span, unfinished
from depool_ray.screen import count

MOST_SETTINGS_IN_FULL = 3
PIPED_WIDTH = 200
SHORT_NAMES = ("Acc", "F1", "AUC", "Sens", "Spec", "Utility")


def show_summary(results: Results) -> None:
    # Markup is off, so that a name such as "[bold]" stays text.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    done, where = finished(results.trials), setting_namer(results)
    settings = done.groupby(SETTING, sort=False)
    tables = []
    if len(settings) <= MOST_SETTINGS_IN_FULL:
        for _, part in settings:
            speakers = span(part["test_speakers"].min(), part["test_speakers"].max())
            about = f"{count(len(part), 'trial')}, {speakers} test speakers each"
            for axis in ("head", "backbone"):
                table = means(part, [axis])
                title = f"By {axis}: {where(part.iloc[0])} ({about})"
                tables.append((title, _scores(table, axis.title(), list(table[axis]))))
    else:
        table = means(done, [])
        labels = [where(row) for row in table.to_dict("records")]
        tables.append(("Mean of all trials", _scores(table, "Corpus", labels)))
        for kind, part in done.groupby("kind", sort=False):
            for axis in ("head", "backbone"):
                title = f"By {axis}, {kind}: mean F1 (collapsed trials)"
                tables.append((title, _side_by_side(means(part, [axis]), axis, where)))
    for title, table in tables:
        console.print(f"\n{title}", style="bold", soft_wrap=True)
        console.print(table)
    if notes := list(filter(None, [unfinished(results.trials), *caveats(results.trials)])):
        console.print("\n" + "\n".join(notes), style="yellow", soft_wrap=True)


def _table(first: str, others: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _scores(frame: pd.DataFrame, first: str, labels: list[str]) -> Table:
    table = _table(first, [*SHORT_NAMES, "Collapsed"])
    for label, row in zip(labels, frame.to_dict("records"), strict=True):
        scores = (decimal(row[metric]) for metric in PAPER_METRICS)
        table.add_row(label, *scores, f"{row['collapsed']}/{row['trials']}")
    return table


def _side_by_side(frame: pd.DataFrame, axis: str, where: Callable[[pd.Series], str]) -> Table:
    columns = list(frame[axis].unique())
    table = _table("Corpus", columns)
    for _, part in frame.groupby(SETTING, sort=False):
        cells = {
            row[axis]: f"{decimal(row['f1'], 2)} ({row['collapsed']})"
            for row in part.to_dict("records")
        }
        table.add_row(where(part.iloc[0]), *(cells.get(name, "") for name in columns))
    return table
