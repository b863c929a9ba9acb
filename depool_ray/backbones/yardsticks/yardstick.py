"""What a yardstick says of itself, and what it is given of an example."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from depool_ray.audio.windows import Span

Splitting = Callable[[str], list[str]]
"""From a text to its words."""


class HeardTurn(NamedTuple):
    """One whole turn of the participant, however short."""

    span: Span
    """Its recording (`digest`), its `start` in that recording, and its length in `seconds`."""
    blocks: Iterable[np.ndarray]
    """Its samples, mono, at 16 kHz and at the recorded level, under a minute at a time.

    A turn may last hours, so do not join them. They can be gone through more than once.
    """
    others: Sequence[Span] = ()
    """The other voices' turns in its recording, where they are known and asked for."""


@dataclass(frozen=True)
class Yardstick:
    """One row of features for each example.

    Every process imports every yardstick's file, so import a slow library inside `compute`.
    """

    name: str
    revision: str
    """Change it whenever `compute` gives other values, or stored features would pass for new."""
    reads: Literal["audio", "text"]
    """What an example must have."""
    columns: tuple[str, ...]
    compute: Callable[[Iterable[HeardTurn], str], np.ndarray]
    """From an example's turns and text to a value for each column, or NaN where it has none.

    The turns are decoded as they are read: go through them once.
    """
    summary: str = ""
    """For `depool-ray list`."""
    method: str = ""
    """Its sentence in the methods paragraph. `{names}` stands for its names in the grid."""
    also_reads_text: bool = False
    """Whether a yardstick of audio is given the example's text too, where there is one."""
    also_reads_other_turns: bool = False
    words: Splitting | None = None
    """How it splits a text, if its columns are the terms that training speakers used.

    `compute` then gives `[terms, 2]`: each term's hash, in rising order, and its frequency.
    The hash is odd if the term spans several words.
    """
