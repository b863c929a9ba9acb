"""MODMA audio: a workbook of diagnoses, and 29 recordings per speaker. Each file is one turn."""

import re
from dataclasses import replace

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Modma
from depool_ray.importers.named.labels import Rating, coded_label, labelled_speakers, score_up_to
from depool_ray.importers.named.tree import TABLE, Tree, choose, together_or_apart
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row
from depool_ray.study.records import Corpus, Example

WORKBOOK = "subjects_information_audio_lanzhou_2015"
ID_DIGITS = 8
PHQ9_MAX = 27
SPEECH_TASKS = {
    "interview": range(1, 19),
    "passage": range(19, 20),
    "words": range(20, 26),
    "pictures": range(26, 30),
}
# `tasks` may also name a recording by its number.
RECORDINGS_OF = SPEECH_TASKS | {str(number): range(number, number + 1) for number in range(1, 30)}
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
    speech_tasks = choose("themes", spec.themes, SPEECH_TASKS)
    if spec.tasks is not None:
        speech_tasks = choose("tasks", [task.lstrip("0") for task in spec.tasks], RECORDINGS_OF)
    needs_scores = reading.task.target_column == "score"
    with_audio = "speech" in reading.kinds
    tree = Tree(spec, reading)
    workbooks = [location for _, location in tree.matches(WORKBOOK + TABLE)]
    recordings = tree.find(r"(\d{7,8})/(\d\d?)\.wav", _recording_key) if with_audio else {}
    tree.require(
        {
            f"the workbook ({WORKBOOK}.xlsx)": workbooks,
            "recordings (<8 digits>/01.wav to 29.wav)": recordings or not with_audio,
        }
    )

    def rate(row: Row) -> Rating:
        label, score = coded_label(row, "type", {"hc": 0, "mdd": 1}), score_up_to(PHQ9_MAX, row)
        return None if needs_scores and score is None else label, score

    def fill(example: Example, tasks: list[str]) -> Example:
        names = sorted({f"{number:02}.wav" for task in tasks for number in RECORDINGS_OF[task]})
        files = {name: recordings.get(f"{example.speaker}/{name}") for name in names if with_audio}
        return replace(example, turns=tree.whole_turns(tree.present(example.speaker, files)))

    required = ["speaker", "type", "score"] if needs_scores else ["speaker", "type"]
    rows = [row for workbook in workbooks for row in tree.rows(workbook, COLUMNS, required)]
    with_files = [key[:ID_DIGITS] for key in recordings]
    examples = labelled_speakers(tree, rows, rate, with_files, ID_DIGITS)
    examples, themes = together_or_apart(examples, fill, speech_tasks, bool(spec.themes))
    return tree.corpus(examples, ("HC", "MDD"), [], themes)


def _recording_key(match: re.Match[str]) -> str:
    return f"{match[1].zfill(ID_DIGITS)}/{match[2].zfill(2)}.wav"
