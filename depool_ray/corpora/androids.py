"""The Androids corpus: labels are in the file names, and each file is one turn."""

import re
from collections import defaultdict
from dataclasses import replace

from depool_ray.corpora.labels import gender
from depool_ray.corpora.options import choose
from depool_ray.corpora.records import Corpus, Example, Reading, Role, Roles, Turn
from depool_ray.corpora.table import read_cells
from depool_ray.corpora.tree import TABLE_SUFFIX, Source, Tree
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Androids
from depool_ray.store.location import Location

SOURCE = Source("Androids", "Download Androids from https://github.com/androidscorpus/data")
# The speaker is the number with the group's letter, since numbers repeat across the groups.
STEM = r"(?P<speaker>\d+_[PC])(?P<gender>[MF])(?P<age>\d+|X+)_(?P<education>[\dX])"
# Whole interviews have the readings' file names, but hold the interviewer too.
RECORDINGS = {
    "reading": rf"reading.?task/(?:(?!interview)[^/]+/)*{STEM}(?P<turn>)\.wav",
    "interview": rf"{STEM}_(?P<turn>\d+)\.wav",
}
LAYOUTS = {
    "reading": "Reading-Task/audio/HC/01_CF56_1.wav",
    "interview": "Interview-Task/audio_clip/01_CF56_1/01_CF56_1_1.wav",
}
FOLDS = 5
FIRST_FOLD_COLUMN = {"reading": 0, "interview": 7}


def read(spec: Androids, reading: Reading) -> Corpus:
    tasks = choose("tasks", spec.tasks, RECORDINGS)
    tree = Tree(SOURCE, spec.path, reading)
    recordings = {task: _recordings(tree, task) for task in tasks}
    # A task asked for by name must be there; by default, either will do.
    needed = [[task] for task in tasks] if spec.tasks else [tasks]
    tree.require(
        {
            f"recordings (such as {' or '.join(LAYOUTS[task] for task in group)})": any(
                recordings[task] for task in group
            )
            for group in needed
        }
    )
    speakers = _speakers(tree)
    if "speech" in reading.kinds:
        speakers = [_with_turns(tree, speaker, recordings) for speaker in speakers]
    official = _official_folds(tree, tasks, speakers) if spec.splits == "official" else []
    return Corpus(speakers, tree.problems, official=official)


def _recordings(tree: Tree, task: str) -> dict[str, list[Location]]:
    """By speaker, with turn 10 after turn 9."""
    found = tree.find(RECORDINGS[task], lambda m: f"{m['speaker'].upper()}/{m['turn']:0>9}")
    by_speaker = defaultdict(list)
    for key in sorted(found):
        by_speaker[key.partition("/")[0]].append(found[key])
    return by_speaker


def _speakers(tree: Tree) -> list[Example]:
    """Everyone in either task, so that the choice of tasks moves nobody to another fold."""
    speakers: dict[str, Example] = {}
    at_odds = set()
    for stem, location in tree.matches(rf"{STEM}(?:_\d+)?\.wav"):
        attributes: dict[str, str | float] = {"gender": gender(stem["gender"])}
        if stem["age"].isdecimal():
            attributes["age"] = float(stem["age"])
        if stem["education"].isdecimal():
            attributes["education"] = stem["education"]
        name = stem["speaker"].upper()
        speaker = Example(name, int(name.endswith("P")), attributes=attributes)
        if speakers.setdefault(name, speaker) != speaker and name not in at_odds:
            at_odds.add(name)
            what = f"speaker {name} has another gender, age or education in an earlier file name"
            tree.note(location, what, "the earlier one is kept")
    return [speakers[name] for name in sorted(speakers)]


def _with_turns(
    tree: Tree, speaker: Example, recordings: dict[str, dict[str, list[Location]]]
) -> Example:
    turns = []
    for task, by_speaker in recordings.items():
        if speaker.id not in by_speaker:
            tree.note(f"speaker {speaker.id}", f"no {task} recordings", "left out of that task")
        turns += [Turn(audio, where=tree.where(audio)) for audio in by_speaker.get(speaker.id, [])]
    return replace(speaker, turns=tuple(turns))


def _official_folds(tree: Tree, tasks: list[str], speakers: list[Example]) -> list[Roles]:
    """Fold k tests on list k and validates on list k + 1. The interview lists take precedence."""
    lists = tree.find(r"(fold).?lists?" + TABLE_SUFFIX)
    tree.require({"folds (fold-lists.csv), for `splits: official`": lists})
    location = lists["fold"]
    parts: dict[str, int] = {}
    rows = read_cells(location)
    for task in tasks:
        parts |= _listed_parts(location, rows, task)
    ids = {speaker.id for speaker in speakers}
    for name in sorted(parts.keys() - ids):
        tree.note(location, f"speaker {name} is listed but has no recordings", "left out")
    for name in sorted(ids - parts.keys()):
        tree.note(location, f"speaker {name} is in no fold", "left out")
    folds: list[Roles] = []
    for fold in range(FOLDS):
        roles: dict[int, Role] = {fold: "test", (fold + 1) % FOLDS: "validation"}
        folds.append({name: roles.get(parts[name], "train") for name in sorted(ids & set(parts))})
    return folds


def _listed_parts(location: Location, rows: list[list[str]], task: str) -> dict[str, int]:
    first, parts = FIRST_FOLD_COLUMN[task], dict[str, int]()
    for cells in rows:
        for part, cell in enumerate(cells[first : first + FOLDS]):
            stem = re.search(STEM, cell.upper())
            if stem and parts.setdefault(stem["speaker"], part) != part:
                raise BadInput(f"{location}: {stem['speaker']} is in two {task} folds. Keep one.")
    if len(set(parts.values())) < FOLDS:
        raise BadInput(
            f"{location}: columns {first + 1} to {first + FOLDS} should each list a fold of the "
            f"{task} task. Use the file as it ships."
        )
    return parts
