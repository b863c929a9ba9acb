"""What E-DAIC and DAIC-WOZ share: PHQ-8 tables for three parts, and timed transcripts.

No problem listed here quotes a transcript's cell.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from depool_ray.errors import BadInput, Complaints
from depool_ray.grid.corpus_options import Interviews
from depool_ray.grid.ranges import class_names, is_positive
from depool_ray.importers.named.labels import (
    LEFT_OUT,
    Rating,
    code,
    coded_label,
    labelled_speakers,
    numeric_id,
    skip_unlabelled,
)
from depool_ray.importers.named.tree import TABLE_SUFFIX, Tree
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row
from depool_ray.store.location import Location
from depool_ray.study.records import Example, Role, Roles

Voice = Literal["participant", "interviewer", "other"]

TIME_COLUMNS = {"start": ["start_time", "start"], "end": ["end_time", "stop_time", "end", "stop"]}
WORDS_COLUMN = {"words": ["text", "value"]}
# The third and fourth alternatives are markers that lost a bracket.
MARKER = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|[<\[][\w.]*|\w*[>\]]|\bx{3,}\b", re.IGNORECASE)
ACRONYM = re.compile(r"\b[a-z](?:_[a-z])+\b", re.IGNORECASE)

PHQ8_CUTOFF = 10
PHQ8_MAX = 24
BINARY = {"0": 0, "1": 1, "FALSE": 0, "TRUE": 1}
COLUMNS = {
    "speaker": ["Participant_ID"],
    "score": ["PHQ_Score", "PHQ8_Score"],
    "binary": ["PHQ_Binary", "PHQ8_Binary"],
    "gender": ["Gender"],
}


@dataclass(frozen=True)
class Utterance:
    """One row of a transcript, with its times in seconds."""

    start: float
    end: float
    words: str
    where: str
    voice: Voice = "participant"


def timed_rows(
    tree: Tree, transcript: Location, more_columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Row, tuple[float, float] | None]]:
    """Each row with its start and end. Times that make no sense are listed, and give None."""
    table = tree.table(transcript, {**TIME_COLUMNS, **WORDS_COLUMN, **more_columns}, prose=True)
    if not table.rows:
        raise BadInput(f"{transcript} has no rows.")
    # No interview has 36,588 seconds, so either mark is a decimal one.
    table.decimal_marks = {"start": ".,", "end": ".,"}
    for row in table:
        try:
            start, end = row.number("start"), row.number("end")
        except BadInput:
            start = end = None
        if start is None or end is None:
            tree.skip(row.where, "a time is missing or is not a number", "row dropped")
            yield row, None
        elif end <= start:
            tree.skip(row.where, "the row does not end after it starts", "row dropped")
            yield row, None
        else:
            yield row, (start, end)


def without_markers(words: str) -> str:
    """The words without annotations such as `<laughter>` and `xxx`."""
    return " ".join(MARKER.sub(" ", words).split())


def plain_text(utterances: Sequence[Utterance], voice: Voice = "participant") -> str:
    """One voice's words as a text encoder should see them: `l_a <laughter>` is `la`."""
    words = []
    for utterance in utterances:
        if utterance.voice == voice:
            words += without_markers(utterance.words).split()
    return ACRONYM.sub(lambda letters: letters[0].replace("_", ""), " ".join(words))


class Interview(NamedTuple):
    """A labelled speaker, with their transcript's rows and their recording."""

    example: Example
    utterances: list[Utterance]
    audio: Location | None


