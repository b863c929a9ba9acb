"""`turns: auto`: each member's audio, cut to the participant's voice."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from depool_ray.audio.windows import Span
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.spec import Extraction, merged
from depool_ray.errors import BadInput
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.study.members import Member
from depool_ray.study.recordings import short_name
from depool_ray.study.voices import voices_heard_by, voices_in
from depool_ray.voices.interview import Interview, VoiceTurn
from depool_ray.voices.participants import Listener

PARTICIPANT = "participant"
VOICE_NUMBER = re.compile(r"(?:voice[ _-]?)?(\d{1,3})(?:[.,]0+)?", re.IGNORECASE)

Track = tuple[str, Location, int | None]
"""A speaker, one of their recordings, and its channel."""


@dataclass(frozen=True)
class Heard:
    """The part of one recording that a speaker's rows cover, and who speaks when in it."""

    speaker: str
    span: Span
    interview: Interview
    """Its times count from the start of `span`."""

    @property
    def is_doubtful(self) -> bool:
        """Whether it has several voices, and the participant's is not known."""
        return self.interview.voices > 1 and self.interview.participant is None

    def own_spans(self) -> list[Span]:
        """The participant's turns. With no second voice, that is all of it."""
        if self.interview.voices < 2:
            return [self.span]
        voice = self.interview.participant
        return [] if voice is None else self.spans_of(voice)

    def other_spans(self) -> list[Span]:
        """The turns of the other voices."""
        voice = self.interview.participant
        return [] if voice is None else self._spans(self.interview.turns_beside(voice))

    def interruptions(self) -> list[Span]:
        """What was dropped from within the participant's speech, as it may be another's."""
        voice = self.interview.participant
        if voice is None or self.interview.voices < 2:
            return []
        return self._spans(self.interview.interruptions_of(voice))

    def spans_of(self, voice: int) -> list[Span]:
        """The turns of one voice, as they are kept if it is the participant's."""
        return self._spans(self.interview.turns_of(voice, self.span.seconds))

    def _spans(self, turns: Iterable[VoiceTurn]) -> list[Span]:
        spans = []
        for turn in turns:
            first = round(turn.start * self.span.rate)
            last = min(round(turn.end * self.span.rate), self.span.frames)
            spans.append(replace(self.span, first=self.span.first + first, frames=last - first))
        return spans


@dataclass(frozen=True)
class FoundTurns:
    """What `turns: auto` found in one corpus."""

    recordings: list[Heard] = field(default_factory=list)
    listener: Listener | None = None
    awaited: Extraction | None = None
    """The voice prints that are still to be computed. Until then the recordings count whole."""


def with_found_turns(
    members: Sequence[Member],
    model: Encoder,
    store: FeatureStore,
    problems: list[Problem],
    listener: Listener | None = None,
) -> tuple[list[Member], FoundTurns]:
    """The members with only the participant's speech. What is left out joins `problems`.

    Without the `listener` of a finished study, one is learnt from these members.
    """
    covers = _covers(members)
    speakers = [speaker for speaker, _, _ in covers]
    audio = [[span] for span in covers.values()]
    if listener:
        voices = voices_heard_by(listener, audio, model, store)
    else:
        voices = voices_in(audio, speakers, model, store, are_interviews=True)
    if isinstance(voices, Extraction):
        waiting = [replace(member, has_found_turns=True) for member in members]
        return waiting, FoundTurns(awaited=voices)

    named: dict[tuple[str, Location], str] = {}
    for example in (member.example for member in members):
        named |= {(example.speaker, turn.audio): turn.voice for turn in example.turns if turn.voice}
    heard = {}
    for (track, span), interview in zip(covers.items(), voices.interviews, strict=True):
        one = Heard(track[0], span, interview)
        heard[track] = _with_voice(one, named.get((one.speaker, span.audio)))
        if heard[track].is_doubtful:
            problems.append(_doubt(one))
    cut = [_cut(member, heard) for member in members]
    return cut, FoundTurns(list(heard.values()), voices.listener)


def missing_prints(corpora: Iterable[FoundTurns | None]) -> list[Extraction]:
    """The voice prints that these corpora wait for, by model."""
    return merged(found.awaited for found in corpora if found and found.awaited)


def _track(member: Member, span: Span) -> Track:
    return member.example.speaker, span.audio, span.channel


def _covers(members: Sequence[Member]) -> dict[Track, Span]:
    """For each track, one span from the first of its speaker's turns to the last."""
    spans_of = defaultdict(list)
    for member in members:
        for span in member.spans:
            if span.samples:
                spans_of[_track(member, span)].append(span)
    covers = {}
    for track, spans in spans_of.items():
        first = min(span.first for span in spans)
        last = max(span.first + span.frames for span in spans)
        covers[track] = replace(spans[0], first=first, frames=last - first)
    return covers


def _with_voice(heard: Heard, cell: str | None) -> Heard:
    """The recording with the participant that its `voice` cell names, if it names one."""
    if cell is None or cell.casefold() == PARTICIPANT:
        return heard
    voices = max(heard.interview.voices, 1)
    number = VOICE_NUMBER.fullmatch(cell)
    if not number or not 1 <= int(number[1]) <= voices:
        raise BadInput(
            f"the `voice` of speaker {heard.speaker} is '{cell[:30]}', but the voices in "
            f"{short_name(heard.span.audio)} are numbered from 1 to {voices}. Hear them with "
            "`check --listen`, or leave the cell empty."
        )
    return replace(heard, interview=replace(heard.interview, participant=int(number[1]) - 1))


def _doubt(heard: Heard) -> Problem:
    what = f"which of its {heard.interview.voices} voices is speaker {heard.speaker} cannot be told"
    action = (
        "skipped the recording; `check --listen` gives each voice, and the right one's number in a "
        "column `voice` settles it"
    )
    return Problem(short_name(heard.span.audio), what, action, ProblemKind.SKIPPED)


def _cut(member: Member, heard: dict[Track, Heard]) -> Member:
    """The member with those parts of its turns in which the participant speaks."""
    spans = [span for span in member.spans if span.samples]
    own, others = [], []
    for span in spans:
        recording = heard[_track(member, span)]
        own += _within(span, recording.own_spans())
        others += _within(span, recording.other_spans())
    return replace(
        member,
        spans=tuple(own),
        other_spans=(*member.other_spans, *others),
        has_found_turns=bool(spans),
    )


def _within(span: Span, turns: Iterable[Span]) -> list[Span]:
    parts = []
    for turn in turns:
        first = max(span.first, turn.first)
        last = min(span.first + span.frames, turn.first + turn.frames)
        if last > first:
            parts.append(replace(span, first=first, frames=last - first))
    return parts
