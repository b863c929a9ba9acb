"""Shares of a fold's training speakers, for a learning curve."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from depool_ray.errors import BadInput
from depool_ray.study.cohorts import Folds
from depool_ray.study.records import Example

FEWEST_SPEAKERS = 4


def in_share(examples: Sequence[Example], folds: Folds, fold: int, share: float) -> set[str]:
    """The ids of the training examples that make up this share.

    Each class or range of scores gives its own share, and a larger share holds every smaller one.
    A speaker's visits stay together, and so does a matched pair.
    """
    units: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if folds.role(example.id, fold) == "train":
            units[example.matched_set or example.speaker].append(example)
    names = sorted(units)
    # A matched pair has both classes, so by its highest target all pairs are one stratum.
    targets = [max(folds.targets[example.id] for example in units[name]) for name in names]
    strata = folds.task.strata(np.array(targets))
    order = np.random.default_rng([folds.splitter.seed, fold]).permutation(len(names))
    chosen: list[Example] = []
    for stratum in np.unique(strata):
        own = order[strata[order] == stratum]
        for position in own[: max(1, round(share * len(own)))]:
            chosen += units[names[position]]
    speakers = len({example.speaker for example in chosen})
    if speakers < FEWEST_SPEAKERS:
        raise BadInput(
            f"learning_curve: {share:g} of fold {fold}'s training speakers is {speakers}, and "
            f"{FEWEST_SPEAKERS} are needed. Start the curve at a larger share."
        )
    return {example.id for example in chosen}
