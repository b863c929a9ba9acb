"""The store: a disposable cache of features, one sealed `[layers, clips, dim]` array an example."""

import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple, TypeVar, Unpack

import numpy as np
import platformdirs

from depool_ray.errors import BadInput
from depool_ray.store import inventory
from depool_ray.store.changes import READERS, examine_once
from depool_ray.store.location import AccessRefused, Location
from depool_ray.store.sealed import (
    Damaged,
    FileNote,
    read_record,
    verify_array,
    write_array,
    write_record,
)

__all__ = ["READERS", "FeatureRef", "FeatureStore"]

T = TypeVar("T")
STORE_FORMAT = 1


class FeatureRef(NamedTuple):
    """Names one example's features, by the keys of the model and of what it read."""

    model: str
    source: str


@dataclass(frozen=True)
class FeatureStore:
    """A folder or bucket of features, which any number of grids and machines may share."""

    location: Location

    @classmethod
    def at(cls, where: str | PathLike[str] | None, create: bool = True) -> "FeatureStore":
        """The store at a path or URI, or else the one in the user's cache folder.

        Features identify voices, so a new folder is private.
        """
        location = Location.parse(where or platformdirs.user_cache_path("depool-ray") / "store")
        location.check_reachable()
        if location.stamp():
            raise BadInput(f"The store {location} is a file. Name a folder with --store.")
        if create:
            location.make_private_folder()
        return cls(location)

    @property
    def root(self) -> Location:
        """The folder of this format. Each has its own, so that releases can share a store."""
        return self.location / f"v{STORE_FORMAT}"

    def file(self, ref: FeatureRef) -> Location:
        """Where these features lie, or will."""
        return self.root / f"features/{ref.model}/{ref.source}.npy"

    def write(self, ref: FeatureRef, features: np.ndarray, **note: Unpack[FileNote]) -> None:
        """Store one example's features, with anything that is to be noted about them."""
        own_name = FileNote(format=STORE_FORMAT, model=ref.model, source=ref.source)
        write_array(self.file(ref), features, own_name | note)

    def read(self, ref: FeatureRef) -> np.ndarray | None:
        """One small file's features, or None if it is missing or damaged."""
        try:
            content = self.file(ref).read()
            verify_array(io.BytesIO(content))
        except (FileNotFoundError, Damaged):
            return None
        return np.load(io.BytesIO(content))

    def stored(self, model: str) -> set[FeatureRef]:
        """The features that the store has under a model's key."""
        refs = set()
        for file in (self.root / f"features/{model}").files():
            if file.name.endswith(".npy"):
                refs.add(FeatureRef(model, file.name.removesuffix(".npy")))
        return refs

    def mark_used(self, model: str, name: str) -> None:
        """Note a model's name, and that it was used now, for `store list` and `store prune`."""
        with suppress(AccessRefused):  # a read-only store may still hold all that a grid needs
            write_record(self.root / f"features/{model}/{inventory.ABOUT}", {"name": name})

    def remembered(
        self, files: Iterable[Location], examine: Callable[[Location], T], record: Any
    ) -> dict[Location, T]:
        """`examine(file)` for each file that exists, remembered for as long as it stays unchanged.

        `record` is the type that `examine` gives. A result whose `passing` is true is not kept.
        """
        return examine_once(self.root / "facts", files, examine, record)

    def mark_undecodable(self, digest: str, cause: str) -> None:
        """Note that the recording with this digest fails part-way through decoding."""
        write_record(self.root / f"undecodable/{digest}", {"cause": cause})

    def undecodable(self) -> dict[str, str]:
        """Why each recording marked as undecodable is so, by its digest."""
        causes = {}
        for file in (self.root / "undecodable").files():
            with suppress(Damaged, KeyError):
                causes[file.name] = read_record(file)["cause"]
        return causes

    def contents(self) -> list[inventory.StoredModel]:
        """The models that have features here."""
        return inventory.take_inventory(self.root).models()

    def size(self) -> int:
        """The bytes of all our files here."""
        return sum(file.stamp.size for file in inventory.take_inventory(self.root).ours)

    def prune(
        self, names: list[str], unused_days: float | None = None, everything: bool = False
    ) -> int:
        """Delete the named or unused models' features, or all our files. Gives the bytes freed."""
        return inventory.prune(self.root, names, unused_days, everything)
