"""The option `transcribe`: texts from the store, and the examples that still wait for theirs.

A transcript is stored as a feature file is, under the key of its checkpoint and its audio.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from depool_ray.audio import speech_detector
from depool_ray.backbones.encoder import TRANSCRIBER, Encoder
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.spec import Extraction, FeatureSpec
from depool_ray.errors import BadInput
from depool_ray.store.features import READERS, FeatureStore
from depool_ray.study.members import Member

# A change to backbones/transcriber.py needs a new number, or old transcripts would pass for new.
METHOD = f"1.{speech_detector.REVISION}"


def transcriber_named(name: str, resolver: Resolver) -> Encoder:
    """The Whisper checkpoint that `transcribe` names, as the writer of texts."""
    fix = "Name a Whisper checkpoint, such as whisper-small."
    try:
        encoder = resolver.encoder(name, {})
    except BadInput as error:
        raise BadInput(f"`transcribe`: {error} {fix}") from error
    is_unseen = encoder.location and encoder.layers is None
    if encoder.family != "whisper" and not is_unseen:
        raise BadInput(f"`transcribe`: '{name}' cannot write a text. {fix}")
    return replace(encoder, family=TRANSCRIBER, args={"method": METHOD}, normalize=False)


def with_transcripts(
    members: Sequence[Member], transcriber: Encoder, store: FeatureStore
) -> list[Member]:
    """The members, with a text for each that has only audio.

    Where the store has none yet, the audio's key stands in for it. The grid can then be checked
    and sized, but nothing may be computed from it until `missing_transcripts` gives none.
    """
    spec = FeatureSpec(transcriber)

    def with_text(member: Member) -> Member:
        if member.words or not member.measured_spans:
            return member
        ref = spec.source(member.spans).ref
        stored = store.read(ref)
        example = replace(member.example, text=ref.source if stored is None else text_of(stored))
        return replace(member, example=example, transcriber=transcriber, awaits_text=stored is None)

    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(with_text, members))


def missing_transcripts(members: Iterable[Member]) -> list[Extraction]:
    """What is still to transcribe, by checkpoint."""
    missing: dict[str, Extraction] = {}
    for member in members:
        if member.transcriber and member.awaits_text:
            spec = FeatureSpec(member.transcriber)
            source = spec.source(member.spans)
            missing.setdefault(spec.key, Extraction(spec)).sources[source.ref] = source
    return list(missing.values())


def text_of(transcript: np.ndarray) -> str:
    """The text whose UTF-8 bytes a transcriber gave."""
    return transcript.tobytes().decode().strip()
