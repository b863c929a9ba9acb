"""Which languages a Whisper checkpoint can write, and which one it is to write."""

from dataclasses import replace
from pathlib import Path

from depool_ray.backbones import checkpoints
from depool_ray.backbones.checkpoints import CONFIG, GENERATION, Config
from depool_ray.backbones.encoder import DETECT, Encoder
from depool_ray.errors import BadInput, suggest

# The English-only checkpoints have one token fewer.
MULTILINGUAL_VOCABULARY = 51_865


def in_language(transcriber: Encoder, written: str | None, online: bool) -> Encoder:
    """The transcriber, told to write this language. With None, it is first to DETECT one.

    A checkpoint that has only one language is told nothing. Raises BadInput if it lacks this one.
    """
    settings = generation_settings(transcriber, online)
    if settings is None:
        return with_language(transcriber, written or DETECT)
    codes = [token.strip("<|>") for token in settings.get("lang_to_id") or ()]
    if written is None:
        has_choice = codes and not settings.get("language")
        return with_language(transcriber, DETECT) if has_choice else transcriber
    code = _code_of(written, codes or ["en"], transcriber.name)
    return with_language(transcriber, code) if codes else transcriber


def with_language(transcriber: Encoder, language: str) -> Encoder:
    """The same checkpoint with this `language`, which is part of its transcripts' key."""
    return replace(transcriber, args=transcriber.args | {"language": language})


def generation_settings(transcriber: Encoder, online: bool) -> Config | None:
    """The checkpoint's generation config, or None if that is yet to be downloaded.

    Raises BadInput if it has none. Whisper would then write invented English for any speech.
    """
    location = transcriber.location
    folder = checkpoints.folder_at_hand(location, transcriber.revision)
    if folder is None or not (folder / GENERATION).exists():
        if not online and not location.startswith("/"):
            return None
        folder = Path(checkpoints.local_folder(location, transcriber.revision, (GENERATION,)))
    settings = (
        checkpoints.read_config(folder / GENERATION) if (folder / GENERATION).exists() else {}
    )
    tokens = checkpoints.read_config(folder / CONFIG).get("vocab_size", 0)
    if not settings or (tokens >= MULTILINGUAL_VOCABULARY and not settings.get("lang_to_id")):
        raise BadInput(
            f"'{transcriber.name}' has no {GENERATION} that lists its languages, and would invent "
            "English text. For a hub model, run `depool-ray fetch` where there is a network. For "
            "a folder, copy that file from the Whisper that it was made from."
        )
    return settings


def _code_of(written: str, codes: list[str], model: str) -> str:
    """The code for `de`, `de-AT` or `German`."""
    name = written.strip().casefold().replace("_", "-").partition("-")[0]
    if name in codes:
        return name
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE  # slow

    code_of = {name: code for name, code in TO_LANGUAGE_CODE.items() if code in codes}
    if name not in code_of:
        raise BadInput(
            f"`language`: '{model}' does not write '{written}'. {suggest(name, [*code_of, *codes])}"
        )
    return code_of[name]
