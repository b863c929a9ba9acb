"""The option `transcribe`: texts from the store, and the examples that still wait for theirs.

A transcript is stored as a feature file is, under the key of its checkpoint, its language and its
audio. Unless `language` names the corpus's, an earlier round stores which one each example sounds
like. They then decide together, since an accent can turn one speaker's English into Welsh.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from depool_ray.audio import speech_detector
from depool_ray.backbones.encoder import DETECT, TRANSCRIBER, Encoder
from depool_ray.backbones.languages import in_language, with_language
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.spec import Extraction, FeatureSpec
from depool_ray.errors import BadInput
from depool_ray.problems import Problem
from depool_ray.store.features import READERS, FeatureStore
from depool_ray.study.members import Member

# A change to backbones/transcriber.py needs a new number, or old transcripts would pass for new.
METHOD = f"1.{speech_detector.REVISION}"


def transcriber_named(name: str, resolver: Resolver, language: str | None) -> Encoder:
    """The Whisper checkpoint that `transcribe` names, as the writer of texts."""
    fix = "Name a Whisper checkpoint, such as whisper-small."
    try:
        encoder = resolver.encoder(name, {})
    except BadInput as error:
        raise BadInput(f"`transcribe`: {error} {fix}") from error
    is_unseen = encoder.location and encoder.layers is None
    if encoder.family != "whisper" and not is_unseen:
        raise BadInput(f"`transcribe`: '{name}' cannot write a text. {fix}")
    encoder = replace(encoder, family=TRANSCRIBER, args={"method": METHOD}, normalize=False)
    return in_language(encoder, language, resolver.online)


def with_transcripts(
    members: Sequence[Member], transcriber: Encoder, store: FeatureStore, problems: list[Problem]
) -> list[Member]:
    """A corpus's members, with a text for each that has only audio.

    Where the store has none yet, the audio's key stands in for it. The grid can then be checked
    and sized, but nothing may be computed from it until `missing_transcripts` gives none.
    """
    if transcriber.language != DETECT:
        return _from_store(members, transcriber, store)
    detected = _from_store(members, transcriber, store)
    language = _commonest_language(detected, problems)
    written = _from_store(members, with_language(transcriber, language), store)
    return [one if one.awaits_text else other for one, other in zip(detected, written, strict=True)]


def _commonest_language(detected: Sequence[Member], problems: list[Problem]) -> str:
    """The most probable language over all examples. Those who sound otherwise are listed."""
    heard = []
    for member in detected:
        if member.transcriber and not member.awaits_text:
            heard.append((member.example.id, json.loads(member.example.text)))
    total: Counter[str] = Counter()
    for _, probabilities in heard:
        total.update(probabilities)
    if not total:  # nobody was heard to speak, so nothing is written in any language
        return "en"
    [(language, _)] = total.most_common(1)
    for example, probabilities in heard:
        own = max(probabilities, key=probabilities.get, default=language)
        if own != language:
            what = f"Whisper takes their language for '{own}', and the corpus's for '{language}'"
            problems.append(Problem(f"speaker {example}", what, f"transcribed as '{language}'"))
    return language


def _from_store(
    members: Sequence[Member], transcriber: Encoder, store: FeatureStore
) -> list[Member]:
    """The members, with what the transcriber gave as the text of each that has only audio."""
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


def language_of(members: Iterable[Member]) -> str | None:
    """The language that a corpus is transcribed in, or DETECT while that is undecided."""
    languages = {member.transcriber.language for member in members if member.transcriber}
    return DETECT if DETECT in languages else next(iter(languages), None)


def text_of(transcript: np.ndarray) -> str:
    """The text whose UTF-8 bytes a transcriber gave."""
    return transcript.tobytes().decode().strip()
