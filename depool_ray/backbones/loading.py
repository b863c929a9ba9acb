"""From an Encoder to the module that computes it."""

import os
from typing import Any

import torch
from torch import Tensor, nn

from depool_ray.audio.windows import RATE, WINDOW
from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.registry import MFCC_COEFFICIENTS, Encoder
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.errors import BadInput, describe, some
from depool_ray.usercode import seeded

# Weights that no forward pass of ours reads.
UNUSED_WEIGHTS = ("masked_spec_embed", "pooler.")


def load_speech_model(encoder: Encoder) -> nn.Module:
    """A module from `[clips, 48000]` to `[clips, layers, dim]`."""
    if encoder.code:
        with seeded(0):  # any random weights must be the same on every worker
            return encoder.code.build(encoder.args).eval()
    if encoder.family == "mfcc":
        return Mfcc().eval()
    model = load_pretrained(encoder)
    return (
        PooledWhisper(model.encoder) if encoder.family == "whisper" else PooledWav2Vec(model)
    ).eval()


def load_pretrained(encoder: Encoder) -> Any:
    folder = local_folder(encoder.location, encoder.revision)
    try:
        model, report = _transformers().AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:
        raise BadInput(f"'{encoder.name}' could not be loaded: {describe(error)}") from error
    # transformers fills a missing weight with noise, and goes on.
    if missing := sorted(k for k in report["missing_keys"] if not k.startswith(UNUSED_WEIGHTS)):
        raise BadInput(f"'{encoder.name}' lacks the weights {some(missing, 3)}. Is it complete?")
    return model.eval()


def load_tokenizer(encoder: Encoder) -> Any:
    folder = local_folder(encoder.location, encoder.revision)
    try:
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder)
    except Exception as error:
        raise BadInput(f"'{encoder.name}' has no usable tokenizer: {describe(error)}") from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise BadInput(f"'{encoder.name}' has no vocabulary. Save its tokenizer beside it.")
    return tokenizer


def try_speech_model(encoder: Encoder) -> tuple[int, int]:
    """The layers and width of a user's backbone, once it has behaved on a small batch."""
    model = load_speech_model(encoder)
    clips = torch.randn(3, WINDOW, generator=torch.Generator().manual_seed(0))
    clips[2] = 0
    try:
        with torch.no_grad():
            together, alone = model(clips), model(clips[:1])
    except Exception as error:
        raise BadInput(f"forward(clips[3, {WINDOW}]) failed: {describe(error)}") from error
    if not isinstance(together, Tensor) or together.ndim != 3 or len(together) != 3:
        got = list(together.shape) if isinstance(together, Tensor) else type(together).__name__
        raise BadInput(f"forward(clips[3, {WINDOW}]) must give [3, layers, dim], not {got}.")
    if not together.isfinite().all():
        raise BadInput(
            "its features are not finite. A clip may be all zeros, as one of those tried was."
        )
    if alone.shape != together[:1].shape or (alone - together[:1]).norm() > 1e-3 * alone.norm():
        raise BadInput(
            "a clip's features change with the other clips in the batch, or at random. Treat each "
            "clip by itself."
        )
    return together.shape[1], together.shape[2]


def _transformers() -> Any:
    # Otherwise a checkpoint that has only .bin weights is downloaded a second time.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


class Mfcc(nn.Module):
    """The classical baseline: 40 coefficients of 25 ms frames every 10 ms, averaged over time."""

    def __init__(self) -> None:
        super().__init__()
        try:
            import torchaudio
        except (ImportError, OSError) as error:
            raise BadInput(
                f"torchaudio does not load ({describe(error)}). Its build must match torch's: "
                "install both from one index."
            ) from error
        frames = {"n_fft": 400, "hop_length": 160, "n_mels": 64}
        self.transform = torchaudio.transforms.MFCC(RATE, MFCC_COEFFICIENTS, melkwargs=frames)

    def forward(self, clips: Tensor) -> Tensor:
        # With a channel axis each clip has its own decibel floor; without, the batch shares one.
        return self.transform(clips[:, None]).mean(-1)


class PooledWhisper(nn.Module):
    """Whisper's encoder takes 30 s, so a clip is padded, and only its own frames are pooled."""

    SAMPLES_PER_FRAME = 320

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.spectrogram = _transformers().WhisperFeatureExtractor(encoder.config.num_mel_bins)

    def forward(self, clips: Tensor) -> Tensor:
        length = self.encoder.config.max_source_positions * self.SAMPLES_PER_FRAME
        with torch.autocast(clips.device.type, enabled=False):
            mels = self.spectrogram(
                clips.cpu().numpy(), sampling_rate=RATE, max_length=length, return_tensors="pt"
            )
        output = self.encoder(mels.input_features.to(clips.device), output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        frames = WINDOW // self.SAMPLES_PER_FRAME
        return torch.stack([state[:, :frames].float().mean(1) for state in states], 1)
