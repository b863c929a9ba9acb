"""What `depool-ray compare` prints."""

from rich.table import Table

from depool_ray.analysis.budget import ALPHA
from depool_ray.analysis.comparison import Basis, Comparison, Side, compare
from depool_ray.analysis.results import Results
from depool_ray.errors import BadInput
from depool_ray.report.terminal import plain_table, show_notes, show_sentences, show_tables
from depool_ray.report.wording import caveats, decimal, metric_name, p_value, unfinished
from depool_ray.screen import count

WHY_NOT_PAIRED = {
    Basis.NO_SHARED_IDS: "the runs share no speaker",
    Basis.OTHER_PEOPLE: "the runs share ids, but age or gender differs under them, so they are "
    "other people",
    Basis.UNCONFIRMED: "the runs share ids, but their recordings, texts and ages do not show that "
    "these are the same people",
    Basis.TESTED_APART: "the runs share speakers, but fewer than five were tested in both on the "
    "same examples. Run both with folds: 5",
    Basis.OTHER_TARGETS: "the runs share speakers, but give them other labels or scores",
}


def show_comparison(first: Results, second: Results) -> None:
    """Print a table for each pair of corpora, and say in words what it shows."""
    runs = {"A": first, "B": second}
    for results in runs.values():
        if not results.trials["status"].eq("done").any():
            raise BadInput(f"{results.folder.location} has no finished trial to compare.")
    show_sentences(f"Run {letter}: {run.folder.location}" for letter, run in runs.items())
    for comparison in compare(first, second):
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


def describe(comparison: Comparison) -> list[str]:
    """Return sentences on how two corpora were compared, and on what differs."""
    first, second = comparison.first, comparison.second
    if comparison.task is None:
        return [
            f"{_corpora(comparison)}: not compared. One run predicts a label and the other a "
            f"score, and {WHY_NOT_PAIRED[comparison.basis]}.",
            _own_score("A", first),
            _own_score("B", second),
        ]
    sentences = [_how(comparison)]
    if first.results.task is not second.results.task:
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
