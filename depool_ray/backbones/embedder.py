"""A frozen model on a device: its precision, its batch size, and recovery from a full card."""

import threading
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.audio.windows import WINDOW
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.fast.extraction import (
    CHECKED_CLIPS,
    Notify,
    SelfChecking,
    is_out_of_memory,
    upload,
)
from depool_ray.backbones.fast.packed import pack_for_cpu
from depool_ray.backbones.loading import load_speech_model
from depool_ray.backbones.precision import (
    TOLERANCE,
    Stages,
    TooImprecise,
    computing_in,
    layer_errors,
)
from depool_ray.backbones.text_encoder import TextEncoder
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Precision
from depool_ray.screen import warn

# These three are for clips of 3 s. A batch of longer clips holds fewer.
CPU_BATCH = 8
MAX_GPU_BATCH = 256
# The front end's first activations, 9,599 x 512 floats, are alive several times over.
BYTES_PER_CLIP = 100 << 20


def batch_for(free_bytes: float) -> int:
    """The clips in a GPU's batch: the largest power of two that leaves a third of memory free."""
    fitting = max(1, int(free_bytes * 2 / 3 / BYTES_PER_CLIP))
    return min(MAX_GPU_BATCH, 1 << (fitting.bit_length() - 1))


class Embedder:
    """Runs a model in a precision. A reduced one is compared with fp32 on the first batch."""

    def __init__(self, encoder: Encoder, precision: Precision, device: str) -> None:
        self.name = encoder.name
        self.precision: Precision = precision if encoder.is_neural else "fp32"
        self.device = torch.device(device if encoder.uses_gpu else "cpu")
        self.precision_is_checked = self.precision == "fp32"

    def _split_into_stages(self, model: nn.Module, fp32_stages: Iterable[int] | None) -> None:
        if self.precision != "bf16":
            return
        self.stages = model.stages if isinstance(model, PooledWav2Vec) else Stages(model)
        if fp32_stages is None and isinstance(model, PooledWav2Vec) and self.device.type == "cpu":
            fp32_stages = [0]  # as in the features of run formats 1 and 2
        for stage in fp32_stages or ():
            if stage >= len(self.stages):
                raise BadInput(f"'{self.name}' has no block {stage}. Correct `fp32_stages`.")
            self.stages.keep_in_fp32(stage)

    @torch.inference_mode()
    def _compute(self, forward: Callable[[], Tensor]) -> Tensor:
        """Call `forward`, which gives `[items, layers, dim]`, and check what it gives."""
        exact = None
        if not self.precision_is_checked:  # first, so that the weights end packed for the rest
            with computing_in("fp32", self.device):
                exact = forward().float()
        with computing_in(self.precision, self.device):
            features = forward().float()
        if exact is not None:
            self._check_precision(features, exact)
        on_host = features.to("cpu", non_blocking=True)  # the check below waits for this copy
        if not features.isfinite().all():
            problem = f"'{self.name}' gives features that are not finite in {self.precision}."
            if self.precision == "fp32":
                raise BadInput(f"{problem} Check the checkpoint.")
            raise TooImprecise(f"{problem} Set precision: fp32.")
        return on_host

    def _check_precision(self, reduced: Tensor, exact: Tensor) -> None:
        errors = layer_errors(reduced, exact)
        limit = TOLERANCE[self.precision]
        if errors.max() > limit:
            raise TooImprecise(
                f"'{self.name}' in {self.precision} is off by {errors.max():.1%} in layer "
                f"{int(errors.argmax())}, and {limit:.0%} is allowed. Set precision: fp32."
            )
        self.precision_is_checked = True


