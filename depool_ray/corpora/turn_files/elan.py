"""ELAN's .eaf files.

They are parsed from text with the standard XML parser: pympi reads only from a local path, and
a corpus may lie in a bucket.
"""

from collections.abc import Iterable
from dataclasses import replace
from xml.etree import ElementTree

from depool_ray.corpora.turn_files.segments import Segment, checked_time
from depool_ray.corpora.turn_files.tiers import Tier, segments_of_tiers
from depool_ray.errors import BadInput

FIX = "Open it in ELAN, and save it again."
Span = tuple[float, float]


def read_eaf(text: str, name: str) -> list[Segment]:
    """Return the segments of the ELAN file called `name`."""
    # Entities, which could name other files or expand without end, need a document type.
    if "<!DOCTYPE" in text:
        raise BadInput(f"{name} declares a document type, which ELAN never writes. {FIX}")
    try:
        document = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise BadInput(f"{name}, line {error.position[0]}: the XML is damaged. {FIX}") from None
    if document.tag != "ANNOTATION_DOCUMENT":
        raise BadInput(f"{name} is not an ELAN file. {FIX}")

    spans = _annotation_spans(document, name)
    tiers = []
    for number, tier in enumerate(document.iterfind("TIER"), 1):
        intervals = _intervals(tier.iterfind("ANNOTATION/*"), spans, f"{name}, tier {number}")
        participant = tier.get("PARTICIPANT", "").strip()
        tiers.append(Tier(tier.get("TIER_ID", ""), intervals, participant, tier.get("PARENT_REF")))
    return _on_the_recordings_clock(segments_of_tiers(tiers), document, name)


def _intervals(
    annotations: Iterable[ElementTree.Element], spans: dict[str, Span], where: str
) -> list[Segment]:
    """An empty annotation still marks speech: people segment first, and transcribe later."""
    intervals = []
    end = 0.0
    for number, annotation in enumerate(annotations, 1):
        start, end = spans.get(annotation.get("ANNOTATION_ID", ""), (end, end))
        words = " ".join(annotation.findtext("ANNOTATION_VALUE", "").split())
        intervals.append(Segment(start, end, None, words, f"{where}, annotation {number}"))
    return intervals


def _annotation_spans(document: ElementTree.Element, name: str) -> dict[str, Span]:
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
            raise BadInput(f"{name}: an annotation refers to a time that is not there. {FIX}")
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
