"""The voices in a study's audio, from the prints in the store.

What is found depends on all the recordings together, so it is stored under a key of them all.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from depool_ray.audio.windows import Span
from depool_ray.backbones.configuration import X_VECTOR
from depool_ray.backbones.encoder import VOICE_MODEL, Encoder
from depool_ray.backbones.extraction import read_or_missing
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.spec import Extraction, FeatureSpec
from depool_ray.backbones.yardsticks.voice_prints import REVISION, VOICE_PRINTS
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import AccessRefused
from depool_ray.voices.interview import Interview, VoiceTurn
from depool_ray.voices.participants import Listener, find_participants
from depool_ray.voices.prints import Prints

# A change to how voices/ finds turns needs a new number, or stored ones would pass for new.
METHOD = 1
BUILT_IN = Encoder(
    VOICE_PRINTS.name, VOICE_PRINTS.name, revision=REVISION, layers=1, dim=len(VOICE_PRINTS.columns)
)


@dataclass(frozen=True)
class Voices:
    """Who speaks when in each piece of audio, and what was learnt from them all."""

    interviews: list[Interview]
    listener: Listener | None


def voice_model_named(name: str | None, resolver: Resolver) -> Encoder:
    """What makes the voice prints: the checkpoint that `voice_model` names, or else no model."""
    if name is None:
        return BUILT_IN
    fix = "Name a speaker-verification checkpoint, such as microsoft/wavlm-base-plus-sv."
    try:
        encoder = resolver.encoder(name, {})
    except BadInput as error:
        raise BadInput(f"`voice_model`: {error} {fix}") from error
    is_unseen = encoder.location and encoder.layers is None
    if encoder.family != X_VECTOR and not is_unseen:
        raise BadInput(f"`voice_model`: '{name}' gives no x-vectors. {fix}")
    return replace(encoder, family=VOICE_MODEL, args={"method": REVISION})


def stored_prints(
    audio: Sequence[Sequence[Span]], model: Encoder, store: FeatureStore
) -> list[Prints] | Extraction:
    """The prints of each piece of audio, heard end to end; or else those yet to be computed."""
    spec = FeatureSpec(model)
    stored = read_or_missing(spec, [spec.source(spans) for spans in audio], store)
    if isinstance(stored, Extraction):
        return stored
    return [Prints.from_rows(rows[0]) for rows in stored]


def voices_in(
    audio: Sequence[Sequence[Span]],
    speakers: Sequence[str],
    model: Encoder,
    store: FeatureStore,
    are_interviews: bool,
) -> Voices | Extraction:
    """The voices in each speaker's piece of audio; or else the prints that must come first."""
    spec = FeatureSpec(model)
    keys = [spec.source(spans).ref.source for spans in audio]
    ref = FeatureRef(spec.key, key_of(METHOD, keys, list(speakers), are_interviews))
    stored = store.read(ref)
    if stored is not None:
        return _from_json(stored.tobytes())
    prints = stored_prints(audio, model, store)
    if isinstance(prints, Extraction):
        return prints
    voices = Voices(*find_participants(prints, speakers, are_interviews))
    with suppress(AccessRefused):  # a read-only store only costs the time to do this again
        store.write(ref, np.frombuffer(_as_json(voices), np.uint8)[None, None])
    return voices


def voices_heard_by(
    listener: Listener, audio: Sequence[Sequence[Span]], model: Encoder, store: FeatureStore
) -> Voices | Extraction:
    """As `voices_in`, for new speakers. Each is heard alone, with what was learnt from a study."""
    prints = stored_prints(audio, model, store)
    if isinstance(prints, Extraction):
        return prints
    return Voices(list(map(listener.interview, prints)), listener)


def _as_json(voices: Voices) -> bytes:
    interviews = [(one.turns, one.participant) for one in voices.interviews]
    return json.dumps([interviews, voices.listener and voices.listener.as_lists()]).encode()


def _from_json(content: bytes) -> Voices:
    found, listener = json.loads(content)
    interviews = [Interview([VoiceTurn(*turn) for turn in turns], who) for turns, who in found]
    return Voices(interviews, listener and Listener.from_lists(listener))
