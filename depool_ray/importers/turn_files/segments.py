"""The segments that every turn file is read into, their voices' names, and sums on their times."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput

LARGEST_TIME = 1e12
ROUNDING = 1e-6
MAX_NAME_LENGTH = 50
MAX_NAME_WORDS = 5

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


def is_short(name: str) -> bool:
    """Whether a text is short enough to be a name."""
    return len(name) <= MAX_NAME_LENGTH and len(name.split()) <= MAX_NAME_WORDS


def is_role(name: str) -> bool:
    """Whether a name is a role or a code, such as `Patient`, `INV`, `SPEAKER_01` or `B`."""
    return is_short(name) and bool(ROLE.fullmatch(name) or INITIAL.fullmatch(name))


def in_order(segments: Iterable[Segment]) -> list[Segment]:
    """Return the segments by their start."""
    return sorted(segments, key=lambda segment: segment.start)


def seconds_in(segments: Iterable[Segment]) -> float:
    """Return the segments' lengths, added up."""
    return sum(segment.end - segment.start for segment in segments)


def overlapping(stretches: Sequence[Segment], start: float, end: float) -> Sequence[Segment]:
    """Return the stretches that reach in between two times. They are in order, and apart."""
    first = bisect_right(stretches, start, key=lambda stretch: stretch.end)
    last = bisect_left(stretches, end, key=lambda stretch: stretch.start)
    return stretches[first:last]


def joined(
    segments: Iterable[Segment], longest_gap: float = 0.0, barriers: Sequence[Segment] = ()
) -> list[Segment]:
    """Join the segments that overlap, or that have only a short gap which no barrier touches."""
    stretches: list[Segment] = []
    for segment in in_order(segments):
        if stretches:
            last = stretches[-1]
            gap = segment.start - last.end
            is_barred = overlapping(barriers, last.end - ROUNDING, segment.start + ROUNDING)
            if gap < -ROUNDING or (gap <= longest_gap + ROUNDING and not is_barred):
                stretches[-1] = replace(last, end=max(last.end, segment.end))
                continue
        stretches.append(segment)
    return stretches


def without(stretch: Segment, others: Sequence[Segment]) -> list[Segment]:
    """Return what is left of a stretch when the others, which `joined` gave, are cut out."""
    pieces = []
    for other in overlapping(others, stretch.start, stretch.end - ROUNDING):
        if other.is_timed:
            pieces.append(replace(stretch, end=other.start))
            stretch = replace(stretch, start=other.end)
    return [piece for piece in [*pieces, stretch] if piece.end - piece.start > ROUNDING]
