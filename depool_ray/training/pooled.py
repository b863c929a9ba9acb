"""One row for each example, which is what `linear` and scikit-learn's heads learn from.

Each encoder gives a block of columns. What prepares a block is learned from the training examples
alone, and is stored with the model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from depool_ray.backbones.encoder import Encoder
from depool_ray.gaps import mean_of_known
from depool_ray.store.node_cache import Mapped
from depool_ray.training.estimator import Features
from depool_ray.training.trial import Setup

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "np.ndarray | csr_array"
"""`[examples, columns]`. Sparse if it holds terms."""
State = dict[str, np.ndarray]

# A column that varies less than this, relative to its size, is constant but for rounding.
CONSTANT = 1e-6
# A value is wild if it lies this many interquartile ranges beyond a quartile.
WILD = 3


class EncoderFeatures:
    """One encoder's stored arrays. A layer is pooled once, when it is first needed."""

    def __init__(self, stored: Sequence[Mapped]) -> None:
        self.arrays = [array for array, _ in stored]
        self.layers = len(self.arrays[0])
        self._means: dict[str | int, np.ndarray] = {}

    def means(self, layers: str | int) -> np.ndarray:
        """Return each example's mean over clips: of one layer, of all, or all side by side.

        A value is NaN where all the example's clips lack it.
        """
        if self.layers == 1:  # beside deeper encoders, it keeps its layer whichever they use
            layers = 0
        if layers in self._means:
            return self._means[layers]
        if isinstance(layers, int):
            means = np.stack([mean_of_known(array[layers]) for array in self.arrays])
        else:
            every = [self.means(number) for number in range(self.layers)]
            means = np.mean(every, axis=0) if layers == "uniform" else np.hstack(every)
        self._means[layers] = means
        return means


def pool(features: Features) -> list[EncoderFeatures]:
    """Return each encoder's features, ready to be shared by trials."""
    return [EncoderFeatures(stored) for stored in features]


def fences(train: np.ndarray) -> np.ndarray:
    """Return `[2, columns]`: below and above which a value is wild, by these rows' quartiles."""
    known = _or_zeros(train)
    # nanpercentile goes column by column, which takes seconds for a deep backbone's.
    percentile = np.nanpercentile if np.isnan(known).any() else np.percentile
    first, third = percentile(known, [25, 75], axis=0)
    reach = np.where(third > first, WILD * (third - first), np.inf)
    # Models are stored in fp32. Rounding now makes a stored model give the trial's predictions.
    return np.array([first - reach, third + reach], np.float32)


def bounds(train: np.ndarray) -> np.ndarray:
    """Return `[2, columns]`: the range of these rows, as far as it lies within their `fences`."""
    known = _or_zeros(train)
    extremes = np.array([np.nanmin(known, axis=0), np.nanmax(known, axis=0)], np.float32)
    return extremes.clip(*fences(train))


def _or_zeros(rows: np.ndarray) -> np.ndarray:
    """Fill the columns that have no value at all."""
    return np.where(np.isnan(rows).all(axis=0), 0, rows)


@dataclass(frozen=True)
class Centring:
    """Takes the training mean from each column. A missing value counts as that mean."""

    mean: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """Where given, wilder values count as these."""

    @classmethod
    def learn(cls, train: np.ndarray, limits: np.ndarray | None) -> Self:
        """Learn it from the training examples' columns, within `limits` if those are given."""
        low = high = None
        if limits is not None:
            low, high = limits
            train = train.clip(low, high)
        return cls(np.nan_to_num(mean_of_known(train)).astype(np.float32), low, high)

    def columns(self, features: EncoderFeatures, layers: str | int) -> np.ndarray:
        """Return the centred columns of every example."""
        means = features.means(layers)
        centred = (means if self.low is None else means.clip(self.low, self.high)) - self.mean
        centred[np.isnan(centred)] = 0
        return centred

    def scale(self, train: np.ndarray) -> tuple[np.ndarray, float]:
        """Return what standardizes each column, and the variance that they then have in all."""
        deviation = np.sqrt(np.einsum("ec,ec->c", train, train) / len(train))
        varies = deviation > CONSTANT * np.abs(self.mean)
        return np.divide(1, deviation, out=np.zeros_like(deviation), where=varies), len(self.mean)


