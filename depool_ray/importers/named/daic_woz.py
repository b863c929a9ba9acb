"""DAIC-WOZ: transcripts that name the speaker, so turns can be cut clear of every other voice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import attrgetter

from depool_ray.grid.corpus_options import DaicWoz
from depool_ray.importers.named.interviews import (
    Utterance,
    Voice,
    names_of_classes,
    plain_text,
    read_interviews,
    timed_rows,
    without_markers,
)
from depool_ray.importers.named.themes import DEFAULT_PROMPTS, load_prompts
from depool_ray.importers.named.tree import Origin, Tree, choose
from depool_ray.importers.reading import Reading
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Role, Turn

ORIGIN = Origin("daic-woz", "DAIC-WOZ", "Apply for DAIC-WOZ at https://dcapswoz.ict.usc.edu/")
# Not test_split_Depression_AVEC2017.csv, which has no labels.
LABEL_TABLES: dict[Role, str] = {
    "train": "train_split_Depression_AVEC2017",
    "validation": "dev_split_Depression_AVEC2017",
    "test": "full_test_split",
}
VOICES: dict[str, Voice] = {"participant": "participant", "ellie": "interviewer"}
SYNC = re.compile(r"[<\[]\s*sync|sync\w*\s*[>\]]", re.IGNORECASE)
SCRUBBED = re.compile(r"scrubbed[_ ]entry", re.IGNORECASE)


@dataclass(frozen=True)
class Correction:
    """What is known to be wrong with one speaker's transcript."""

    shift: float = 0.0
    """Seconds to add to the transcript's times."""
    interruption: tuple[float, float] | None = None
    """When a third person is in the room, in seconds of audio."""


# `corrections: false` switches them all off.
CORRECTIONS = {
    "318": Correction(shift=34.32),
    "321": Correction(shift=3.838),
    "341": Correction(shift=6.189),
    "362": Correction(shift=16.858),
    "373": Correction(interruption=(352, 428)),
    "444": Correction(interruption=(286, 387)),
}


def read(spec: DaicWoz, reading: Reading) -> Corpus:
    """Read DAIC-WOZ: an example per speaker, with the PHQ-8 score, and any themes asked for."""
    tree = Tree(ORIGIN, spec, reading)
    prompts_file = Location.parse(spec.prompts, reading.folder) if spec.prompts else DEFAULT_PROMPTS
    prompts = load_prompts(prompts_file, tree.problems)
    themes: dict[str, list[Example]] = {}
    if spec.themes is not None:
        themes = {name: [] for name in choose("themes", spec.themes, prompts.themes)}
    with_audio = "speech" in reading.kinds and not themes
    parse = partial(_parse, tree, spec.corrections)
    interviews, official = read_interviews(tree, spec, reading, LABEL_TABLES, parse, with_audio)
    examples = []
    for example, utterances, audio in interviews:
        turns = tuple(_turns(tree, utterances, audio)) if audio else ()
        text = plain_text(utterances) if "text" in reading.kinds else ""
        asked = tuple(_interviewers_turns(utterances, audio)) if audio else ()
        prompted = plain_text(utterances, "interviewer") if text else ""
        examples.append(
            replace(example, turns=turns, other_turns=asked, text=text, other_text=prompted)
        )
        exchanges = prompts.exchanges(utterances) if themes else {}
        for name, said in exchanges.items():
            if name in themes:
                words, questions = plain_text(said), plain_text(said, "interviewer")
                themes[name].append(replace(example, text=words, other_text=questions))
    return tree.corpus(examples, names_of_classes(spec), official, themes)