def read_interviews(
    tree: Tree,
    spec: Interviews,
    reading: Reading,
    label_tables: Mapping[Role, str],
    parse: Callable[[str, Location], list[Utterance]],
    with_audio: bool,
) -> tuple[list[Interview], list[Roles]]:
    """Every labelled speaker's interview, and the official partition if it is asked for.

    `label_tables` are the tables' names without a suffix. `parse` reads one speaker's transcript.
    """
    needs_scores = reading.task.target_column == "score"
    if spec.labels == "shipped" and spec.threshold is not None:
        raise BadInput("`threshold` has no effect with `labels: shipped`. Remove one of them.")
    if spec.labels == "shipped" and needs_scores:
        raise BadInput("`task: severity` uses the PHQ-8 score. Remove `labels: shipped`.")
    tables = {}
    for role, name in label_tables.items():
        tables[role] = [location for _, location in tree.matches(name + TABLE_SUFFIX)]
    transcripts = tree.find(r"(\d+)_transcript" + TABLE_SUFFIX) if reading.kinds else {}
    recordings = tree.find(r"(\d+)_audio\.wav") if with_audio else {}
    names = ", ".join(f"{name}.csv" for name in label_tables.values())
    tree.require(
        {
            f"label tables ({names})": any(tables.values()),
            "transcripts (<id>_Transcript.csv)": transcripts or not reading.kinds,
            "recordings (<id>_AUDIO.wav)": recordings or not with_audio,
        }
    )
    for role, name in label_tables.items():
        if not tables[role] and spec.splits == "official":
            raise BadInput(f"{tree.root}: `splits: official` needs {name}.csv. Put it there.")
        if not tables[role]:
            tree.skip(f"{name}.csv", "this label table is absent", "its speakers are left out")

    rows = _label_rows(tree, spec, tables)
    targets_of = partial(_targets, tree, spec)
    examples = labelled_speakers(tree, [row for _, row in rows], targets_of, needs_scores)
    skip_unlabelled(tree, [*transcripts, *recordings], examples)
    interviews = []
    for example in examples:
        speaker = example.speaker
        utterances: list[Utterance] = []
        if speaker in transcripts:
            with tree.skip_if_unreadable(transcripts[speaker], LEFT_OUT):
                utterances = parse(speaker, transcripts[speaker])
            if with_audio and speaker not in recordings:
                tree.skip_absent(speaker, "no recording", "left out of speech trials")
        elif reading.kinds:
            tree.skip_absent(speaker, "no transcript", LEFT_OUT)
        interviews.append(Interview(example, utterances, recordings.get(speaker)))
    official = [_partition(rows, examples)] if spec.splits == "official" else []
    return interviews, official


def names_of_classes(spec: Interviews) -> tuple[str, str]:
    """The words for the two classes, by label."""
    if spec.labels == "shipped":
        return "not depressed", "depressed"
    return class_names("PHQ-8", PHQ8_CUTOFF if spec.threshold is None else spec.threshold)


def _label_rows(
    tree: Tree, spec: Interviews, tables: Mapping[Role, list[Location]]
) -> list[tuple[Role, Row]]:
    label_column = "score" if spec.labels == "score" else "binary"
    required = {column: COLUMNS[column] for column in ("speaker", label_column)}
    rows = []
    complaints = Complaints()
    for role, locations in tables.items():
        for location in locations:
            with complaints.gather():
                table = tree.table(location, required, COLUMNS)
                if not table.rows:
                    tree.skip(location, "this label table has no rows", "its speakers are left out")
                rows += [(role, row) for row in table]
    complaints.raise_any()
    return rows


def _targets(tree: Tree, spec: Interviews, row: Row) -> Rating | None:
    who = f"speaker {row['speaker']}"
    score = row.number("score")
    if score is not None and not 0 <= score <= PHQ8_MAX:
        score = None
    if spec.labels == "shipped":
        label = coded_label(tree, row, "binary", BINARY)
    elif score is None:
        tree.skip(row.where, f"{who} has no PHQ-8 score from 0 to {PHQ8_MAX}", LEFT_OUT)
        label = None
    else:
        label = int(is_positive(score, PHQ8_CUTOFF if spec.threshold is None else spec.threshold))
    if label is None:
        return None

    shipped = BINARY.get(code(row["binary"]))
    if score is not None and shipped is not None and shipped != (score >= PHQ8_CUTOFF):
        what = f"{who} has score {score:g} but binary label {shipped}"
        if spec.labels == "score":
            tree.repair(row.where, what, "labelled from the score")
        else:
            tree.note(row.where, what, "shipped label kept")
    items = [column for column in row.table.titles if column.startswith("phq8_")]
    if any(row.is_missing(item) for item in items):
        tree.note(row.where, f"{who} has an empty PHQ-8 item", "shipped total kept")
    return Rating(label, score)


def _partition(rows: list[tuple[Role, Row]], examples: list[Example]) -> Roles:
    labelled = {example.speaker for example in examples}
    roles: Roles = {}
    for role, row in rows:
        speaker = numeric_id(row) or ""
        if speaker in labelled and roles.setdefault(speaker, role) != role:
            raise BadInput(
                f"{row.where}: speaker {speaker} is also in the {roles[speaker]} table. "
                "Keep them in one."
            )
    return roles
