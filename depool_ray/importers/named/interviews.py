"""What E-DAIC and DAIC-WOZ share: PHQ-8 tables for three parts, and timed transcripts."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import NamedTuple

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Interviews
from depool_ray.grid.ranges import class_names, is_positive
from depool_ray.importers.named.labels import (
    Rating,
    coded_label,
    labelled_speakers,
    numeric_id,
    score_up_to,
)
from depool_ray.importers.named.tree import LEFT_OUT, TABLE, Tree
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.times import time_title
from depool_ray.importers.tables.values import fold_value
from depool_ray.importers.turn_files.segments import Segment, in_order
from depool_ray.importers.turn_files.tables import read_turn_table, segments_of_rows
from depool_ray.problems import ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Example, Role, Roles

# The third and fourth alternatives are markers that lost a bracket.
MARKER = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|[<\[][\w.]*|\w*[>\]]|\bx{3,}\b", re.IGNORECASE)
ACRONYM = re.compile(r"\b[a-z](?:_[a-z])+\b", re.IGNORECASE)

PHQ8_CUTOFF = 10
PHQ8_MAX = 24
BINARY = {"0": 0, "1": 1, "false": 0, "true": 1}
COLUMNS = {
    "speaker": ["Participant_ID"],
    "score": ["PHQ_Score", "PHQ8_Score"],
    "binary": ["PHQ_Binary", "PHQ8_Binary"],
    "gender": ["Gender"],
}


class Interview(NamedTuple):
    """A labelled speaker, with their transcript's rows in order of time, and their recording."""

    example: Example
    rows: list[Segment]
    audio: Location | None


def read_interviews(
    tree: Tree, spec: Interviews, reading: Reading, tables: Mapping[Role, str], with_audio: bool
) -> tuple[list[Interview], list[Roles]]:
    """Every labelled speaker's interview, and the official partition if it is asked for.

    `tables` are the label tables' names without a suffix.
    """
    if spec.labels == "shipped" and spec.threshold is not None:
        raise BadInput("`threshold` has no effect with `labels: shipped`. Remove one of them.")
    if spec.labels == "shipped" and reading.task.target_column == "score":
        raise BadInput("`task: severity` uses the PHQ-8 score. Remove `labels: shipped`.")
    label_files = {role: list(tree.matches(name + TABLE)) for role, name in tables.items()}
    transcripts = tree.find(r"(\d+)_transcript" + TABLE) if reading.kinds else {}
    recordings = tree.find(r"(\d+)_audio\.wav") if with_audio else {}
    tree.require(
        {
            f"label tables ({', '.join(tables.values())})": any(label_files.values()),
            "transcripts (<id>_Transcript.csv)": transcripts or not reading.kinds,
            "recordings (<id>_AUDIO.wav)": recordings or not with_audio,
        }
    )
    rows: list[tuple[Role, Row]] = []
    required = ["speaker", "score" if spec.labels == "score" else "binary"]
    for role, name in tables.items():
        own = [row for _, file in label_files[role] for row in tree.rows(file, COLUMNS, required)]
        if not own and spec.splits == "official":
            raise BadInput(f"{tree.root}: `splits: official` needs {name}.csv. Put it there.")
        if not own:
            tree.skip(f"{name}.csv", "this table is absent or empty", "its speakers are left out")
        rows += [(role, row) for row in own]
    rate, with_files = partial(_rating, tree, spec), [*transcripts, *recordings]
    interviews = []
    for example in labelled_speakers(tree, [row for _, row in rows], rate, with_files):
        transcript, audio = transcripts.get(example.speaker), recordings.get(example.speaker)
        if reading.kinds:
            files = {"transcript": transcript, "recording": audio or not with_audio}
            tree.present(example.speaker, files)
        interviews.append(Interview(example, _rows(tree, transcript) if transcript else [], audio))
    return interviews, [_partition(rows, interviews)] if spec.splits == "official" else []


def names_of_classes(spec: Interviews) -> tuple[str, str]:
    """The words for the two classes, by label."""
    if spec.labels == "shipped":
        return "not depressed", "depressed"
    return class_names("PHQ-8", PHQ8_CUTOFF if spec.threshold is None else spec.threshold)


def without_markers(words: str) -> str:
    """The words without annotations such as `<laughter>` and `xxx`."""
    return " ".join(MARKER.sub(" ", words).split())


def plain_text(rows: Iterable[Segment]) -> str:
    """The rows' words as a text encoder should see them: `l_a <laughter>` is `la`."""
    words = " ".join(filter(None, (without_markers(row.text) for row in rows)))
    return ACRONYM.sub(lambda letters: letters[0].replace("_", ""), words)


def _rows(tree: Tree, transcript: Location) -> list[Segment]:
    """A transcript's rows in order of time. Those without times are listed."""
    rows: list[Segment] = []
    with tree.skip_if_unreadable(transcript, LEFT_OUT):
        table = read_turn_table(transcript, tree.spec.encoding, tree.problems)
        table.name = tree.where(transcript)
        tree.files_read.add(transcript)
        for line, column in product(table, filter(time_title, table.titles)):
            if not re.search(r"\d", line[column]):  # a word for a time costs only its row
                line.cells.pop(column, None)
        rows = segments_of_rows(table, "s")
        if not rows:
            raise BadInput("it has no rows")
    for row in rows:
        if not row.is_timed:
            tree.skip(row.where, "its times are missing or reversed", "row dropped")
    return in_order(rows)


def _rating(tree: Tree, spec: Interviews, row: Row) -> Rating:
    score = score_up_to(PHQ8_MAX, row)
    shipped = BINARY.get(fold_value(row["binary"]))
    if score is not None and shipped is not None and shipped != (score >= PHQ8_CUTOFF):
        what = f"speaker {row['speaker']} has score {score:g} but binary label {shipped}"
        kind = ProblemKind.REPAIRED if spec.labels == "score" else ProblemKind.NOTE
        tree.note(row.where, what, f"followed `labels: {spec.labels}`", kind)
    if any(column.startswith("phq8_") and row.is_missing(column) for column in row.table.titles):
        tree.note(row.where, f"speaker {row['speaker']} has an empty PHQ-8 item", "total kept")
    if spec.labels == "shipped":
        return coded_label(row, "binary", BINARY), score
    cutoff = PHQ8_CUTOFF if spec.threshold is None else spec.threshold
    return None if score is None else int(is_positive(score, cutoff)), score


def _partition(rows: list[tuple[Role, Row]], interviews: list[Interview]) -> Roles:
    labelled = {interview.example.speaker for interview in interviews}
    roles: Roles = {}
    for role, row in rows:
        speaker = numeric_id(row) or ""
        if speaker in labelled and roles.setdefault(speaker, role) != role:
            raise BadInput(
                f"{row.where}: speaker {speaker} is also in the {roles[speaker]} table. "
                "Keep them in one."
            )
    return roles
