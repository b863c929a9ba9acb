"""Turn files with tiers: Praat's TextGrid, read by praatio, and ELAN's .eaf, read by pympi."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from praatio.utilities.textgrid_io import parseTextgridStr
from pympi.Elan import Eaf, parse_eaf

from depool_ray.errors import BadInput
from depool_ray.importers.turn_files.labels import with_words_of
from depool_ray.importers.turn_files.segments import (
    Segment,
    checked_time,
    in_order,
    overlapping,
    seconds_in,
)

# To Praat, a file is a series of quoted texts and numbers, and all else is a comment.
PRAAT_VALUE = re.compile(r'![^\n]*|\[[\d ]*+\]|("(?:[^"]++|"")*+"|(?<![^\s=])[-+.]?\d[^\s"=]*)')
SILENCE = re.compile(
    r"[\W_]{0,20}(?:sil|silence|silent|sp|pause|noise|ns|non-?speech|<p:>)?[\W_]{0,20}", re.I
)
# What Praat's own silence detector and common voice detectors call speech.
SPEECH_MARKS = ("sounding", "speech")
# The Montreal Forced Aligner gives each speaker two tiers: `NAME - words` and `NAME - phones`.
ALIGNED = re.compile(r"(?:(.+) - )?(words|phones)")

# The declaration names an encoding that the text no longer has, and pympi trips on some licences.
UNUSED_XML = re.compile(r"\A\s*<\?xml[^>]*>|<LICENSE\b[^<]*?(?:/>|</LICENSE>)")
SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"
# A tier may only number the utterances, as p01.003, and have their words below it.
NO_WORDS = re.compile(r"[^\s\d]*+\d\S*|")
SAVE_IN_ELAN = "Open it in ELAN, and save it again."


def read_textgrid(text: str, name: str) -> list[Segment]:
    """Return the segments of the TextGrid called `name`. Point tiers have none."""
    tiers = _praat_tiers(text, name)
    names = {tier["name"] for tier in tiers}
    segments = []
    for number, tier in enumerate(tiers, 1):
        voice = tier["name"]
        aligned = ALIGNED.fullmatch(voice)
        if aligned and aligned[2] == "words" and aligned[1]:
            voice = aligned[1]
        elif aligned and aligned[2] == "phones" and voice.removesuffix("phones") + "words" in names:
            continue
        where = f"{name}, tier {number}"
        for start, end, label in tier["entries"] if tier["class"] == "IntervalTier" else ():
            if not SILENCE.fullmatch(label):
                words = "" if label.casefold() in SPEECH_MARKS else label
                times = checked_time(start, where), checked_time(end, where)
                segments.append(Segment(*times, voice, words, where, (tier["name"],), is_tier=True))
    return segments


def _praat_tiers(text: str, name: str) -> list[dict]:
    # praatio is given the short form, one value a line: in the long one it drops a time's sign.
    values = [" ".join(value.split()) for value in PRAAT_VALUE.findall(text) if value]
    try:
        lines = ['"ooTextFile short"', values[1], "", *values[2:], ""]
        tiers = parseTextgridStr("\n".join(lines), includeEmptyIntervals=True)["tiers"]
        # It takes a file that was cut short for a whole one. The counts in the file tell.
        at = 5
        for tier in tiers:
            if int(values[at + 4]) != len(tier["entries"]):
                raise ValueError
            at += 5 + sum(map(len, tier["entries"]))
        if values[1] != '"TextGrid"' or int(values[4]) != len(tiers) or at != len(values):
            raise ValueError
    except (ValueError, IndexError):
        raise BadInput(
            f"{name} is not a whole TextGrid in text form. Open it in Praat, and choose "
            "'Save as text file'."
        ) from None
    return tiers


def read_eaf(text: str, name: str) -> list[Segment]:
    """Return the segments of the ELAN file called `name`."""
    # Entities, which could name other files or expand without end, need a document type.
    if "<!DOCTYPE" in text:
        raise BadInput(f"{name} declares a document type, which ELAN never writes. {SAVE_IN_ELAN}")
    try:
        document = _elan_document(text)
        parent = {tier: _about(document, tier, "PARENT_REF") for tier in document.tiers}
        tops = [tier for tier in parent if not parent[tier]]
        needed = [tier for tier in parent if tier in tops or parent[tier] in tops]
        annotations = {tier: _annotations(document, tier, name) for tier in needed}
    except Exception:  # pympi raises no narrower type for damaged XML
        raise BadInput(f"{name} is not a whole ELAN file. {SAVE_IN_ELAN}") from None

    dependents_of: dict[str, list[str]] = {}  # for each tier that is a voice
    for top in filter(annotations.get, tops):
        below = [tier for tier in needed if parent[tier] == top and annotations[tier]]
        # A tier may only mark the utterances, with a tier for each speaker below it.
        is_shared = _share_out(annotations[top], [annotations[tier] for tier in below])
        dependents_of |= {tier: [] for tier in below} if is_shared else {top: below}
    participants = [_about(document, tier, "PARTICIPANT") for tier in dependents_of]
    segments = []
    for (tier, below), participant in zip(dependents_of.items(), participants, strict=True):
        intervals = annotations[tier]
        if below and all(NO_WORDS.fullmatch(interval.text) for interval in intervals):
            transcripts = [annotations[one] for one in below]
            intervals = with_words_of([replace(one, text="") for one in intervals], transcripts)
        # People also put the study's id on every tier, the interviewer's included.
        aliases = (participant, *below) if participants.count(participant) == 1 else tuple(below)
        segments += [replace(one, voice=tier, aliases=aliases, is_tier=True) for one in intervals]
    return segments


def _about(document: Eaf, tier: str, attribute: str) -> str:
    return (document.get_parameters_for_tier(tier).get(attribute) or "").strip()


def _elan_document(text: str) -> Eaf:
    document = Eaf()
    document.tiers.clear()
    document.adocument[SCHEMA] = ""  # pympi needs it, and only ELAN itself is sure to write it
    # It reads from a path alone, and ours may be in a bucket. Only the user can read the copy.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as copy:
        copy.write(UNUSED_XML.sub("", text))
        copy.flush()
        parse_eaf(copy.name, document, suppress_version_warning=True)
    return document


def _annotations(document: Eaf, tier: str, name: str) -> list[Segment]:
    """An empty annotation still marks speech: people segment first, and transcribe later."""
    media = document.media_descriptors
    audio = [medium for medium in media if medium.get("MIME_TYPE", "").startswith("audio")] or media
    # ELAN sets the audio's time origin when it is synchronised with a video.
    origin = checked_time(audio[0].get("TIME_ORIGIN", "0"), name) / 1000 if audio else 0.0
    where = f"{name}, tier {document.tiers[tier][3] + 1}"
    intervals = []
    latest = 0
    for start, end, words, *_ in document.get_annotation_data_for_tier(tier):
        # A time that was never aligned lies after the one before it.
        start = latest if start is None else start
        latest = start if end is None else end
        times = (checked_time(time, name) / 1000 + origin for time in (start, latest))
        intervals.append(Segment(next(times), next(times), None, " ".join(words.split()), where))
    return intervals


def _share_out(parent: Sequence[Segment], dependents: Sequence[Sequence[Segment]]) -> bool:
    """Whether two dependent tiers fill most of their parent, and take turns as speakers do."""
    if len(dependents) < 2 or sum(map(seconds_in, dependents)) < seconds_in(parent) / 2:
        return False
    second, first = map(in_order, sorted(dependents, key=seconds_in)[-2:])
    apart = [one for one in second if one.is_timed and not overlapping(first, one.start, one.end)]
    return len(apart) > len(second) / 2
