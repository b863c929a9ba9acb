"""Which rivals predict the label: a permutation test that allows for all the shapes tried."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.rivals import JOINT
from depool_ray.analysis.verdict.term_search import TermSearch, intercept, orthonormal, residuals
from depool_ray.analysis.verdict.terms import TOGETHER_WEIGHT, Term

FEWEST_SHUFFLES = 500
# Enough shuffles are drawn for this many to lie beyond the threshold.
SHUFFLES_BEYOND = 10
MOST_SHUFFLES = 5000
MOST_NAMED = 3


class Confound(NamedTuple):
    """One rival that predicts the label, or several that do so only together."""

    rivals: tuple[str, ...]
    variable: str
    """The variable that shows it best, if one does."""

    @property
    def baseline(self) -> str:
        """The name of the baseline that shows its strength."""
        return self.rivals[0] if len(self.rivals) == 1 else JOINT


def find_confounds(baselines: Baselines, level: float) -> list[Confound]:
    """Return the confounds, strongest first. Unrelated rivals give any with probability `level`.

    The test uses every example, not only the tested ones, so one small fold does not blind it.
    """
    dataset = baselines.dataset
    targets = rankdata(dataset.targets)
    everyone = np.ones(len(targets), bool)
    count = int(np.clip(SHUFFLES_BEYOND / level, FEWEST_SHUFFLES, MOST_SHUFFLES))
    shuffles = shuffled_examples(dataset.people, count)
    basis = intercept(len(targets))

    alone = [term for term in baselines.terms if len(term.rivals) == 1]
    search = TermSearch(alone, everyone, dataset.effective_share)
    evidence, threshold = _tested(search, targets, basis, shuffles, level * (1 - TOGETHER_WEIGHT))
    found: dict[tuple[str, ...], Confound] = {}
    held = [basis]
    for number in np.argsort(-evidence):
        term = alone[number]
        if evidence[number] <= threshold:
            break
        held.append(search.columns_of(number, targets, basis))
        if term.rivals not in found or not found[term.rivals].variable:
            found[term.rivals] = Confound(term.rivals, term.variable)

    # Any pair that holds a confound predicts the label too. Ask only for what those leave.
    basis = orthonormal(np.hstack(held))
    left = residuals(targets, basis)
    together = [term for term in baselines.terms if len(term.rivals) > 1]
    if together and left.var() > 0.2 * targets.var():
        search = TermSearch(together, everyone, dataset.effective_share)
        extra, threshold = _tested(search, left, basis, shuffles, level * TOGETHER_WEIGHT)
        names = _strongest_rivals(together[extra.argmax()], alone, evidence)
        if extra.max() > threshold and any((name,) not in found for name in names):
            found[names] = Confound(names, "")
    return list(found.values())


def shuffled_examples(people: np.ndarray, count: int) -> np.ndarray:
    """Return `[examples, count]`: whose target each example takes in each shuffle.

    A speaker takes all the targets of one speaker with as many visits, in a random order.
    """
    generator = np.random.default_rng(0)
    shuffles = np.empty((len(people), count), int)
    by_person = np.argsort(people, kind="stable")
    visits = np.bincount(people)[people[by_person]]
    for size in np.unique(visits):
        examples = by_person[visits == size].reshape(-1, size)  # [speakers, visits]
        donors = generator.permuted(np.tile(np.arange(len(examples)), (count, 1)), axis=1)
        dealt = generator.permuted(examples[donors], axis=2)
        shuffles[examples.ravel()] = dealt.reshape(count, -1).T
    return shuffles


def _tested(
    search: TermSearch, values: np.ndarray, basis: np.ndarray, shuffles: np.ndarray, level: float
) -> tuple[np.ndarray, float]:
    """Each term's evidence, and what the best term exceeds in only `level` of the shuffles."""
    evidence = search.evidence(values[:, None], basis)[:, 0]
    # The shuffles cost most of the time, and cannot matter where nothing comes close.
    if evidence.max(initial=-np.inf) < -np.log(20 * level):
        return evidence, np.inf
    best = []
    for start in range(0, shuffles.shape[1], FEWEST_SHUFFLES):
        some = shuffles[:, start : start + FEWEST_SHUFFLES]
        best += search.evidence(values[some], basis).max(axis=0).tolist()
    beyond = max(int(level * (len(best) + 1)), 1)
    return evidence, sorted(best)[-beyond] + 1e-9


def _strongest_rivals(term: Term, alone: list[Term], evidence: np.ndarray) -> tuple[str, ...]:
    """A sum of many rivals is named by the few that say most by themselves."""
    if len(term.rivals) <= MOST_NAMED:
        return term.rivals
    ranked = dict.fromkeys(alone[number].rivals[0] for number in np.argsort(-evidence))
    return tuple(name for name in ranked if name in term.rivals)[:MOST_NAMED]
