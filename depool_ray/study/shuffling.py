"""Whose targets each speaker gets in a rerun on shuffled labels.

A shuffle must keep what the design keeps. If relatives share a label and sound alike, or one site
has most patients, a shuffle of single speakers destroys that, and makes any real score look good.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import cycle

import numpy as np

from depool_ray.study.records import Example

# A smaller group has too few orders of its own.
LARGE_GROUP = 10


def donors(
    examples: Sequence[Example],
    targets: Mapping[str, float],
    kind_of: Mapping[str, Hashable],
    generator: np.random.Generator,
) -> dict[str, str]:
    """By speaker, the speaker whose targets they get. Speakers swap with those of their `kind_of`.

    Targets move within a matched set, and within a group. Groups that are small or have only one
    target also swap whole.
    """
    block_of = {one.speaker: one.matched_set or one.group for one in examples}
    alike = defaultdict(list)
    for speaker, block in block_of.items():
        alike[block, kind_of[speaker]].append(speaker)
    donor_of: dict[str, str] = {}
    for speakers in alike.values():
        order = generator.permutation(len(speakers))
        donor_of |= {speaker: speakers[at] for speaker, at in zip(speakers, order, strict=True)}

    within_groups = dict(donor_of)
    for groups in _swappable_groups(examples, targets, kind_of):
        for speakers, at in zip(groups, generator.permutation(len(groups)), strict=True):
            for speaker, other in zip(speakers, cycle(groups[at])):
                donor_of[speaker] = within_groups[other]
    return donor_of


def _swappable_groups(
    examples: Sequence[Example], targets: Mapping[str, float], kind_of: Mapping[str, Hashable]
) -> list[list[list[str]]]:
    """Sets of groups, each as its speakers: those with one target, and the small ones by size."""
    examples_of = defaultdict(list)
    for example in examples:
        if example.group and not example.matched_set:
            examples_of[example.group].append(example)
    alike = defaultdict(list)
    for own in examples_of.values():
        speakers = list(dict.fromkeys(example.speaker for example in own))
        kinds = frozenset(kind_of[speaker] for speaker in speakers)
        if len({targets[example.id] for example in own}) == 1:
            alike[kinds, 0].append(speakers)
        elif len(speakers) < LARGE_GROUP:
            alike[kinds, len(speakers)].append(speakers)
    return list(alike.values())
