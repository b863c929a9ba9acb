"""Where in a turn someone speaks, according to Silero VAD (Silero Team, 2024).

The package's weights are run here, as its TorchScript model does not load in torch 2.16, and ONNX
Runtime sends usage data by default. Features that use the detector change with this file, so a
change here needs a new REVISION.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

from depool_ray.audio.recording import SILENCE, Stretch
from depool_ray.audio.windows import RATE

if TYPE_CHECKING:
    from torch import nn

REVISION = "1"
FRAME = 512
CONTEXT = 64
"""Each frame is heard with this many samples before it."""
# The detector misses quiet speech, so a turn's loudest thousandth is brought to this level.
LEVEL = 0.5
LOUDEST_SHARE = 0.001
SHORTEST_SPEECH_MS = 100
SHORTEST_PAUSE_MS = 200
# The model takes spectra of this many samples, each half over the one before.
WINDOW = 256
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
# Several yardsticks and controls ask about the same turns, one after another.
REMEMBERED_TURNS = 2048
_heard: dict[str, np.ndarray] = {}


def speech_in(
    blocks: Iterable[np.ndarray], length: int, longest_seconds: float = math.inf
) -> list[Stretch]:
    """The stretches of speech in one turn of `length` samples, in order, whatever their level.

    Its blocks, at 16 kHz, are gone through twice. Speech that lasts over `longest_seconds` is
    divided, at a breath if there is one.
    """
    found = _package().get_speech_timestamps_from_probs(
        speech_at_any_level(blocks, length).tolist(),
        sampling_rate=RATE,
        min_speech_duration_ms=SHORTEST_SPEECH_MS,
        min_silence_duration_ms=SHORTEST_PAUSE_MS,
        max_speech_duration_s=longest_seconds,
        speech_pad_ms=0,
        audio_length_samples=length,
    )
    return [(stretch["start"], stretch["end"]) for stretch in found]


def speech_at_any_level(blocks: Iterable[np.ndarray], length: int) -> np.ndarray:
    """`speech_probabilities` of `length` samples, once they are brought to one level."""
    digest, mean, loud = _digest_and_level(blocks, length)
    if loud < SILENCE:
        return np.zeros(math.ceil(length / FRAME))
    if digest not in _heard:
        if len(_heard) == REMEMBERED_TURNS:
            del _heard[next(iter(_heard))]
        _heard[digest] = speech_probabilities((block - mean) * (LEVEL / loud) for block in blocks)
    return _heard[digest].copy()


def _digest_and_level(blocks: Iterable[np.ndarray], length: int) -> tuple[str, float, float]:
    """The samples' digest, their mean, and the distance from it that a thousandth of them pass."""
    rank = LOUDEST_SHARE * (length - 1)
    # Whatever the mean, the samples that are furthest from it are among the lowest and highest.
    keep = math.ceil(rank) + 1
    digest, total, extremes = xxhash.xxh3_128(), 0.0, np.empty(0, np.float32)
    for block in blocks:
        digest.update(block.tobytes())
        total += float(block.sum(dtype=float))
        extremes = np.concatenate([extremes, block])
        if len(extremes) > 2 * keep:
            extremes.partition([keep, -keep])
            extremes = np.concatenate([extremes[:keep], extremes[-keep:]])
    mean = total / length
    furthest_first = np.sort(np.abs(extremes.astype(float) - mean))[::-1]
    return (
        digest.hexdigest(),
        mean,
        float(np.interp(rank, np.arange(len(extremes)), furthest_first)),
    )


def speech_probabilities(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """For each frame of 32 ms, the probability that it holds speech."""
    import torch
    from scipy import fft

    weights, lstm = _model()
    window = weights["stft_conv.weight"][0, 0]  # the model's first layer is a Fourier transform
    probabilities, memory = [], None
    for samples in _in_whole_frames(blocks):
        frames = sliding_window_view(samples, CONTEXT + FRAME)[::FRAME]
        frames = np.pad(frames, [(0, 0), (0, CONTEXT)], "reflect")
        state = np.abs(fft.rfft(sliding_window_view(frames, WINDOW, 1)[:, :: WINDOW // 2] * window))
        for layer, stride in STRIDES.items():
            state = _convolved(state, weights[f"{layer}.weight"], weights[f"{layer}.bias"], stride)
        with torch.inference_mode():
            output, memory = lstm(torch.from_numpy(state[:, 0]), memory)
            logits = output.relu() @ torch.from_numpy(weights["final_conv.weight"]).flatten()
            probabilities += (logits + weights["final_conv.bias"].item()).sigmoid().tolist()
    return np.array(probabilities)


def _convolved(state: np.ndarray, weight: np.ndarray, bias: np.ndarray, stride: int) -> np.ndarray:
    """One layer on `[frames, steps, channels]`. torch would compile a kernel for each length."""
    frames, steps, channels = state.shape
    padded = np.zeros((frames, steps + 2, channels), np.float32)
    padded[:, 1:-1] = state
    windows = np.concatenate([padded[:, tap : tap + steps : stride] for tap in range(3)], axis=2)
    output = windows.reshape(-1, 3 * channels) @ weight + bias
    return np.maximum(output, 0).reshape(frames, -1, len(bias))


def _in_whole_frames(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The blocks, cut anew into whole frames after their CONTEXT. Zeros fill the last frame."""
    held = np.zeros(CONTEXT, np.float32)
    for block in blocks:
        whole = (len(held) - CONTEXT) // FRAME * FRAME
        if whole:
            yield held[: CONTEXT + whole]
        held = np.concatenate([held[whole:], block], dtype=np.float32)
    if len(held) > CONTEXT:
        yield np.pad(held, (0, (CONTEXT - len(held)) % FRAME))


@cache
def _model() -> "tuple[dict[str, np.ndarray], nn.LSTM]":
    import torch

    file = files(_package()) / "data/silero_vad_16k.safetensors"
    weights = safetensors.numpy.load(file.read_bytes())
    for layer in STRIDES:  # as [taps x channels, outputs]
        weights[f"{layer}.weight"] = np.concatenate(weights[f"{layer}.weight"].T)
    lstm = torch.nn.LSTM(128, 128)
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    lstm.load_state_dict({f"{n}_l0": torch.tensor(weights[f"lstm_cell.{n}"]) for n in names})
    return weights, lstm


@cache
def _package() -> Any:
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # importing it sets one thread for the whole process
    return silero_vad
