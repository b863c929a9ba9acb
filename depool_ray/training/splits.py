"""Speaker-independent folds: ours, or those of a user's table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from depool_ray.corpora.records import Role, Roles
from depool_ray.corpora.table import read_table
from depool_ray.errors import BadInput, Complaints, suggest
from depool_ray.store.location import Location

PARTS = 5
ROLE_NAMES: dict[str, Role] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def rotations(labels: Mapping[str, int], folds: int, split_seed: int) -> list[Roles]:
    """Rotation k tests on part k, validates on part k + 1 and trains on the other three."""
    from sklearn.model_selection import StratifiedGroupKFold

    speakers = sorted(labels)
    targets = np.array([labels[speaker] for speaker in speakers])
    positives = int(targets.sum())
    if min(positives, len(targets) - positives) < PARTS:
        raise BadInput(
            f"too few speakers: {positives} positive and {len(targets) - positives} negative. "
            f"Each class needs at least {PARTS}, so that every fold holds both."
        )
    roles: list[Roles] = []
    while len(roles) < folds:
        splitter = StratifiedGroupKFold(
            PARTS, shuffle=True, random_state=split_seed + len(roles) // PARTS
        )
        part = np.empty(len(speakers), int)
        for number, (_, members) in enumerate(
            splitter.split(targets, targets, np.arange(len(speakers)))
        ):
            part[members] = number
        for fold in range(PARTS):
            names: dict[int, Role] = {fold: "test", (fold + 1) % PARTS: "validation"}
            roles.append({s: names.get(p, "train") for s, p in zip(speakers, part, strict=True)})
    return roles[:folds]


def read_splits(location: Location, corpus: str) -> dict[float, Roles]:
    """A table like splits.csv. Without a `fold` column it is one fold."""
    table = read_table(
        location,
        {"speaker": ["speaker"], "role": ["role", "split"]},
        {"fold": ["fold"], "corpus": ["corpus"]},
    )
    names = {row["corpus"].split("/")[0] for row in table}
    rows = [row for row in table if len(names) == 1 or f"{row['corpus']}/".startswith(f"{corpus}/")]
    if not rows:
        raise BadInput(f"{location} has no rows for the corpus '{corpus}'.")
    folds: dict[float, Roles] = defaultdict(dict)
    complaints = Complaints()
    for row in rows:
        with complaints.gather():
            role = ROLE_NAMES.get(row["role"].casefold())
            if role is None:
                known = suggest(row["role"], ROLE_NAMES.values())
                raise BadInput(f"{row.where}: unknown role '{row['role']}'. {known}")
            fold = row.number("fold") if "fold" in table.titles else 0
            if fold is None:
                raise BadInput(f"{row.where}: the fold is missing. Give its number.")
            if folds[fold].setdefault(row["speaker"], role) != role:
                raise BadInput(
                    f"{row.where}: speaker {row['speaker']} has two roles in one fold. Keep one."
                )
    complaints.raise_any()
    return dict(sorted(folds.items()))


def shuffled(
    labels: Mapping[str, int], groups: Sequence[Sequence[str]], seed: Sequence[int]
) -> dict[str, int]:
    """The labels, dealt again at random within each group of speakers."""
    generator = np.random.default_rng(seed)
    dealt = dict(labels)
    for group in groups:
        dealt |= zip(group, generator.permutation([labels[s] for s in group]).tolist(), strict=True)
    return dealt
