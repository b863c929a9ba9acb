"""The Androids corpus: labels are in the file names, and each file is one turn."""

import re
from collections import defaultdict
from dataclasses import replace

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Androids
from depool_ray.importers.named.labels import gender
from depool_ray.importers.named.tree import LEFT_OUT, TABLE, Tree, choose, together_or_apart
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import read_cells
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Role, Roles

# The speaker is the number with the group's letter, since numbers repeat across the groups.
STEM = r"(?P<speaker>\d+_[PC])(?P<gender>[MF])(?P<age>\d+|X+)_(?P<education>[\dX])"
# Whole interviews have the readings' file names, but hold the interviewer too.
RECORDINGS = {
    "reading": rf"reading.?task/(?:(?!interview)[^/]+/)*{STEM}(?P<turn>)\.wav",
    "interview": rf"{STEM}_(?P<turn>\d+)\.wav",
}
SOUGHT = {
    "reading": "recordings such as Reading-Task/audio/HC/01_CF56_1.wav",
    "interview": "recordings such as Interview-Task/audio_clip/01_CF56_1/01_CF56_1_1.wav",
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
    option, asked = ("tasks", spec.tasks) if spec.themes is None else ("themes", spec.themes)
    speech_tasks = choose(option, asked, RECORDINGS)
    tree = Tree(spec, reading)
    recordings = {task: _recordings(tree, task) for task in speech_tasks}
    if asked or not any(recordings.values()):  # unasked, either task will do
        tree.require({SOUGHT[task]: recordings[task] for task in speech_tasks})

    def fill(example: Example, tasks: list[str]) -> Example:
        if "speech" not in reading.kinds:
            return example
        own = {f"{task} recordings": recordings[task].get(example.speaker) for task in tasks}
        files = [file for files in tree.present(example.speaker, own) for file in files]
        return replace(example, turns=tree.whole_turns(files))

    examples, themes = together_or_apart(_examples(tree), fill, speech_tasks, bool(spec.themes))
    official = _official_folds(tree, speech_tasks, examples) if spec.splits == "official" else []
    return tree.corpus(examples, ("control", "patient"), official, themes, ("gender", "education"))


def _recordings(tree: Tree, speech_task: str) -> dict[str, list[Location]]:
    """A task's recordings by speaker, with turn 10 after turn 9."""
    found = tree.find(
        RECORDINGS[speech_task], lambda match: f"{match['speaker'].upper()}/{match['turn']:0>9}"
    )
    by_speaker = defaultdict(list)
    for key in sorted(found):
        by_speaker[key.partition("/")[0]].append(found[key])
    return by_speaker


def _examples(tree: Tree) -> list[Example]:
    """Everyone in either task, so that the choice of tasks moves nobody to another fold."""
    examples: dict[str, Example] = {}
    for stem, _ in tree.matches(rf"{STEM}(?:_\d+)?\.wav"):
        cells = {"gender": [gender(stem["gender"])]}
        cells |= {name: [stem[name]] for name in ("age", "education") if stem[name].isdecimal()}
        speaker = stem["speaker"].upper()
        example = Example(speaker, int(speaker.endswith("P")), cells=cells)
        if examples.setdefault(speaker, example) != example:
            what = "has another gender, age or education in some file names"
            tree.note(f"speaker {speaker}", what, "the first is kept", ProblemKind.REPAIRED)
    return [examples[speaker] for speaker in sorted(examples)]


def _official_folds(tree: Tree, speech_tasks: list[str], examples: list[Example]) -> list[Roles]:
    """Fold k tests on list k and validates on list k + 1. The interview lists take precedence."""
    lists = tree.find(r"(fold).?lists?" + TABLE)
    tree.require({"folds (fold-lists.csv), for `splits: official`": lists})
    location = lists["fold"]
    tree.files_read.add(location)
    rows = read_cells(location, tree.spec.encoding, tree.problems)
    list_of: dict[str, int] = {}
    for speech_task in speech_tasks:
        list_of |= _listed_speakers(location, rows, speech_task)
    speakers = {example.speaker for example in examples}
    for speaker in sorted(list_of.keys() - speakers):
        tree.skip(location, f"speaker {speaker} is listed but has no recordings", LEFT_OUT)
        tree.excluded[speaker] = Exclusion.NO_RECORDING
    placed = sorted(speakers & list_of.keys())
    folds: list[Roles] = []
    for fold in range(FOLDS):
        role_of_list: dict[int, Role] = {fold: "test", (fold + 1) % FOLDS: "validation"}
        folds.append({speaker: role_of_list.get(list_of[speaker], "train") for speaker in placed})
    return folds


def _listed_speakers(location: Location, rows: list[list[str]], speech_task: str) -> dict[str, int]:
    """Each speaker in a task's five lists, with the number of their list."""
    first = FIRST_FOLD_COLUMN[speech_task]
    listed = set()
    for cells in rows:
        for number, cell in enumerate(cells[first : first + FOLDS]):
            if stem := re.search(STEM, cell.upper()):
                listed.add((stem["speaker"], number))
    list_of = dict(listed)
    if len(list_of) < len(listed) or len(set(list_of.values())) < FOLDS:
        raise BadInput(
            f"{location}: columns {first + 1} to {first + FOLDS} should each list a fold of the "
            f"{speech_task} task, with nobody in two. Use the file as it ships."
        )
    return list_of
