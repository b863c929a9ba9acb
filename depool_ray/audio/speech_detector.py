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

from depool_ray.audio.recording import SILENCE, Stretch
from depool_ray.audio.windows import RATE

if TYPE_CHECKING:
    from torch import Tensor, nn

REVISION = "1"
FRAME = 512
CONTEXT = 64
"""Each frame is heard with this many samples before it."""
# The detector misses quiet speech, so a turn's loudest thousandth is brought to this level.
LEVEL = 0.5
LOUDEST_SHARE = 0.001
SHORTEST_SPEECH_MS = 100
SHORTEST_PAUSE_MS = 200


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
    mean, loud = _mean_and_loudness(blocks, length)
    if loud < SILENCE:
        return np.zeros(math.ceil(length / FRAME))
    return speech_probabilities((block - mean) * (LEVEL / loud) for block in blocks)


def _mean_and_loudness(blocks: Iterable[np.ndarray], length: int) -> tuple[float, float]:
    """The samples' mean, and the distance from it that the loudest thousandth of them pass."""
    rank = LOUDEST_SHARE * (length - 1)
    # Whatever the mean, the samples that are furthest from it are among the lowest and highest.
    keep = math.ceil(rank) + 1
    total, extremes = 0.0, np.empty(0, np.float32)
    for block in blocks:
        total += float(block.sum(dtype=float))
        extremes = np.concatenate([extremes, block])
        if len(extremes) > 2 * keep:
            extremes.partition([keep, -keep])
            extremes = np.concatenate([extremes[:keep], extremes[-keep:]])
    mean = total / length
    furthest_first = np.sort(np.abs(extremes.astype(float) - mean))[::-1]
    return mean, float(np.interp(rank, np.arange(len(extremes)), furthest_first))


def speech_probabilities(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """For each frame of 32 ms, the probability that it holds speech."""
    import torch
    from torch.nn import functional as F

    weights, lstm = _model()
    probabilities, memory = [], None
    with torch.inference_mode():
        for samples in _in_whole_frames(blocks):
            frames = torch.from_numpy(samples).unfold(0, CONTEXT + FRAME, FRAME)
            frames = F.pad(frames[:, None], (0, CONTEXT), "reflect")
            real, imaginary = F.conv1d(frames, weights["stft_conv.weight"], stride=128).chunk(2, 1)
            state = torch.hypot(real, imaginary)
            for layer, stride in (("conv1", 1), ("conv2", 2), ("conv3", 2), ("conv4", 1)):
                weight, bias = weights[f"{layer}.weight"], weights[f"{layer}.bias"]
                state = F.conv1d(state, weight, bias, stride, padding=1).relu()
            state, memory = lstm(state[:, :, 0], memory)
            logits = state.relu() @ weights["final_conv.weight"].flatten()
            probabilities += (logits + weights["final_conv.bias"]).sigmoid().tolist()
    return np.array(probabilities)


def _in_whole_frames(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The blocks, cut anew into whole frames after their CONTEXT. Zeros fill the last frame."""
    held = np.zeros(CONTEXT, np.float32)
    for block in blocks:
        held = np.concatenate([held, block], dtype=np.float32)
        whole = (len(held) - CONTEXT) // FRAME * FRAME
        if whole:
            yield held[: CONTEXT + whole]
            held = held[whole:]
    if len(held) > CONTEXT:
        yield np.pad(held, (0, CONTEXT + FRAME - len(held)))


@cache
def _model() -> "tuple[dict[str, Tensor], nn.LSTM]":
    import safetensors.torch
    from torch import nn

    file = files(_package()) / "data/silero_vad_16k.safetensors"
    weights = safetensors.torch.load(file.read_bytes())
    lstm = nn.LSTM(128, 128)
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    lstm.load_state_dict({f"{name}_l0": weights[f"lstm_cell.{name}"] for name in names})
    return weights, lstm


@cache
def _package() -> Any:
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # importing it sets one thread for the whole process
    return silero_vad
