"""Late fusion: the mean of a speech model's prediction and a text model's."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import adjusted
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import averaged, restricted
from depool_ray.analysis.scores.bootstrap import Bootstrap, intervals
from depool_ray.plan.stored import StoredPlan
from depool_ray.study.covariates import SMALLEST_GROUP
from depool_ray.study.same_people import Identity, People, identity
from depool_ray.study.stored import StoredCorpus, StoredExample
from depool_ray.tasks import Task

ROTATION = ["seed", "fold"]


def late_fusion(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Score speech alone, text alone and their fusion, on the examples that have both."""
    corpora = results.stored_plan.corpora
    rows = []
    conditions = answers["condition"].replace(text_conditions_of_layers(results.stored_plan))
    for condition, trials in answers.groupby(conditions, sort=False):
        speech_trials = trials[trials["kind"] == "speech"].groupby("corpus", sort=False)
        text_trials = trials[trials["kind"] == "text"].groupby("corpus", sort=False)
        for (spoken, speech), (written, text) in product(speech_trials, text_trials):
            shared = shared_examples(corpora[spoken], corpora[written])
            if shared:
                names = {"speech_corpus": spoken, "text_corpus": written, "condition": condition}
                rows += [names | row for row in _fuse(speech, text, shared, results.task)]
    return pd.DataFrame(rows)


def text_conditions_of_layers(plan: StoredPlan) -> dict[str, str]:
    """Return, for each condition that `layers: each` made, the one that holds its text trials.

    Only `layers: each` parts the kinds: text keeps the condition's name, and speech goes under
    `layer-N`, or `CONDITION/layer-N` where several conditions are swept.
    """
    conditions: dict[str, set[str]] = {"speech": set(), "text": set()}
    for trial in plan.trials:
        if not trial.control:
            conditions[plan.backbones[trial.backbone].kind].add(trial.condition)
    text_only = conditions["text"] - conditions["speech"]
    partners = {}
    for layer, text in product(conditions["speech"] - conditions["text"], text_only):
        if layer.rpartition("/")[0] in ("", text):
            partners[layer] = text
    return partners


def shared_examples(spoken: StoredCorpus, written: StoredCorpus) -> list[StoredExample]:
    """Return the examples with speech in one corpus and text in the other.

    There are none unless the ids in both are the same people, with the same roles in every fold.
    """
    texts = {example.id: example for example in written.examples if example.has("text")}
    shared = [one for one in spoken.examples if one.has("speech") and one.id in texts]
    found = identity(People(spoken.format, shared), People(written.format, written.examples))
    if found not in (Identity.SAME_PEOPLE, Identity.UNCONFIRMED):
        return []
    for example in shared:
        text = texts[example.id]
        scores = {example.score, text.score} - {None}
        if example.label != text.label or len(scores) > 1:
            return []
        for first, second in zip(spoken.roles, written.roles, strict=False):
            if first.get(example.speaker) != second.get(example.speaker):
                return []
    return shared


def representative(trials: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return, per seed and fold, the trial that is best on that rotation's validation speakers.

    Without validation speakers nothing can be chosen, so all trials are averaged.
    """
    metrics = task.lead_metrics
    columns = [f"validation_{metric}" for metric in metrics]
    if trials[columns].isna().all(axis=None):
        return averaged(trials, ROTATION)
    ascending = [metric in task.lower_is_better for metric in metrics]
    return trials.sort_values(columns, ascending=ascending, kind="stable").drop_duplicates(ROTATION)


def _fuse(
    speech: pd.DataFrame, text: pd.DataFrame, shared: list[StoredExample], task: Task
) -> list[dict[str, Any]]:
    ids = {example.id for example in shared}
    sides = []
    for name, trials in (("speech", speech), ("text", text)):
        sides.append(restricted(representative(trials, task), ids).assign(input=name))
    alone = pd.concat(sides)
    alone = alone[alone.duplicated(ROTATION, keep=False)]
    if alone.empty or len(set(np.concatenate(alone["speakers"].to_numpy()))) < SMALLEST_GROUP:
        return []

    fused = averaged(alone, ROTATION).assign(input="fused")
    size = len({example.speaker for example in shared})
    bootstrap = Bootstrap(pd.concat([alone, fused]), size, task=task)
    parts = dict(iter(bootstrap.rows.groupby("input", sort=False)))
    gains = []
    for name in ("speech", "text"):
        gain = bootstrap.difference(task.main_metric, parts["fused"], parts[name], ROTATION)
        gains.append(gain._asdict())
    rows = []
    for (name, part), tested in zip(parts.items(), [*adjusted(gains), {}], strict=True):
        rows.append(
            {"input": name, "speakers": bootstrap.tested} | intervals(bootstrap, part) | tested
        )
    return rows
