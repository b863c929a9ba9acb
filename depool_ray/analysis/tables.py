"""A run's plan and stored results as tables: trials, predictions, examples, folds and problems."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from depool_ray.plan.stored import Candidate, PlannedTrial, StoredPlan
from depool_ray.problems import LEAK_KINDS, Exclusion, Problem, ProblemKind
from depool_ray.store.records import Status, TrialResult
from depool_ray.study.same_people import judged_voices
from depool_ray.study.stored import MeasuredCorpus, StoredExample
from depool_ray.study.table import VISIT_ORDER, ColumnKind, ColumnRole, single_value
from depool_ray.tasks import Task

NOT_RUN = TrialResult(status=Status.MISSING)
AXES = ["corpus", "backbone", "head", "condition", "seed", "fold"]
# Every run has these, in this order. The columns of its task follow.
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
Measured = Mapping[str, MeasuredCorpus]


class Reported(NamedTuple):
    """A planned trial, the candidate that stands for it, and that candidate's result."""

    trial: PlannedTrial
    candidate: Candidate
    result: TrialResult


def reported(trial: PlannedTrial, stored: Mapping[str, TrialResult], task: Task) -> Reported:
    """Pick among a trial's candidates by their validation answers. Test answers play no part.

    A search counts as missing until every candidate has run, and as failed if all of them failed.
    """
    outcomes = [Reported(trial, c, _result_of(c, stored)) for c in trial.trainings]
    for outcome in outcomes:
        if outcome.result.status is Status.MISSING:
            return outcome
    finished = [outcome for outcome in outcomes if outcome.result.status is Status.DONE]
    if len(finished) < 2:
        return (finished or outcomes)[0]
    answers = []
    for outcome in finished:
        validation = outcome.result.validation
        assert validation is not None, "a search is refused where nobody validates"
        answers.append((validation.targets, validation.values))
    return finished[task.best_candidate(answers)]


def _result_of(candidate: Candidate, stored: Mapping[str, TrialResult]) -> TrialResult:
    """A transfer has its own test answers, and all else from the trial that trained its model."""
    result = stored.get(candidate.key, NOT_RUN)
    if candidate.trained_by is None:
        return result
    trained = stored.get(candidate.trained_by, NOT_RUN)
    if trained.status is not Status.DONE:
        return trained
    if result.status is not Status.DONE:
        return result
    own = {"test": result.test, "seconds": result.seconds, "key": result.key}
    return trained.model_copy(update=own | {"history": {}, "texts_cut": None})


def trials(plan: StoredPlan, outcomes: Sequence[Reported]) -> pd.DataFrame:
    """A row per trial: its axes, its status, and its scores if it has finished."""
    task = plan.resolved_task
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
    rows, values = [], []
    for trial, _, result in outcomes:
        answers = result.test if role == "test" else result.validation
        if answers is None:
            continue
        home = trial.corpus
        if role == "validation":  # a transfer's model was validated where it was trained
            home = plan.corpora[home].trained_on or home
        axes = _axes(trial).values()
        for name, target in zip(answers.examples, answers.targets, strict=True):
            example = examples[home][name]
            rows.append((*axes, example.speaker, target, example.visit))
        values.append(answers.values)
    table = pd.DataFrame(rows, columns=[*AXES, "speaker", "label", "visit"])
    visits, task = table.pop("visit"), plan.resolved_task
    none = np.empty((0, len(task.classes)) if task.has_many_classes else 0)
    columns = task.prediction_columns(np.concatenate([none, *values]), plan.class_names)
    table = table.assign(label=_labels(plan, table["label"]), **columns)
    if any(corpus.has_visits for corpus in plan.corpora.values()):
        return table.assign(visit=visits)
    return table


def _labels(plan: StoredPlan, targets: pd.Series) -> pd.Series:
    """Targets as tables show them: a score, 0 or 1, or the name of one of many classes."""
    if plan.resolved_task.has_many_classes:
        return targets.map(dict(enumerate(plan.class_names)))
    return targets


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


