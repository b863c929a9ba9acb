"""The segments that every turn file is read into, and how names of voices are told from words."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from depool_ray.errors import BadInput

LARGEST_TIME = 1e12

MAX_NAME_LENGTH = 50
MAX_NAME_WORDS = 5
MAX_VOICES_IN_LABELS = 20

INTERVIEWER_WORDS = (
    "interviewer|investigator|examiner|experimenter|researcher|clinician|doctor|therapist|"
    "psychiatrist|psychologist|counsell?or|nurse|moderator|ellie|inv|int|ivr|exp|exa|doc|cli"
)
OTHER_ROLE_WORDS = (
    "participant|patient|subject|interviewee|respondent|client|speaker|spkr?|sp|voice|"
    "par|pat|sub|sbj|chi|mot|fat|oth|unk|unknown|overlap"
)
INTERVIEWER = re.compile(rf"(?:{INTERVIEWER_WORDS})[ _-]?\d*", re.IGNORECASE)
ROLE = re.compile(
    rf"(?:{INTERVIEWER_WORDS}|{OTHER_ROLE_WORDS})(?:[ _-]?\d+|[ _-][a-z])?|[a-z]{{1,3}}[_-]?\d+",
    re.IGNORECASE,
)
INITIAL = re.compile(r"[A-Z]|\d{1,2}")
SOUND = re.compile(
    r"music|applause|laugh\w*|sigh\w*|cough\w*|cr(?:y|ies|ying)|sniff\w*|noise|silence|pause|"
    r"inaudible|unintelligible|crosstalk|blank_audio|clears throat",
    re.IGNORECASE,
)
# `[NAME] words`, `[NAME]: words` and `(NAME) words`; then `NAME: words`.
BRACKETED_PREFIX = re.compile(rf"[\[(]([^\[\]()]{{1,{MAX_NAME_LENGTH}}})[\])] ?:?\s*")
COLON_PREFIX = re.compile(rf"([^:\uff1a\[\]]{{1,{MAX_NAME_LENGTH}}})(?::(?!\d|//)|\uff1a)\s*")
CHANGE_OF_VOICE = re.compile(r"(?:>>+|- )\s*")


@dataclass(frozen=True, slots=True)
class Segment:
    """One stretch of one voice, with its times in seconds."""

    start: float
    end: float
    """Equal to `start` for an utterance that the file gives no times for."""
    voice: str | None
    """None where the file does not say who speaks."""
    text: str
    where: str
    """The file and the line, row or tier."""
    aliases: tuple[str, ...] = ()
    """Other names that the option `voice` may use, such as an ELAN tier's participant."""
    voice_may_be_speech: bool = False
    """The voice's name stood where words stand too, so no message may show it."""
    in_samples: bool = False
    """The times count samples at the recording's own rate, not seconds."""
    is_tier: bool = False
    """The voice is a tier's name. Its labels may name speakers."""

    @property
    def is_timed(self) -> bool:
        """Whether the segment covers any audio."""
        return self.end > self.start

    def answers_to(self, names: Collection[str]) -> bool:
        """Whether its voice goes by one of these folded names."""
        own = self.aliases if self.voice is None else (self.voice, *self.aliases)
        return any(fold_name(name) in names for name in own)


SegmentsByRecording = dict[str, list[Segment]]
"""A file's segments under the recording that each names. The name is empty where it names none."""


def checked_time(value: str | float, where: str) -> float:
    """Return a file's plain number as a float, or refuse it without quoting it."""
    try:
        time = float(value)
    except (ValueError, OverflowError):
        time = math.nan
    if not abs(time) < LARGEST_TIME:
        raise BadInput(f"{where}: a time cannot be read. Correct it, or export the file again.")
    return time


def fold_name(name: str) -> str:
    """Return a voice's name as it is compared: without regard to letter case or spacing."""
    return " ".join(name.split()).casefold()


def is_role(name: str) -> bool:
    """Whether a name is a role or a code, such as `Patient`, `INV`, `SPEAKER_01` or `B`."""
    if len(name) > MAX_NAME_LENGTH:
        return False
    return bool(ROLE.fullmatch(name) or INITIAL.fullmatch(name))


def is_short(name: str) -> bool:
    """Whether a text is short enough to be a name."""
    return len(name) <= MAX_NAME_LENGTH and len(name.split()) <= MAX_NAME_WORDS


def is_name_shaped(name: str) -> bool:
    """Whether a text is written as names are: `Dr. Ana de Sousa`, but not `I told him`."""
    if is_role(name):
        return True
    words = re.sub(r"\([^()]*\)", " ", name[:MAX_NAME_LENGTH]).split()
    if not words or not is_short(name) or re.search(r"[?!]", name) or SOUND.fullmatch(name):
        return False
    return not words[0][0].islower() and not words[-1][0].islower()


