"""What the terminal shows of results: tables of scores, the opening findings, and a comparison."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table

from depool_ray.analysis.budget import ALPHA
from depool_ray.analysis.results import Results
from depool_ray.analysis.robustness.comparison import Basis, Comparison, Side, compare
from depool_ray.analysis.robustness.training import layer_curve
from depool_ray.analysis.scores.summaries import SETTING, finished, means
from depool_ray.errors import BadInput
from depool_ray.report.build import write_tables
from depool_ray.report.wording import (
    caveats,
    decimal,
    metric_name,
    p_value,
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
COMPARISON_COLUMNS = [
    *("first_corpus", "first_kind", "second_corpus", "second_kind", "models", "metric"),
    *("first", "second", "difference", "low", "high", "p", "differs", "basis", "note"),
]
WHY_NOT_PAIRED = {
    Basis.NO_SHARED_IDS: "the runs share no speaker",
    Basis.OTHER_PEOPLE: "the runs share ids, but their columns differ under them, so they are "
    "other people",
    Basis.UNCONFIRMED: "the runs share ids, but their recordings, texts and ages do not show that "
    "these are the same people",
    Basis.TESTED_APART: "the runs share speakers, but fewer than five were tested in both on the "
    "same examples. Run both with folds: 5",
    Basis.OTHER_TARGETS: "the runs share speakers, but give them other labels or scores",
}


def show_summary(results: Results) -> None:
    """Print the mean scores by head and by backbone, and the caveats that go with them."""
    done = finished(results.trials)
    swept = layer_curve(results.stored_plan, done)
    others = done.drop(swept.index)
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


def show_comparison(first: Results, second: Results) -> None:
    """Print a table for each pair of corpora, and say in words what it shows."""
    runs = {"A": first, "B": second}
    comparisons = _comparisons(first, second)
    show_sentences(f"Run {letter}: {run.folder.location}" for letter, run in runs.items())
    for comparison in comparisons:
        if comparison.planned:
            show_tables([(_title(comparison), _table(comparison))])
        show_sentences(describe(comparison))
    notes = [
        "Each interval and p is for its row alone. A difference is claimed only for the best "
        f"model or the mean of all models, at one error rate of {ALPHA:.0%} for the whole "
        "comparison. Whether either run beats its baselines is in its own report."
    ]
    for letter, results in runs.items():
        warnings = [unfinished(results.trials), *caveats(results.trials)]
        notes += [f"Run {letter}: {warning}" for warning in warnings if warning]
    show_notes(notes)


def comparison_table(first: Results, second: Results) -> pd.DataFrame:
    """Return what `show_comparison` prints. Corpora that cannot be compared get a row too."""
    rows: list[dict[str, Any]] = []
    for comparison in _comparisons(first, second):
        about = {"basis": comparison.basis.value, "note": " ".join(describe(comparison))}
        for name, side in (("first", comparison.first), ("second", comparison.second)):
            about |= {f"{name}_corpus": side.corpus, f"{name}_kind": side.kind}
        if comparison.task is None or not comparison.planned:
            rows.append(about | {"differs": False})
            continue
        for name, test in (comparison.planned | comparison.cells).items():
            row = test._asdict() | {"first": test.first.value, "second": test.second.value}
            row |= {"models": name, "metric": comparison.task.main_metric}
            rows.append(about | row | {"differs": name in comparison.differing})
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _comparisons(first: Results, second: Results) -> list[Comparison]:
    for results in (first, second):
        if not results.trials["status"].eq("done").any():
            raise BadInput(f"{results.folder.location} has no finished trial to compare.")
    return compare(first, second)


def describe(comparison: Comparison) -> list[str]:
    """Return sentences on how two corpora were compared, and on what differs."""
    first, second = comparison.first, comparison.second
    if comparison.task is None:
        return [
            f"{_corpora(comparison)}: not compared. The runs have different tasks, and "
            f"{WHY_NOT_PAIRED.get(comparison.basis, 'no metric fits both')}.",
            _own_score("A", first),
            _own_score("B", second),
        ]
    sentences = [_how(comparison)]
    if comparison.is_paired_by_ids_alone:
        sentences.append(
            "Only their ids and targets say that these are the same people. If they are not, the "
            "test still holds, but a gap may come from the speakers."
        )
    if first.results.task != second.results.task:
        sentences.append(
            "One run predicts a score, so both are judged by how well they rank the other's labels."
        )
    for letter, side in (("A", first), ("B", second)):
        if side.has_leak:
            sentences.append(f"Run {letter} has a leak, which may inflate its scores.")
    if first.is_test_selected or second.is_test_selected:
        return [*sentences, "Test-selected scores are optimistic, so no difference is claimed."]
    if not comparison.differing:
        return [*sentences, "The data show no difference. That does not make the runs equal."]
    metric = metric_name(comparison.task.main_metric)
    for name in comparison.differing:
        gap = comparison.planned[name].difference
        higher = "A" if gap > 0 else "B"
        sentences.append(
            f"Run {higher} scores higher: by {abs(gap):.2f} in {metric}, for the {name}."
        )
    return sentences


def _how(comparison: Comparison) -> str:
    first, second = comparison.first, comparison.second
    if comparison.basis is not Basis.PAIRED:
        return (
            f"Not paired: {WHY_NOT_PAIRED[comparison.basis]}. Each run is scored on its own test "
            f"speakers ({first.tested} and {second.tested}), so a gap may come from the speakers "
            "as much as from the models."
        )
    shared = max(test.speakers for test in comparison.planned.values())
    sentence = f"Paired on the {count(shared, 'speaker')} whom both runs tested"
    if shared < max(first.tested, second.tested):
        sentence += f" with the same target (A tested {first.tested}, and B {second.tested})"
    roles = [side.results.stored_plan.corpora[side.corpus].roles for side in (first, second)]
    if roles[0] != roles[1]:
        return f"{sentence}. Their folds differ, so each run's scores come from its own."
    return f"{sentence}."


def _own_score(letter: str, side: Side) -> str:
    metric = side.results.task.main_metric
    score = decimal(side.answers[metric].mean(), 2)
    return f"Run {letter} has a mean {metric_name(metric)} of {score}."


def _corpora(comparison: Comparison) -> str:
    first = f"{comparison.first.corpus} ({comparison.first.kind})"
    second = f"{comparison.second.corpus} ({comparison.second.kind})"
    return first if first == second else f"A's {first} beside B's {second}"


def _title(comparison: Comparison) -> str:
    assert comparison.task is not None
    return f"{_corpora(comparison)}: {metric_name(comparison.task.main_metric)}"


def _table(comparison: Comparison) -> Table:
    table = plain_table("", ["A", "B", "A minus B (95% interval)", "p"])
    for name, test in (comparison.planned | comparison.cells).items():
        gap = f"{decimal(test.difference)} ({decimal(test.low)} to {decimal(test.high)})"
        scores = decimal(test.first.value), decimal(test.second.value)
        table.add_row(name, *scores, gap, p_value(test.p))
    return table
