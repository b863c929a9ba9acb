"""What else could explain a score."""

from depool_ray.plan.controls import UNEVEN
from depool_ray.problems import ProblemKind
from depool_ray.report.blocks import (
    Column,
    Parts,
    ResultTable,
    TableRow,
    interval,
    number,
    probability,
    whole,
    words,
)
from depool_ray.report.run_view import RunView
from depool_ray.report.wording import listed, metric_name, percent
from depool_ray.screen import count
from depool_ray.study.table import ColumnRole
from depool_ray.voices import doubles


def baselines(study: RunView) -> Parts:
    """Each baseline's scores, and which rivals were left out."""
    task, evidence = study.results.task, study.verdict.evidence
    metrics = task.interval_metrics
    scores = evidence.scores[evidence.scores["by"].isin(["all", "baseline"])]
    columns: dict[str, Column] = {"Predictor": words("name")}
    columns |= study.interval_columns
    columns |= {metric_name(metric): number(metric) for metric in task.baseline_metrics}
    yield ResultTable(
        "baselines",
        "Baselines on the same folds",
        "Each is fitted on one thing that is known without listening, or on all together. "
        "Recording is the channel: noise, level, bandwidth and the like. For text, the amount of "
        "speech is counted in words. Intervals are 95%.",
        scores.drop(columns=[f"{metric}_first" for metric in metrics]),
        columns,
        study.where,
    )
    yield from _notes(study)


def shuffled_labels(study: RunView) -> Parts:
    """The real scores beside those of the reruns on shuffled labels."""
    reruns = study.results.permutations
    done = int((reruns["status"] == "done").sum())
    if done < len(reruns):
        yield (
            f"On shuffled labels, {done:,} of {count(len(reruns), 'trial')} finished. "
            "Only complete permutations count."
        )
    if study.verdict.permutations.empty:
        return
    yield ResultTable(
        "permutations",
        "Real labels beside shuffled ones",
        "The whole procedure, choice of epoch included, is repeated on shuffled labels. "
        "p = (b + 1) / (m + 1), where b of m permutations score as well or collapse as little. "
        "It is not corrected, and is no claim unless the findings repeat it.",
        study.verdict.permutations,
        {
            "Mean of all models": words(_permuted_metric),
            "Real": number("real", 2),
            "Shuffled (range)": interval("shuffled"),
            "Permutations": whole("permutations"),
            "p": probability("p"),
        },
        study.where,
    )


def _notes(study: RunView) -> Parts:
    """What the baselines and the screen for doubles did not cover."""
    for name, corpus in study.plan.corpora.items():
        for control, why in corpus.skipped_controls.items():
            yield f"The control {control} did not run for {name}: {why}."
        for control in corpus.uneven_controls:
            yield f"In {name}, who has too little sound for the control {control} {UNEVEN}."
        if outcomes := study.results.study(name).having(ColumnRole.OUTCOME):
            titles = listed([column.name for column in outcomes], 20)
            yield f"In {name}, these measure the illness itself, and are no rivals: {titles}."
        if corpus.screened:
            found = len(study.results.speakers_with(ProblemKind.SECOND_VOICE, name))
            yield (
                f"In {name}, the audio of {count(corpus.screened, 'speaker')} was screened for a "
                f"second voice, which was found in {found or 'no more than false alarms explain'}. "
                "The screen often misses a voice that says little, or is like the participant's."
            )
    if study.results.measured:
        yield (
            "Voices were screened for one person under two ids. The screen found "
            f"{percent(doubles.HIT_RATE)} of such doubles, and raised a false alarm in "
            f"{percent(doubles.FALSE_ALARM_RATE)} of corpora without any, on {doubles.MEASURED_ON}."
        )
    if study.results.transfers:
        yield (
            f"For {listed(study.results.transfers)}, the baselines are cross-validated within "
            "the test corpus, since it is that corpus's confounds that could explain a score."
        )


def _permuted_metric(row: TableRow) -> str:
    return "Collapse rate" if row["metric"] == "collapsed" else metric_name(row["metric"])
