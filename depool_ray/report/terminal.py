"""What the terminal shows at the end of a run: tables of scores, and the opening findings."""

from collections.abc import Iterable, Iterator

import pandas as pd
from rich import box
from rich.table import Table

from depool_ray.analysis.layers import layer_curve
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import SETTING, finished, means
from depool_ray.report.tables import write_tables
from depool_ray.report.wording import (
    caveats,
    decimal,
    metric_name,
    setting_namer,
    span,
    unfinished,
)
from depool_ray.screen import SafeConsole, count

MOST_SETTINGS_IN_FULL = 3
MOST_METRICS = 7
PIPED_WIDTH = 200
SHORT_NAMES = {"accuracy": "Acc", "sensitivity": "Sens", "specificity": "Spec"}
TitledTables = Iterator[tuple[str, Table]]


def show_summary(results: Results) -> None:
    """Print the mean scores by head and by backbone, and the caveats that go with them."""
    done = finished(results.trials)
    swept = layer_curve(results.stored_plan, done)
    others = done[~done["condition"].isin(swept["condition"]) | (done["kind"] == "text")]
    if others.groupby(SETTING).ngroups <= MOST_SETTINGS_IN_FULL:
        tables = list(_in_full(others, results))
    else:
        tables = list(_in_brief(others, results))
    if len(swept):
        tables += _by_layer(swept, results)
    show_tables(tables)
    show_notes([unfinished(results.trials), *caveats(results.trials)])


def show_findings(results: Results) -> None:
    """Print the findings that the report opens with."""
    show_sentences(f"{headline} {detail}".strip() for headline, detail in write_tables(results))


def show_tables(tables: Iterable[tuple[str, Table]]) -> None:
    """Print each table under its title."""
    console = _console()
    for title, table in tables:
        console.print(f"\n{title}", style="bold", soft_wrap=True)
        console.print(table)


def show_sentences(sentences: Iterable[str]) -> None:
    """Print each sentence as one line, so that a log can be searched for it."""
    _console().print("\n" + "\n".join(sentences), soft_wrap=True)


def show_notes(notes: list[str]) -> None:
    """Print those of `notes` that are not empty."""
    if any(notes):
        _console().print("\n" + "\n".join(filter(None, notes)), style="yellow", soft_wrap=True)


def plain_table(first: str, others: Iterable[str]) -> Table:
    """Return an empty table with a column of names, and then columns of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _console() -> SafeConsole:
    console = SafeConsole()
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def _in_full(done: pd.DataFrame, results: Results) -> TitledTables:
    where = setting_namer(results)
    for _, trials in done.groupby(SETTING, sort=False):
        speakers = span(trials["test_speakers"].min(), trials["test_speakers"].max())
        about = f"{count(len(trials), 'trial')}, {speakers} test speakers each"
        for axis in ("head", "backbone"):
            scores = means(trials, [axis], results.task)
            title = f"By {axis}: {where(trials.iloc[0])} ({about})"
            yield title, _scores(scores, axis.title(), list(scores[axis]), results)


def _in_brief(done: pd.DataFrame, results: Results) -> TitledTables:
    where = setting_namer(results)
    metric = results.task.default_selection
    scores = means(done, [], results.task)
    names = [where(row) for row in scores.to_dict("records")]
    yield "Mean of all trials", _scores(scores, "Corpus", names, results)
    for kind, trials in done.groupby("kind", sort=False):
        for axis in ("head", "backbone"):
            scores = means(trials, [axis], results.task)
            scores["row"] = [where(row) for row in scores.to_dict("records")]
            title = f"By {axis}, {kind}: mean {metric_name(metric)} (collapsed trials)"
            yield title, _side_by_side(scores, "Corpus", axis, metric)


def _by_layer(swept: pd.DataFrame, results: Results) -> TitledTables:
    metric = results.task.main_metric
    for (corpus, sweep), trials in swept.groupby(["corpus", "sweep"], sort=False):
        scores = means(trials, ["layer", "backbone"], results.task).sort_values("layer")
        scores["row"] = scores["layer"].astype(str)
        name = f"{corpus}, {sweep}" if sweep else corpus
        title = f"By layer: {name}, mean {metric_name(metric)} (collapsed trials)"
        yield title, _side_by_side(scores, "Layer", "backbone", metric)


def _scores(scores: pd.DataFrame, first: str, names: list[str], results: Results) -> Table:
    metrics = results.task.metrics[:MOST_METRICS]
    titles = [SHORT_NAMES.get(metric, metric_name(metric)) for metric in metrics]
    table = plain_table(first, [*titles, "Collapsed"])
    for name, row in zip(names, scores.to_dict("records"), strict=True):
        cells = [decimal(row[metric]) for metric in metrics]
        table.add_row(name, *cells, f"{row['collapsed']}/{row['trials']}")
    return table


def _side_by_side(scores: pd.DataFrame, first: str, axis: str, metric: str) -> Table:
    """A line for each value of the column `row`, and a column for each value of `axis`."""
    columns = list(scores[axis].unique())
    table = plain_table(first, columns)
    for name, part in scores.groupby("row", sort=False):
        cells = dict.fromkeys(columns, "")
        for row in part.to_dict("records"):
            cells[row[axis]] = f"{decimal(row[metric], 2)} ({row['collapsed']})"
        table.add_row(name, *cells.values())
    return table