def labels_are_roles(labels: Sequence[str]) -> bool:
    """Whether most of the labels are roles or codes, and so name voices."""
    roles = sum(is_role(label) for label in labels)
    return len(set(labels)) <= MAX_VOICES_IN_LABELS and roles > len(labels) / 2


def labels_may_be_names(labels: Sequence[str]) -> bool:
    """Whether the labels are a few short texts that recur, or are all written as names are."""
    distinct = set(labels)
    if not 2 <= len(distinct) <= MAX_VOICES_IN_LABELS:
        return False
    if not all(is_short(label) and not label.endswith((".", "?", "!")) for label in distinct):
        return False
    recur = len(distinct) <= 0.7 * len(labels)
    return recur or all(is_name_shaped(label) for label in distinct)


def with_voices_from_text(
    segments: Sequence[Segment], is_transcript: bool = False
) -> list[Segment]:
    """Find the voices in labels, which may be names, `NAME: words`, or only words.

    Where the file calls them a transcript, labels are taken for voices only if they are roles.
    """
    labels = [segment.text for segment in segments if segment.text]
    prefixed = with_prefixes_as_voices(segments)
    if any(segment.voice for segment in prefixed):
        return prefixed
    if labels_are_roles(labels) or (not is_transcript and labels_may_be_names(labels)):
        return [
            replace(one, voice=one.text or None, text="", voice_may_be_speech=not is_role(one.text))
            for one in segments
        ]
    return list(segments)


def with_prefixes_as_voices(segments: Sequence[Segment]) -> list[Segment]:
    """Take the `NAME:` or `[NAME]` that opens a segment's text for its voice.

    Segments come back unchanged where the file does not name its voices in that way.
    """
    style = max((COLON_PREFIX, BRACKETED_PREFIX), key=lambda style: _evidence(segments, style))
    if not _evidence(segments, style):
        return list(segments)
    prefixes = _prefixes(segments, style)
    names = [name for name, _ in prefixes]
    counts = Counter(names)
    # Zoom names every cue, so one without a name is nobody's. Captions name a change of voice.
    names_every_cue = any(name and name == following for name, following in pairwise(names))
    mostly_named = counts[None] <= 0.2 * len(names)
    sure_names = _sure_names(counts, mostly_named)

    named = []
    voice = None
    for segment, (name, words) in zip(segments, prefixes, strict=True):
        if name or (names_every_cue and mostly_named) or CHANGE_OF_VOICE.match(segment.text):
            voice = name
        unsure = voice is not None and voice not in sure_names
        named.append(replace(segment, voice=voice, text=words, voice_may_be_speech=unsure))
    return named


def _sure_names(counts: Counter[str | None], mostly_named: bool) -> set[str]:
    """Return the prefixes that cannot be the first words of a sentence, as `Honestly:` is."""
    prefixes = [name for name in counts if name]
    roles = {name for name in prefixes if is_role(name)}
    if not roles and not counts[None]:
        return {name for name in prefixes if counts[name] > 1 or is_name_shaped(name)}
    if mostly_named:
        return roles | {name for name in prefixes if counts[name] > 1}
    return roles


def opens_with_name(text: str) -> bool:
    """Whether a line starts with what could be `NAME:`, `[NAME]` or a dialogue dash."""
    if CHANGE_OF_VOICE.match(text):
        return True
    for style in (COLON_PREFIX, BRACKETED_PREFIX):
        name, _ = _split_prefix(text, style)
        if name and is_name_shaped(name):
            return True
    return False


def _evidence(segments: Sequence[Segment], style: re.Pattern[str]) -> int:
    """Count the segments that are named in this style. One `Note: ...` in a file counts as none."""
    names = [name for name, _ in _prefixes(segments, style)]
    counts = Counter(name for name in names if name)
    if any(is_role(name) or count > 1 for name, count in counts.items()):
        return counts.total()
    if len(counts) > 1 and names[0]:
        return counts.total()
    return 0


def _prefixes(segments: Sequence[Segment], style: re.Pattern[str]) -> list[tuple[str | None, str]]:
    """Split each segment's text into its name, or None, and its words."""
    splits = [_split_prefix(segment.text, style) for segment in segments]
    # Screen names may be in lower case. They pass where nearly every segment has a prefix.
    prefixed = sum(name is not None for name, _ in splits)
    any_name_passes = style is COLON_PREFIX and len(splits) > 2 and prefixed >= 0.8 * len(splits)
    prefixes: list[tuple[str | None, str]] = []
    for segment, (name, words) in zip(segments, splits, strict=True):
        if name and (is_name_shaped(name) or (any_name_passes and is_short(name))):
            prefixes.append((name, words))
        else:
            prefixes.append((None, segment.text))
    return prefixes


def _split_prefix(text: str, style: re.Pattern[str]) -> tuple[str | None, str]:
    dash = CHANGE_OF_VOICE.match(text)
    prefix = style.match(text, dash.end() if dash else 0)
    if prefix is None:
        return None, text
    return prefix[1].strip(), text[prefix.end() :]
