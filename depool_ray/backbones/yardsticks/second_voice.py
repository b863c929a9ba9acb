"""The second-voice screen: how much of what is taken for one person's speech is another's.

pyannote's segmentation-3.0 (Plaquet and Bredin 2023) tells apart up to three voices within ten
seconds. It numbers them anew each time, so in each window the voice that speaks most counts as the
first. `make bench-second-voice` chooses the threshold, and measures the rates.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from depool_ray.audio.windows import RATE
from depool_ray.backbones import checkpoints
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

MODEL = "onnx-community/pyannote-segmentation-3.0"
COMMIT = "733a93b6473d019a773298e08cefa686894b1854"
WEIGHTS = "onnx/model.onnx"
WINDOW = 10 * RATE
HOP = WINDOW // 4
SHORTEST_WINDOW = 2 * RATE
# For each of the model's classes, which voices speak: none, one of three, or two of them.
VOICES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
# The model often takes one person's new sentence for a new voice, but seldom this surely.
CERTAINTY = 0.98
# A speaker is suspected if over this share of their speech is a second voice.
THRESHOLD = 0.04
FALSE_ALARM_RATE = 0.05
"""The share of lone speakers that the threshold was chosen to suspect."""


class Screened(NamedTuple):
    """What the screen found in one example."""

    speech: float
    """In frames, each counted in every window that holds it."""
    second_voice: float
    clearest_at: float
    """The second of the turns, end to end, at which the second voice is clearest."""


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return the fields of `Screened`."""
    return np.array(screen(block for turn in turns for block in turn.blocks))


def screen(blocks: Iterable[np.ndarray]) -> Screened:
    """Look for a second voice in these blocks of 16 kHz samples, heard end to end."""
    speech = second = most = 0
    clearest_at = 0.0
    for start, window in windows(blocks):
        [[logarithms]] = _session().run(None, {"input_values": window[None, None]})
        classes = np.exp(logarithms)
        voices = classes @ VOICES
        lesser_voices = np.delete(voices, voices.sum(axis=0).argmax(), axis=1)
        frames = np.flatnonzero(lesser_voices.max(axis=1) > CERTAINTY)
        speech += int(np.sum(classes[:, 0] < 0.5))
        second += len(frames)
        if len(frames) > most:
            most = len(frames)
            clearest_at = (start + frames[0] / len(classes) * len(window)) / RATE
    return Screened(speech, second, clearest_at)


def share_of(examples: Sequence[Screened]) -> float:
    """The share of the speech that is a second voice, over all of one speaker's examples."""
    speech = sum(one.speech for one in examples)
    return sum(one.second_voice for one in examples) / max(speech, 1)


def windows(blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Overlapping windows over the blocks, each with its start. The last ends where they do."""
    start, held = 0, np.empty(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block], dtype=np.float32)
        while len(held) > WINDOW + HOP:
            yield start, held[:WINDOW]
            start, held = start + HOP, held[HOP:]
    if len(held) >= SHORTEST_WINDOW:
        yield start, held[:WINDOW]
    if len(held) > WINDOW:
        yield start + len(held) - WINDOW, held[-WINDOW:]


def model_file() -> str:
    """The path of the model, which is downloaded if this machine lacks it."""
    if not checkpoints.cached_file(MODEL, WEIGHTS, COMMIT):
        checkpoints.download(MODEL, COMMIT, [WEIGHTS])
    return str(checkpoints.cached_file(MODEL, WEIGHTS, COMMIT))


@cache
def _session() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # a worker has one core
    return onnxruntime.InferenceSession(model_file(), options, ["CPUExecutionProvider"])


SECOND_VOICE = Yardstick(
    name="second-voice",
    revision=f"1.{COMMIT}",
    reads="audio",
    columns=Screened._fields,
    compute=compute,
)
