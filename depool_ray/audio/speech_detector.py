"""Where in a turn someone speaks, according to Silero VAD (Silero Team, 2024).

The package's weights are run here, as its TorchScript model does not load in torch 2.16, and ONNX
Runtime sends usage data by default. Features that use the detector change with this file, so a
change here needs a new REVISION.
"""

import math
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
FRAMES_AT_ONCE = 2048
# The detector misses quiet speech, so a turn's loudest thousandth is brought to this level.
LEVEL = 0.5
SHORTEST_SPEECH_MS = 100
SHORTEST_PAUSE_MS = 200


def speech_in(samples: np.ndarray, longest_seconds: float = math.inf) -> list[Stretch]:
    """The stretches of speech in one turn's 16 kHz samples, in order, whatever their level.

    Speech that lasts over `longest_seconds` is divided, at a breath if there is one.
    """
    found = _package().get_speech_timestamps_from_probs(
        speech_at_any_level(samples),
        sampling_rate=RATE,
        min_speech_duration_ms=SHORTEST_SPEECH_MS,
        min_silence_duration_ms=SHORTEST_PAUSE_MS,
        max_speech_duration_s=longest_seconds,
        speech_pad_ms=0,
        audio_length_samples=len(samples),
    )
    return [(stretch["start"], stretch["end"]) for stretch in found]


def speech_at_any_level(samples: np.ndarray) -> list[float]:
    """`speech_probabilities` of the samples, once they are brought to one level."""
    loud = np.quantile(np.abs(samples - samples.mean()), 0.999)
    if loud < SILENCE:
        return [0.0] * math.ceil(len(samples) / FRAME)
    return speech_probabilities((samples - samples.mean()) * (LEVEL / loud))


def speech_probabilities(samples: np.ndarray) -> list[float]:
    """For each frame of 32 ms, the probability that it holds speech."""
    import torch
    from torch.nn import functional as F

    weights, lstm = _model()
    padded = F.pad(torch.tensor(samples, dtype=torch.float32), (CONTEXT, -len(samples) % FRAME))
    probabilities, memory = [], None
    with torch.inference_mode():
        for frames in padded.unfold(0, CONTEXT + FRAME, FRAME).split(FRAMES_AT_ONCE):
            frames = F.pad(frames[:, None], (0, CONTEXT), "reflect")
            real, imaginary = F.conv1d(frames, weights["stft_conv.weight"], stride=128).chunk(2, 1)
            state = torch.hypot(real, imaginary)
            for layer, stride in (("conv1", 1), ("conv2", 2), ("conv3", 2), ("conv4", 1)):
                weight, bias = weights[f"{layer}.weight"], weights[f"{layer}.bias"]
                state = F.conv1d(state, weight, bias, stride, padding=1).relu()
            state, memory = lstm(state[:, :, 0], memory)
            logits = state.relu() @ weights["final_conv.weight"].flatten()
            probabilities += (logits + weights["final_conv.bias"]).sigmoid().tolist()
    return probabilities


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
