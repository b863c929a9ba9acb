"""Checkpoint files, on the hub or in a folder: which revision they are, and where they lie."""

import json
import os
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from depool_ray.errors import BadInput, describe
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

SMALL_FILES = ("*.json", "*.txt", "*.model")
# In order of preference. Several speech checkpoints ship only the second.
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
Config = dict[str, Any]


def examine_folder(folder: Location, store: FeatureStore | None = None) -> tuple[str, Config]:
    """The digest of the folder's files, which stands for a revision, and its configuration."""
    if folder.bucket:
        raise BadInput(f"{folder}: a checkpoint must be a hub id or a folder, not in a bucket.")
    files = {
        location: stamp
        for location, stamp in folder.files().items()
        if _matches(location.name, SMALL_FILES + WEIGHT_FILES)
    }
    if folder / "config.json" not in files or not _has_weights(Path(folder.path)):
        raise BadInput(
            f"{folder} is no checkpoint: it needs config.json, and model.safetensors or "
            "pytorch_model.bin, as `save_pretrained` writes them."
        )
    facts = (
        store.facts(files, examine_model_file)
        if store
        else {p: examine_model_file(p) for p in files}
    )
    revision = key_of({location.name: fact["digest"] for location, fact in facts.items()})
    return revision, _read_config(Path(folder.path) / "config.json")


def examine_model_file(location: Location) -> dict[str, Any]:
    return {"digest": file_digest(location)}


def examine_hub(hub_id: str, revision: str, online: bool) -> tuple[str, Config] | None:
    """The commit and configuration. What this machine already has wins, so keys stay put."""
    path = _cached(hub_id, "config.json", revision)
    if path is None and online:
        path = _download(hub_id, revision, weights=False) / "config.json"
    return None if path is None else (path.parent.name, _read_config(path))


def local_folder(location: str, revision: str | None) -> str:
    """The folder that holds the checkpoint, downloaded if this machine lacks it."""
    if os.path.isabs(location):
        return location
    config = _cached(location, "config.json", revision or "main")
    if config and _has_weights(config.parent):
        return str(config.parent)
    return str(_download(location, revision or "main", weights=True))


def _cached(hub_id: str, name: str, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        path = try_to_load_from_cache(hub_id, name, revision=revision)
    except ValueError as error:
        raise BadInput(f"'{hub_id}' is neither a folder nor a valid hub id.") from error
    return Path(path) if isinstance(path, str) else None


def _download(hub_id: str, revision: str, weights: bool) -> Path:
    import huggingface_hub as hub

    try:
        folder = Path(hub.hf_hub_download(hub_id, "config.json", revision=revision)).parent
        if weights:
            names = [
                name for name in hub.list_repo_files(hub_id, revision=revision) if "/" not in name
            ]
            kinds = [[name for name in names if fnmatch(name, kind)] for kind in WEIGHT_FILES]
            # Weights come last: once they are here, all is.
            for name in [n for n in names if _matches(n, SMALL_FILES)] + next(
                filter(None, kinds), []
            ):
                hub.hf_hub_download(hub_id, name, revision=revision)
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise BadInput(
            f"the model '{hub_id}' cannot be fetched ({describe(error)[:160]}). Check the name and "
            "the network. For a site with no internet, see `depool-ray fetch --help`."
        ) from error
    if weights and not _has_weights(folder):
        raise BadInput(f"the model '{hub_id}' has no PyTorch weights. Choose another.")
    return folder


def _has_weights(folder: Path) -> bool:
    for single in ("model.safetensors", "pytorch_model.bin"):
        if (folder / single).exists():
            return True
        if (index := folder / f"{single}.index.json").exists():
            shards = _read_config(index)["weight_map"].values()
            if all((folder / shard).exists() for shard in shards):
                return True
    return False


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _read_config(path: Path) -> Config:
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError) as error:
        raise BadInput(f"{path} is not a JSON object. Fetch or save the model again.") from error
