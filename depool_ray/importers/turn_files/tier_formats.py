"""Turn files with tiers: Praat's TextGrid and ELAN's .eaf.

Both are parsed here. praatio drops the sign of a negative time, and takes a file that was cut
short for a whole one. pympi reads only from a local path, and a corpus may lie in a bucket.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree import ElementTree

from depool_ray.errors import BadInput
from depool_ray.importers.turn_files.segments import Segment, checked_time
from depool_ray.importers.turn_files.tiers import Tier, segments_of_tiers

TOKEN = re.compile(r'"(?P<text>(?:[^"]++|"")*+)"|![^\n]*|\[[\d ]*+\]|(?P<word>[^\s"=]+)')
NUMBER_START = re.compile(r"[-+.]?\d")
SILENCE = re.compile(
    r"[\W_]*(?:sil|silence|silent|sp|pause|noise|ns|non-?speech|<p:>)?[\W_]*", re.IGNORECASE
)
# What Praat's own silence detector and common voice detectors call speech.
SPEECH_MARKS = ("sounding", "speech")
LONGEST_SILENCE_LABEL = 20

SAVE_IN_ELAN = "Open it in ELAN, and save it again."


def read_textgrid(text: str, name: str) -> list[Segment]:
    """Return the segments of the TextGrid called `name`. Point tiers have none.

    Praat's long and short forms are both one series of numbers and quoted texts, with all else a
    comment. The counts that they state reveal a file that was cut short.
    """
    values = _Values(text, name)
    if not values.text().casefold().startswith("ootextfile"):
        raise values.damaged()
    if values.text().casefold() != "textgrid":
        raise values.damaged()
    values.skip_time_range()
    tiers: list[Tier] = []
    for _ in range(values.count()):
        is_interval_tier = values.text().casefold() == "intervaltier"
        tier_name = values.text()
        values.skip_time_range()
        if is_interval_tier:
            tiers.append(Tier(tier_name, _intervals(values, f"{name}, tier {len(tiers) + 1}")))
        else:
            _skip_points(values)
            tiers.append(Tier(tier_name, []))
    values.expect_end()

    segments = []
    for segment in segments_of_tiers(tiers):
        if segment.text.casefold() in SPEECH_MARKS:
            segment = replace(segment, text="")
        segments.append(segment)
    return segments


def is_silence(label: str) -> bool:
    """Whether an interval's label is empty, or one of the usual marks of no speech."""
    return len(label) <= LONGEST_SILENCE_LABEL and bool(SILENCE.fullmatch(label))


def _intervals(values: "_Values", where: str) -> list[Segment]:
    intervals = []
    for number in range(1, values.count() + 1):
        start = values.number()
        end = values.number()
        label = values.text()
        if not is_silence(label):
            intervals.append(Segment(start, end, None, label, f"{where}, interval {number}"))
    return intervals


def _skip_points(values: "_Values") -> None:
    for _ in range(values.count()):
        values.number()
        values.text()


