"""What else could explain a score, and what the run could have shown."""

import pandas as pd

from depool_ray.analysis.budget import GAPS
from depool_ray.analysis.verdict.rivals import outcome_columns
from depool_ray.audio import voices
from depool_ray.plan.controls import UNEVEN
from depool_ray.problems import ProblemKind
from depool_ray.report.blocks import (
    GAP,
    MODEL_COLUMNS,
    Column,
    Parts,
    ResultTable,
    TableRow,
    interval,
    number,
    probability,
    whole,
    words,
    yes_or_no,
)
from depool_ray.report.run_view import RunView
from depool_ray.report.sentences import MEASURE_AGAIN
from depool_ray.report.wording import listed, metric_name, percent
from depool_ray.screen import count


def baselines(study: RunView) -> Parts:
    """Each baseline's scores, which rivals were left out, and the models against each baseline."""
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

    wins = evidence.wins
    test: dict[str, Column] = {"Baseline": words("baseline")}
    test |= {f"Gap in {metric_name(task.main_metric)}": GAP, "Adds to it": yes_or_no("beats")}
    yield ResultTable(
        "against-baselines",
        "The mean of all models against each baseline",
        "The gap is paired on speakers and folds, and claims nothing. The last column is the "
        "report's own test: against the first baseline, for a signal, and against the others, for "
        "value added to all of them at once.",
        wins[wins["average"]].drop(columns=["average", "backbone", "head"]),
        test,
        study.where,
        folded=True,
    )
    yield ResultTable(
        "models-against-baselines",
        "Each model against each baseline",
        "The 95% interval is for one model alone. The last column allows for all the models.",
        wins[~wins["average"]].drop(columns="average"),
        MODEL_COLUMNS | test,
        study.where,
        folded=True,
    )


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


def power(study: RunView) -> Parts:
    """What each corpus could have shown, and how many speakers smaller gaps need."""
    rows = []
    for judgement in study.verdict.judgements:
        found = judgement.power
        row: dict[str, object] = {
            "corpus": judgement.dataset.corpus,
            "kind": judgement.dataset.kind,
        }
        row |= {"tested": found.tested, "detectable_score": found.detectable_score}
        row["detectable_gap"] = found.detectable_gap
        rows.append(row | {f"speakers_for_{gap:.2f}": found.speakers_for[gap] for gap in GAPS})
    metric = metric_name(study.results.task.main_metric)
    columns: dict[str, Column] = {"Corpus": words(study.where), "Tested speakers": whole("tested")}
    columns[f"{metric} told from chance"] = number("detectable_score", 2)
    columns["Gap found"] = number("detectable_gap", 2)
    columns |= {f"Speakers for {gap:.2f}": whole(f"speakers_for_{gap:.2f}") for gap in GAPS}
    yield ResultTable(
        "power",
        "What this run could have detected",
        "What would be found in four studies of five, at the report's error rate, worked out "
        "from the counts of speakers and models. A gap is between two unalike models, and alike "
        "ones need fewer speakers.",
        pd.DataFrame(rows),
        columns,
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
        for control, why in corpus.skipped_controls.items():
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
