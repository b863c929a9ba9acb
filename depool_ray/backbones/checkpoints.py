"""Checkpoints: what a folder must hold, which revision it is, and fetching one from the hub."""

import json
import os
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub  # it loads its parts when they are first used

from depool_ray.errors import BadInput, describe
from depool_ray.keys import key_of
from depool_ray.screen import warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest

SMALL_FILES = ("*.json", "*.txt", "*.model")
VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
# What transformers loads, in order of preference. Several speech checkpoints ship only the second.
LOADED_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
Config = dict[str, Any]
CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"
GENERATION = "generation_config.json"
RATE_LIMITED = 429
REFUSALS = (401, 403, RATE_LIMITED)
# The hub counts requests in windows of five minutes, and a cluster's nodes all ask at once.
RATE_LIMIT_PATIENCE = 660
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class ModelFile:
    """What the store remembers of one file of a checkpoint folder."""

    digest: str


def examine_folder(folder: Location, store: FeatureStore | None = None) -> tuple[str, Config]:
    """The digest of the folder's files, which stands for a revision, and its configuration."""
    if folder.bucket:
        raise BadInput(f"{folder}: a checkpoint must be a hub id or a folder, not in a bucket.")
    files = [file for file in folder.files() if _matches(file.name, SMALL_FILES + WEIGHT_FILES)]
    if folder / CONFIG not in files or not _has_weights(Path(folder.path)):
        raise BadInput(
            f"{folder} is no checkpoint: it needs config.json, and model.safetensors or "
            "pytorch_model.bin, as `save_pretrained` writes them."
        )
    if store:
        examined = store.remembered(files, _examine_model_file, ModelFile)
    else:
        examined = {file: _examine_model_file(file) for file in files}
    revision = key_of({file.name: record.digest for file, record in examined.items()})
    return revision, read_config(Path(folder.path) / CONFIG)


def local_folder(location: str, revision: str | None, needs: tuple[str, ...] = (CONFIG,)) -> str:
    """The folder that holds the checkpoint, downloaded if this machine lacks it.

    Another program may have cached only the files that it used. So beside the weights, a file must
    be here that matches one of `needs`.
    """
    folder = folder_at_hand(location, revision)
    if folder and _has_weights(folder) and _has(folder, needs):
        return str(folder)
    return fetch(location, revision)


def fetch(location: str, revision: str | None) -> str:
    """Download all that this machine lacks of the checkpoint, and give its folder."""
    if os.path.isabs(location):
        return location
    revision = revision or "main"
    folder = folder_at_hand(location, revision)
    if folder and _has_weights(folder) and hub.constants.HF_HUB_OFFLINE:
        return str(folder)
    folder = download_config(location, revision).parent
    names = file_names(location, revision)
    download(location, revision, [name for name in names if _matches(name, SMALL_FILES)])
    if not _has_weights(folder):
        download(location, revision, _weights_among(names, folder))
    if not _has_weights(folder):
        raise BadInput(f"the model '{location}' has no PyTorch weights. Choose another.")
    return str(folder)


def folder_at_hand(location: str, revision: str | None) -> Path | None:
    """The folder with as much of the checkpoint as this machine has, if it has config.json."""
    if os.path.isabs(location):
        return Path(location)
    config = cached_file(location, CONFIG, revision or "main")
    return config.parent if config else None


def tokenizer_folder(location: str, revision: str | None, online: bool) -> Path:
    """The folder with the checkpoint's tokenizer. `online` allows fetching it, without weights."""
    folder = folder_at_hand(location, revision)
    is_whole = folder and _has_weights(folder) and _has(folder, VOCABULARIES)
    if folder and online and not is_whole and not os.path.isabs(location):
        names = file_names(location, folder.name)
        download(location, folder.name, [name for name in names if _matches(name, SMALL_FILES)])
    if folder is None or not _has(folder, VOCABULARIES):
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


def _weights_among(names: list[str], folder: Path) -> list[str]:
    """The first whole set of weights among these files, and no copy in another type or format."""
    for name in LOADED_WEIGHTS:
        if name in names:
            return [name]
        index = folder / f"{name}.index.json"
        if index.exists():
            shards = sorted(set(read_config(index)["weight_map"].values()))
            if all(shard in names for shard in shards):
                return shards
    return []


def _has_weights(folder: Path) -> bool:
    names = [file.name for file in folder.iterdir() if file.exists()]
    return bool(_weights_among(names, folder))


