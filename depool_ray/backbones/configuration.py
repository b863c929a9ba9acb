"""What a checkpoint's config.json and preprocessor say of it. Imports no model code."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from depool_ray.audio.windows import RATE
from depool_ray.backbones import checkpoints
from depool_ray.backbones.encoder import WAV2VEC_FAMILIES, Encoder
from depool_ray.errors import BadInput

# Settings that only an audio model's config.json has.
AUDIO_SETTINGS = ("conv_dim", "num_mel_bins", "feature_projection_input_dim")
DEPTH_SETTINGS = (
    "encoder_layers",
    "encoder_num_hidden_layers",
    "num_hidden_layers",
    "n_layers",
    "n_layer",
)
WIDTH_SETTINGS = ("hidden_size", "d_model", "dim", "n_embd")
X_VECTOR = "x-vector"
OWN_CLASS = "Wrap it in a class of your own."


def configured(encoder: Encoder, config: checkpoints.Config) -> Encoder:
    """The encoder with what its config.json says of it."""
    family = _family(config)
    if family == "qwen2_audio":
        config = config.get("audio_config", {})
    blocks = _first_setting(config, DEPTH_SETTINGS)
    dim = _first_setting(config, WIDTH_SETTINGS)
    if family == X_VECTOR:
        blocks, dim = 0, config.get("xvector_output_dim")
    if not isinstance(blocks, int) or not isinstance(dim, int):
        raise BadInput(
            f"'{encoder.name}' is a {config.get('model_type') or 'model of unknown type'}, and its "
            f"config.json gives no one depth and width. {OWN_CLASS}"
        )
    asr_finetuned = encoder.asr_finetuned
    if asr_finetuned is None:
        asr_finetuned = _is_asr_finetuned(family, config)
    return replace(
        encoder,
        family=family,
        layers=blocks + 1,
        dim=dim,
        # The others get the recorded level, which their own feature extractor may scale.
        normalize=family in (*WAV2VEC_FAMILIES, "text"),
        asr_finetuned=asr_finetuned,
    )


def preprocessor_files(encoder: Encoder) -> tuple[str, ...]:
    """The files that `following` reads."""
    if encoder.family in ("text", "whisper", X_VECTOR):
        return ()
    if encoder.family in WAV2VEC_FAMILIES:
        return (checkpoints.PREPROCESSOR,)
    return (checkpoints.PREPROCESSOR, checkpoints.PROCESSOR)


def following(encoder: Encoder, folder: Path) -> Encoder:
    """The encoder with what its preprocessor says of it. Refuses one that is not for our audio."""
    files = [folder / name for name in preprocessor_files(encoder)]
    if not files:
        return encoder
    settings: checkpoints.Config = {}
    for file in filter(Path.is_file, files):
        found = checkpoints.read_config(file)
        settings |= _first_setting(found, ("feature_extractor", "audio_processor")) or found
    if encoder.family in WAV2VEC_FAMILIES:
        return replace(encoder, normalize=bool(settings.get("do_normalize", True)))
    what = f"'{encoder.name}' is a {encoder.family or 'model of unknown type'}"
    if "sampling_rate" not in settings:
        raise BadInput(
            f"{what}: not a text encoder, and with no feature extractor for audio in "
            f"{checkpoints.PREPROCESSOR}. Save one beside it, or wrap it in a class of your own."
        )
    if settings["sampling_rate"] != RATE:
        raise BadInput(f"{what} for {settings['sampling_rate']} Hz, not {RATE}. {OWN_CLASS}")
    return encoder


def _family(config: checkpoints.Config) -> str:
    if any(name.endswith("ForXVector") for name in config.get("architectures") or ()):
        return X_VECTOR
    model_type = config.get("model_type", "")
    if model_type in (*WAV2VEC_FAMILIES, "qwen2_audio"):
        return model_type
    reads_text = "vocab_size" in config and not _first_setting(config, AUDIO_SETTINGS)
    if reads_text and not config.get("is_encoder_decoder"):
        return "text"
    return model_type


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
