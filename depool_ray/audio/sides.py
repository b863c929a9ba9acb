"""Whether a recording's channels carry different sound, as the two sides of a call do.

Microphones that hear one source keep the same distance in level, and one's signal predicts the
other's. Channels differ if either fails. Gain, a short delay and faint noise change neither.
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy import fft

from depool_ray.audio.containers import open_content
from depool_ray.audio.decode import open_reader
from depool_ray.audio.readers import Reader
from depool_ray.audio.recording import Flaw, NotAudio, Recording
from depool_ray.audio.sound import TINY, decibels
from depool_ray.store.location import Location

FRAME_SECONDS = 0.128
# Above mains hum and rumble, and within what every microphone and telephone passes.
LOWEST_HZ, HIGHEST_HZ = 150, 3400
# A frame is active if it is this far above its channel's noise, and this near its loud frames.
ABOVE_NOISE_DB = 10
BELOW_LOUD_DB = 20
# Fewer active frames than half a second, or than this share of a long recording, are bumps.
FEWEST_FRAMES = 4
SMALLEST_SHARE = 0.005
# A channel this far below the loudest is dead. If its sound is steady, it need be less far.
DEAD_DB = 50
STEADY_DEAD_DB = 10
# One voice before two microphones in a simulated hall swings up to 11 dB, at a coherence of 0.27.
MOST_SWING_DB = 13
LEAST_COHERENCE = 0.2
# A damaged file of floats may hold any value.
WILDEST = 1e10


@dataclass(frozen=True)
class Sides:
    """What the store remembers of a recording of several channels."""

    differ: bool


def compare_sides(audio: Location, recording: Recording) -> Sides:
    """Read an examined recording once more, and compare each channel with the loudest."""
    if recording.channels == 1:
        return Sides(differ=False)
    try:
        with (
            open_content(audio) as content,
            closing(open_reader(content, recording.decoder)) as reader,
        ):
            power, cross_spectra = _listen(reader)
    except NotAudio:  # it has changed since it was examined, which extraction will notice
        return Sides(differ=False)
    if len(power) < FEWEST_FRAMES:
        return Sides(differ=False)

    levels = decibels(power.T)
    loud = [_loud_level(channel) for channel in levels]
    main = int(np.argmax(loud))
    for other in range(recording.channels):
        dead_below = DEAD_DB if _active_frames(levels[other]).any() else STEADY_DEAD_DB
        if other == main or loud[main] - loud[other] > dead_below:
            continue
        swing = _lead(levels[main], levels[other]) + _lead(levels[other], levels[main])
        if swing > MOST_SWING_DB:
            return Sides(differ=True)
        # A phase that turns over part-way ruins the coherence of one sound too.
        is_in_phase = Flaw.OPPOSITE_PHASE not in recording.flaws
        if is_in_phase and _coherence(cross_spectra, main, other) < LEAST_COHERENCE:
            return Sides(differ=True)
    return Sides(differ=False)


def _listen(reader: Reader) -> tuple[np.ndarray, np.ndarray]:
    """The power as `[frames, channels]`, and the cross-spectra as `[bins, channels, channels]`."""
    length = fft.next_fast_len(round(FRAME_SECONDS * reader.rate), real=True)
    hertz = fft.rfftfreq(length, 1 / reader.rate)
    in_band = (hertz >= LOWEST_HZ) & (hertz <= HIGHEST_HZ)
    window = np.hanning(length).astype(np.float32)

    power = [np.empty((0, reader.channels))]
    cross_spectra = np.zeros((in_band.sum(), reader.channels, reader.channels), complex)
    held = np.empty((0, reader.channels), np.float32)
    for block in reader.blocks():
        held = np.concatenate([held, np.nan_to_num(block).clip(-WILDEST, WILDEST)])
        whole = len(held) - len(held) % length
        frames = held[:whole].reshape(-1, length, reader.channels).transpose(2, 0, 1)
        held = held[whole:]
        spectra = fft.rfft(frames * window)[:, :, in_band].astype(complex)
        power.append(np.square(np.abs(spectra)).sum(axis=2).T)
        by_bin = spectra.transpose(2, 0, 1)
        cross_spectra += by_bin @ by_bin.conj().transpose(0, 2, 1)
    return np.concatenate(power), cross_spectra


def _active_frames(levels: np.ndarray) -> np.ndarray:
    """Which frames of a channel hold more than its noise. None do, if too few would."""
    noise = np.percentile(levels, 5)
    is_active = levels >= max(noise + ABOVE_NOISE_DB, _loud_level(levels) - BELOW_LOUD_DB)
    return is_active & (is_active.sum() >= _fewest_frames(levels))


def _loud_level(levels: np.ndarray) -> float:
    return float(np.sort(levels)[-_fewest_frames(levels)])


def _fewest_frames(levels: np.ndarray) -> int:
    return max(FEWEST_FRAMES, round(SMALLEST_SHARE * len(levels)))


def _lead(levels: np.ndarray, others: np.ndarray) -> float:
    """How many dB a channel is ahead of another, where it is active and furthest ahead.

    For one source this is the difference in gain, so that the two channels' leads add up to zero.
    """
    # The other may hear the same sound a frame earlier or later, or its echo.
    padded = np.pad(others, 1, mode="edge")
    nearby = np.max([padded[:-2], others, padded[2:]], axis=0)
    leads = np.sort((levels - nearby)[_active_frames(levels)])
    return float(leads[-_fewest_frames(levels)]) if len(leads) else -np.inf


def _coherence(cross_spectra: np.ndarray, first: int, second: int) -> float:
    """The share of one channel's power that a filter can predict from the other, at best."""
    own, others = cross_spectra[:, first, first].real, cross_spectra[:, second, second].real
    by_bin = np.square(np.abs(cross_spectra[:, first, second])) / (own * others + TINY**2)
    unpredicted = [(1 - by_bin) @ power / (power.sum() + TINY) for power in (own, others)]
    return 1 - float(min(unpredicted))
