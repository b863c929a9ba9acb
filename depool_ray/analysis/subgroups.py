"""Scores on subgroups of the speakers, where they can be published."""

from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.attributes import first_attributes
from depool_ray.analysis.privacy import SMALLEST_GROUP, groups_of, withheld
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import SETTING
from depool_ray.tasks import BINARY, Task

# The metrics that rest on the speakers of one label alone.
METRIC_OF_LABEL = {1: "sensitivity", 0: "specificity"}
Groups = dict[str, set[str]]


def subgroups(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, for each group of each attribute, the mean of the trials' metrics on that group.

    The groups are those of the whole corpus. A score or a count is missing where it, or the rest
    of the corpus once it is subtracted, would describe fewer than five speakers.
    """
    groups_by_corpus = {}
    for name, corpus in results.stored_plan.corpora.items():
        groups_by_corpus[name] = _groups(first_attributes(results, corpus.source))
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        names = dict(zip(SETTING, setting, strict=True))
        for attribute, groups in groups_by_corpus[names["corpus"]].items():
            scores = _publishable_scores(trials, groups, results.task)
            rows += [names | {"attribute": attribute} | row for row in scores]
    columns = [*SETTING, "attribute", "group", "speakers", *results.task.metrics]
    return pd.DataFrame(rows, columns=columns).astype({"speakers": "Int64"})


def _groups(attributes: pd.DataFrame) -> dict[str, Groups]:
    found = {}
    for attribute, column in attributes.items():
        groups = groups_of(column)
        if groups:
            found[attribute] = {name: set(members) for name, members in groups.items()}
    return found


def _publishable_scores(trials: pd.DataFrame, groups: Groups, task: Task) -> list[dict[str, Any]]:
    speakers = np.concatenate(trials["speakers"].to_numpy())
    targets = np.concatenate(trials["targets"].to_numpy())
    tested = set(speakers.tolist())
    scorable = _large_enough(groups, tested)
    untested = {name: len(members - tested) for name, members in groups.items()}
    # The cohort table gives each group's size, so this count would give away the untested.
    uncounted = withheld(untested, frozenset(groups.keys() - scorable))

    scorable_by_metric = {}
    if task is BINARY:
        for label, metric in METRIC_OF_LABEL.items():
            having = set(speakers[targets == label].tolist())
            scorable_by_metric[metric] = _large_enough(groups, having)

    rows = []
    for name, members in groups.items():
        if name not in scorable:
            continue
        shown = [metric for metric, names in scorable_by_metric.items() if name in names]
        if len(shown) == len(scorable_by_metric):
            shown = list(task.metrics)
        count = None if name in uncounted else len(members & tested)
        scores = _mean_scores(trials, members, task)
        rows.append({"group": name, "speakers": count} | scores[shown].to_dict())
    return rows


def _large_enough(groups: Groups, among: set[str]) -> set[str]:
    """The groups whose part of `among` may be scored."""
    counts = {name: len(members & among) for name, members in groups.items()}
    return {name for name, count in counts.items() if count >= SMALLEST_GROUP} - withheld(counts)


def _mean_scores(trials: pd.DataFrame, members: set[str], task: Task) -> pd.Series:
    rows = []
    arrays = zip(trials["speakers"], trials["targets"], trials["predictions"], strict=True)
    for speakers, targets, predictions in arrays:
        inside = np.array([speaker in members for speaker in speakers.tolist()])
        if not inside.any():
            continue
        scores = task.score(targets[inside], predictions[inside])
        if task is BINARY and not targets[inside].any():
            scores["f1"] = np.nan  # with no positive member it is undefined, not zero
        rows.append(scores)
    return pd.DataFrame(rows).mean()
