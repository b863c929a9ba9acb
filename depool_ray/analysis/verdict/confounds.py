"""Which rivals predict the target: a permutation test that allows for all the shapes tried.

Each shuffle keeps its strongest term, as in Westfall and Young (1993).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from depool_ray.analysis.verdict.association import Association
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.term_search import TermSearch, indicators, orthonormal, residuals
from depool_ray.analysis.verdict.terms import MOST_NAMED, TOGETHER_WEIGHT, Term

FEWEST_SHUFFLES = 500
# Enough shuffles are drawn for this many to lie beyond the threshold.
SHUFFLES_BEYOND = 10
MOST_SHUFFLES = 5000
SHUFFLES_AT_ONCE = 250


class Confound(NamedTuple):
    """One rival that predicts the target, or several that do so only together."""

    rivals: tuple[str, ...]
    variables: tuple[str, ...]
    """Those of their variables that show it best, the strongest first."""


def find_confounds(baselines: Baselines, level: float) -> list[Confound]:
    """Return the confounds, strongest first. Unrelated rivals give any with probability `level`."""
    controls = [rival for rival in baselines.rivals if rival.predictions is not None]
    if not controls:
        return _confounds_among_terms(baselines, level)
    # A control is a model, so it is tested as one is for a signal.
    found = []
    for control in controls:
        scores = control.variables[0].numbers
        assert scores is not None
        if ndtr(-Association(baselines).signal(scores)) <= level / 2 / len(controls):
            found.append(Confound((control.name,), ()))
    return found + _confounds_among_terms(baselines, level / 2)


def _confounds_among_terms(baselines: Baselines, level: float) -> list[Confound]:
    """The permutation test.

    It uses every example, not only the tested ones, so one small fold does not blind it.
    """
    units = baselines.dataset.units
    # A held-out site can mislead no model, so only differences within sites count.
    basis = orthonormal(indicators(baselines.dataset.sites))
    targets = residuals(rankdata(baselines.dataset.targets), basis)
    everyone = np.ones(len(targets), bool)

    alone = [term for term in baselines.terms if len(term.rivals) == 1]
    search = TermSearch(alone, everyone, units)
    evidence, threshold = _tested(search, targets, basis, units, level * (1 - TOGETHER_WEIGHT))
    strongest_first = np.argsort(-evidence)
    ranked = [alone[number] for number in strongest_first]
    passing = int((evidence > threshold).sum())
    found = list(dict.fromkeys(term.rivals for term in ranked[:passing]))

    # Any pair that holds a confound predicts the target too. Ask only for what those leave.
    held = [search.held(n, targets[:, None], basis).columns for n in strongest_first[:passing]]
    basis = orthonormal(np.hstack([basis, *held]))
    left = residuals(targets, basis)
    together = [term for term in baselines.terms if len(term.rivals) > 1]
    if together and left.var() > 0.2 * targets.var():
        search = TermSearch(together, everyone, units)
        extra, threshold = _tested(search, left, basis, units, level * TOGETHER_WEIGHT)
        names = _strongest_rivals(together[extra.argmax()], ranked)
        if extra.max() > threshold and any((name,) not in found for name in names):
            found.append(names)
    return [Confound(names, _clearest_variables(names, ranked, passing)) for names in found]


def shuffled_examples(units: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Return `[examples, count]`: whose target each example takes in each shuffle.

    A speaker takes the targets of any one speaker, from a random visit on, and starts over if
    those are too few. So the number of visits, which may follow the label, is shuffled away too.
    """
    by_unit = np.argsort(units, kind="stable")
    visits = np.bincount(units)
    firsts = np.cumsum(visits) - visits
    nth_visit = np.argsort(by_unit) - firsts[units]
    donors = generator.permuted(np.tile(np.arange(len(visits)), (count, 1)), axis=1).T
    starts = generator.integers(visits[donors])
    donors, starts = donors[units], starts[units]
    return by_unit[firsts[donors] + (starts + nth_visit[:, None]) % visits[donors]]


def _tested(
    search: TermSearch, values: np.ndarray, basis: np.ndarray, units: np.ndarray, level: float
) -> tuple[np.ndarray, float]:
    """Each term's evidence, and what the best term exceeds in only `level` of the shuffles."""
    evidence = search.evidence(values[:, None], basis)[:, 0]
    # The shuffles cost most of the time, and cannot matter where nothing comes close.
    if evidence.max(initial=-np.inf) < -np.log(20 * level):
        return evidence, np.inf
    generator = np.random.default_rng(0)
    best: list[float] = []
    while len(best) < np.clip(SHUFFLES_BEYOND / level, FEWEST_SHUFFLES, MOST_SHUFFLES):
        shuffles = shuffled_examples(units, SHUFFLES_AT_ONCE, generator)
        best += search.evidence(values[shuffles], basis).max(axis=0).tolist()
    beyond = max(int(level * (len(best) + 1)), 1)
    return evidence, sorted(best)[-beyond] + 1e-9


def _strongest_rivals(term: Term, ranked: list[Term]) -> tuple[str, ...]:
    """A sum of many rivals is named by the few that say most by themselves."""
    if len(term.rivals) <= MOST_NAMED:
        return term.rivals
    names = dict.fromkeys(one.rivals[0] for one in ranked)
    return tuple(name for name in names if name in term.rivals)[:MOST_NAMED]


def _clearest_variables(
    rivals: tuple[str, ...], ranked: list[Term], passing: int
) -> tuple[str, ...]:
    """The rivals' variables among the `passing` strongest terms, and each rival's strongest."""
    variables: dict[str, None] = {}
    unnamed = set(rivals)
    for place, term in enumerate(ranked):
        [rival] = term.rivals
        if term.variable and (rival in unnamed or (rival in rivals and place < passing)):
            variables[term.variable] = None
            unnamed.discard(rival)
    return tuple(variables)