def _has(folder: Path, patterns: tuple[str, ...]) -> bool:
    return any(_matches(file.name, patterns) for file in folder.iterdir())


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def cached_file(hub_id: str, name: str, revision: str) -> Path | None:
    """The path of a file that was downloaded before, in a folder named for its commit."""
    try:
        path = hub.try_to_load_from_cache(hub_id, name, revision=revision)
    except ValueError as error:
        raise BadInput(f"'{hub_id}' is neither a folder nor a valid hub id.") from error
    except PermissionError as error:
        raise BadInput(f"'{hub_id}' cannot be looked up: {_cause(hub_id, error)}") from error
    return Path(path) if isinstance(path, str) else None


def download_config(hub_id: str, revision: str) -> Path:
    """Download config.json and give its path. Raises BadInput with the hub's reason."""
    with _explained(hub_id):
        _raise_if_refused(hub_id, CONFIG, revision)
        return Path(hub.hf_hub_download(hub_id, CONFIG, revision=revision))


def download_if_there(hub_id: str, name: str, commit: str) -> None:
    """Download a file of settings, if the checkpoint has it and the hub is in reach."""
    if hub.try_to_load_from_cache(hub_id, name, revision=commit):
        return
    with suppress(Exception):  # a checkpoint that is here must also work with no network
        with suppress(hub.errors.RemoteEntryNotFoundError):  # the download notes that
            _ask_for(hub_id, name, commit)
        hub.hf_hub_download(hub_id, name, revision=commit)


def file_names(hub_id: str, revision: str) -> list[str]:
    """The names of the files at the top of the repository."""
    with _explained(hub_id):
        names = _patiently(partial(hub.list_repo_files, hub_id, revision=revision))
    return [name for name in names if "/" not in name]


def download(hub_id: str, revision: str, names: Iterable[str]) -> None:
    """Download these files, in order. Raises BadInput with the hub's reason."""
    with _explained(hub_id):
        for name in names:
            _raise_if_refused(hub_id, name, revision)
            hub.hf_hub_download(hub_id, name, revision=revision)


def _ask_for(hub_id: str, name: str, revision: str) -> None:
    _patiently(partial(hub.get_hf_file_metadata, hub.hf_hub_url(hub_id, name, revision=revision)))


def _patiently(request: Callable[[], Answer]) -> Answer:
    """Make a request of the hub. Its rate limit is announced, and waited out for some minutes."""
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils import parse_ratelimit_headers

    waited = 0
    while True:
        try:
            return request()
        except HfHubHTTPError as error:
            limit = parse_ratelimit_headers(error.response.headers)
            seconds = limit.reset_in_seconds + 1 if limit else max(5, waited)
            if _status(error) != RATE_LIMITED or waited + seconds > RATE_LIMIT_PATIENCE:
                raise
        warn(f"the hub's rate limit was hit; trying again in {seconds} s. HF_TOKEN raises it.")
        time.sleep(seconds)
        waited += seconds


def _raise_if_refused(hub_id: str, name: str, revision: str) -> None:
    """A download would sit out a rate limit for many minutes, and say nothing."""
    try:
        _ask_for(hub_id, name, revision)
    except Exception as error:
        if _status(error) in REFUSALS:
            raise


@contextmanager
def _explained(hub_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = _cause(hub_id, error)
        raise BadInput(f"the model '{hub_id}' cannot be fetched: {cause}") from error


def _cause(hub_id: str, error: BaseException) -> str:
    """Why the download failed, and what to do about it."""
    from huggingface_hub import errors

    # The client wraps most answers in "check your connection".
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = _status(error)
    log_in = "log in with `hf auth login`, or set HF_TOKEN"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return (
            "it is not on this machine, and HF_HUB_OFFLINE forbids a download. Unset that, or "
            "see `depool-ray fetch --help`."
        )
    if isinstance(error, errors.GatedRepoError):
        return f"it is gated. Accept its terms at huggingface.co/{hub_id}, then {log_in}."
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"the hub has no such model, or it is private. Check the name, or {log_in}."
    if isinstance(error, errors.RevisionNotFoundError):
        return "the hub has no such revision of it. Check what follows the @."
    if status == 401:
        return f"the hub did not accept your token (401). Make a new one, then {log_in}."
    if status == 403:
        return (
            "the hub, or a proxy on the way, denied access (403 Forbidden). Check that your "
            "token may read this model, and that your network allows the hub."
        )
    if status == RATE_LIMITED:
        return f"the hub's rate limit was hit (429 Too Many Requests). Wait a while, or {log_in}."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Set HF_HOME to a folder that you can write."
    detail = textwrap.shorten(describe(error), 160).rstrip(".")
    return (
        f"{detail}. Check the name and the network. For a site with no internet, see "
        "`depool-ray fetch --help`."
    )


def _status(error: BaseException) -> int | None:
    from huggingface_hub.errors import HfHubHTTPError

    return error.response.status_code if isinstance(error, HfHubHTTPError) else None
