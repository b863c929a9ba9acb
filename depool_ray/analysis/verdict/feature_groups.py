"""Groups of speakers that stand apart in the features. Sites that nobody recorded often do.

They are a mixture of bell curves with one shared covariance, fitted without the target. Their
number is chosen by the integrated classification likelihood (Biernacki, Celeux and Govaert 2000),
which gains only from groups that hardly overlap.
"""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from depool_ray.analysis.verdict.regression import TINY

# The components of more than average variance are used, within these limits.
FEWEST_COMPONENTS, MOST_COMPONENTS = 8, 20
MOST_GROUPS = 24
# There are at least this many speakers for each component, and for each group.
SPEAKERS_EACH = 4
ROUNDS = 3
# Of features whose variances add up to 1. It keeps a constant one from deciding everything.
LEAST_VARIANCE = 1e-4
# Two groups stand apart if this many standard deviations lie between their centres. The two
# halves of a bell curve are 2.7 apart, and those of a flat one 3.5.
APART = 4.0
# A very strong signal parts the speakers too: into the classes, each perhaps split by sex. So a
# few groups are taken for the classes themselves if the target hardly varies within them.
MOST_CLASS_GROUPS = 4
LEAST_WITHIN_GROUPS = 0.25


def groups_that_stand_out(
    features: np.ndarray, people: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return each example's group, as a number from 0. Where none stands out, all are 0."""
    most = (people.max() + 1) // SPEAKERS_EACH
    variances = features.var(axis=0)
    width = np.clip(np.sum(variances > variances.mean()), FEWEST_COMPONENTS, MOST_COMPONENTS)
    components = features[:, : min(width, most)]
    if most < 2 or not components.any():
        return np.zeros_like(people)
    points = pd.DataFrame(components).groupby(people).mean().to_numpy()
    groups = _joined_unless_apart(points, _best_mixture(points, min(most, MOST_GROUPS)))[people]
    within = targets - pd.Series(targets).groupby(groups).transform("mean").to_numpy()
    if groups.max() < MOST_CLASS_GROUPS and within.var() < LEAST_WITHIN_GROUPS * targets.var():
        return np.zeros_like(groups)
    return groups


def _best_mixture(points: np.ndarray, most: int) -> np.ndarray:
    """Start with `most` groups, join the closest two again and again, and keep the best fit."""
    first = np.random.default_rng(0).choice(len(points), most, replace=False)
    groups = _renumbered(cdist(points, points[first]).argmin(axis=1))  # speakers may coincide
    fits = []
    while groups.any():
        for _ in range(ROUNDS):
            whitened, centres = _whitened(points, groups)
            groups = _renumbered(cdist(whitened, centres).argmin(axis=1))
        fits.append(groups)
        # Ward's rule: join the two that add least to the spread within groups.
        centres, sizes = _whitened(points, groups)[1], np.bincount(groups)
        costs = cdist(centres, centres, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
        np.fill_diagonal(costs, np.inf)
        kept, joined = np.unravel_index(costs.argmin(), costs.shape)
        groups = _renumbered(np.where(groups == joined, kept, groups))
    return max([groups, *fits], key=lambda fit: _likelihood(points, fit))


def _likelihood(points: np.ndarray, groups: np.ndarray) -> float:
    """The integrated classification likelihood, less a constant."""
    size, width = points.shape
    sizes = np.bincount(groups)
    fit = -size / 2 * np.linalg.slogdet(_centres_and_covariance(points, groups)[1])[1]
    parameters = len(sizes) * (width + 1)
    return float(fit + sizes @ np.log(sizes / size) - parameters / 2 * np.log(size))


def _joined_unless_apart(points: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Join groups with no gap between them, and give a few outliers to the nearest group."""
    whitened, centres = _whitened(points, groups)
    squared = cdist(centres, centres, "sqeuclidean")
    # Row i: that group's variance along the line to each other centre.
    variances = np.empty_like(squared)
    for group, centre in enumerate(centres):
        along = whitened[groups == group] @ (centres - centre).T
        variances[group] = along.var(axis=0) / np.maximum(squared[group], TINY)
    are_close = squared < APART**2 * np.maximum(variances, variances.T)
    is_small = np.bincount(groups) < SPEAKERS_EACH
    nearest_large = np.where(is_small, np.inf, squared).argmin(axis=1)
    are_close[is_small] = np.eye(len(centres), dtype=bool)[nearest_large[is_small]]
    are_close[np.ix_(~is_small, is_small)] = False
    return connected_components(are_close)[1][groups]


def _whitened(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points and the groups' centres, in standard deviations within groups."""
    centres, covariance = _centres_and_covariance(points, groups)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return points @ whitening, centres @ whitening


def _centres_and_covariance(
    points: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    members = np.eye(groups.max() + 1)[groups]
    centres = members.T @ points / members.sum(axis=0)[:, None]
    within = points - members @ centres
    return centres, within.T @ within / len(points) + LEAST_VARIANCE * np.eye(points.shape[1])


def _renumbered(groups: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
