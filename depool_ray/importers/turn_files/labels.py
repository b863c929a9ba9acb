"""Labels, in which a voice's name may stand where words do: alone, or as the `NAME:` before them.

Nothing here chooses a voice. It finds those that the option `voice` must choose among.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from depool_ray.importers.turn_files.segments import Segment, in_order, is_role, is_short

MOST_VOICES = 20
SOUND = re.compile(
    r"music|applause|laugh\w*|sigh\w*|cough\w*|cr(?:y|ies|ying)|sniff\w*|noise|silence|pause|"
    r"inaudible|unintelligible|crosstalk|blank_audio|clears throat",
    re.IGNORECASE,
)
CHANGE_OF_VOICE = re.compile(r"(?:>>+|- )\s*")
DASH = f"(?:{CHANGE_OF_VOICE.pattern})?+"
# `NAME: words`; then `[NAME] words`, `[NAME]: words` and `(NAME) words`.
COLON_PREFIX = re.compile(DASH + r"([^:\uff1a\[\]]{1,50})(?::(?!\d|//)|\uff1a)\s*")
BRACKETED_PREFIX = re.compile(DASH + r"[\[(]([^\[\]()]{1,50})[\])] ?:?\s*")


def is_name_shaped(name: str) -> bool:
    """Whether a text is written as names are: `Dr. Ana de Sousa`, but not `I told him`."""
    if not is_short(name) or re.search(r"[?!]", name) or SOUND.fullmatch(name):
        return False
    words = re.sub(r"\([^()]*\)", " ", name).split()
    return is_role(name) or (bool(words) and not (words[0][0].islower() or words[-1][0].islower()))


def opens_with_name(text: str) -> bool:
    """Whether a line starts with what could be `NAME:`, `[NAME]` or a dialogue dash."""
    prefix = COLON_PREFIX.match(text) or BRACKETED_PREFIX.match(text)
    return bool(CHANGE_OF_VOICE.match(text) or (prefix and is_name_shaped(prefix[1].strip())))


def with_voices_in_labels(segments: Sequence[Segment], roles_only: bool = False) -> list[Segment]:
    """Find the voices in labels, which may be `NAME: words`, names, or only words.

    Whole labels are names if most are roles or, without `roles_only`, if all may be people's.
    """
    prefixed = with_prefixes_as_voices(segments)
    labels = [segment.text for segment in segments if segment.text]
    if any(segment.voice for segment in prefixed) or len(set(labels)) > MOST_VOICES:
        return prefixed
    are_roles = sum(map(is_role, labels)) > len(labels) / 2
    if not are_roles and (roles_only or not may_be_people(labels)):
        return prefixed
    return [
        replace(one, voice=one.text or None, text="", voice_may_be_speech=not is_role(one.text))
        for one in segments
    ]


def may_be_people(labels: Sequence[str]) -> bool:
    """Whether the labels are a few short texts that recur, or are all written as names are."""
    distinct = set(labels)
    if not all(is_short(label) and not label.endswith((".", "?", "!")) for label in distinct):
        return False
    recur = len(distinct) <= 0.7 * len(labels)
    return 2 <= len(distinct) <= MOST_VOICES and (recur or all(map(is_name_shaped, distinct)))


def with_prefixes_as_voices(segments: Sequence[Segment]) -> list[Segment]:
    """Take the `NAME:` or `[NAME]` that opens a segment's text for its voice.

    Segments come back unchanged where the file does not name its voices in that way.
    """
    styles = [_split_off_names(segments, style) for style in (COLON_PREFIX, BRACKETED_PREFIX)]
    split = max(styles, key=lambda style: sum(one.voice is not None for one in style))
    names = [segment.voice for segment in split]
    counts = Counter(filter(None, names))
    mostly_named = counts.total() >= 0.8 * len(names)
    # Zoom names every cue, so one without a name is nobody's. Captions name a change of voice.
    names_every_cue = mostly_named and any(one and one == other for one, other in pairwise(names))
    # Any other prefix may be the first word of a sentence, as `Honestly:` is.
    sure = {name for name in counts if is_role(name)}
    if not sure and all(names):
        sure = set(filter(is_name_shaped, counts))
    sure |= {name for name in counts if mostly_named and counts[name] > 1}

    named = []
    voice = None
    for segment in split:
        if segment.voice or names_every_cue or CHANGE_OF_VOICE.match(segment.text):
            voice = segment.voice
        is_unsure = voice is not None and voice not in sure
        named.append(replace(segment, voice=voice, voice_may_be_speech=is_unsure))
    return named


def _split_off_names(segments: Sequence[Segment], style: re.Pattern[str]) -> Sequence[Segment]:
    """Make each prefix of one style its segment's voice. One `Note: ...` in a file is none."""
    prefixes = [style.match(segment.text) for segment in segments]
    # Screen names may be in lower case. They pass where nearly every segment has a prefix.
    are_common = len(prefixes) > 2 and prefixes.count(None) <= 0.2 * len(prefixes)
    is_name = is_short if style is COLON_PREFIX and are_common else is_name_shaped
    split = []
    for segment, prefix in zip(segments, prefixes, strict=True):
        if prefix and prefix[1].strip() and is_name(prefix[1].strip()):
            segment = replace(segment, voice=prefix[1].strip(), text=segment.text[prefix.end() :])
        split.append(segment)
    counts = Counter(segment.voice for segment in split if segment.voice)
    has_sure_name = any(is_role(name) or count > 1 for name, count in counts.items())
    return split if has_sure_name or (len(counts) > 1 and split[0].voice) else segments


def with_words_of(segments: Sequence[Segment], tiers: Sequence[Sequence[Segment]]) -> list[Segment]:
    """Give each segment without words the labels of a transcript whose middle lies inside it.

    The transcript is the first of `tiers` with many different labels. Comments and phones have few.
    """
    variety = [len({interval.text for interval in tier}) for tier in tiers]
    rich = (tier for tier, own in zip(tiers, variety, strict=True) if own > max(variety) / 2)
    segments = in_order(segments)
    words: list[list[str]] = [[] for _ in segments]
    for interval in next(rich, ()):
        middle = (interval.start + interval.end) / 2
        position = bisect_right(segments, middle, key=lambda segment: segment.start) - 1
        if position >= 0 and middle <= segments[position].end and interval.text:
            words[position].append(interval.text)
    return [
        replace(segment, text=segment.text or " ".join(own_words))
        for segment, own_words in zip(segments, words, strict=True)
    ]