class SpeechEmbedder(Embedder):
    """Turns clips into features, in batches that fit its share of the device."""

    def __init__(
        self,
        encoder: Encoder,
        precision: Precision = "fp32",
        device: str = "cpu",
        gpu_share: float = 1,
        notify: Notify = warn,
        fp32_stages: Iterable[int] | None = None,
    ) -> None:
        super().__init__(encoder, precision, device)
        self.model = load_speech_model(encoder, self.device.type == "cpu").to(self.device)
        if self.device.type == "cpu" and not encoder.code:
            pack_for_cpu(self.model)
        self._split_into_stages(self.model, fp32_stages)
        self.batch = CPU_BATCH
        # A whole batch in fp32 takes a CPU seconds, and the search has already tried more voices.
        self.checks_few_clips = fp32_stages is not None and self.device.type == "cpu"
        # An abandoned extraction's thread may still be at work, and precision is set process-wide.
        self._one_batch_at_a_time = threading.Lock()
        self.upload_stream = None
        if self.device.type == "cuda":
            if isinstance(self.model, PooledWav2Vec):
                self.model = SelfChecking(self.model, lambda line: notify(f"{self.name}: {line}"))
            self.upload_stream = torch.cuda.Stream(self.device)
            free, total = torch.cuda.mem_get_info(self.device)
            self.batch = batch_for(min(free, total * gpu_share))

    def batch_at(self, samples: int) -> int:
        """How many clips of this length make a batch."""
        return max(1, self.batch * WINDOW // max(samples, WINDOW))

    def prepare(self, blocks: list[np.ndarray]) -> Tensor:
        """Join blocks of clips on the device. Another thread may do this while the model works."""
        if self.upload_stream is None:
            return torch.from_numpy(np.concatenate(blocks))
        return upload(blocks, self.upload_stream)

    def __call__(self, clips: np.ndarray | Tensor) -> np.ndarray:
        """`[clips, samples]` to `[clips, layers, dim]`. A full card halves the batch for good."""
        samples = clips.shape[1]
        parts = []
        done = 0
        while done < len(clips):
            batch = torch.as_tensor(clips[done : done + self.batch_at(samples)])
            if self.checks_few_clips and not self.precision_is_checked:
                batch = batch[:CHECKED_CLIPS]
            try:
                parts.append(self._embed(batch))
                done += len(batch)
            except RuntimeError as error:
                if len(batch) == 1 or not is_out_of_memory(error):
                    raise
                self.batch = len(batch) * max(samples, WINDOW) // WINDOW // 2
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).numpy()

    def _embed(self, batch: Tensor) -> Tensor:
        batch = batch.to(self.device)
        with self._one_batch_at_a_time:
            return self._compute(lambda: self.model(batch))


class TextEmbedder(Embedder):
    """Turns a text into the last layer's state of each of its tokens."""

    def __init__(
        self,
        encoder: Encoder,
        max_tokens: int | None,
        precision: Precision = "fp32",
        device: str = "cpu",
        fp32_stages: Iterable[int] | None = None,
    ) -> None:
        super().__init__(encoder, precision, device)
        self.model = TextEncoder(encoder, max_tokens).to(self.device).eval()
        self._split_into_stages(self.model, fp32_stages)

    def __call__(self, text: str) -> tuple[np.ndarray, bool]:
        """Token states `[1, tokens, dim]`, and whether the text was cut at the limit.

        One text at a time, as padding would make its states depend on its neighbours' lengths.
        """
        tokens = self.model.tokenize(text)
        return self._states(tokens.ids), tokens.cut

    def mean(self, text: str) -> np.ndarray:
        """The mean state `[1, 1, dim]` of all the text's tokens. A long one is read in windows."""
        windows = self.model.windows(text)
        sums = [self._states(ids).sum(axis=1, keepdims=True, dtype=float) for ids in windows]
        return (np.sum(sums, axis=0) / sum(map(len, windows))).astype(np.float32)

    def _states(self, ids: Tensor) -> np.ndarray:
        def forward() -> Tensor:
            states, _ = self.model([ids])
            return states.transpose(0, 1)  # [tokens, 1 layer, dim]

        return self._compute(forward).transpose(0, 1).numpy()
