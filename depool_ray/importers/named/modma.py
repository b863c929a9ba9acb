"""MODMA audio: a workbook of diagnoses, and 29 recordings per speaker. Each file is one turn."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Modma
from depool_ray.importers.named.labels import (
    LEFT_OUT,
    Rating,
    coded_label,
    labelled_speakers,
    skip_unlabelled,
)
from depool_ray.importers.named.tree import TABLE_SUFFIX, Origin, Tree, choose
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Turn

ORIGIN = Origin("modma", "MODMA", "Apply for MODMA's audio at https://modma.lzu.edu.cn/data/index/")
WORKBOOK = "subjects_information_audio_lanzhou_2015"
ID_DIGITS = 8
PHQ9_MAX = 27
RECORDINGS = range(1, 30)
SPEECH_TASKS = {
    "interview": range(1, 19),
    "passage": range(19, 20),
    "words": range(20, 26),
    "pictures": range(26, 30),
}
COLUMNS = {
    "speaker": ["subject id"],
    "type": ["type"],
    "age": ["age"],
    "gender": ["gender"],
    "education": ["education (years)", "education"],
    "score": ["PHQ-9"],
}


def read(spec: Modma, reading: Reading) -> Corpus:
    """Read MODMA: an example per speaker, labelled by diagnosis, with the PHQ-9 score."""
    if spec.splits == "official":
        raise BadInput("MODMA has no official partition. Remove `splits`, or name a table.")
    theme_names = [] if spec.themes is None else choose("themes", spec.themes, SPEECH_TASKS)
    numbers = _recording_numbers(theme_names or spec.tasks)
    tree = Tree(ORIGIN, spec, reading)
    with_audio = "speech" in reading.kinds
    workbooks = [location for _, location in tree.matches(WORKBOOK + TABLE_SUFFIX)]
    recordings = tree.find(r"(\d{7,8})/(\d\d?)\.wav", _recording_key) if with_audio else {}
    tree.require(
        {
            f"workbook ({WORKBOOK}.xlsx)": workbooks,
            "recordings (<8 digits>/01.wav to 29.wav)": recordings or not with_audio,
        }
    )
    needs_scores = reading.task.target_column == "score"
    needed = ["speaker", "type", "score"] if needs_scores else ["speaker", "type"]
    rows = []
    for workbook in workbooks:
        rows += tree.table(workbook, {column: COLUMNS[column] for column in needed}, COLUMNS).rows
    targets_of = partial(_targets, tree, needs_scores)
    examples = labelled_speakers(tree, rows, targets_of, needs_scores, ID_DIGITS)
    skip_unlabelled(tree, [key[:ID_DIGITS] for key in recordings], examples)
    if with_audio:
        for example in examples:
            _list_absent(tree, example.speaker, recordings, numbers)
    themes = {}
    for name in theme_names:
        themes[name] = [_with_turns(tree, one, recordings, SPEECH_TASKS[name]) for one in examples]
    examples = [_with_turns(tree, example, recordings, numbers) for example in examples]
    return tree.corpus(examples, ("HC", "MDD"), themes=themes)


def _targets(tree: Tree, needs_score: bool, row: Row) -> Rating | None:
    label = coded_label(tree, row, "type", {"HC": 0, "MDD": 1})
    if label is None:
        return None
    with suppress(BadInput):  # a cell that is no number is listed below, or with its cells
        score = row.number("score")
        if score is not None and 0 <= score <= PHQ9_MAX:
            return Rating(label, score)
    if needs_score:
        what = f"speaker {row['speaker']} has no PHQ-9 score from 0 to {PHQ9_MAX}"
        tree.skip(row.where, what, LEFT_OUT)
        return None
    return Rating(label, None)


def _recording_key(match: re.Match[str]) -> str:
    return f"{match[1].zfill(ID_DIGITS)}/{int(match[2])}"


def _recording_numbers(speech_tasks: list[str] | None) -> list[int]:
    """The recordings that `tasks` asks for, each by a task's name or by its own number."""
    numbers: set[int] = set()
    names = []
    for speech_task in speech_tasks or ():
        if speech_task.isdecimal() and int(speech_task) in RECORDINGS:
            numbers.add(int(speech_task))
        else:
            names.append(speech_task)
    if names or not numbers:
        for speech_task in choose("tasks", None if speech_tasks is None else names, SPEECH_TASKS):
            numbers.update(SPEECH_TASKS[speech_task])
    return sorted(numbers)


def _with_turns(
    tree: Tree, example: Example, recordings: dict[str, Location], numbers: Sequence[int]
) -> Example:
    files = [recordings.get(f"{example.speaker}/{number}") for number in numbers]
    return replace(example, turns=tuple(Turn(one, where=tree.where(one)) for one in files if one))


def _list_absent(
    tree: Tree, speaker: str, recordings: dict[str, Location], numbers: Sequence[int]
) -> None:
    absent = [f"{number:02}.wav" for number in numbers if f"{speaker}/{number}" not in recordings]
    if len(absent) == len(numbers):
        tree.skip_absent(speaker, "no recordings", LEFT_OUT)
    elif absent:
        tree.skip_absent(speaker, f"no {some(absent)}", "the other recordings are used")
