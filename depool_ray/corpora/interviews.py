"""What E-DAIC and DAIC-WOZ share: PHQ-8 tables for three parts, and two files per speaker."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from depool_ray.corpora.labels import (
    LEFT_OUT,
    Targets,
    code,
    coded_label,
    labelled_speakers,
    numeric_id,
    skip_unlabelled,
)
from depool_ray.corpora.layouts import TABLE_SUFFIX
from depool_ray.corpora.records import Example, Reading, Role, Roles
from depool_ray.corpora.table import Row
from depool_ray.corpora.transcripts import Utterance
from depool_ray.corpora.tree import Tree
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


def _targets(tree: Tree, spec: Interviews, row: Row) -> Targets | None:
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
        label = int(score >= (PHQ8_CUTOFF if spec.threshold is None else spec.threshold))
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
    return Targets(label, score)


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
