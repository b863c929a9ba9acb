"""Which tiers of a TextGrid or an ELAN file are voices, and which only annotate them."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from depool_ray.importers.turn_files.segments import (
    INTERVIEWER,
    Segment,
    is_role,
    labels_are_roles,
    with_voices_from_text,
)

WHO_SPEAKS = re.compile(r"speakers?(?: ?(?:id|turns?))?|spkr?|who|turns?|voices?|roles?|diari.*")
WORDS = re.compile(
    r"words?|text|tx|transcri\w*|utterances?|utts?|sentences?|phrases?|segments?|speech|ort\w*|"
    r"ipus?|silences|vad|default|annotations?|labels?"
)
ANNOTATION_WORD = re.compile(
    r"phones?|phonemes?|syllables?|comments?|notes?|noises?|events?|tasks?|topics?|sections?|"
    r"gloss\w*|translations?|gestures?|gaze|tones?|emotions?|pauses?|pos|mor|mau|kan|ft"
)
# The Montreal Forced Aligner's name for a speaker's tier of words.
WORDS_OF_VOICE = re.compile(r"(.+) - words")


@dataclass(frozen=True)
class Tier:
    """One row of annotations. Each interval's label is its `text`, and it has no voice yet."""

    name: str
    intervals: list[Segment]
    participant: str = ""
    parent: str | None = None
    """The name of the tier that this one depends on."""


def segments_of_tiers(tiers: Sequence[Tier]) -> list[Segment]:
    """Return the segments of the voices: one tier's labels name them, or else each tier is one."""
    tiers = [tier for tier in tiers if tier.intervals]
    tiers = [tier for tier in tiers if not _only_annotates(tier)] or tiers
    has_role_tiers = any(_is_named_for_a_role(tier) for tier in tiers)
    named_tiers = [tier for tier in tiers if not _is_named_for_words(tier)]
    for tier in tiers:
        # Beside a tier that is named after someone, only `speaker` or the like can list voices.
        is_alone = len(named_tiers) == 0 or (len(named_tiers) == 1 and named_tiers[0] is tier)
        if has_role_tiers or not (is_alone or _is_named_for_who_speaks(tier)):
            continue
        named = _voices_in_labels(tier, has_other_tiers=len(tiers) > 1)
        if named:
            transcripts = [other for other in tiers if other is not tier]
            transcripts.sort(key=lambda other: not _is_named_for_words(other))
            return _with_words_of(named, transcripts[0]) if transcripts else named

    voices = _voice_tiers(tiers)
    tiers_of_participant = Counter(tier.participant for tier in voices)
    dependents: dict[str | None, list[Tier]] = {}
    for tier in tiers:
        dependents.setdefault(tier.parent, []).append(tier)
    voice_names = {tier.name for tier in voices}
    segments = []
    for tier in voices:
        own = [other for other in dependents.get(tier.name, []) if other.name not in voice_names]
        aliases = [other.name for other in own]
        # People also put the study's id on every tier, the interviewer's included.
        if tier.participant not in ("", tier.name) and tiers_of_participant[tier.participant] == 1:
            aliases.insert(0, tier.participant)
        segments += _as_one_voice(tier, own, aliases, is_alone=len(voices) == 1)
    return segments


def _parts(tier: Tier) -> list[str]:
    return re.findall(r"[^\W_]+", tier.name.casefold())


def _only_annotates(tier: Tier) -> bool:
    return any(ANNOTATION_WORD.fullmatch(part) for part in _parts(tier))


def _is_named_for_words(tier: Tier) -> bool:
    return all(WORDS.fullmatch(part) for part in _parts(tier))


def _is_named_for_who_speaks(tier: Tier) -> bool:
    return bool(WHO_SPEAKS.fullmatch(" ".join(_parts(tier))))


def _is_named_for_a_role(tier: Tier) -> bool:
    return is_role(tier.name) and not _is_named_for_who_speaks(tier)


def _voices_in_labels(tier: Tier, has_other_tiers: bool) -> list[Segment]:
    """Return a tier's intervals with the voices that its labels name, or [] if they name none."""
    is_transcript = has_other_tiers and _is_named_for_words(tier)
    named = with_voices_from_text(tier.intervals, is_transcript)
    voices = [segment.voice for segment in named if segment.voice]
    if not voices:
        return []
    if labels_are_roles(voices):
        return named
    # These may be words after all, and then the tier's name picks all of them.
    return [replace(segment, aliases=(tier.name,)) for segment in named]


def _voice_tiers(tiers: Sequence[Tier]) -> list[Tier]:
    """Leave out the tiers that repeat another's speech: dependent ones, and spare transcripts."""
    by_name = {tier.name: tier for tier in tiers}
    voices = []
    for tier in tiers:
        parent = by_name.get(tier.parent) if tier.parent else None
        if parent is None or _is_another_voice(tier, parent):
            voices.append(tier)
    named = [tier for tier in voices if tier.participant or not _is_named_for_words(tier)]
    if not named:
        return voices[:1] + [tier for tier in voices[1:] if _takes_turns_with(tier, voices[0])]
    # Beside only an `interviewer` tier, a `transcript` tier is the participant's.
    if all(INTERVIEWER.fullmatch(tier.name) for tier in named):
        return voices
    return named


def _takes_turns_with(tier: Tier, other: Tier) -> bool:
    """Whether most of a tier lies in another's gaps, so that it is no second transcript of it."""
    theirs = sorted(other.intervals, key=lambda interval: interval.start)
    apart = 0
    for interval in tier.intervals:
        before = bisect_left(theirs, interval.end, key=lambda one: one.start)
        apart += before == 0 or theirs[before - 1].end <= interval.start
    return apart > len(tier.intervals) / 2


def _is_another_voice(tier: Tier, parent: Tier) -> bool:
    if tier.participant and parent.participant:
        return tier.participant != parent.participant
    return _is_named_for_a_role(tier) and not _is_named_for_a_role(parent)


def _as_one_voice(
    tier: Tier, dependents: Sequence[Tier], aliases: list[str], is_alone: bool
) -> list[Segment]:
    voice: str | None = tier.name
    aligned = WORDS_OF_VOICE.fullmatch(tier.name)
    if aligned:
        voice, aliases = aligned[1], [*aliases, tier.name]
    elif is_alone and _is_named_for_words(tier) and not tier.participant:
        voice, aliases = None, [*aliases, tier.name]
    shared = tuple(aliases)
    segments = [replace(interval, voice=voice, aliases=shared) for interval in tier.intervals]
    # A `ref` tier only numbers the utterances, and the words hang below it.
    if dependents and ("ref" in _parts(tier) or not any(segment.text for segment in segments)):
        unnumbered = [replace(segment, text="") for segment in segments]
        return _with_words_of(unnumbered, dependents[0])
    return segments


def _with_words_of(segments: Sequence[Segment], transcript: Tier) -> list[Segment]:
    """Give each segment without words the transcript's labels whose middle lies inside it."""
    segments = sorted(segments, key=lambda segment: segment.start)
    words: list[list[str]] = [[] for _ in segments]
    for interval in transcript.intervals:
        middle = (interval.start + interval.end) / 2
        position = bisect_right(segments, middle, key=lambda segment: segment.start) - 1
        if position >= 0 and middle <= segments[position].end and interval.text:
            words[position].append(interval.text)
    worded = []
    for segment, own_words in zip(segments, words, strict=True):
        worded.append(replace(segment, text=segment.text or " ".join(own_words)))
    return worded
