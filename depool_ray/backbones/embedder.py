"""A frozen model on a device: its precision, its batch size, and recovery from a full card."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from depool_ray.backbones.loading import load_speech_model
from depool_ray.backbones.registry import Encoder
from depool_ray.backbones.text import TextEncoder
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Precision

CPU_BATCH = 8
MAX_GPU_BATCH = 256
# The front end's first activations, 9,599 x 512 floats, are alive several times over.
BYTES_PER_CLIP = 100 << 20
# The relative error, in any layer, past which a reduced precision is refused.
TOLERANCE = {"tf32": 0.01, "bf16": 0.05}


def batch_for(free_bytes: float) -> int:
    """The largest power of two that leaves a third of the free memory alone."""
    fitting = max(1, int(free_bytes * 2 / 3 / BYTES_PER_CLIP))
    return min(MAX_GPU_BATCH, 1 << (fitting.bit_length() - 1))


def is_out_of_memory(error: RuntimeError) -> bool:
    """cuBLAS and cuDNN report a full card in words of their own."""
    return isinstance(error, torch.OutOfMemoryError) or "ALLOC_FAILED" in str(error)


@contextmanager
def computing_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """cuDNN uses TF32 unless told not to, so fp32 has to be asked for as well."""
    backends: tuple[Any, ...] = (torch.backends.cuda.matmul, torch.backends.cudnn)
    before = [backend.allow_tf32 for backend in backends]
    for backend in backends:
        backend.allow_tf32 = precision != "fp32"
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            yield
    finally:
        for backend, allowed in zip(backends, before, strict=True):
            backend.allow_tf32 = allowed


class Embedder:
    def __init__(self, encoder: Encoder, precision: Precision, device: str) -> None:
        self.name = encoder.name
        self.precision = "fp32" if encoder.family == "mfcc" else precision
        self.device = torch.device(device)
        self.trusted = self.precision == "fp32"

    @torch.inference_mode()
    def _compute(self, forward: Callable[[], Tensor]) -> Tensor:
        """`forward` gives `[items, layers, dim]`."""
        with computing_in(self.precision, self.device):
            features = forward().float().cpu()
        if not self.trusted:
            with computing_in("fp32", self.device):
                self._compare(features, forward().float().cpu())
        if not features.isfinite().all():
            fix = "Check the checkpoint." if self.precision == "fp32" else "Set precision: fp32."
            raise BadInput(
                f"'{self.name}' gives features that are not finite in {self.precision}. {fix}"
            )
        return features

    def _compare(self, reduced: Tensor, exact: Tensor) -> None:
        errors = (reduced - exact).norm(dim=(0, 2)) / exact.norm(dim=(0, 2)).clamp_min(1e-30)
        worst, limit = errors.max(), TOLERANCE[self.precision]
        if worst > limit:
            raise BadInput(
                f"'{self.name}' in {self.precision} is off by {worst:.1%} in layer "
                f"{int(errors.argmax())}, and {limit:.0%} is allowed. Set precision: fp32."
            )
        self.trusted = True


class SpeechEmbedder(Embedder):
    def __init__(
        self,
        encoder: Encoder,
        precision: Precision = "fp32",
        device: str = "cpu",
        gpu_share: float = 1,
    ) -> None:
        super().__init__(encoder, precision, device)
        self.model = load_speech_model(encoder).to(self.device)
        self.batch = CPU_BATCH
        if self.device.type == "cuda":
            free, total = torch.cuda.mem_get_info(self.device)
            self.batch = batch_for(min(free, total * gpu_share))

    def __call__(self, clips: np.ndarray) -> np.ndarray:
        """`[clips, 48000]` to `[clips, layers, dim]`. A full card halves the batch from then on."""
        parts, done = [], 0
        while done < len(clips):
            batch = torch.from_numpy(clips[done : done + self.batch])
            try:
                parts.append(self._embed(batch))
                done += len(batch)
            except RuntimeError as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self.batch = len(batch) // 2
        return torch.cat(parts).numpy()

    def _embed(self, batch: Tensor) -> Tensor:
        if self.device.type == "cuda":
            batch = batch.pin_memory().to(self.device, non_blocking=True)
        return self._compute(lambda: self.model(batch))


class TextEmbedder(Embedder):
    def __init__(
        self, encoder: Encoder, max_tokens: int, precision: Precision = "fp32", device: str = "cpu"
    ) -> None:
        super().__init__(encoder, precision, device)
        self.model = TextEncoder(encoder, max_tokens).to(self.device).eval()

    def __call__(self, text: str) -> tuple[np.ndarray, bool]:
        """Token states `[1, tokens, dim]`, and whether the text was cut at the limit.

        One text at a time, as padding would make its states depend on its neighbours' lengths.
        """
        tokens = self.model.tokenize(text)
        return self._compute(lambda: self.model([tokens.ids])[0].transpose(0, 1)).transpose(
            0, 1
        ).numpy(), tokens.cut
