"""Find the columns of a feature table that are the label or score in another form."""

import math
from collections.abc import Sequence

import numpy as np

from depool_ray.corpora.feature_cells import FeatureCells
from depool_ray.corpora.records import Example
from depool_ray.corpora.table import fold_title
from depool_ray.errors import Complaints, some
from depool_ray.problems import Problem, ProblemKind

COPY_CORRELATION = 0.9999
# Most of thousands of columns are far from the targets' order, and need no sorting to show it.
WORTH_SORTING = 0.2
FEWEST_EXAMPLES = 5
BY_CHANCE = 1e-3
"""An order is no accident if any of a table's columns would have it this rarely."""


def check_for_targets(
    cells: FeatureCells,
    means: np.ndarray,
    examples: Sequence[Example],
    reasons: Sequence[str | None],
    label_title: str,
    problems: list[Problem],
) -> None:
    """Raise BadInput for each column that repeats the examples' label or score.

    `means` is [examples, columns], with NaN for no value. `reasons` say why a column is no
    feature, or are None. A feature that merely parts the classes perfectly joins `problems`.
    """
    labels = np.array([example.label for example in examples], dtype=float)  # None becomes NaN
    scores = np.array([example.score for example in examples], dtype=float)
    complaints = Complaints()
    perfect = []
    for column, title in enumerate(cells.titles):
        if cells.is_text[column]:
            continue
        values = means[:, column]
        repeated = None
        if _is_rescaled(values, labels):
            repeated = "the label"
        elif _is_rescaled(values, scores):
            repeated = "the score"
        elif reasons[column]:
            continue
        elif fold_title(title) == fold_title(label_title):
            repeated = "the title of the corpus's label"
        elif _has_same_order(values, scores, len(cells.titles)):
            repeated = "the score"
        elif _has_same_order(values, labels, len(cells.titles)):
            # Measurements of a voice have decimals. Whole numbers are a questionnaire's total.
            if np.nanmax(values % 1) == 0:
                repeated = "the score that the label was cut from"
            else:
                perfect.append(title)
        if repeated:
            complaints.add(
                f"{cells.name}: the column '{title[:60]}' repeats {repeated}, so any model would "
                "seem to work. Remove it from the table."
            )
    complaints.raise_any()
    if perfect:
        what = f"these columns each part the classes without one error: {some(perfect)}"
        action = "used them; make sure that they were not made from the labels"
        problems.append(Problem(cells.name, what, action, ProblemKind.NOTE))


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
