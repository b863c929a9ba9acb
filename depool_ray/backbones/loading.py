"""From an Encoder to the module that computes it."""

import math
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from depool_ray.audio.windows import RATE, Clipping
from depool_ray.backbones import stock
from depool_ray.backbones.bare import load_bare
from depool_ray.backbones.checkpoints import PREPROCESSOR, PROCESSOR, VOCABULARIES, local_folder
from depool_ray.backbones.classic import EGeMaps, Mfcc
from depool_ray.backbones.configuration import OWN_CLASS, X_VECTOR
from depool_ray.backbones.encoder import BARE_FAMILIES, WAV2VEC_FAMILIES, Encoder
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.errors import BadInput, describe, some
from depool_ray.usercode import seeded

# Weights that no forward pass of ours reads.
UNUSED_WEIGHTS = ("masked_spec_embed", "pooler.")
DEFAULT_CLIPPING = Clipping()
SAMPLES_PER_FRAME = 320


def load_speech_model(encoder: Encoder, only_for_cpu: bool = False) -> nn.Module:
    """A module from `[clips, samples]` to `[clips, layers, dim]`."""
    if encoder.code:
        with seeded(0):  # any random weights must be the same on every worker
            return encoder.code.build(encoder.args).eval()
    if encoder.family == "mfcc":
        return Mfcc().eval()
    if encoder.family == "egemaps":
        return EGeMaps().eval()
    if encoder.family in BARE_FAMILIES and only_for_cpu:
        bare = load_bare(Path(local_folder(encoder.location, encoder.revision)))
        return PooledWav2Vec(bare or load_pretrained(encoder)).eval()
    if encoder.family in WAV2VEC_FAMILIES:
        return PooledWav2Vec(load_pretrained(encoder)).eval()
    if encoder.family == "whisper":
        model = load_pretrained(encoder)
        return PooledWhisper(model.encoder, whisper_spectrogram(model)).eval()
    return _checked(encoder, _load_stock(encoder).eval())


def whisper_spectrogram(model: Any) -> Any:
    """The feature extractor of a Whisper model."""
    return _transformers().WhisperFeatureExtractor(model.config.num_mel_bins)


def _load_stock(encoder: Encoder) -> stock.PooledEncoder:
    transformers = _transformers()
    folder = Path(local_folder(encoder.location, encoder.revision, (PREPROCESSOR, PROCESSOR)))
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        has_settings = (folder / PREPROCESSOR).exists() or (folder / PROCESSOR).exists()
        if config.model_type in WAV2VEC_FAMILIES and not has_settings:
            extractor = transformers.Wav2Vec2FeatureExtractor()
        else:
            extractor = transformers.AutoFeatureExtractor.from_pretrained(
                folder, trust_remote_code=False
            )
    except Exception as error:
        raise BadInput(f"'{encoder.name}' could not be loaded: {describe(error)}") from error
    if encoder.family == X_VECTOR:
        model = load_pretrained(encoder, "AutoModelForAudioXVector")
        return stock.SpeakerEmbedding(encoder.name, model, extractor)
    if encoder.family in ("qwen2_audio", "qwen2_audio_encoder"):
        # The tower alone, without the language model's billions of weights.
        tower = getattr(config, "audio_config", config)
        renamed = {r"^(model\.)?audio_tower\.": ""}
        model = load_pretrained(encoder, "Qwen2AudioEncoder", config=tower, key_mapping=renamed)
        return stock.PooledQwen2Audio(encoder.name, model, extractor)
    model = load_pretrained(encoder)
    if encoder.family == "audio-spectrogram-transformer":
        return stock.PooledAst(encoder.name, model, extractor)
    if config.is_encoder_decoder:
        model = model.get_encoder()
    return stock.PooledEncoder(encoder.name, model, extractor)


