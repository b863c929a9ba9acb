"""`check --listen`: excerpts of what a grid would use, cut by the code that cuts its clips."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import soundfile

from depool_ray.audio.decode import Undecodable, read_pieces
from depool_ray.audio.windows import RATE, Span, uncut
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.grid.load import GridFile
from depool_ray.plan.trials import Plan
from depool_ray.store.location import Location
from depool_ray.study.cohorts import Cohort
from depool_ray.study.found_turn_files import file_stems
from depool_ray.study.members import SPEECH, TURNS, Member, Modality

T = TypeVar("T")
SPEAKERS = 6
SECONDS = 10
MOST_TURNS = 3
LONGEST_NAME = 60
# In each excerpt's header. A file without it is someone else's.
OUR_MARK = "An excerpt by depool-ray check --listen"
HEADER_BYTES = 256
WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d", re.IGNORECASE)


def write_excerpts(source: GridFile, plan: Plan, folder: Location) -> list[Location]:
    """Write SPEAKER.wav for a few speakers of each class, in a folder per corpus if several.

    Where `turns: auto` cannot tell the participant, doubtful/ gets each voice of the recording.

    Raises BadInput before writing anything if a file that is no excerpt is in the way.
    """
    cohorts = [one for one in plan.cohorts if one.trains_models and one.having(_heard(one))]
    if not cohorts:
        raise BadInput("--listen: this grid reads no audio, so there is nothing to hear.")
    places = [folder]
    if len(cohorts) > 1:
        places = [folder / name for name in _file_names([cohort.name for cohort in cohorts])]
    spans_of: dict[Location, list[Span]] = {}
    for cohort, place in zip(cohorts, places, strict=True):
        chosen = _chosen(cohort)
        names = _file_names([member.example.speaker for member in chosen])
        for name, member in zip(names, chosen, strict=True):
            spans_of[place / f"{name}.wav"] = _excerpt(member, _heard(cohort))
        spans_of |= _doubtful_voices(cohort, place)
    for file in spans_of:
        _check_place(file, source)
    folder.make_private_folder()
    for file, spans in spans_of.items():
        file.write(_as_wav(spans))
    return list(spans_of)


def _doubtful_voices(cohort: Cohort, place: Location) -> dict[Location, list[Span]]:
    """Return the longest turns of each voice, under the number that a `voice` cell takes."""
    recordings = cohort.found_turns.recordings if cohort.found_turns else []
    excerpts = {}
    for name, heard in zip(_file_names(file_stems(recordings)), recordings, strict=True):
        for voice in range(heard.interview.voices if heard.is_doubtful else 0):
            longest = sorted(heard.spans_of(voice), key=lambda span: -span.frames)[:MOST_TURNS]
            if longest:
                excerpts[place / f"doubtful/{name}-voice-{voice + 1}.wav"] = uncut(_starts(longest))
    return excerpts


def _heard(cohort: Cohort) -> Modality:
    """Return whole turns if any backbone reads those, since they hold all that the clips do."""
    parts = [part for modality in cohort.modalities for part in modality.parts]
    return TURNS if TURNS.name in [part.name for part in parts] else SPEECH


def _chosen(cohort: Cohort) -> list[Member]:
    """Return one example each of a few speakers, spread over the classes or the scores."""
    first_of: dict[str, Member] = {}
    for member in cohort.having(_heard(cohort)):
        first_of.setdefault(member.example.speaker, member)
    by_target = defaultdict(list)
    for member in first_of.values():
        by_target[cohort.folds.targets[member.example.id]].append(member)
    chosen = []
    for target in _spread(sorted(by_target), SPEAKERS):
        chosen += _spread(by_target[target], max(1, SPEAKERS // len(by_target)))
    return chosen


def _spread(items: Sequence[T], count: int) -> list[T]:
    """Return at most `count` items, evenly spaced from the first to the last."""
    positions = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(position)] for position in positions]


def _excerpt(member: Member, heard: Modality) -> list[Span]:
    """Return the beginnings of some turns from the start, middle and end of an example."""
    spans = _spread([span for span in member.spans if span.clips or heard is TURNS], MOST_TURNS)
    return uncut(_starts(spans)) if heard is TURNS else _starts(spans)


def _starts(spans: list[Span]) -> list[Span]:
    starts = []
    for span in spans:
        seconds = max(SECONDS / len(spans), span.clipping.seconds)
        starts.append(replace(span, frames=min(span.frames, math.ceil(seconds * span.rate))))
    return starts


def _as_wav(spans: list[Span]) -> bytes:
    try:
        samples = np.concatenate([piece.samples for piece in read_pieces(spans)])
    except Undecodable as error:
        raise BadInput(f"{error.span.audio} cannot be decoded: {error.cause}.") from error
    content = io.BytesIO()
    with soundfile.SoundFile(content, "w", RATE, 1, "PCM_16", format="WAV") as file:
        file.comment = OUR_MARK
        file.write(samples)
    return content.getvalue()


def _file_names(ids: Sequence[str]) -> list[str]:
    """Return names that every system allows and tells apart, and that lead out of no folder."""
    names: list[str] = []
    for written in ids:
        stem = re.sub(r"[^\w.-]|^[.-]", "_", written)[:LONGEST_NAME]
        if WINDOWS_DEVICE.fullmatch(stem.partition(".")[0]):
            stem = f"_{stem}"
        name, number = stem, 1
        while name.casefold() in map(str.casefold, names):
            number += 1
            name = f"{stem}-{number}"
        names.append(name)
    return names


def _check_place(file: Location, source: GridFile) -> None:
    """Raise BadInput if the file is someone else's, or would be taken for a recording."""
    fix = "Give --listen a new folder, outside the corpus."
    is_ours = file.stamp() and OUR_MARK.encode() in file.read_parts(lambda f: f.read(HEADER_BYTES))
    if file.is_link() or file.is_folder() or (file.stamp() and not is_ours):
        raise BadInput(f"{file} exists, and is no excerpt of ours. {fix}")
    for spec in source.grid.corpora.values():
        if isinstance(spec, Manifest) and spec.audio:
            pattern = Location.parse(spec.audio, spec.folder(source.folder))
            if re.fullmatch(_as_regex(pattern.path), file.path, re.IGNORECASE):
                raise BadInput(f"the pattern `audio` would take {file} for a recording. {fix}")


def _as_regex(pattern: str) -> str:
    pieces = re.split(r"(\*\*+/?|(?:\*(?!\*)|\{[^{}]*\})+)", pattern)
    for position, piece in enumerate(pieces):
        wildcard = ".*" if piece.startswith("**") else "[^/]*"
        pieces[position] = wildcard if position % 2 else re.escape(piece)
    return "".join(pieces)
