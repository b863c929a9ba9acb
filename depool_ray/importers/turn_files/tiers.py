"""Tiers of Praat and ELAN. Each is a voice, unless `voice` names a speaker in a tier's labels.

A tier's name is only ever compared with the grid's `voice` and `ignore`.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from depool_ray.importers.turn_files.segments import Segment, with_voices_from_text


def on_tier(name: str, intervals: Sequence[Segment], aliases: Sequence[str] = ()) -> list[Segment]:
    """Return the intervals of a tier as segments of the voice `name`."""
    return [replace(one, voice=name, aliases=tuple(aliases), is_tier=True) for one in intervals]


def with_speakers(segments: Sequence[Segment], wanted: Collection[str]) -> Sequence[Segment]:
    """Where `wanted` is no tier but a speaker in a tier's labels, return that tier's speakers.

    The other tiers then only give their words. All other segments come back as they are.
    """
    if not wanted or any(segment.answers_to(wanted) for segment in segments):
        return segments
    tiers = _tiers(segments)
    for tier in tiers:
        speakers = _speakers_in(tier)
        if any(segment.answers_to(wanted) for segment in speakers):
            others = [other for other in tiers if other is not tier]
            return with_words_of(speakers, transcript_among(others)) if others else speakers
    return segments


def to_choose_from(segments: Sequence[Segment]) -> list[Segment]:
    """Return the segments of all that `voice` could name: the tiers, and speakers in labels."""
    choices = [segment for segment in segments if not segment.is_tier]
    tiers = _tiers(segments)
    for tier in tiers:
        speakers = [segment for segment in _speakers_in(tier) if segment.voice]
        sure = [segment for segment in speakers if not segment.voice_may_be_speech]
        if len(tiers) > 1:
            choices += tier + sure
        elif sure:
            choices += speakers
        else:
            choices += tier + speakers
    return choices


def transcript_among(tiers: Sequence[Sequence[Segment]]) -> Sequence[Segment]:
    """Return the first tier with many different labels. Comments and phones have few."""
    variety = [len({interval.text for interval in tier}) for tier in tiers]
    return next(tier for tier, own in zip(tiers, variety, strict=True) if own > max(variety) / 2)


def with_words_of(segments: Sequence[Segment], transcript: Sequence[Segment]) -> list[Segment]:
    """Give each segment without words the transcript's labels whose middle lies inside it."""
    segments = sorted(segments, key=lambda segment: segment.start)
    words: list[list[str]] = [[] for _ in segments]
    for interval in transcript:
        middle = (interval.start + interval.end) / 2
        position = bisect_right(segments, middle, key=lambda segment: segment.start) - 1
        if position >= 0 and middle <= segments[position].end and interval.text:
            words[position].append(interval.text)
    worded = []
    for segment, own_words in zip(segments, words, strict=True):
        worded.append(replace(segment, text=segment.text or " ".join(own_words)))
    return worded


def _tiers(segments: Sequence[Segment]) -> list[list[Segment]]:
    by_name = defaultdict(list)
    for segment in segments:
        if segment.is_tier:
            by_name[segment.voice].append(segment)
    return list(by_name.values())


def _speakers_in(tier: Sequence[Segment]) -> list[Segment]:
    """Return a tier's intervals with the voices that its labels name, if they name any."""
    return with_voices_from_text(
        [Segment(one.start, one.end, None, one.text, one.where) for one in tier]
    )