def _checked(encoder: Encoder, model: stock.PooledEncoder) -> stock.PooledEncoder:
    """The model, once it has given a second of noise the features that its config promised."""
    refusal = f"'{encoder.name}' is a {encoder.family}, which cannot be read as a backbone"
    noise = torch.randn(1, RATE, generator=torch.Generator().manual_seed(0)) / 10
    try:
        with torch.no_grad():
            shape = tuple(model(noise).shape[1:])
        hides_padding = model.hides_padding()
    except Exception as error:
        raise BadInput(f"{refusal} ({describe(error)}). {OWN_CLASS}") from error
    if shape != (encoder.layers, encoder.dim):
        raise BadInput(f"{refusal}: its states are not one for each block. {OWN_CLASS}")
    if hides_padding:
        raise BadInput(f"{refusal}: its padding cannot be told from the clip. {OWN_CLASS}")
    return model


def load_pretrained(encoder: Encoder, loader: str = "AutoModel", **options: Any) -> Any:
    """The checkpoint as transformers' class `loader`, in fp32. Refuses one that lacks a weight."""
    folder = local_folder(encoder.location, encoder.revision)
    try:
        model, report = getattr(_transformers(), loader).from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, **options
        )
    except Exception as error:
        raise BadInput(f"'{encoder.name}' could not be loaded: {describe(error)}") from error
    # transformers fills a missing weight with noise, and goes on.
    missing = sorted(name for name in report["missing_keys"] if not name.startswith(UNUSED_WEIGHTS))
    if missing:
        raise BadInput(f"'{encoder.name}' lacks the weights {some(missing, 3)}. Is it complete?")
    return model.eval()


def load_tokenizer(encoder: Encoder, folder: Path | None = None) -> Any:
    """The checkpoint's own tokenizer. Refuses one that has no vocabulary.

    Without a `folder` to read it from, the whole checkpoint is fetched.
    """
    folder = folder or Path(local_folder(encoder.location, encoder.revision, VOCABULARIES))
    try:
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder)
    except Exception as error:
        raise BadInput(f"'{encoder.name}' has no usable tokenizer: {describe(error)}") from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise BadInput(f"'{encoder.name}' has no vocabulary. Save its tokenizer beside it.")
    return tokenizer


def try_speech_model(encoder: Encoder, clipping: Clipping = DEFAULT_CLIPPING) -> tuple[int, int]:
    """Try a user's backbone on the longest and shortest clips. Gives its layers and width."""
    model = load_speech_model(encoder)
    shape = _try_at_length(model, clipping.window_samples)
    if not clipping.keep_short:
        return shape
    fix = "With `short: keep` it must take clips of any length; or set `short: drop`."
    try:
        short_shape = _try_at_length(model, round(clipping.shortest_seconds * RATE))
    except BadInput as error:
        raise BadInput(f"{error} {fix}") from error
    if short_shape != shape:
        raise BadInput(f"its layers and width change with the clip's length. {fix}")
    return shape


def _try_at_length(model: nn.Module, samples: int) -> tuple[int, int]:
    clips = torch.randn(3, samples, generator=torch.Generator().manual_seed(0))
    clips[2] = 0
    call = f"forward(clips[3, {samples}])"
    try:
        with torch.no_grad():
            together = model(clips)
            alone = model(clips[:1])
    except Exception as error:
        raise BadInput(f"{call} failed: {describe(error)}") from error
    if not isinstance(together, Tensor):
        raise BadInput(f"{call} must give [3, layers, dim], not {type(together).__name__}.")
    if together.ndim != 3 or len(together) != 3:
        raise BadInput(f"{call} must give [3, layers, dim], not {list(together.shape)}.")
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


class PooledWhisper(nn.Module):
    """Whisper takes exactly 30 s, so its own preprocessor pads every clip with silence."""

    def __init__(self, encoder: Any, spectrogram: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.spectrogram = spectrogram

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, layers, dim]`."""
        padded_samples = self.encoder.config.max_source_positions * SAMPLES_PER_FRAME
        with torch.autocast(clips.device.type, enabled=False):
            mels = self.spectrogram(
                clips.cpu().numpy(),
                sampling_rate=RATE,
                max_length=padded_samples,
                return_tensors="pt",
            )
        output = self.encoder(mels.input_features.to(clips.device), output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        frames = math.ceil(clips.shape[1] / SAMPLES_PER_FRAME)
        return torch.stack([state[:, :frames].float().mean(1) for state in states], 1)