def _parse(tree: Tree, correct: bool, speaker: str, transcript: Location) -> list[Utterance]:
    """A transcript's rows in order of time. Those to leave out stay, muted, to end turns."""
    correction = CORRECTIONS.get(speaker, Correction()) if correct else Correction()
    if correction.shift:
        shifted = f"{correction.shift:g} s added to every time"
        tree.repair(transcript, "the transcript is out of step with the audio", shifted)
    utterances = sorted(_utterances(tree, transcript, correction.shift), key=attrgetter("start"))
    utterances = _from_first_prompt(tree, transcript, utterances)
    if correction.interruption:
        start, end = correction.interruption
        what = f"a third person interrupts from {start:g} to {end:g} s"
        tree.skip(transcript, what, "that stretch is dropped, with the answers that touch it")
        for position, said in enumerate(utterances):
            if said.voice == "participant" and said.start < end and said.end > start:
                utterances[position] = _muted(said)
        utterances.append(Utterance(start, end, "", tree.where(transcript), "other"))
    return sorted(utterances, key=attrgetter("start"))


def _utterances(tree: Tree, transcript: Location, shift: float) -> Iterator[Utterance]:
    start = 0.0
    for row, times in timed_rows(tree, transcript, {"speaker": ["speaker"]}):
        words = row["words"]
        voice = VOICES.get(row["speaker"].casefold(), "other")
        if voice == "other":
            tree.skip(row.where, "the speaker is neither Ellie nor Participant", "row dropped")
        elif SCRUBBED.search(words):
            tree.skip(row.where, "the audio was scrubbed", "row dropped; it ends the turn")
            voice = "other"
        elif SYNC.search(words) and not without_markers(words):
            tree.skip(row.where, "a sync marker", "row dropped")
            voice = "other"
        # A row without times keeps its place: it still ends a turn, and Ellie's still ends a theme.
        start, end = times or (start, start)
        utterance = Utterance(start + shift, end + shift, words, row.where, voice)
        yield utterance if times or voice == "interviewer" else _muted(utterance)


def _from_first_prompt(
    tree: Tree, transcript: Location, utterances: list[Utterance]
) -> list[Utterance]:
    """Mute what comes before Ellie's first row, which is talk with the researcher."""
    voices = [utterance.voice for utterance in utterances]
    if "interviewer" not in voices:
        tree.note(transcript, "Ellie has no rows", "each row is a turn; there are no themes")
        return utterances
    first = voices.index("interviewer")
    early_rows = voices[:first].count("participant")
    if early_rows:
        what = f"talk with the researcher before Ellie's first row (rows: {early_rows})"
        tree.skip(transcript, what, "dropped")
    return [*map(_muted, utterances[:first]), *utterances[first:]]


def _muted(utterance: Utterance) -> Utterance:
    return replace(utterance, voice="other", words="")


def _turns(tree: Tree, utterances: Sequence[Utterance], audio: Location) -> Iterator[Turn]:
    """Each run of the participant's rows, with any other voice cut out of it."""
    others = [said for said in utterances if said.voice != "participant" and said.end > said.start]
    for run in _participant_runs(utterances):
        start = run[0].start
        end = max(said.end for said in run)
        where = run[0].where
        overlapping = [other for other in others if other.start < end and other.end > start]
        if overlapping:
            tree.repair(
                where, "another row overlaps this turn", "the overlap is cut from the audio"
            )
        for other in overlapping:
            if other.start > start:
                yield Turn(audio, start, other.start, where)
            start = max(start, other.end)
        if start < end:
            yield Turn(audio, start, end, where)


def _interviewers_turns(utterances: Sequence[Utterance], audio: Location) -> Iterator[Turn]:
    for said in utterances:
        if said.voice == "interviewer" and said.end > said.start:
            yield Turn(audio, said.start, said.end, said.where)


def _participant_runs(utterances: Sequence[Utterance]) -> list[list[Utterance]]:
    if not any(said.voice == "interviewer" for said in utterances):
        # Ellie spoke in the gaps, though the transcript does not say when.
        return [[said] for said in utterances if said.voice == "participant"]
    runs = []
    for voice, run in groupby(utterances, attrgetter("voice")):
        if voice == "participant":
            runs.append(list(run))
    return runs
