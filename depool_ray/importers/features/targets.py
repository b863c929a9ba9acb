"""Columns of a feature table that repeat the target, or that may be another rating of it."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from depool_ray.errors import Complaints, some
from depool_ray.importers.features.cells import FeatureCells
from depool_ray.importers.features.titles import may_rate_the_same
from depool_ray.importers.tables.table import fold_title
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Example

# Two of the reasons why a column is no feature.
THE_LABEL = "the label"
IGNORED = "what `ignore` or `outcomes` names"

COPY_CORRELATION = 0.9999
# Most of thousands of columns are far from the targets' order, and need no sorting to show it.
WORTH_SORTING = 0.2
FEWEST_EXAMPLES = 5
# Two ratings of one illness agree about this well, and no measure of speech is known to.
RATING_CORRELATION = 0.75
FEWEST_FOR_RATING = 20
BY_CHANCE = 1e-3
"""An order is no accident if any of a table's columns would have it this rarely."""


def check_for_targets(
    cells: FeatureCells,
    means: np.ndarray,
    examples: Sequence[Example],
    reasons: list[str | None],
    label_title: str,
    ignore: Collection[str],
    problems: list[Problem],
) -> None:
    """Raise BadInput for each column that repeats the examples' label or score.

    `means` is [examples, columns], with NaN for no value. `reasons` say why a column is no
    feature, or are None; one that repeats the target and is in `ignore` gets a reason. A feature
    that merely parts the classes perfectly, or may be a second rating, joins `problems`.
    """
    labels = np.array([example.label for example in examples], dtype=float)  # None becomes NaN
    scores = np.array([example.score for example in examples], dtype=float)
    # Many classes have no order, so a column is set beside each class in turn.
    labellings = [labels]
    if (labels > 1).any():
        labellings += [(labels == label).astype(float) for label in np.unique(labels)]
    name, complaints = cells.table.name, Complaints()
    perfect, ratings = [], []
    for column, title in enumerate(cells.titles):
        if cells.is_text[column] or reasons[column] in (THE_LABEL, IGNORED):
            continue
        values = means[:, column]
        repeated = None
        if any(_is_rescaled(values, one) for one in labellings):
            repeated = "the label"
        elif _is_rescaled(values, scores):
            repeated = "the score"
        elif reasons[column]:
            continue
        elif fold_title(title) == fold_title(label_title):
            repeated = "the title of the corpus's label"
        elif _has_same_order(values, scores, len(cells.columns)):
            repeated = "the score"
        elif any(_has_same_order(values, one, len(cells.columns)) for one in labellings):
            # Measurements of a voice have decimals. Whole numbers are a questionnaire's total.
            if np.nanmax(values % 1) == 0:
                repeated = "the score that the label was cut from"
            else:
                perfect.append(title)
        elif may_rate_the_same(title, label_title) or any(
            _agrees_as_a_rating(values, one, scores) for one in labellings
        ):
            ratings.append(title[:60])
        if repeated and fold_title(title) in ignore:
            reasons[column] = IGNORED
        elif repeated:
            complaints.add(
                f"{name}: the column '{title[:60]}' repeats {repeated}, so any model would "
                "seem to work. Name it in `ignore`, or remove it from the table."
            )
    complaints.raise_any()
    if perfect:
        what = f"these columns each part the classes without one error: {some(perfect)}"
        action = "used them; make sure that they were not made from the labels"
        problems.append(Problem(name, what, action))
    if ratings:
        what = f"the features {some(ratings)} of {name} may be other ratings of the illness"
        action = "used them, so a win may owe nothing to speech; if they are, remove them"
        problems.append(Problem(name, what, action, ProblemKind.SECOND_RATING))


def _agrees_as_a_rating(values: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> bool:
    """Whether the values follow the score closely, or are whole numbers that follow the label."""
    pair = _both_present(values, scores)
    if pair is None:
        pair = _both_present(values, labels)
        if pair is None or (pair[0] % 1).any():
            return False
    return len(pair[0]) >= FEWEST_FOR_RATING and _correlation(*pair) >= RATING_CORRELATION


def _both_present(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The examples that have both. None if they are few, or if either does not vary."""
    present = ~(np.isnan(values) | np.isnan(targets))
    values, targets = values[present], targets[present]
    if len(values) < FEWEST_EXAMPLES or np.ptp(values) == 0 or np.ptp(targets) == 0:
        return None
    return values, targets


def _correlation(values: np.ndarray, targets: np.ndarray) -> float:
    """The size of Pearson's r, whatever its sign."""
    values = values - values.mean()
    targets = targets - targets.mean()
    return float(abs(values @ targets) / math.sqrt((values @ values) * (targets @ targets)))


def _is_rescaled(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the values are the targets times a number, which may be negative, plus another."""
    pair = _both_present(values, targets)
    return pair is not None and _correlation(*pair) > COPY_CORRELATION


def _has_same_order(values: np.ndarray, targets: np.ndarray, columns: int) -> bool:
    """Whether the values only rise, or only fall, with the targets, beyond what chance would give.

    That holds for a score's logarithm or bands, and for the score that a label was cut from.
    """
    pair = _both_present(values, targets)
    if pair is None or _correlation(*pair) < WORTH_SORTING:
        return False
    # Cut at each step of the side with fewer steps: the other side must not overlap across it.
    coarse, fine = sorted(pair, key=lambda side: len(np.unique(side)))
    group_sizes = np.unique(coarse, return_counts=True)[1]
    steps = np.cumsum(group_sizes)[:-1]
    for direction in (1, -1):
        in_order = (direction * fine)[np.lexsort((direction * fine, coarse))]
        if (in_order[steps] > in_order[steps - 1]).all():
            log_orders = math.lgamma(len(coarse) + 1) - sum(map(math.lgamma, group_sizes + 1))
            return math.log(2 * columns) - log_orders < math.log(BY_CHANCE)
    return False
