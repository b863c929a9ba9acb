"""Matched pairs: for each positive speaker a negative one of the same sex, age and so on.

Pairs agree exactly on groups, and lie within a caliper on each number. Among such pairings we take
the one with the least total distance (Rosenbaum, 1989). Pairing as many as possible is not enough:
where patients are older, it gives nearly every patient a control who is a little younger, and age
still predicts the label. So we keep the most pairs that leave no such bias.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CALIPER
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.covariates import Covariate, balance_of, pooled_deviation
from depool_ray.study.records import Example
from depool_ray.study.splitters import PARTS
from depool_ray.study.stored import Matching
from depool_ray.study.table import Column, ColumnRole

LARGEST_DIFFERENCE = 0.1
# In a large corpus even a difference of 0.1 is significant, so it must also be within this many
# standard errors of none.
LARGEST_Z = 1.5
# Optimal pairing takes cubic time, so a larger stratum is dealt into like blocks.
MOST_PAIRS_COMPARED = 500 * 500
# What one more pair is worth, in the greatest squared distance that a pair may have.
WORTHS = [1e6, *(2 ** (step / 2) for step in range(8, -13, -1))]
# The share of pairs that is dropped at a time to remove a bias.
STEP = 0.005


def match(
    examples: Sequence[Example],
    columns: Mapping[str, Column],
    on: Sequence[str],
    caliper: float = CALIPER,
    within: Mapping[str, Hashable] | None = None,
    problems: list[Problem] | None = None,
) -> tuple[list[Example], Matching]:
    """The examples of the speakers who have a match on the columns `on`, with their `group`.

    A speaker's first example gives their attributes. `caliper` is in standard deviations. Partners
    also have the same value in `within`, which is by speaker. Raises BadInput if too few match.
    """
    problems = [] if problems is None else problems
    speakers = _first_examples(examples)
    attributes = [speaker.attributes for speaker in speakers]
    covariates = [Covariate.of(columns[name], attributes) for name in on]
    for covariate in covariates:
        lacking = sorted(speakers[at].speaker for at in np.flatnonzero(~covariate.is_known))
        what, action = f"has no {covariate.name} to match on", "skipped the speaker"
        problems += [
            Problem(f"speaker {one}", what, action, ProblemKind.SKIPPED) for one in lacking
        ]

    pool = _Pool.of(speakers, covariates, within or {})
    pairs = pool.balanced_pairs(caliper)
    possible = min(pool.is_positive.sum(), (~pool.is_positive).sum())
    found = f"`match` finds {len(pairs)} pairs alike in {some(on)}, of {possible} possible"
    if len(pairs) < PARTS:
        advice = _advice(pool, caliper, len(pairs))
        raise BadInput(f"{found}, and {PARTS} are needed. To keep more, {advice}.")
    if len(pairs) < possible / 2:
        action = f"kept those; to keep more, {_advice(pool, caliper, len(pairs))}"
        problems.append(Problem("match", found, action, ProblemKind.SETTING))

    named_pairs = sorted([speakers[at].speaker for at in pair] for pair in pairs)
    set_of = {name: f"pair {n}" for n, pair in enumerate(named_pairs, start=1) for name in pair}
    matched = []
    for example in examples:
        if name := set_of.get(example.speaker):
            matched.append(replace(example, group=name, matched_set=name))
    is_matched = np.array([speaker.speaker in set_of for speaker in speakers])
    others = []
    for name, column in sorted(columns.items()):
        if name not in on and column.role in (ColumnRole.RIVAL, ColumnRole.SYMPTOM):
            others.append(Covariate.of(column, attributes))
    balance = balance_of(covariates + others, pool.is_positive, is_matched)
    return matched, Matching(on=tuple(on), caliper=caliper, balance=balance)


def _first_examples(examples: Sequence[Example]) -> list[Example]:
    """One for each speaker, in an arbitrary but fixed order, so that ties favour no early id."""
    first: dict[str, Example] = {}
    changing = set()
    for example in examples:
        if first.setdefault(example.speaker, example).label != example.label:
            changing.add(example.speaker)
    if changing:
        raise BadInput(
            f"`match` needs one label for each speaker, and that of {some(sorted(changing))} "
            "differs between visits. Choose one visit with `keep`, or remove `match`."
        )
    names = sorted(first)
    return [first[names[at]] for at in np.random.default_rng(0).permutation(len(names))]


@dataclass(frozen=True)
class _Pool:
    """The speakers to choose from, by position."""

    is_positive: np.ndarray
    numbers: np.ndarray
    """`[speakers, attributes]`, in standard deviations."""
    blocks: list[tuple[np.ndarray, np.ndarray]]
    """Positive speakers, and the negative ones who may be their partners."""

    @classmethod
    def of(
        cls,
        speakers: Sequence[Example],
        covariates: Sequence[Covariate],
        within: Mapping[str, Hashable],
    ) -> "_Pool":
        is_positive = np.array([speaker.label == 1 for speaker in speakers])
        is_complete = np.ones(len(speakers), bool)
        numbers, groups = np.empty((len(speakers), 0)), []
        for covariate in covariates:
            known = covariate.is_known
            is_complete &= known
            if covariate.numbers is not None:
                deviation = pooled_deviation(covariate.numbers[known], is_positive[known])
                numbers = np.column_stack([numbers, covariate.numbers / deviation])
            elif covariate.groups is not None:
                groups.append(covariate.groups)

        strata = defaultdict(list)
        for at in sorted(np.flatnonzero(is_complete).tolist(), key=lambda at: tuple(numbers[at])):
            strata[within.get(speakers[at].speaker), *(one[at] for one in groups)].append(at)
        blocks = []
        for stratum in map(np.array, strata.values()):
            positive, negative = stratum[is_positive[stratum]], stratum[~is_positive[stratum]]
            count = math.ceil(math.sqrt(len(positive) * len(negative) / MOST_PAIRS_COMPARED))
            blocks += [(positive[start::count], negative[start::count]) for start in range(count)]
        return cls(is_positive, numbers, blocks)

    def balanced_pairs(self, caliper: float) -> np.ndarray:
        """`[pairs, 2]`: the most pairs that we find within the caliper and without bias."""
        best = np.empty((0, 2), int)
        for worth in WORTHS:
            pairs = self._closest_pairs(caliper, worth)
            if len(pairs) <= len(best):
                break
            best = max(best, self._without_bias(pairs, len(best)), key=len)
        return best

    def _closest_pairs(self, caliper: float, worth: float) -> np.ndarray:
        """The pairing with the least sum of squared distances, less `worth` for each pair."""
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        pairs: list[tuple[int, int]] = []
        for positive, negative in self.blocks:
            cost = np.full((len(positive), len(negative)), -worth)
            if self.numbers.size:
                sides = self.numbers[positive] / caliper, self.numbers[negative] / caliper
                cost += cdist(*sides, "sqeuclidean") / self.numbers.shape[1]
                cost[(cdist(*sides, "chebyshev") > 1) | (cost > 0)] = 0  # as good as no partner
            rows, columns = linear_sum_assignment(cost)
            made = cost[rows, columns] < 0
            pairs += zip(positive[rows[made]], negative[columns[made]], strict=True)
        return np.array(pairs, int).reshape(-1, 2)

    def _without_bias(self, pairs: np.ndarray, to_beat: int) -> np.ndarray:
        """Drop the pairs that add most to the worst bias, until it is gone or too few are left."""
        while len(pairs) > max(to_beat, 1) and self.numbers.size:
            positive, negative = self.numbers[pairs[:, 0]], self.numbers[pairs[:, 1]]
            differences = positive - negative
            bias = differences.mean(axis=0)
            error = np.sqrt((differences**2).sum(axis=0)) / len(pairs)
            # Some readers will standardize by the matched sample, which often varies less.
            deviation = np.sqrt((positive.var(axis=0) + negative.var(axis=0)) / 2).clip(max=1)
            excess = np.abs(bias) - np.minimum(LARGEST_DIFFERENCE * deviation, LARGEST_Z * error)
            worst = excess.argmax()
            if excess[worst] <= 0:
                break
            most_biased = np.argsort(-differences[:, worst] * bias[worst], kind="stable")
            pairs = np.delete(pairs, most_biased[: math.ceil(STEP * len(pairs))], axis=0)
        return pairs


def _advice(pool: _Pool, caliper: float, found: int) -> str:
    """What would give more pairs than were `found`."""
    gains = []
    for wider in (2 * caliper, 4 * caliper):
        pairs = len(pool.balanced_pairs(wider))
        if pairs > found:
            gains.append(f"`caliper: {wider:g}` gives {pairs} pairs")
            found = pairs
    if gains:
        return f"widen the corpus's caliper ({', and '.join(gains)}), or match on fewer columns"
    return f"match on fewer columns or add speakers, since `caliper: {4 * caliper:g}` gives no more"