def examples(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus and example. `target` is what the task predicts: the label or the score."""
    rows = []
    for name, corpus in plan.corpora.items():
        kinds = {one.name: one.kind for one in corpus.columns if one.role is not ColumnRole.TARGET}
        if corpus.has_visits:
            kinds.pop(VISIT_ORDER, None)  # it is under `visit_order`
        for example in corpus.examples:
            cells = example.model_dump(exclude={"id"}) | {"attributes": _attributes(example, kinds)}
            target = getattr(example, plan.resolved_task.target_column)
            rows.append({"corpus": name, "example": example.id, "target": target, **cells})
    return pd.DataFrame(rows)


def _attributes(example: StoredExample, kinds: Mapping[str, ColumnKind]) -> dict[str, float | str]:
    known = example.attributes.items()
    return {name: single_value(value, kinds[name]) for name, value in known if name in kinds}


def speakers(plan: StoredPlan, examples: pd.DataFrame) -> pd.DataFrame:
    """The table of examples, with the target under `label` as in predictions.csv."""
    columns = ["corpus", "speaker", "label", "clips", "seconds", "words", "attributes"]
    if examples["visit"].notna().any():
        columns.append("visit")
    return examples.assign(label=_labels(plan, examples["target"]))[columns]


def splits(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus, fold and speaker."""
    rows = []
    for name, corpus in plan.corpora.items():
        for fold, roles in enumerate(corpus.roles):
            rows += [(name, fold, speaker, role) for speaker, role in roles.items()]
    return pd.DataFrame(rows, columns=["corpus", "fold", "speaker", "role"])


def problems(plan: StoredPlan, measured: Measured) -> pd.DataFrame:
    """A row per problem."""
    rows = []
    for name in plan.corpora:
        for problem in problems_of(name, plan, measured):
            rows.append((name, problem.where, problem.what, problem.action, problem.kind.value))
    return pd.DataFrame(rows, columns=["corpus", "where", "what", "action", "kind"])


def leaks(plan: StoredPlan, measured: Measured) -> pd.DataFrame:
    """A row per problem that puts one person under two ids, or on both sides of a transfer."""
    rows = []
    for name, corpus in plan.corpora.items():
        found = problems_of(name, plan, measured)
        kinds = set(LEAK_KINDS)
        if corpus.tested_on is not None:
            kinds.add(ProblemKind.SHARED_SPEAKERS)
            # A person who is twice in the test corpus would count as two witnesses.
            tested = problems_of(corpus.tested_on, plan, measured)
            found += [problem for problem in tested if problem.kind in LEAK_KINDS]
        rows += [(name, p.kind, p.speakers) for p in found if p.kind in kinds]
    return pd.DataFrame(rows, columns=["corpus", "kind", "speakers"])


def flow(plan: StoredPlan) -> pd.DataFrame:
    """A row per corpus, with a column of speakers for each reason of exclusion."""
    rows = []
    for name, corpus in plan.corpora.items():
        analysed = len({example.speaker for example in corpus.examples})
        row = {"corpus": name, "in_table": analysed + sum(corpus.excluded.values())}
        for reason in Exclusion:
            row[reason.value] = corpus.excluded.get(reason, 0)
        rows.append(row | {"analysed": analysed, "rows_filtered": corpus.rows_filtered})
    return pd.DataFrame(rows)


def recording_statistics(measured: Measured) -> pd.DataFrame:
    """A row per corpus and measured example."""
    rows = []
    for name, corpus in measured.items():
        for example, statistics in corpus.statistics.items():
            rows.append({"corpus": name, "example": example, **statistics})
    return pd.DataFrame(rows, columns=None if rows else ["corpus", "example"])


def problems_of(name: str, plan: StoredPlan, measured: Measured) -> list[Problem]:
    """Those found while planning, and those that measuring the audio added."""
    corpus = plan.corpora[name]
    found = list(corpus.problems)
    if name in measured:
        found += [judged_voices(pair, corpus, plan.corpora) for pair in measured[name].same_voices]
    return found
