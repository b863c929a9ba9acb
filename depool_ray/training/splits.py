"""Speaker-independent folds: ours, or those of a user's table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from depool_ray.corpora.records import Role, Roles
from depool_ray.corpora.tables.table import Row, read_table
from depool_ray.errors import BadInput, Complaints, suggest
from depool_ray.problems import Problem
from depool_ray.store.location import Location
from depool_ray.tasks import BINARY, Task

T = TypeVar("T")
PARTS = 5
# A score can be judged on no fewer than two test speakers.
FEWEST_WITH_SCORES = 2 * PARTS
ROLE_NAMES: dict[str, Role] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


def rotations(
    targets: Mapping[str, float],
    folds: int,
    split_seed: int,
    speaker_of: Mapping[str, str] | None = None,
    task: Task = BINARY,
) -> list[Roles]:
    """Cut the speakers into five stratified parts, and give each speaker's role in each fold.

    Fold k tests on part k, validates on part k + 1 and trains on the other three. `targets` is by
    example. `speaker_of` names each example's speaker, where that is not the example itself.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    examples = sorted(targets)
    owners = [speaker_of[example] if speaker_of else example for example in examples]
    values = np.array([targets[example] for example in examples])
    _check_enough_speakers(owners, values, task)
    numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(owners))}
    groups = np.array([numbers[owner] for owner in owners])
    strata = task.strata(values, PARTS)

    roles: list[Roles] = []
    while len(roles) < folds:
        seed = split_seed + len(roles) // PARTS
        splitter = StratifiedGroupKFold(PARTS, shuffle=True, random_state=seed)
        part_of = np.empty(len(numbers), int)
        for part, (_, members) in enumerate(splitter.split(strata, strata, groups)):
            part_of[groups[members]] = part
        for fold in range(PARTS):
            role_of: dict[int, Role] = {fold: "test", (fold + 1) % PARTS: "validation"}
            roles.append({name: role_of.get(part_of[n], "train") for name, n in numbers.items()})
    return roles[:folds]


def _check_enough_speakers(owners: Sequence[str], targets: np.ndarray, task: Task) -> None:
    if task is not BINARY:
        if len(set(owners)) < FEWEST_WITH_SCORES:
            raise BadInput(
                f"too few speakers: {len(set(owners))} have a score. At least "
                f"{FEWEST_WITH_SCORES} are needed, so that every fold tests two."
            )
        return
    speakers = np.array(owners)
    positive = len(set(speakers[targets == 1]))
    negative = len(set(speakers[targets == 0]))
    if min(positive, negative) < PARTS:
        raise BadInput(
            f"too few speakers: {positive} positive and {negative} negative. "
            f"Each class needs at least {PARTS}, so that every fold holds both."
        )


def read_splits(
    location: Location,
    corpus: str,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
) -> dict[float, Roles]:
    """Read a table like splits.csv, by fold number. Without a `fold` column it is one fold."""
    table = read_table(
        location,
        {"speaker": ["speaker"], "role": ["role", "split"]},
        {"fold": ["fold"], "corpus": ["corpus"]},
        encoding=encoding,
        problems=problems,
    )
    rows = table.rows
    # A theme is written corpus/theme. A table of one corpus may call it by another name.
    if len({row["corpus"].split("/")[0] for row in rows}) > 1:
        rows = [row for row in rows if f"{row['corpus']}/".startswith(f"{corpus}/")]
    if not rows:
        raise BadInput(f"{location} has no rows for the corpus '{corpus}'.")
    folds: dict[float, Roles] = defaultdict(dict)
    complaints = Complaints()
    for row in rows:
        with complaints.gather():
            role = _role(row)
            if folds[_fold(row)].setdefault(row["speaker"], role) != role:
                raise BadInput(
                    f"{row.where}: speaker {row['speaker']} has two roles in one fold. Keep one."
                )
    complaints.raise_any()
    return dict(sorted(folds.items()))


def _role(row: Row) -> Role:
    role = ROLE_NAMES.get(row["role"].casefold())
    if role is None:
        known = suggest(row["role"], ROLE_NAMES.values())
        raise BadInput(f"{row.where}: unknown role '{row['role']}'. {known}")
    return role


def _fold(row: Row) -> float:
    if "fold" not in row.table.titles:
        return 0
    fold = row.number("fold")
    if fold is None:
        raise BadInput(f"{row.where}: the fold is missing. Give its number.")
    return fold


def shuffled(
    values: Mapping[str, T], groups: Sequence[Sequence[str]], seed: Sequence[int]
) -> dict[str, T]:
    """The speakers' values, dealt again at random within each group of speakers."""
    generator = np.random.default_rng(seed)
    dealt = dict(values)
    for group in groups:
        for speaker, donor in zip(group, generator.permutation(len(group)), strict=True):
            dealt[speaker] = values[group[donor]]
    return dealt
