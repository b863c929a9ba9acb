"""Checkpoint folders: what they must hold, which revision they are, and where they lie."""

import json
import os
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from depool_ray.backbones import hub
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

SMALL_FILES = ("*.json", "*.txt", "*.model")
VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
# In order of preference. Several speech checkpoints ship only the second.
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
Config = dict[str, Any]


@dataclass(frozen=True)
class ModelFile:
    """What the store remembers of one file of a checkpoint folder."""

    digest: str


def examine_folder(folder: Location, store: FeatureStore | None = None) -> tuple[str, Config]:
    """The digest of the folder's files, which stands for a revision, and its configuration."""
    if folder.bucket:
        raise BadInput(f"{folder}: a checkpoint must be a hub id or a folder, not in a bucket.")
    files = [file for file in folder.files() if _matches(file.name, SMALL_FILES + WEIGHT_FILES)]
    if folder / hub.CONFIG not in files or not _has_weights(Path(folder.path)):
        raise BadInput(
            f"{folder} is no checkpoint: it needs config.json, and model.safetensors or "
            "pytorch_model.bin, as `save_pretrained` writes them."
        )
    if store:
        examined = store.remembered(files, _examine_model_file, ModelFile)
    else:
        examined = {file: _examine_model_file(file) for file in files}
    revision = key_of({file.name: record.digest for file, record in examined.items()})
    return revision, read_config(Path(folder.path) / hub.CONFIG)


def local_folder(location: str, revision: str | None) -> str:
    """The folder that holds the checkpoint, downloaded if this machine lacks it."""
    if os.path.isabs(location):
        return location
    revision = revision or "main"
    folder = folder_at_hand(location, revision)
    if folder and _has_weights(folder):
        return str(folder)
    folder = hub.download_config(location, revision).parent
    hub.download(location, revision, _needed(hub.file_names(location, revision)))
    if not _has_weights(folder):
        raise BadInput(f"the model '{location}' has no PyTorch weights. Choose another.")
    return str(folder)


def folder_at_hand(location: str, revision: str | None) -> Path | None:
    """The folder with as much of the checkpoint as this machine has, if it has config.json."""
    if os.path.isabs(location):
        return Path(location)
    config = hub.cached_file(location, hub.CONFIG, revision or "main")
    return config.parent if config else None


def tokenizer_folder(location: str, revision: str | None, online: bool) -> Path:
    """The folder with the checkpoint's tokenizer. `online` allows fetching it, without weights."""
    folder = folder_at_hand(location, revision)
    if folder and online and not _has_weights(folder):
        names = hub.file_names(location, folder.name)
        hub.download(location, folder.name, [name for name in names if _matches(name, SMALL_FILES)])
    if folder is None or not any(_matches(file.name, VOCABULARIES) for file in folder.iterdir()):
        raise BadInput(f"the tokenizer of '{location}' is not on this machine.")
    return folder


def read_config(path: Path) -> Config:
    """One of a checkpoint's JSON files."""
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path} is not a JSON object. Fetch or save the model again.") from error


def _examine_model_file(location: Location) -> ModelFile:
    return ModelFile(file_digest(location))


def _needed(names: list[str]) -> list[str]:
    """The small files and one kind of weights. Those come last: once they are here, all is."""
    small = [name for name in names if _matches(name, SMALL_FILES)]
    for pattern in WEIGHT_FILES:
        weights = [name for name in names if fnmatch(name, pattern)]
        if weights:
            return small + weights
    return small


def _has_weights(folder: Path) -> bool:
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return True
        index = folder / f"{name}.index.json"
        if index.exists():
            shards = read_config(index)["weight_map"].values()
            if all((folder / shard).exists() for shard in shards):
                return True
    return False


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
