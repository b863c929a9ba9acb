"""What E-DAIC and DAIC-WOZ share: PHQ-8 tables for three parts, and two files per speaker."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from depool_ray.corpora.labels import (
    LEFT_OUT,
    code,
    coded_label,
    labelled_speakers,
    note_unlabelled,
    numeric_id,
)
from depool_ray.corpora.records import Example, Role, Roles
from depool_ray.corpora.table import Row
from depool_ray.corpora.transcripts import Utterance
from depool_ray.corpora.tree import TABLE_SUFFIX, Tree
from depool_ray.errors import BadInput, Complaints
from depool_ray.grid.corpus_options import Interviews
from depool_ray.store.location import Location

PHQ8_CUTOFF = 10
PHQ8_MAX = 24
BINARY = {"0": 0, "1": 1, "FALSE": 0, "TRUE": 1}
COLUMNS = {
    "speaker": ["Participant_ID"],
    "score": ["PHQ_Score", "PHQ8_Score"],
    "binary": ["PHQ_Binary", "PHQ8_Binary"],
    "gender": ["Gender"],
}


class Interview(NamedTuple):
    speaker: Example
    utterances: list[Utterance]
    audio: Location | None


def read_interviews(
    tree: Tree,
    spec: Interviews,
    label_tables: Mapping[Role, str],
    with_audio: bool,
    parse: Callable[[str, Location], list[Utterance]],
) -> tuple[list[Interview], list[Roles]]:
    """Every labelled speaker's interview, and the official partition if it is asked for."""
    if spec.labels == "shipped" and spec.threshold is not None:
        raise BadInput("`threshold` has no effect with `labels: shipped`. Remove one of them.")
    tables = {
        role: [location for _, location in tree.matches(name + TABLE_SUFFIX)]
        for role, name in label_tables.items()
    }
    transcripts = tree.find(r"(\d+)_transcript" + TABLE_SUFFIX)
    recordings = tree.find(r"(\d+)_audio\.wav") if with_audio else {}
    names = ", ".join(f"{name}.csv" for name in label_tables.values())
    tree.require(
        {
            f"label tables ({names})": any(tables.values()),
            "transcripts (<id>_Transcript.csv)": transcripts,
            "recordings (<id>_AUDIO.wav)": recordings or not with_audio,
        }
    )
    for role, name in label_tables.items():
        if not tables[role] and spec.splits == "official":
            raise BadInput(f"{tree.root}: `splits: official` needs {name}.csv. Put it there.")
        if not tables[role]:
            tree.note(f"{name}.csv", "this label table is absent", "its speakers are left out")
    rows = list(_label_rows(tree, spec, tables))
    labelled = labelled_speakers(tree, (row for _, row in rows), partial(_label, tree, spec))
    note_unlabelled(tree, [*transcripts, *recordings], labelled)
    interviews = []
    for speaker in labelled:
        utterances: list[Utterance] = []
        if transcript := transcripts.get(speaker.id):
            with tree.unless_unreadable(transcript, LEFT_OUT):
                utterances = parse(speaker.id, transcript)
            if with_audio and speaker.id not in recordings:
                tree.note_absent(speaker.id, "no recording", "left out of speech trials")
        else:
            tree.note_absent(speaker.id, "no transcript", LEFT_OUT)
        interviews.append(Interview(speaker, utterances, recordings.get(speaker.id)))
    return interviews, [_partition(rows, labelled)] if spec.splits == "official" else []


def _label_rows(
    tree: Tree, spec: Interviews, tables: Mapping[Role, list[Location]]
) -> Iterator[tuple[Role, Row]]:
    needed = ("speaker", "score" if spec.labels == "score" else "binary")
    complaints = Complaints()
    for role, locations in tables.items():
        for location in locations:
            with complaints.gather():
                table = tree.table(location, {key: COLUMNS[key] for key in needed}, COLUMNS)
                if not table.rows:
                    tree.note(location, "this label table has no rows", "its speakers are left out")
                yield from ((role, row) for row in table)
    complaints.raise_any()


def _label(tree: Tree, spec: Interviews, row: Row) -> int | None:
    who = f"speaker {row['speaker']}"
    score = row.number("score")
    if spec.labels == "shipped":
        label = coded_label(tree, row, "binary", BINARY)
    elif score is None or not 0 <= score <= PHQ8_MAX:
        tree.note(row.where, f"{who} has no PHQ-8 score from 0 to {PHQ8_MAX}", LEFT_OUT)
        return None
    else:
        label = int(score >= (PHQ8_CUTOFF if spec.threshold is None else spec.threshold))
    shipped = BINARY.get(code(row["binary"]))
    if score is not None and shipped is not None and shipped != (score >= PHQ8_CUTOFF):
        kept = "labelled from the score" if spec.labels == "score" else "shipped label kept"
        tree.note(row.where, f"{who} has score {score:g} but binary label {shipped}", kept)
    if any(column.startswith("phq8_") and row.is_missing(column) for column in row.table.titles):
        tree.note(row.where, f"{who} has an empty PHQ-8 item", "shipped total kept")
    return label


def _partition(rows: list[tuple[Role, Row]], labelled: list[Example]) -> Roles:
    ids = {speaker.id for speaker in labelled}
    roles: Roles = {}
    for role, row in rows:
        speaker = numeric_id(row) or ""
        if speaker in ids and roles.setdefault(speaker, role) != role:
            raise BadInput(
                f"{row.where}: speaker {speaker} is also in the {roles[speaker]} table. "
                "Keep them in one."
            )
    return roles
