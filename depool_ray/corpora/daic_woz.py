"""DAIC-WOZ: transcripts that name the speaker, so turns can be cut clear of every other voice."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from depool_ray.corpora.corrections import CORRECTIONS, Correction
from depool_ray.corpora.interviews import read_interviews
from depool_ray.corpora.options import choose
from depool_ray.corpora.records import Corpus, Example, Reading, Role, Turn
from depool_ray.corpora.themes import DEFAULT_PROMPTS, load_prompts
from depool_ray.corpora.transcripts import Utterance, Voice, plain_text, timed_rows, without_markers
from depool_ray.corpora.tree import Source, Tree
from depool_ray.grid.corpus_options import DaicWoz
from depool_ray.store.location import Location

SOURCE = Source("DAIC-WOZ", "Apply for DAIC-WOZ at https://dcapswoz.ict.usc.edu/")
# Not test_split_Depression_AVEC2017.csv, which has no labels.
LABEL_TABLES: dict[Role, str] = {
    "train": "train_split_Depression_AVEC2017",
    "validation": "dev_split_Depression_AVEC2017",
    "test": "full_test_split",
}
VOICES: dict[str, Voice] = {"participant": "participant", "ellie": "interviewer"}
SYNC = re.compile(r"[<\[]\s*sync|sync\w*\s*[>\]]", re.IGNORECASE)
SCRUBBED = re.compile(r"scrubbed[_ ]entry", re.IGNORECASE)


def read(spec: DaicWoz, reading: Reading) -> Corpus:
    prompts = load_prompts(
        Location.parse(spec.prompts, reading.folder) if spec.prompts else DEFAULT_PROMPTS
    )
    names = [] if spec.themes is None else choose("themes", spec.themes, prompts.themes)
    tree = Tree(SOURCE, spec.path, reading)
    with_audio = "speech" in reading.kinds and not names
    interviews, official = read_interviews(
        tree, spec, LABEL_TABLES, with_audio, partial(_parse, tree, spec.corrections)
    )
    speakers = []
    themes: dict[str, list[Example]] = {name: [] for name in names}
    for speaker, utterances, audio in interviews:
        turns = tuple(_turns(tree, utterances, audio)) if audio else ()
        text = plain_text(utterances) if "text" in reading.kinds else ""
        speakers.append(replace(speaker, turns=turns, text=text))
        for name, answer in prompts.answers(utterances).items() if names else ():
            if name in themes:
                themes[name].append(replace(speaker, text=answer))
    return Corpus(speakers, tree.problems, themes, official)


def _parse(tree: Tree, correct: bool, speaker: str, transcript: Location) -> list[Utterance]:
    """In order of time. What must be neither heard nor read stays, as an `other` voice."""
    correction = CORRECTIONS.get(speaker, Correction()) if correct else Correction()
    if correction.shift:
        shifted = f"{correction.shift:g} s added to every time"
        tree.note(transcript, "the transcript is out of step with the audio", shifted)
    utterances = sorted(_utterances(tree, transcript, correction.shift), key=lambda u: u.start)
    utterances = _from_first_prompt(tree, transcript, utterances)
    if correction.interruption:
        start, end = correction.interruption
        what = f"a third person interrupts from {start:g} to {end:g} s"
        tree.note(transcript, what, "that stretch is dropped, with the answers that touch it")
        utterances = [
            _muted(u) if u.voice == "participant" and u.start < end and u.end > start else u
            for u in utterances
        ]
        utterances.append(Utterance(start, end, "", tree.where(transcript), "other"))
    return sorted(utterances, key=lambda u: u.start)


def _utterances(tree: Tree, transcript: Location, shift: float) -> Iterator[Utterance]:
    start = 0.0
    for row, times in timed_rows(tree, transcript, {"speaker": ["speaker"]}):
        words, voice = row["words"], VOICES.get(row["speaker"].casefold(), "other")
        if voice == "other":
            tree.note(row.where, "the speaker is neither Ellie nor Participant", "row dropped")
        elif SCRUBBED.search(words):
            tree.note(row.where, "the audio was scrubbed", "row dropped; it ends the turn")
            voice = "other"
        elif SYNC.search(words) and not without_markers(words):
            tree.note(row.where, "a sync marker", "row dropped")
            voice = "other"
        # A row without times keeps its place: it still ends a turn, and Ellie's a theme.
        start, end = times or (start, start)
        utterance = Utterance(start + shift, end + shift, words, row.where, voice)
        yield utterance if times or voice == "interviewer" else _muted(utterance)


def _from_first_prompt(
    tree: Tree, transcript: Location, utterances: list[Utterance]
) -> list[Utterance]:
    voices = [utterance.voice for utterance in utterances]
    if "interviewer" not in voices:
        tree.note(transcript, "Ellie has no rows", "each row is a turn; there are no themes")
        return utterances
    first = voices.index("interviewer")
    if early := voices[:first].count("participant"):
        what = f"talk with the researcher before Ellie's first row (rows: {early})"
        tree.note(transcript, what, "dropped")
    return [*map(_muted, utterances[:first]), *utterances[first:]]


def _muted(utterance: Utterance) -> Utterance:
    return replace(utterance, voice="other", words="")


def _turns(tree: Tree, utterances: Sequence[Utterance], audio: Location) -> Iterator[Turn]:
    runs = [
        list(run)
        for voice, run in groupby(utterances, lambda utterance: utterance.voice)
        if voice == "participant"
    ]
    others = [u for u in utterances if u.voice != "participant" and u.end > u.start]
    if not any(utterance.voice == "interviewer" for utterance in utterances):
        # Ellie spoke in the gaps, though the transcript does not say when.
        runs = [[utterance] for run in runs for utterance in run]
    for run in runs:
        start, end, where = run[0].start, max(utterance.end for utterance in run), run[0].where
        overlapping = [other for other in others if other.start < end and other.end > start]
        if overlapping:
            tree.note(where, "another row overlaps this turn", "the overlap is cut from the audio")
        for other in overlapping:
            if other.start > start:
                yield Turn(audio, start, other.start, where)
            start = max(start, other.end)
        if start < end:
            yield Turn(audio, start, end, where)
