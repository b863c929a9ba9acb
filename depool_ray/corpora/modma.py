"""MODMA audio: a workbook of diagnoses, and 29 recordings per speaker. Each file is one turn."""

from dataclasses import replace

from depool_ray.corpora.labels import LEFT_OUT, coded_label, labelled_speakers, note_unlabelled
from depool_ray.corpora.options import choose
from depool_ray.corpora.records import Corpus, Example, Reading, Turn
from depool_ray.corpora.tree import TABLE_SUFFIX, Source, Tree
from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Modma
from depool_ray.store.location import Location

SOURCE = Source("MODMA", "Apply for MODMA's audio at https://modma.lzu.edu.cn/data/index/")
WORKBOOK = "subjects_information_audio_lanzhou_2015"
ID_DIGITS = 8
RECORDINGS = range(1, 30)
TASKS = {
    "interview": range(1, 19),
    "passage": range(19, 20),
    "words": range(20, 26),
    "pictures": range(26, 30),
}
REQUIRED = {"speaker": ["subject id"], "type": ["type"]}
OPTIONAL = {
    "age": ["age"],
    "gender": ["gender"],
    "education": ["education (years)", "education"],
    "score": ["PHQ-9"],
}


def read(spec: Modma, reading: Reading) -> Corpus:
    if spec.splits == "official":
        raise BadInput("MODMA has no official partition. Remove `splits`, or name a table.")
    numbers = _recording_numbers(spec.tasks)
    tree = Tree(SOURCE, spec.path, reading)
    with_audio = "speech" in reading.kinds
    workbooks = [location for _, location in tree.matches(WORKBOOK + TABLE_SUFFIX)]
    recordings = {}
    if with_audio:
        recordings = tree.find(
            r"(\d{7,8})/(\d\d?)\.wav", lambda match: _key(match[1], int(match[2]))
        )
    tree.require(
        {
            f"workbook ({WORKBOOK}.xlsx)": workbooks,
            "recordings (<8 digits>/01.wav to 29.wav)": recordings or not with_audio,
        }
    )
    speakers = labelled_speakers(
        tree,
        (row for workbook in workbooks for row in tree.table(workbook, REQUIRED, OPTIONAL)),
        lambda row: coded_label(tree, row, "type", {"HC": 0, "MDD": 1}),
        ID_DIGITS,
    )
    note_unlabelled(tree, (key[:ID_DIGITS] for key in recordings), speakers)
    if with_audio:
        speakers = [_with_turns(tree, speaker, recordings, numbers) for speaker in speakers]
    return Corpus(speakers, tree.problems)


def _key(speaker: str, number: int) -> str:
    return f"{speaker.zfill(ID_DIGITS)}/{number}"


def _recording_numbers(tasks: list[str] | None) -> list[int]:
    """A task is given by its name, or a single recording by its number."""
    numbers = {int(task) for task in tasks or () if task.isdecimal() and int(task) in RECORDINGS}
    names = tasks and [task for task in tasks if not (task.isdecimal() and int(task) in numbers)]
    if names or not numbers:
        numbers.update(number for task in choose("tasks", names, TASKS) for number in TASKS[task])
    return sorted(numbers)


def _with_turns(
    tree: Tree, speaker: Example, recordings: dict[str, Location], numbers: list[int]
) -> Example:
    files = {number: recordings.get(_key(speaker.id, number)) for number in numbers}
    turns = tuple(Turn(audio, where=tree.where(audio)) for audio in files.values() if audio)
    if not turns:
        tree.note_absent(speaker.id, "no recordings", LEFT_OUT)
    elif absent := [f"{number:02}.wav" for number, audio in files.items() if not audio]:
        tree.note_absent(speaker.id, f"no {some(absent)}", "the other recordings are used")
    return replace(speaker, turns=turns)
