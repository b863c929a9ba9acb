"""A run's trials as tables: trials.csv, predictions.csv and the history of each epoch."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from depool_ray.analysis.reported import Reported
from depool_ray.plan.stored import PlannedTrial, StoredPlan
from depool_ray.store.records import Status, TrialResult
from depool_ray.tasks import Task, task_named

AXES = ["corpus", "backbone", "head", "condition", "seed", "fold"]
# Programs may read these by position, so every run has them, and later columns follow.
FIRST_COLUMNS = [
    *AXES,
    *["protocol", "status", "epoch", "accuracy", "f1", "auc", "sensitivity", "specificity"],
    *["utility", "collapsed", "seconds", "balanced_accuracy", "macro_f1", "mcc", "near_collapsed"],
    *["positive_share", "test_speakers", "validation_f1", "validation_auc", "optimism_gap"],
    *["parameters", "head_parameters", "kind", "selection", "synthetic", "cause", "key"],
]
NOT_NUMBERS = {
    *AXES,
    *["protocol", "status", "kind", "selection", "synthetic", "cause", "key", "chosen"],
}
NULLABLE_TYPES = {
    "collapsed": "boolean",
    "near_collapsed": "boolean",
    "epoch": "Int64",
    "test_speakers": "Int64",
    "parameters": "Int64",
    "head_parameters": "Int64",
}


def trials(plan: StoredPlan, outcomes: Sequence[Reported]) -> pd.DataFrame:
    """A row per trial: its axes, its status, and its scores if it has finished."""
    task = task_named(plan.task)
    validation = [f"validation_{metric}" for metric in _validation_metrics(task)]
    later = [*task.metrics, task.collapse_score, *validation, "chosen"]
    columns = list(dict.fromkeys([*FIRST_COLUMNS, *later]))
    speaker_of = {}
    for name, corpus in plan.corpora.items():
        speaker_of[name] = {example.id: example.speaker for example in corpus.examples}
    rows = []
    for outcome in outcomes:
        row = _planned_cells(plan, outcome)
        if outcome.result.status is Status.DONE:
            row |= _score_cells(task, outcome.result, speaker_of[outcome.trial.corpus])
        rows.append(row)
    types = {column: "float64" for column in columns if column not in NOT_NUMBERS}
    return pd.DataFrame(rows, columns=[*columns, "permutation"]).astype(types | NULLABLE_TYPES)


def predictions(
    plan: StoredPlan, outcomes: Sequence[Reported], role: Literal["test", "validation"]
) -> pd.DataFrame:
    """A row per finished trial and example of this role. `visit` is there if any corpus has any."""
    examples = {}
    for name, corpus in plan.corpora.items():
        examples[name] = {example.id: example for example in corpus.examples}
    rows = []
    for trial, _, result in outcomes:
        answers = result.test if role == "test" else result.validation
        if answers is None:
            continue
        home = trial.corpus
        if role == "validation":  # a transfer's model was validated where it was trained
            home = plan.corpora[home].trained_on or home
        axes = _axes(trial).values()
        for name, target, value in zip(
            answers.examples, answers.targets, answers.values, strict=True
        ):
            example = examples[home][name]
            rows.append((*axes, example.speaker, target, value, example.visit))
    value_column = task_named(plan.task).prediction_column
    table = pd.DataFrame(rows, columns=[*AXES, "speaker", "label", value_column, "visit"])
    if any(corpus.has_visits for corpus in plan.corpora.values()):
        return table
    return table.drop(columns="visit")


def history(outcomes: Sequence[Reported]) -> pd.DataFrame:
    """A row per finished trial and epoch, with a column per curve."""
    rows = []
    for trial, _, result in outcomes:
        epochs = zip(*result.history.values(), strict=True)
        for epoch, values in enumerate(epochs, start=1):
            curves = dict(zip(result.history, values, strict=True))
            rows.append({**_axes(trial), "epoch": epoch, **curves})
    return pd.DataFrame(rows, columns=None if rows else [*AXES, "epoch"])


def _axes(trial: PlannedTrial) -> dict[str, Any]:
    return {axis: getattr(trial, axis) for axis in AXES}


def _validation_metrics(task: Task) -> list[str]:
    return [task.default_selection, task.main_metric]


def _planned_cells(plan: StoredPlan, outcome: Reported) -> dict[str, Any]:
    """The cells that a trial has whether or not it has run."""
    trial, candidate, result = outcome
    recipe = plan.recipes[trial.condition][plan.backbones[trial.backbone].kind]
    is_done = result.status is Status.DONE
    return {
        **_axes(trial),
        "permutation": trial.permutation,
        "key": candidate.key,
        "chosen": candidate.options if is_done and candidate.options else None,
        "status": result.status.value,
        "cause": result.cause,
        "epoch": result.epoch,
        "seconds": result.seconds,
        "protocol": recipe.protocol,
        "kind": recipe.kind,
        "selection": recipe.selection,
        "synthetic": plan.corpora[trial.corpus].synthetic,
    }


def _score_cells(task: Task, result: TrialResult, speaker_of: dict[str, str]) -> dict[str, Any]:
    """The cells of a finished trial."""
    assert result.test is not None
    scores = result.test.scores
    if not scores.keys() >= set(task.metrics):  # a metric that is newer than this result
        scores = task.score(np.array(result.test.targets), np.array(result.test.values))
    cells: dict[str, Any] = {
        **scores,
        "collapsed": task.is_collapsed(scores),
        "near_collapsed": task.is_near_collapsed(scores),
        "test_speakers": len({speaker_of[example] for example in result.test.examples}),
        "parameters": result.parameters,
        "head_parameters": result.head_parameters,
    }
    if result.validation is None:
        return cells
    for metric in _validation_metrics(task):
        cells[f"validation_{metric}"] = result.validation.scores[metric]
    # How much better the best epoch did on the test speakers than the chosen one.
    metric = task.default_selection
    curve = result.history.get(f"test_{metric}")
    if curve:
        best = max(task.merit(metric, value) for value in curve)
        cells["optimism_gap"] = best - task.merit(metric, scores[metric])
    return cells
