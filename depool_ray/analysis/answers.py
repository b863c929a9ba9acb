"""Answers: a row per trial, with its test `speakers`, `labels` and `probabilities` as arrays.

Baselines, averaged predictions and fused ones take the same shape, so one scorer serves them all.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import finished
from depool_ray.store.runs import Record
from depool_ray.training.metrics import is_collapsed, score

ARRAYS = ["speakers", "labels", "probabilities"]


def trial_answers(results: Results) -> pd.DataFrame:
    done = finished(results.trials)
    tests = [results.records[key]["test"] for key in done["key"]]
    columns = {name: [np.asarray(test[name]) for test in tests] for name in ARRAYS}
    return done.join(pd.DataFrame(columns, index=done.index, dtype=object))


def usable_speakers(corpus: Record, kind: str) -> list[Record]:
    return [one for one in corpus["speakers"] if one["clips" if kind == "speech" else "words"]]


def scored(answers: pd.DataFrame) -> pd.DataFrame:
    """`answers`, with metrics worked out from the arrays."""
    pairs = zip(answers["labels"], answers["probabilities"], strict=True)
    scores = pd.DataFrame([score(*pair) for pair in pairs], index=answers.index)
    return answers.assign(**scores, collapsed=scores["positive_share"].map(is_collapsed))


def restricted(answers: pd.DataFrame, speakers: Collection[str]) -> pd.DataFrame:
    """The same answers, for `speakers` alone. Trials that tested none of them are left out."""
    wanted = set(speakers)
    rows = []
    for row in answers[["seed", "fold", *ARRAYS]].to_dict("records"):
        kept = np.array([speaker in wanted for speaker in row["speakers"].tolist()])
        if kept.any():
            rows.append(row | {name: row[name][kept] for name in ARRAYS})
    return pd.DataFrame(rows, columns=["seed", "fold", *ARRAYS])


def averaged(answers: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Per value of `keys`, which include the fold, each speaker's mean probability."""
    speakers, labels, probabilities = (answers[name].to_numpy() for name in ARRAYS)
    rows = []
    for names, members in answers.groupby(keys, sort=False).indices.items():
        orders = {member: np.argsort(speakers[member]) for member in members}
        first = members[0]
        rows.append(
            {
                **dict(zip(keys, names if len(keys) > 1 else [names], strict=True)),
                "speakers": speakers[first][orders[first]],
                "labels": labels[first][orders[first]],
                "probabilities": np.mean([probabilities[m][o] for m, o in orders.items()], axis=0),
            }
        )
    return pd.DataFrame(rows)
