"""Which rivals predict the target."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from depool_ray.analysis.verdict.association import Association
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.regression import TINY
from depool_ray.analysis.verdict.rivals import Rival
from depool_ray.analysis.verdict.terms import Screen, Term, holding

# If nearly all patients share a room, hearing the room looks just like hearing the illness, and
# its traces say nothing within a class. So they bar a win if they explain this share of the target.
MOST_EXPLAINED_BY_TRACES = 1 / 3


@dataclass(frozen=True)
class Confound:
    """One rival that predicts the target, or several that do so only together."""

    rivals: tuple[str, ...]
    terms: list[Term]
    """Those that show it, the strongest first."""

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that those are made from."""
        return tuple(dict.fromkeys(term.variable for term in self.terms if term.variable))


def find_confounds(
    dataset: Dataset, rivals: list[Rival], terms: list[Term], level: float
) -> list[Confound]:
    """Return the confounds. Unrelated rivals give any with a probability of about `level` at most.

    The test uses every example, not only the tested ones, so one small fold does not blind it. A
    held-out site can mislead no model, so only differences within sites count.
    """
    controls = {rival.name: rival for rival in rivals if rival.predictions is not None}
    measured = [term for term in terms if term.rivals[0] not in controls]
    everyone = np.ones(len(dataset.targets), bool)
    screen = Screen(measured, everyone, dataset.units, dataset.site_columns)
    share = level / max(screen.families + len(controls), 1)
    found: dict[tuple[str, ...], list[Term]] = {}
    for name, control in controls.items():
        # A control is a model, so it is tested as one is for a signal.
        scores = control.variables[0].numbers
        assert scores is not None
        if ndtr(-Association(dataset, [], []).signal(scores).z) <= share:
            found[name,] = [next(term for term in terms if term.rivals == (name,))]
    for term in screen.passing(dataset.target_ranks, share):
        found.setdefault(term.rivals, []).append(term)
    return [Confound(names, own) for names, own in found.items()]


def overwhelming_traces(
    dataset: Dataset, rivals: list[Rival], confounds: list[Confound]
) -> tuple[str, ...]:
    """Return the traces of a room, such as the recording, if they explain too much of the target.

    What the study's own columns explain is not counted: a recorded site can be held fixed.
    """
    names = {rival.name for rival in rivals if rival.is_trace}
    traces = [confound for confound in confounds if names >= set(confound.rivals)]
    columns = {rival.name for rival in rivals if rival.is_column}
    recorded = [confound for confound in confounds if columns >= set(confound.rivals)]
    rows = np.ones(len(dataset.targets), bool)
    if any(confound.rivals[0] in dataset.controls for confound in traces):
        rows = (dataset.roles[dataset.folds] == "test").any(axis=0)  # only these have its answers

    def variance_left(held: list[Confound]) -> float:
        terms = [term for confound in held for term in confound.terms]
        fixed = holding(terms, rows, dataset.site_columns[rows])
        left = fixed.residuals(dataset.target_ranks[rows])
        return float(left @ left / max(len(left) - fixed.width, 1))

    if not traces or variance_left(recorded) < TINY:
        return ()
    explained = 1 - variance_left(recorded + traces) / variance_left(recorded)
    return tuple(one.rivals[0] for one in traces) if explained >= MOST_EXPLAINED_BY_TRACES else ()
