"""What a phone line, noise or a room would have made of a stretch of 16 kHz audio.

A change to an effect needs a new DEGRADATION_REVISION, which is in the features' keys.
"""

import av
import numpy as np
import torch
from torch import Tensor
from torchaudio import functional

from depool_ray.audio.windows import RATE, Span
from depool_ray.problems import Degradation

PHONE_RATE = 8000
PHONE_BAND = (300, 3400)
NOISE_DB_BELOW_SPEECH = 15
REVERBERATION_SECONDS = 0.6


def degraded(samples: np.ndarray, span: Span, offset: int) -> np.ndarray:
    """The samples that start at `offset` in a turn, through its degradation, at the same length.

    A recording has one room, and each stretch of it has its own noise.
    """
    sound = torch.tensor(samples, dtype=torch.float32)
    recording = int(span.digest, 16)
    if span.degradation is Degradation.PHONE:
        sound = _through_phone(sound)
    elif span.degradation is Degradation.NOISE:
        sound = _with_noise(sound, np.random.default_rng([recording, span.first, offset]))
    else:
        sound = _in_room(sound, np.random.default_rng(recording))
    return sound[: len(samples)].numpy()


def _through_phone(sound: Tensor) -> Tensor:
    """The telephone band, at 8 kHz, coded as on a landline."""
    low, high = PHONE_BAND
    for _ in range(2):  # 24 dB an octave
        sound = functional.highpass_biquad(sound, RATE, low)
        sound = functional.lowpass_biquad(sound, RATE, high)
    narrow = functional.resample(sound, RATE, PHONE_RATE, lowpass_filter_width=64)
    return functional.resample(_through_g711(narrow), PHONE_RATE, RATE, lowpass_filter_width=64)


def _through_g711(sound: Tensor) -> Tensor:
    encoder = av.CodecContext.create("pcm_mulaw", "w")
    decoder = av.CodecContext.create("pcm_mulaw", "r")
    for codec in (encoder, decoder):
        codec.sample_rate, codec.layout, codec.format = PHONE_RATE, "mono", "s16"
    whole = (sound.clamp(-1, 1) * 32767).round().short().numpy()
    frame = av.AudioFrame.from_ndarray(whole[None], format="s16", layout="mono")
    frame.sample_rate = PHONE_RATE
    decoded = []
    for packet in [*encoder.encode(frame), *encoder.encode(None)]:
        decoded += [one.to_ndarray()[0] for one in decoder.decode(packet)]
    return torch.from_numpy(np.concatenate(decoded)) / 32767


def _with_noise(sound: Tensor, generator: np.random.Generator) -> Tensor:
    """Add noise whose power falls by 3 dB an octave from 100 Hz, as a room's does."""
    if not sound.any():
        return sound
    spectrum = np.fft.rfft(generator.normal(size=len(sound)))
    hertz = np.fft.rfftfreq(len(sound), 1 / RATE)
    noise = np.fft.irfft(spectrum / np.sqrt(hertz.clip(min=100)), len(sound))
    ratio = torch.tensor(NOISE_DB_BELOW_SPEECH)
    return functional.add_noise(sound, torch.from_numpy(noise).float(), ratio)


def _in_room(sound: Tensor, generator: np.random.Generator) -> Tensor:
    """Add echoes that are as loud as the direct sound in all, and die away by 60 dB."""
    length = round(REVERBERATION_SECONDS * RATE)
    echoes = generator.normal(size=length) * 10 ** np.linspace(0, -3, length)
    response = np.concatenate([[1], echoes / np.linalg.norm(echoes)]) / np.sqrt(2)
    return functional.fftconvolve(sound, torch.from_numpy(response).float())
