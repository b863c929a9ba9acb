"""What a checkpoint's config.json and preprocessor say of it. Imports no model code."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from depool_ray.backbones import checkpoints
from depool_ray.backbones.encoder import WAV2VEC_FAMILIES, Encoder
from depool_ray.errors import BadInput

# Settings that only an audio model's config.json has.
AUDIO_SETTINGS = ("conv_dim", "num_mel_bins", "feature_projection_input_dim")
DEPTH_SETTINGS = ("encoder_layers", "num_hidden_layers", "n_layers", "n_layer")
WIDTH_SETTINGS = ("hidden_size", "d_model", "dim", "n_embd")


def configured(encoder: Encoder, config: checkpoints.Config) -> Encoder:
    """The encoder with what its config.json says of it."""
    family = _family(encoder.name, config)
    blocks = _first_setting(config, DEPTH_SETTINGS)
    dim = _first_setting(config, WIDTH_SETTINGS)
    if blocks is None or dim is None:
        raise BadInput(f"'{encoder.name}': config.json gives no depth or width. Is it complete?")
    asr_finetuned = encoder.asr_finetuned
    if asr_finetuned is None:
        asr_finetuned = _is_asr_finetuned(family, config)
    return replace(
        encoder,
        family=family,
        layers=blocks + 1,
        dim=dim,
        normalize=family != "whisper",  # Whisper's preprocessor keeps the recorded level
        asr_finetuned=asr_finetuned,
    )


def following(encoder: Encoder, preprocessor: Path) -> Encoder:
    """The encoder, scaling its clips only if the checkpoint's own preprocessor does."""
    if not preprocessor.is_file():
        return encoder
    settings = checkpoints.read_config(preprocessor)
    return replace(encoder, normalize=bool(settings.get("do_normalize", True)))


def _family(name: str, config: checkpoints.Config) -> str:
    model_type = config.get("model_type", "")
    if model_type in WAV2VEC_FAMILIES or model_type == "whisper":
        return model_type
    reads_text = "vocab_size" in config and not _first_setting(config, AUDIO_SETTINGS)
    if reads_text and not config.get("is_encoder_decoder"):
        return "text"
    raise BadInput(
        f"'{name}' is a {model_type or 'model of unknown type'}, not a text encoder or "
        f"one of {', '.join(WAV2VEC_FAMILIES)}, whisper. Wrap it in a class of your own."
    )


def _is_asr_finetuned(family: str, config: checkpoints.Config) -> bool | None:
    """Judged by the class that the checkpoint was saved from."""
    if family == "whisper":
        return True
    architectures = config.get("architectures")
    if family == "text" or not architectures:
        return None
    return any(architecture.endswith("ForCTC") for architecture in architectures)


def _first_setting(config: checkpoints.Config, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in config:
            return config[name]
    return None
