"""What else could explain a score."""

from depool_ray.analysis.verdict.rivals import outcome_columns
from depool_ray.audio import voices
from depool_ray.plan.controls import UNEVEN
from depool_ray.problems import ProblemKind
from depool_ray.report.answers import skipped_controls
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
from depool_ray.report.sentences import MEASURE_AGAIN
from depool_ray.report.wording import listed, metric_name, percent
from depool_ray.screen import count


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
    unmeasured = []
    outcomes: dict[str, None] = {}
    features: dict[str, None] = {}
    for judgement in study.verdict.judgements:
        dataset = judgement.dataset
        outcomes |= dict.fromkeys(outcome_columns(dataset))
        features |= dict.fromkeys(dataset.assumptions.features)
        if dataset.recording_unmeasured:
            unmeasured.append(dataset.corpus)
    if unmeasured:
        yield (
            f"The recording baseline is missing for {listed(unmeasured)}, so no win is claimed "
            f"there: this run has not measured the recording conditions. {MEASURE_AGAIN}"
        )
    for name, corpus in study.plan.corpora.items():
        for control, why in skipped_controls(study.results, name).items():
            yield f"The control {control} did not run for {name}: {why}."
        for control in corpus.uneven_controls:
            yield f"In {name}, who has too little sound for the control {control} {UNEVEN}."
        if corpus.screened:
            found = len(study.results.speakers_with(ProblemKind.SECOND_VOICE, name))
            yield (
                f"In {name}, the audio of {count(corpus.screened, 'speaker')} was screened for a "
                f"second voice, which was found in {found or 'no more than false alarms explain'}. "
                "The screen often misses a voice that says little, or is like the participant's."
            )
    if outcomes:
        yield (
            f"Not used as a baseline: {listed(outcomes, 20)}. Each title names a diagnosis or a "
            "symptom scale, which is the label's own source and no rival to it. To use such a "
            "column as a baseline, rename it."
        )
    if features:
        yield (
            f"Not used as a baseline: {listed(features, 20)}. They are columns of a table of "
            "features, which the models read."
        )
    if study.results.measured:
        yield (
            "Voices were screened for one person under two ids. The screen found "
            f"{percent(voices.HIT_RATE)} of such doubles, and raised a false alarm in "
            f"{percent(voices.FALSE_ALARM_RATE)} of corpora without any, on {voices.MEASURED_ON}."
        )
    if study.results.transfers:
        yield (
            f"For {listed(study.results.transfers)}, the baselines are cross-validated within "
            "the test corpus, since it is that corpus's confounds that could explain a score."
        )


def _permuted_metric(row: TableRow) -> str:
    return "Collapse rate" if row["metric"] == "collapsed" else metric_name(row["metric"])
