"""Keeping a GPU busy in extraction: the fastest pass that proves itself on the card at hand, and
clips that are decoded and uploaded ahead of the model."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.backbones.precision import computing_in, layer_errors
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.errors import describe, is_device_error
from depool_ray.screen import Notify

CHECKED_CLIPS = 2
FP32_TOLERANCE = 1e-3
# The fused pass may stray from fp32 this many times as far as transformers' own does in bf16.
FUSED_ERROR_RATIO = 2
T = TypeVar("T")


class Disagreement(Exception):
    """A fast path gave other features than its reference."""


def is_out_of_memory(error: Exception) -> bool:
    """Whether the card is full. cuBLAS and cuDNN report that with a code and not with a type."""
    return isinstance(error, torch.OutOfMemoryError) or "ALLOC_FAILED" in str(error)


class SelfChecking(nn.Module):
    """Runs the fastest of a model's passes that works: fused, batched, or transformers' own."""

    def __init__(self, model: PooledWav2Vec, notify: Notify) -> None:
        super().__init__()
        self.model = model
        self.notify = notify
        self.dropped: set[str] = set()
        self.batched_is_checked = False
        self.fused: Callable[[Tensor], Tensor] | None = None

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, layers, dim]`."""
        is_bf16 = torch.is_autocast_enabled(clips.device.type)
        if is_bf16 and self.model.can_fuse and "fused" not in self.dropped:
            with self._dropping_on_error("fused"):
                return self._fused(clips)
        if "batched" not in self.dropped:
            with self._dropping_on_error("batched"):
                return self._batched(clips)
        return self.model.forward_stock(clips)

    def _batched(self, clips: Tensor) -> Tensor:
        if not self.batched_is_checked:
            few = clips[:CHECKED_CLIPS]
            with computing_in("fp32", clips.device):
                error = _error(self.model.forward_batched(few), self.model.forward_stock(few))
            _require_within(error, FP32_TOLERANCE)
            self.batched_is_checked = True
        return self.model.forward_batched(clips)

    def _fused(self, clips: Tensor) -> Tensor:
        if self.fused is None:
            few = clips[:CHECKED_CLIPS]
            fused = fuse(self.model)
            with computing_in("fp32", clips.device):
                exact = self.model.forward_stock(few)
            usual_error = _error(self.model.forward_stock(few), exact)
            _require_within(_error(fused(few), exact), FUSED_ERROR_RATIO * usual_error)
            self.fused = fused
        return self.fused(clips)

    @contextmanager
    def _dropping_on_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # A full card calls for a smaller batch, and a lost one for a fresh process.
            if is_out_of_memory(error) or is_device_error(error):
                raise
            self.dropped.add(path)
            self.notify(
                f"the {path} GPU path failed its check ({describe(error)[:200]}). "
                "Extraction goes on without it, more slowly."
            )


def fuse(model: PooledWav2Vec) -> Callable[[Tensor], Tensor]:
    """Return the model's fused bf16 pass."""
    # Imported late, since Triton comes only with GPU builds of torch.
    from depool_ray.backbones.fast.fused import FusedWav2Vec

    return FusedWav2Vec(model, torch.bfloat16)


def upload(blocks: list[np.ndarray], stream: torch.cuda.Stream) -> Tensor:
    """Join blocks of clips on the card, while the model works on earlier ones in its own stream."""
    pinned = torch.empty(sum(map(len, blocks)), blocks[0].shape[1], pin_memory=True)
    np.concatenate(blocks, out=pinned.numpy())
    try:
        with torch.cuda.stream(stream):
            uploaded = pinned.to(stream.device, non_blocking=True)
    except torch.OutOfMemoryError:
        return pinned  # they are then copied piece by piece, as the model takes them
    stream.synchronize()
    uploaded.record_stream(torch.cuda.default_stream(stream.device))
    return uploaded


def _error(features: Tensor, exact: Tensor) -> float:
    return float(layer_errors(features, exact).max())


def _require_within(error: float, tolerance: float) -> None:
    if not error <= tolerance:  # NaN fails too
        raise Disagreement(f"features are off by {error:.2%}")


def prefetched(
    streams: Iterable[Generator[T, None, None]], threads: int, depth: int
) -> Generator[T, None, None]:
    """The items of all the streams, in order. No item may be None.

    Up to `threads` streams run at once, each at most `depth` items ahead of the reader. A stream's
    error is raised when the reader reaches it.
    """
    running: deque[_Prefetcher[T]] = deque()
    try:
        for stream in streams:
            running.append(_Prefetcher(stream, depth))
            if len(running) >= threads:
                yield from running[0]
                running.popleft().stop()
        while running:
            yield from running[0]
            running.popleft().stop()
    finally:
        for prefetcher in running:
            prefetcher.stop()


class _Prefetcher(Generic[T]):
    """One stream, whose next items a thread of its own has been asked for."""

    def __init__(self, stream: Generator[T, None, None], depth: int) -> None:
        self.stream = stream
        self.thread = ThreadPoolExecutor(1)
        self.ahead = deque(self._ask() for _ in range(depth))

    def __iter__(self) -> Iterator[T]:
        while (item := self.ahead.popleft().result()) is not None:
            self.ahead.append(self._ask())
            yield item

    def stop(self) -> None:
        """Make the thread leave its stream after the item that it is working on."""
        for future in self.ahead:
            future.cancel()
        self.thread.submit(self.stream.close)
        self.thread.shutdown(wait=False)

    def _ask(self) -> Future[T | None]:
        return self.thread.submit(lambda: next(self.stream, None))
