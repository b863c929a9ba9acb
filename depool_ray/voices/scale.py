"""Whether two stretches of speech are one person, on a scale that is learnt from the study itself.

This is the two-covariance model of speaker verification (PLDA). Each person has a true print. Those
of different people are spread as a Gaussian, and so are one person's prints around their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Those along which people differ most. With a fixed number, evidence means the same for any print.
MOST_AXES = 39
# Every voice is taken to vary by at least this many dB, as a steady tone hardly varies at all.
LEAST_VARIATION = 0.3
# The variances below are in units of how much one voice varies from print to print.
LEAST_BETWEEN_PEOPLE = 0.15
# However long someone speaks, their mean print is this far from the true one. Without it, a long
# recording would prove that a raised voice is another person's.
DRIFT = 0.06
# A few voices cannot show every way in which people differ, so this share is spread over all ways.
EVEN_SHARE = 0.5
# So many prints in a row say no more about correlations than an independent one would.
PRINTS_FOR_ONE = 8
# A change is slow if it shows in the mean of so many.
SLOW_PRINTS = 4
QUICK_WEIGHT, SLOW_WEIGHT = 0.4, 1.5

Voice = np.ndarray
"""Some speech of one person: how many prints it counts as, and then the sum of those on the scale.

So voices are pooled by adding them. Several are the rows of an array.
"""


@dataclass(frozen=True)
class Scale:
    """Axes along which one voice varies by 1, and how much people differ along each."""

    centre: np.ndarray
    axes: np.ndarray
    between_people: np.ndarray

    @classmethod
    def calibrated(cls, groups: Sequence[np.ndarray], are_in_a_row: bool = True) -> "Scale":
        """Learn the scale from groups of prints. Each is one person's, and most are of others.

        They `are_in_a_row` if each is of the short stretch that follows the one before.
        """
        within = _covariance_in_a_row(groups) if are_in_a_row else _covariance_within(groups)
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        means = np.array([prints.mean(axis=0, dtype=float) for prints in groups])
        errors = np.array([1 / len(prints) for prints in groups])
        weights = 1 / (errors + DRIFT)
        centre = np.average(means, axis=0, weights=weights)
        spread = (means - centre) @ whitening
        variances, directions = np.linalg.eigh((spread.T * weights) @ spread / weights.sum())
        variances, directions = variances[-MOST_AXES:], directions[:, -MOST_AXES:]
        between = np.maximum(variances - np.average(errors, weights=weights), 0)
        even = max(between.mean(), LEAST_BETWEEN_PEOPLE)
        return cls(centre, whitening @ directions, (1 - EVEN_SHARE) * between + EVEN_SHARE * even)

    def place(self, prints: np.ndarray) -> np.ndarray:
        """Each print as a voice of its own."""
        return np.column_stack([np.ones(len(prints)), (prints - self.centre) @ self.axes])

    def evidence(self, one: Voice, other: Voice) -> np.ndarray:
        """The log of how much likelier these voices are from one person than from two."""
        one, other = drifted(one), drifted(other)
        return self._fit(one + other) - self._fit(one) - self._fit(other)

    def _fit(self, voice: Voice) -> np.ndarray:
        """The log likelihood of one person's prints, but for terms that pooling leaves alone."""
        count, sums = voice[..., :1], voice[..., 1:]
        gain = 1 + count * self.between_people
        return np.sum(sums**2 * self.between_people / gain - np.log(gain), axis=-1) / 2


def drifted(voice: Voice, variance: float = DRIFT) -> Voice:
    """The voice, counting for less, as its mean is off by a further variance."""
    return voice / (1 + variance * voice[..., :1])


def pooled(voices: Voice, labels: np.ndarray) -> Voice:
    """One voice for each label, from 0 up."""
    sums = np.zeros((labels.max() + 1, voices.shape[1]))
    np.add.at(sums, labels, voices)
    return sums


def join_alike(
    voices: Voice, likeness: Callable[[Voice, Voice], np.ndarray], most: float = np.inf
) -> np.ndarray:
    """Pool the two most alike voices, while their likeness is above 0 or over `most` are left.

    Gives each voice's label, from 0 up.
    """
    voices = voices.copy()
    labels = np.arange(len(voices))
    table = np.array([likeness(voice, voices) for voice in voices])
    np.fill_diagonal(table, -np.inf)
    for left in range(len(voices), 1, -1):
        if table.max() <= 0 and left <= most:
            break
        kept, gone = np.unravel_index(table.argmax(), table.shape)
        voices[kept] += voices[gone]
        labels[labels == gone] = kept
        table[gone] = table[:, gone] = -np.inf
        rest = np.isfinite(table[kept])
        table[kept, rest] = table[rest, kept] = likeness(voices[kept], voices[rest])
    return np.unique(labels, return_inverse=True)[1]


def _covariance_in_a_row(groups: Sequence[np.ndarray]) -> np.ndarray:
    """How one voice varies. Slow changes count for more, since they do not average out."""
    quick = _covariance_within(groups, PRINTS_FOR_ONE)
    long_enough = [prints for prints in groups if len(prints) > SLOW_PRINTS]
    if not long_enough:
        return quick
    smoothed = [sliding_window_view(one, SLOW_PRINTS, axis=0).mean(axis=2) for one in long_enough]
    return QUICK_WEIGHT * quick + SLOW_WEIGHT * _covariance_within(smoothed, PRINTS_FOR_ONE)


def _covariance_within(groups: Sequence[np.ndarray], prints_for_one: int = 1) -> np.ndarray:
    size = groups[0].shape[1]
    scatter = np.zeros((size, size))
    degrees = 0
    for prints in groups:
        deviations = prints - prints.mean(axis=0, dtype=float)
        scatter += deviations.T @ deviations
        degrees += len(prints) - 1
    covariance = scatter / max(degrees, 1)
    # Few prints estimate correlations poorly, so those are drawn towards zero.
    shrinkage = size / (size + degrees / prints_for_one)
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance))
    return covariance + LEAST_VARIATION**2 * np.eye(size)