class _Values:
    """The file's numbers and texts, in order. One of the wrong kind means that it is damaged."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._remaining = self._scan(text)

    def _scan(self, text: str) -> Iterator[str | float]:
        for token in TOKEN.finditer(text):
            if token["text"] is not None:
                yield " ".join(token["text"].replace('""', '"').split())
            elif token["word"] and NUMBER_START.match(token["word"]):
                yield checked_time(token["word"], self._name)

    def text(self) -> str:
        value = next(self._remaining, None)
        if not isinstance(value, str):
            raise self.damaged()
        return value

    def number(self) -> float:
        value = next(self._remaining, None)
        if not isinstance(value, float):
            raise self.damaged()
        return value

    def count(self) -> int:
        return int(self.number())

    def skip_time_range(self) -> None:
        self.number()
        self.number()

    def expect_end(self) -> None:
        if next(self._remaining, None) is not None:
            raise self.damaged()

    def damaged(self) -> BadInput:
        return BadInput(
            f"{self._name} is not a whole TextGrid in text form. Open it in Praat, and choose "
            "'Save as text file'."
        )


def read_eaf(text: str, name: str) -> list[Segment]:
    """Return the segments of the ELAN file called `name`."""
    # Entities, which could name other files or expand without end, need a document type.
    if "<!DOCTYPE" in text:
        raise BadInput(f"{name} declares a document type, which ELAN never writes. {SAVE_IN_ELAN}")
    try:
        document = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise BadInput(
            f"{name}, line {error.position[0]}: the XML is damaged. {SAVE_IN_ELAN}"
        ) from None
    if document.tag != "ANNOTATION_DOCUMENT":
        raise BadInput(f"{name} is not an ELAN file. {SAVE_IN_ELAN}")

    spans = _annotation_spans(document, name)
    tiers = []
    for number, tier in enumerate(document.iterfind("TIER"), 1):
        intervals = _annotations(tier.iterfind("ANNOTATION/*"), spans, f"{name}, tier {number}")
        participant = tier.get("PARTICIPANT", "").strip()
        tiers.append(Tier(tier.get("TIER_ID", ""), intervals, participant, tier.get("PARENT_REF")))
    return _on_the_recordings_clock(segments_of_tiers(tiers), document, name)


def _annotations(
    annotations: Iterable[ElementTree.Element], spans: dict[str, tuple[float, float]], where: str
) -> list[Segment]:
    """An empty annotation still marks speech: people segment first, and transcribe later."""
    intervals = []
    end = 0.0
    for number, annotation in enumerate(annotations, 1):
        start, end = spans.get(annotation.get("ANNOTATION_ID", ""), (end, end))
        words = " ".join(annotation.findtext("ANNOTATION_VALUE", "").split())
        intervals.append(Segment(start, end, None, words, f"{where}, annotation {number}"))
    return intervals


def _annotation_spans(document: ElementTree.Element, name: str) -> dict[str, tuple[float, float]]:
    """Return each annotation's start and end in seconds, by its id."""
    times = {}
    time = 0.0
    for slot in document.iterfind("TIME_ORDER/TIME_SLOT"):
        # Slots are in order, and one that was never aligned lies after the one before it.
        if "TIME_VALUE" in slot.attrib:
            time = checked_time(slot.attrib["TIME_VALUE"], name) / 1000
        times[slot.get("TIME_SLOT_ID")] = time

    spans = {}
    for annotation in document.iterfind("TIER/ANNOTATION/ALIGNABLE_ANNOTATION"):
        start = times.get(annotation.get("TIME_SLOT_REF1"))
        end = times.get(annotation.get("TIME_SLOT_REF2"))
        if start is None or end is None:
            raise BadInput(
                f"{name}: an annotation refers to a time that is not there. {SAVE_IN_ELAN}"
            )
        spans[annotation.get("ANNOTATION_ID", "")] = (start, end)

    # A reference annotation has the times of the one that it refers to, which may refer on.
    referring: dict[str | None, list[str]] = {}
    for annotation in document.iterfind("TIER/ANNOTATION/REF_ANNOTATION"):
        own_id = annotation.get("ANNOTATION_ID", "")
        referring.setdefault(annotation.get("ANNOTATION_REF"), []).append(own_id)
    pending = list(spans)
    while pending:
        parent = pending.pop()
        for child in referring.pop(parent, []):
            spans[child] = spans[parent]
            pending.append(child)
    return spans


def _on_the_recordings_clock(
    segments: list[Segment], document: ElementTree.Element, name: str
) -> list[Segment]:
    """Add the audio's time origin, which ELAN sets when it is synchronised with a video."""
    media = document.findall("HEADER/MEDIA_DESCRIPTOR")
    audio = [medium for medium in media if medium.get("MIME_TYPE", "").startswith("audio")] or media
    if not audio:
        return segments
    origin = checked_time(audio[0].get("TIME_ORIGIN", "0"), name) / 1000
    shifted = []
    for segment in segments:
        shifted.append(replace(segment, start=segment.start + origin, end=segment.end + origin))
    return shifted
