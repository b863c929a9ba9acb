"""A test of any two sets of answers: two cells of one run, or the models of two runs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.answers import ARRAYS, restricted, tested_examples
from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate, Moments, difference_of
from depool_ray.tasks import Task

FEWEST_SHARED_SPEAKERS = 5
# Our folds test one speaker in five.
PARTS = 5


class PairedTest(NamedTuple):
    """Two scores, and the first minus the second with its 95% interval and two-sided p-value."""

    first: Estimate
    second: Estimate
    difference: float
    low: float
    high: float
    p: float
    speakers: int
    """How many test speakers the two sides share."""
    paired: bool
    """Whether both sides were cut to the examples that they share. If not, each keeps its own."""


def paired_test(
    first: pd.DataFrame,
    second: pd.DataFrame,
    task: Task,
    metric: str | None = None,
    corpus_size: int | None = None,
) -> PairedTest:
    """Compare the mean scores of two sets of answers, by the main metric unless one is named.

    Their folds and seeds need not match. `corpus_size` counts the speakers of every role. Without
    it, a fold is taken to test a fifth of them.
    """
    metric = metric or task.main_metric
    shared = tested_examples(first) & tested_examples(second)
    left, right = restricted(first, shared), restricted(second, shared)
    speakers = _speakers(left)
    if speakers < FEWEST_SHARED_SPEAKERS:
        return _unpaired_test(first, second, task, metric, speakers)
    # Each side may have matched its own pairs. A speaker must be drawn for both at once.
    group_of: dict[str, str] = {}
    for examples, groups in zip(left["examples"], left["groups"], strict=True):
        group_of.update(zip(examples, groups, strict=True))
    right["groups"] = right["examples"].map(lambda ids: np.array([group_of[one] for one in ids]))
    both = pd.concat([left, right])
    bootstrap = Bootstrap(both, corpus_size or _likely_size(both), task=task)
    left, right = bootstrap.rows[: len(left)], bootstrap.rows[len(left) :]
    gap = bootstrap.difference_of_means(metric, left, right)
    estimates = bootstrap.estimate(metric, left), bootstrap.estimate(metric, right)
    return PairedTest(*estimates, *gap, speakers, paired=True)


def _unpaired_test(
    first: pd.DataFrame, second: pd.DataFrame, task: Task, metric: str, shared: int
) -> PairedTest:
    one = Bootstrap(first[["seed", "fold", *ARRAYS]], _likely_size(first), task=task)
    other = Bootstrap(second[["seed", "fold", *ARRAYS]], _likely_size(second), task=task)
    left, right = one.moments(metric, one.rows), other.moments(metric, other.rows)
    moments = Moments(
        left.value - right.value, left.variance + right.variance, min(left.freedom, right.freedom)
    )
    gap = difference_of(task, metric, moments, min(one.tested, other.tested))
    estimates = one.estimate(metric, one.rows), other.estimate(metric, other.rows)
    return PairedTest(*estimates, *gap, shared, paired=False)


def _speakers(answers: pd.DataFrame) -> int:
    if answers.empty:
        return 0
    return len(np.unique(np.concatenate(answers["speakers"].to_numpy())))


def _likely_size(answers: pd.DataFrame) -> int:
    test_size = np.mean([len(set(speakers.tolist())) for speakers in answers["speakers"]])
    return max(_speakers(answers), round(PARTS * test_size))
