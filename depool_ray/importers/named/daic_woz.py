"""DAIC-WOZ: transcripts that name the speaker, so turns can be cut clear of every other voice."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from depool_ray.grid.corpus_options import DaicWoz
from depool_ray.importers.named.interviews import (
    names_of_classes,
    plain_text,
    read_interviews,
    without_markers,
)
from depool_ray.importers.named.themes import DEFAULT_PROMPTS, ELLIE, load_prompts
from depool_ray.importers.named.tree import Tree, choose
from depool_ray.importers.reading import Reading
from depool_ray.importers.turn_files.segments import Segment, in_order, joined, without
from depool_ray.problems import ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Role, Turn

# Not test_split_Depression_AVEC2017.csv, which has no labels.
TABLES: dict[Role, str] = {
    "train": "train_split_Depression_AVEC2017",
    "validation": "dev_split_Depression_AVEC2017",
    "test": "full_test_split",
}
PARTICIPANT = "participant"
SYNC = re.compile(r"[<\[]\s*sync|sync\w*\s*[>\]]", re.IGNORECASE)
# Seconds to add to a transcript's times, and when a third person is in the room.
SHIFTS = {"318": 34.32, "321": 3.838, "341": 6.189, "362": 16.858}
INTERRUPTIONS = {"373": (352, 428), "444": (286, 387)}


def read(spec: DaicWoz, reading: Reading) -> Corpus:
    """Read DAIC-WOZ: an example per speaker, with the PHQ-8 score, and any themes asked for."""
    tree = Tree(spec, reading)
    prompts_file = Location.parse(spec.prompts, reading.folder) if spec.prompts else DEFAULT_PROMPTS
    prompts = load_prompts(prompts_file, tree.problems)
    themes: dict[str, list[Example]] = {}
    if spec.themes is not None:
        themes = {name: [] for name in choose("themes", spec.themes, prompts.themes)}
    with_audio = "speech" in reading.kinds and not themes
    interviews, official = read_interviews(tree, spec, reading, TABLES, with_audio)
    examples = []
    for example, rows, audio in interviews:
        rows = _of_the_interview(tree, rows)
        if spec.corrections and rows:
            rows = _corrected(tree, example.speaker, rows)
        for name, exchange in prompts.exchanges(rows).items() if themes else ():
            if name in themes and plain_text(_of(PARTICIPANT, exchange)):
                themes[name].append(_with_text(example, exchange))
        if "text" in reading.kinds:
            example = _with_text(example, rows)
        if audio:
            turns = [Turn(audio, one.start, one.end, one.where) for one in _turns(tree, rows)]
            timed = [row for row in _of(ELLIE, rows) if row.is_timed]
            asked = [Turn(audio, row.start, row.end, row.where) for row in timed]
            example = replace(example, turns=tuple(turns), other_turns=tuple(asked))
        examples.append(example)
    return tree.corpus(examples, names_of_classes(spec), official, themes)


def _of_the_interview(tree: Tree, rows: list[Segment]) -> list[Segment]:
    """The rows with their voices. Those to leave out stay, with no voice, since they end turns."""
    voiced = []
    for row in rows:
        voice = row.voice and row.voice.casefold()
        is_sync = SYNC.search(row.text) and not without_markers(row.text)
        if is_sync or voice not in (ELLIE, PARTICIPANT):
            what = "a sync marker, scrubbed audio or a third speaker"
            tree.skip(row.where, what, "row dropped; it ends the turn")
            voice = None
        # Ellie's row ends a theme even without times.
        voiced.append(replace(row, voice=voice if row.is_timed or voice == ELLIE else None))
    voices = [row.voice for row in voiced]
    if rows and ELLIE not in voices:
        tree.note(rows[0].where, "Ellie has no rows", "each row is a turn; there are no themes")
    for at in range(voices.index(ELLIE) if ELLIE in voices else 0):
        if voices[at]:
            tree.skip(rows[at].where, "talk with the researcher, before Ellie's", "row dropped")
            voiced[at] = replace(rows[at], voice=None)
    return voiced


def _corrected(tree: Tree, speaker: str, rows: list[Segment]) -> list[Segment]:
    """The rows without what is known to be wrong with this speaker's."""
    where = f"speaker {speaker}"
    if shift := SHIFTS.get(speaker):
        what = "the transcript is out of step with the audio"
        tree.note(where, what, f"{shift:g} s added to every time", ProblemKind.REPAIRED)
        rows = [replace(row, start=row.start + shift, end=row.end + shift) for row in rows]
    if speaker in INTERRUPTIONS:
        start, end = INTERRUPTIONS[speaker]
        what = f"a third person interrupts from {start} to {end} s"
        tree.skip(where, what, "that stretch is dropped, with the answers that touch it")
        touching = [row for row in _of(PARTICIPANT, rows) if row.start < end and row.end > start]
        rows = [replace(row, voice=None) if row in touching else row for row in rows]
        rows = in_order([*rows, Segment(start, end, None, "", where)])
    return rows


def _turns(tree: Tree, rows: list[Segment]) -> list[Segment]:
    """Each run of the participant's rows, pauses included, with any other row cut out of it."""
    runs = [[row] for row in _of(PARTICIPANT, rows)]
    if _of(ELLIE, rows):  # or else she spoke in the gaps, though the transcript does not say when
        by_voice = groupby(rows, lambda row: row.voice)
        runs = [list(run) for voice, run in by_voice if voice == PARTICIPANT]
    others = joined(row for row in rows if row.voice != PARTICIPANT and row.is_timed)
    turns = []
    for run in runs:
        whole = replace(run[0], end=max(row.end for row in run))
        pieces = without(whole, others)
        if pieces != [whole]:
            what, action = "another row overlaps this turn", "the overlap is cut from the audio"
            tree.note(whole.where, what, action, ProblemKind.REPAIRED)
        turns += pieces
    return turns


def _with_text(example: Example, rows: list[Segment]) -> Example:
    text, asked = plain_text(_of(PARTICIPANT, rows)), plain_text(_of(ELLIE, rows))
    return replace(example, text=text, other_text=asked if text else "")


def _of(voice: str, rows: Iterable[Segment]) -> list[Segment]:
    return [row for row in rows if row.voice == voice]