@dataclass(frozen=True)
class Vocabulary:
    """The hashes of the terms that are columns, and each one's inverse document frequency."""

    terms: np.ndarray
    idf: np.ndarray

    @classmethod
    def learn(cls, texts: Sequence[np.ndarray], speakers: Sequence[str], most: int | None) -> Self:
        """Keep the terms that these speakers used, or at most the `most` commonest.

        A pair of words needs two speakers: one speaker's own pairs would chain into sentences.
        """
        by_speaker: dict[str, list[np.ndarray]] = {}
        for speaker, text in zip(speakers, texts, strict=True):
            by_speaker.setdefault(speaker, []).append(text[0, :, 0])
        used = [np.unique(np.concatenate(hashes)) for hashes in by_speaker.values()]
        terms, users = np.unique(np.concatenate(used), return_counts=True)
        commonest = np.sort(np.argsort(-users, kind="stable")[:most])
        is_pair = terms[commonest] % 2 == 1
        kept = commonest[~is_pair | (users[commonest] > 1)]
        idf = 1 + np.log((1 + len(used)) / (1 + users[kept]))
        return cls(terms[kept], idf.astype(np.float32))

    def columns(self, features: EncoderFeatures, layers: str | int) -> "csr_array":
        """Return the TF-IDF of every example, as rows of length 1."""
        from scipy.sparse import csr_array

        values, places, ends = [], [], [0]
        for text in features.arrays:
            hashes, frequencies = np.asarray(text[0]).T
            place = self.terms.searchsorted(hashes).clip(max=len(self.terms) - 1)
            is_known = self.terms[place] == hashes
            weighted = frequencies[is_known].astype(float) * self.idf[place[is_known]]
            values.append(weighted / (np.linalg.norm(weighted) or 1))
            places.append(place[is_known])
            ends.append(ends[-1] + len(weighted))
        shape = len(features.arrays), len(self.terms)
        return csr_array((np.concatenate(values), np.concatenate(places), ends), shape)

    def scale(self, train: "csr_array") -> tuple[np.ndarray, float]:
        """Terms are not standardized one by one, which would make the rarest count the most."""
        variance = (train**2).mean(axis=0).sum() - (train.mean(axis=0) ** 2).sum()
        return np.ones(len(self.terms)), variance if variance > CONSTANT else 1.0


@dataclass(frozen=True)
class Preparation:
    """What turns each encoder's features into columns."""

    blocks: list[Centring | Vocabulary]

    @classmethod
    def learn(
        cls,
        pooled: Sequence[EncoderFeatures],
        setup: Setup,
        train: Sequence[int],
        most_terms: int | None = None,
    ) -> Self:
        """Learn it from the examples at the positions `train`."""
        blocks: list[Centring | Vocabulary] = []
        for encoder, features in zip(setup.inputs.backbone.encoders, pooled, strict=True):
            if _gives_terms(encoder):
                texts = [features.arrays[position] for position in train]
                blocks.append(Vocabulary.learn(texts, setup.inputs.speakers_at(train), most_terms))
            else:
                means = features.means(setup.recipe.layers)[train]
                limits = None
                if setup.recipe.bound:
                    limits = bounds(means)
                elif encoder.yardstick:
                    limits = fences(means)
                blocks.append(Centring.learn(means, limits))
        return cls(blocks)

    @classmethod
    def load(cls, state: Mapping[str, np.ndarray], setup: Setup) -> Self:
        """Read it from a stored model."""
        blocks: list[Centring | Vocabulary] = []
        for number, encoder in enumerate(setup.inputs.backbone.encoders):
            kind = Vocabulary if _gives_terms(encoder) else Centring
            stored = {name: state.get(_named(name, number)) for name in kind.__dataclass_fields__}
            blocks.append(kind(**stored))  # type: ignore[arg-type]
        return cls(blocks)

    def state(self) -> State:
        """Return its arrays, for a model's file."""
        state = {}
        for number, block in enumerate(self.blocks):
            for name, array in vars(block).items():
                if array is not None:
                    state[_named(name, number)] = array
        return state

    def columns(self, pooled: Sequence[EncoderFeatures], setup: Setup) -> Matrix:
        """Return every example's blocks side by side, not yet scaled."""
        return _side_by_side(self._each(pooled, setup))

    def scaled(
        self, pooled: Sequence[EncoderFeatures], setup: Setup, train: Sequence[int]
    ) -> tuple[Matrix, np.ndarray, float]:
        """Return `columns`, what to multiply each by, and the variance that they then have in all.

        Every block gets the same variance, or a wide one would drown a narrow one.
        """
        each = self._each(pooled, setup)
        scales = [block.scale(one[train]) for block, one in zip(self.blocks, each, strict=True)]
        largest = max(variance for _, variance in scales)
        scale = np.concatenate([own * np.sqrt(largest / variance) for own, variance in scales])
        return _side_by_side(each), scale, largest * len(scales)

    def _each(self, pooled: Sequence[EncoderFeatures], setup: Setup) -> list[Matrix]:
        pairs = zip(self.blocks, pooled, strict=True)
        return [block.columns(features, setup.recipe.layers) for block, features in pairs]


def _gives_terms(encoder: Encoder) -> bool:
    return bool(encoder.yardstick and encoder.yardstick.words)


def _named(name: str, block: int) -> str:
    return f"{name}.{block}" if block else name


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    from scipy import sparse

    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
