"""Faster ways to extract on a GPU. Each proves itself on the card at hand, or is dropped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.backbones.precision import computing_in, layer_errors
from depool_ray.backbones.wav2vec import PooledWav2Vec, RunBlock
from depool_ray.errors import describe

Notify = Callable[[str], object]
CHECKED_CLIPS = 2
FP32_TOLERANCE = 1e-3
# The compiled and the plain pass are compared in the run's precision, which may be bf16.
COMPILED_TOLERANCE = 0.02
# Compiling is taken to cost about a minute. A worker that has been busy this long is likely to go
# on for as long again, and to win that back.
COMPILE_AFTER_SECONDS = 240


class Disagreement(Exception):
    """A fast path gave other features than its reference."""


def is_out_of_memory(error: Exception) -> bool:
    """Whether the card is full. cuBLAS and cuDNN report that with a code and not with a type."""
    return isinstance(error, torch.OutOfMemoryError) or "ALLOC_FAILED" in str(error)


class SelfChecking(nn.Module):
    """Runs the fastest of a model's passes that works: compiled, batched, or transformers' own."""

    def __init__(self, model: PooledWav2Vec, notify: Notify) -> None:
        super().__init__()
        self.model = model
        self.notify = notify
        self.dropped: set[str] = set()
        self.first_used: float | None = None
        self.compiled_block: RunBlock | None = None
        self.usual_shape: tuple[int, ...] = (0, 0)
        """That of the largest batch so far. Only it is compiled, as each shape costs again."""

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, layers, dim]`."""
        if self._suits_compiled(clips):
            with self._dropping_on_error("compiled"):
                return self._compiled(clips)
        if "batched" not in self.dropped:
            with self._dropping_on_error("batched"):
                return self._batched(clips)
        return self.model.forward_stock(clips)

    def _suits_compiled(self, clips: Tensor) -> bool:
        if self.compiled_block is None:
            self.usual_shape = max(self.usual_shape, tuple(clips.shape))
        if self.dropped or self.first_used is None or clips.shape != self.usual_shape:
            return False
        return time.monotonic() - self.first_used >= COMPILE_AFTER_SECONDS

    def _batched(self, clips: Tensor) -> Tensor:
        if self.first_used is None:
            few = clips[:CHECKED_CLIPS]
            with computing_in("fp32", clips.device):
                ours = self.model.forward_batched(few)
                _compare(ours, self.model.forward_stock(few), FP32_TOLERANCE)
            self.first_used = time.monotonic()
        return self.model.forward_batched(clips)

    def _compiled(self, clips: Tensor) -> Tensor:
        if self.compiled_block is not None:
            return self.model.forward_batched(clips, self.compiled_block)
        # One block is compiled, and serves for all.
        block = torch.compile(self.model.run_block, dynamic=False)
        features = self.model.forward_batched(clips, block)
        _compare(features, self.model.forward_batched(clips), COMPILED_TOLERANCE)
        self.compiled_block = block
        return features

    @contextmanager
    def _dropping_on_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A full card calls for a smaller batch, and a lost one for a fresh process.
            if is_out_of_memory(error) or isinstance(error, torch.AcceleratorError):
                raise
            self.dropped.add(path)
            self.notify(
                f"the {path} GPU path failed its check ({describe(error)[:200]}). "
                "Extraction goes on without it, more slowly."
            )


def upload(clips: np.ndarray, stream: torch.cuda.Stream) -> Tensor:
    """Copy clips to the card on a stream of their own, while the model works on earlier ones."""
    pinned = torch.from_numpy(clips).pin_memory()
    try:
        with torch.cuda.stream(stream):
            uploaded = pinned.to(stream.device, non_blocking=True)
    except torch.OutOfMemoryError:
        return pinned  # they are then copied piece by piece, as the model takes them
    stream.synchronize()
    uploaded.record_stream(torch.cuda.default_stream(stream.device))
    return uploaded


def _compare(features: Tensor, reference: Tensor, tolerance: float) -> None:
    worst = float(layer_errors(features, reference).max())
    if not worst <= tolerance:  # NaN fails too
        raise Disagreement(f"features are off by {worst:.2%}")
