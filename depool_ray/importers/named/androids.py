"""The Androids corpus: labels are in the file names, and each file is one turn."""

import re
from collections import defaultdict
from dataclasses import replace

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Androids
from depool_ray.importers.named.labels import gender
from depool_ray.importers.named.tree import TABLE_SUFFIX, Origin, Tree, choose
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import read_cells
from depool_ray.problems import Exclusion
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Role, Roles, Turn

ORIGIN = Origin(
    "androids", "Androids", "Download Androids from https://github.com/androidscorpus/data"
)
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
    """Read Androids: an example per speaker, labelled patient or control."""
    if reading.task.target_column == "score":
        raise BadInput(
            "`task: severity` needs scores, and Androids has only diagnoses. Remove `task`, or run "
            "this corpus in a grid of its own."
        )
    theme_names = [] if spec.themes is None else choose("themes", spec.themes, RECORDINGS)
    speech_tasks = theme_names or choose("tasks", spec.tasks, RECORDINGS)
    tree = Tree(ORIGIN, spec, reading)
    recordings = {speech_task: _recordings(tree, speech_task) for speech_task in speech_tasks}
    if spec.tasks or theme_names:
        tree.require(
            {
                f"recordings (such as {LAYOUTS[speech_task]})": recordings[speech_task]
                for speech_task in speech_tasks
            }
        )
    else:  # either task will do
        layouts = " or ".join(LAYOUTS.values())
        tree.require({f"recordings (such as {layouts})": any(recordings.values())})
    examples = _examples(tree)
    themes = dict.fromkeys(theme_names, examples)
    if "speech" in reading.kinds:
        for name in themes:
            themes[name] = [_with_turns(tree, one, {name: recordings[name]}) for one in examples]
    if "speech" in reading.kinds and not themes:
        examples = [_with_turns(tree, example, recordings) for example in examples]
    official = _official_folds(tree, speech_tasks, examples) if spec.splits == "official" else []
    classes = ("control", "patient")
    return tree.corpus(examples, classes, official, themes, groups=("gender", "education"))


def _recordings(tree: Tree, speech_task: str) -> dict[str, list[Location]]:
    """A task's recordings by speaker, with turn 10 after turn 9."""
    found = tree.find(RECORDINGS[speech_task], _recording_key)
    by_speaker = defaultdict(list)
    for key in sorted(found):
        by_speaker[key.partition("/")[0]].append(found[key])
    return by_speaker


def _recording_key(match: re.Match[str]) -> str:
    return f"{match['speaker'].upper()}/{match['turn'].zfill(9)}"


def _examples(tree: Tree) -> list[Example]:
    """Everyone in either task, so that the choice of tasks moves nobody to another fold."""
    examples: dict[str, Example] = {}
    at_odds = set()
    for stem, location in tree.matches(rf"{STEM}(?:_\d+)?\.wav"):
        cells = {"gender": [gender(stem["gender"])]}
        for column in ("age", "education"):
            if stem[column].isdecimal():
                cells[column] = [stem[column]]
        speaker = stem["speaker"].upper()
        example = Example(speaker, int(speaker.endswith("P")), cells=cells)
        if examples.setdefault(speaker, example) != example and speaker not in at_odds:
            at_odds.add(speaker)
            what = f"speaker {speaker} has another gender, age or education in an earlier file name"
            tree.repair(location, what, "the earlier one is kept")
    return [examples[speaker] for speaker in sorted(examples)]


def _with_turns(
    tree: Tree, example: Example, recordings: dict[str, dict[str, list[Location]]]
) -> Example:
    turns = []
    for speech_task, by_speaker in recordings.items():
        own = by_speaker.get(example.speaker, [])
        if not own:
            tree.skip(
                f"speaker {example.speaker}",
                f"no {speech_task} recordings",
                "left out of that task",
            )
        turns += [Turn(audio, where=tree.where(audio)) for audio in own]
    return replace(example, turns=tuple(turns))


def _official_folds(tree: Tree, speech_tasks: list[str], examples: list[Example]) -> list[Roles]:
    """Fold k tests on list k and validates on list k + 1. The interview lists take precedence."""
    lists = tree.find(r"(fold).?lists?" + TABLE_SUFFIX)
    tree.require({"folds (fold-lists.csv), for `splits: official`": lists})
    location = lists["fold"]
    tree.files_read.add(location)
    rows = read_cells(location, tree.encoding, tree.problems)
    list_of: dict[str, int] = {}
    for speech_task in speech_tasks:
        list_of |= _listed_speakers(location, rows, speech_task)
    speakers = {example.speaker for example in examples}
    for speaker in sorted(list_of.keys() - speakers):
        tree.skip(location, f"speaker {speaker} is listed but has no recordings", "left out")
        tree.excluded[speaker] = Exclusion.NO_RECORDING
    for speaker in sorted(speakers - list_of.keys()):
        tree.skip(location, f"speaker {speaker} is in no fold", "left out")
    placed = sorted(speakers & list_of.keys())
    folds: list[Roles] = []
    for fold in range(FOLDS):
        role_of_list: dict[int, Role] = {fold: "test", (fold + 1) % FOLDS: "validation"}
        folds.append({speaker: role_of_list.get(list_of[speaker], "train") for speaker in placed})
    return folds


def _listed_speakers(location: Location, rows: list[list[str]], speech_task: str) -> dict[str, int]:
    """Each speaker in a task's five lists, with the number of their list."""
    first = FIRST_FOLD_COLUMN[speech_task]
    list_of: dict[str, int] = {}
    for cells in rows:
        for number, cell in enumerate(cells[first : first + FOLDS]):
            stem = re.search(STEM, cell.upper())
            if stem and list_of.setdefault(stem["speaker"], number) != number:
                raise BadInput(
                    f"{location}: {stem['speaker']} is in two {speech_task} folds. Keep one."
                )
    if len(set(list_of.values())) < FOLDS:
        raise BadInput(
            f"{location}: columns {first + 1} to {first + FOLDS} should each list a fold of the "
            f"{speech_task} task. Use the file as it ships."
        )
    return list_of
