"""Speakers' attributes: as columns, and as subgroups that are safe to publish."""

import numpy as np
import pandas as pd

from depool_ray.analysis.answers import restricted
from depool_ray.analysis.summaries import SETTING
from depool_ray.store.runs import Record
from depool_ray.training.metrics import score

SMALLEST_GROUP = 5
MOST_GROUPS = 12
MOST_NUMERIC_CODES = 4
# Another number may be an id or a telephone number, so its median is not printed.
MEDIAN_SHOWN = ("age", "score")
SUBGROUP_METRICS = ["accuracy", "f1", "auc", "sensitivity", "specificity"]


def attribute_table(speakers: list[Record]) -> pd.DataFrame:
    """A row per speaker id. A column that is mostly numbers is numeric, with NaN for the rest."""
    rows = [speaker["attributes"] for speaker in speakers]
    table = pd.DataFrame(rows, index=[speaker["id"] for speaker in speakers], dtype=object)
    for name, column in table.items():
        numbers = pd.to_numeric(column, errors="coerce").astype(float)
        numbers = numbers.where(np.isfinite(numbers))
        mostly_numbers = numbers.count() >= 0.8 * column.count()
        table[name] = numbers if mostly_numbers else column.map(str, na_action="ignore")
    return table


def groups_of(column: pd.Series) -> dict[str, pd.Index]:
    """At least two groups of at least SMALLEST_GROUP speakers, or none."""
    names = column = column.dropna()
    if pd.api.types.is_numeric_dtype(column):
        names = column.map("{:g}".format)
        if column.nunique() > MOST_NUMERIC_CODES:
            middle = column.median()
            cut = f"{middle:g}" if column.name in MEDIAN_SHOWN else "the median"
            names = (column > middle).map({False: f"{cut} or less", True: f"above {cut}"})
    sizes = names.value_counts()
    named = sizes[sizes >= SMALLEST_GROUP].index[:MOST_GROUPS]
    groups = {name: names.index[names == name] for name in sorted(named)}
    if len(rest := names.index[~names.isin(named)]) >= SMALLEST_GROUP:
        groups["(smaller groups together)"] = rest
    return groups if len(groups) > 1 else {}


def subgroups(plan: Record, answers: pd.DataFrame) -> pd.DataFrame:
    """Per group, the mean of each trial's metrics on the group's test speakers."""
    rows = []
    for setting, trials in answers.groupby(SETTING, sort=False):
        tested = set(np.concatenate(trials["speakers"].to_numpy()).tolist())
        speakers = [one for one in plan["corpora"][setting[0]]["speakers"] if one["id"] in tested]
        labels = pd.Series({one["id"]: one["label"] for one in speakers})
        for attribute, column in attribute_table(speakers).items():
            for name, members in groups_of(column).items():
                row = dict(zip(SETTING, setting, strict=True))
                row |= {"attribute": attribute, "group": name, "speakers": len(members)}
                rows.append(row | _group_scores(restricted(trials, members), labels[members]))
    columns = [*SETTING, "attribute", "group", "speakers", *SUBGROUP_METRICS]
    return pd.DataFrame(rows, columns=columns)


def _group_scores(answers: pd.DataFrame, labels: pd.Series) -> dict[str, float]:
    scores = pd.DataFrame(map(score, answers["labels"], answers["probabilities"]))
    # A trial with no positive member has no F1, rather than an F1 of zero.
    scores["f1"] = scores["f1"].where(scores["sensitivity"].notna())
    # A group's positives and negatives are subgroups too.
    ill, well = ((labels == label).sum() >= SMALLEST_GROUP for label in (1, 0))
    shown = ["sensitivity"] * int(ill) + ["specificity"] * int(well)
    return scores[SUBGROUP_METRICS if ill and well else shown].mean().to_dict()
