"""Answers: a row per trial, with its test examples and what it predicted for them, as arrays.

Baselines, averaged predictions and fused ones take the same shape, so one scorer serves them all.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.summaries import finished
from depool_ray.tasks import Task

# `speakers` names each example's person, so it repeats where a speaker has several visits.
# `groups` names what folds keep together: a site, a family, a matched set, or else the speaker.
ARRAYS = ["examples", "speakers", "groups", "targets", "predictions"]
# Groups of this many speakers on average, if few enough, are like sites rather than families.
FEWEST_AT_A_SITE = 6
MOST_SITES = 64
LEAST_WITHIN_SITES = 0.25


def trial_answers(results: Results, trials: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the finished rows of `results.trials`, with the ARRAYS of their test examples.

    `trials` gives other rows in their place, such as the controls'.
    """
    done = finished(results.trials) if trials is None else trials[trials["status"] == "done"]
    stored = {}
    for name, corpus in results.stored_plan.corpora.items():
        stored[name] = {example.id: example for example in corpus.examples}
    rows = []
    for corpus_name, key in zip(done["corpus"], done["key"], strict=True):
        test = results.trial_results[key].test
        assert test is not None
        examples = [stored[corpus_name][example] for example in test.examples]
        speakers = [example.speaker for example in examples]
        groups = [example.group or example.speaker for example in examples]
        rows.append([test.examples, speakers, groups, test.targets, test.values])
    arrays = {}
    for number, name in enumerate(ARRAYS):
        arrays[name] = pd.Series([np.array(row[number]) for row in rows], done.index, dtype=object)
    return done.assign(**arrays)


def are_sites(groups: np.ndarray, speakers: np.ndarray, targets: np.ndarray) -> bool:
    """Say whether these examples' groups are few and large, with targets that vary within them.

    Speakers are then compared within their group. Any other group counts as one witness.
    """
    count = len(set(groups))
    if count > MOST_SITES or len(set(speakers)) < FEWEST_AT_A_SITE * count:
        return False
    within = targets - pd.Series(targets).groupby(groups).transform("mean").to_numpy()
    return bool(within.var() >= LEAST_WITHIN_SITES * targets.var())


def scored(answers: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return `answers` with the task's metrics and `collapsed`, worked out from the arrays."""
    rows = []
    for targets, predictions in zip(answers["targets"], answers["predictions"], strict=True):
        scores = task.score(targets, predictions)
        rows.append({**scores, "collapsed": task.is_collapsed(scores)})
    return answers.assign(**pd.DataFrame(rows, index=answers.index))


def restricted(answers: pd.DataFrame, examples: Collection[str]) -> pd.DataFrame:
    """Return the seeds, folds and arrays cut to these examples, less the trials left empty."""
    wanted = set(examples)
    rows = []
    for row in answers[["seed", "fold", *ARRAYS]].to_dict("records"):
        kept = np.array([example in wanted for example in row["examples"].tolist()])
        if kept.any():
            rows.append(row | {name: row[name][kept] for name in ARRAYS})
    return pd.DataFrame(rows, columns=["seed", "fold", *ARRAYS])


def averaged(answers: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return each example's mean prediction, per value of `keys`, which must include the fold.

    An example that only some of the trials have is averaged over those.
    """
    columns = {name: answers[name].to_numpy() for name in ARRAYS}
    rows = []
    for values, members in answers.groupby(keys, sort=False).indices.items():
        joined = {name: np.concatenate(columns[name][members]) for name in ARRAYS}
        _, first, example = np.unique(joined["examples"], return_index=True, return_inverse=True)
        row = dict(zip(keys, values if len(keys) > 1 else [values], strict=True))
        row |= {name: joined[name][first] for name in ARRAYS}
        sums = np.zeros(row["predictions"].shape)
        np.add.at(sums, example, joined["predictions"])
        row["predictions"] = (sums.T / np.bincount(example)).T
        rows.append(row)
    return pd.DataFrame(rows)


def tested_examples(answers: pd.DataFrame) -> set[str]:
    """Return the id of every example that some row of `answers` tests."""
    found: set[str] = set()
    for examples in answers["examples"]:
        found.update(examples.tolist())
    return found


def rows_by_test_set(answers: pd.DataFrame) -> list[list[int]]:
    """Group the positions of rows that test the same examples, to work on each group at once."""
    groups: dict[bytes, list[int]] = {}
    for position, examples in enumerate(answers["examples"]):
        groups.setdefault(examples.tobytes(), []).append(position)
    return list(groups.values())
