"""STORE: a disposable cache of features, one sealed `[layers, clips, dim]` array per speaker."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import platformdirs

from depool_ray.errors import BadInput, suggest
from depool_ray.keys import key_of
from depool_ray.store.location import PARTIAL_SUFFIX, Location, Stamp
from depool_ray.store.sealed import Damaged, read_record, write_array, write_record

STORE_FORMAT = 1
READERS = 8
DAY_NS = 86_400 * 10**9
# Buckets date objects to the second, so one this young could still change unnoticed.
SETTLED_NS = 2 * 10**9


class FeatureRef(NamedTuple):
    """One speaker's features: the key of the backbone and its settings, and that of the input."""

    model: str
    source: str


class StoredModel(NamedTuple):
    key: str
    name: str
    speakers: int
    size: int
    idle_days: float


@dataclass(frozen=True)
class FeatureStore:
    location: Location

    @classmethod
    def at(cls, where: str | PathLike[str] | None) -> "FeatureStore":
        location = Location.parse(where or platformdirs.user_cache_path("depool-ray") / "store")
        location.check_reachable()
        if location.stamp():
            raise BadInput(f"The store {location} is a file. Name a folder with --store.")
        return cls(location)

    @property
    def root(self) -> Location:
        """Each format version has a folder to itself, so releases can share a store."""
        return self.location / f"v{STORE_FORMAT}"

    def file(self, ref: FeatureRef) -> Location:
        return self.root / f"features/{ref.model}/{ref.source}.npy"

    def write(self, ref: FeatureRef, features: np.ndarray, **note: Any) -> None:
        write_array(self.file(ref), features, {"format": STORE_FORMAT, **ref._asdict(), **note})

    def stored(self, model: str) -> set[FeatureRef]:
        names = [location.name for location in (self.root / f"features/{model}").files()]
        return {FeatureRef(model, name[:-4]) for name in names if name.endswith(".npy")}

    def mark_used(self, model: str, name: str) -> None:
        write_record(self.root / f"features/{model}/about.json", {"name": name})

    def facts(
        self, files: Mapping[Location, Stamp], examine: Callable[[Location], dict[str, Any]]
    ) -> dict[Location, dict[str, Any]]:
        """`examine(file)` for each file, remembered for as long as its size and time stand."""
        if not files:
            return {}
        index = self.root / f"facts/{key_of(examine.__name__, str(min(files).parent))}.json"
        known: dict[str, Any] = {}
        with suppress(Damaged):
            known = read_record(index)
        names = {location: key_of(str(location), stamp) for location, stamp in files.items()}
        new = [location for location, name in names.items() if name not in known]
        started = time.time_ns()
        with ThreadPoolExecutor(READERS) as pool:
            known |= zip([names[location] for location in new], pool.map(examine, new), strict=True)
        facts = {location: known[name] for location, name in names.items()}
        for location in new:
            unsettled = location.bucket and started - files[location].modified_ns < SETTLED_NS
            if unsettled or facts[location].get("passing"):
                del known[names[location]]
        if new:
            with suppress(PermissionError):  # `check` may look at a store that it cannot write
                write_record(index, known)
        return facts

    def mark_undecodable(self, digest: str, cause: str) -> None:
        write_record(self.root / f"undecodable/{digest}", {"cause": cause})

    def undecodable(self) -> dict[str, str]:
        """Recordings, by digest, whose header reads but whose samples were found not to."""
        causes = {}
        for location in (self.root / "undecodable").files():
            with suppress(Damaged):
                causes[location.name] = read_record(location)["cause"]
        return causes

    def contents(self) -> list[StoredModel]:
        folders: dict[Location, dict[Location, Stamp]] = defaultdict(dict)
        for location, stamp in (self.root / "features").files(recursive=True).items():
            folders[location.parent][location] = stamp
        models = []
        for folder, files in sorted(folders.items()):
            name = "unknown"
            with suppress(Damaged):
                name = read_record(folder / "about.json")["name"]
            speakers = sum(location.name.endswith(".npy") for location in files)
            size = sum(stamp.size for stamp in files.values())
            idle = time.time_ns() - max(stamp.modified_ns for stamp in files.values())
            models.append(StoredModel(folder.name, name, speakers, size, idle / DAY_NS))
        return models

    def prune(
        self, names: list[str], unused_days: float | None = None, everything: bool = False
    ) -> int:
        """Delete these models' features, and writes abandoned a day ago. Gives the bytes freed."""
        models = self.contents()
        doomed = {m.key for m in models if unused_days is not None and m.idle_days >= unused_days}
        for name in names:
            if not (named := {m.key for m in models if name in (m.name, m.key, m.key[:8])}):
                raise BadInput(
                    f"the store has no '{name}'. {suggest(name, [m.name for m in models])}"
                )
            doomed |= named
        freed = 0
        for location, stamp in self.root.files(recursive=True).items():
            is_old = time.time_ns() - stamp.modified_ns > DAY_NS
            if (
                everything
                or location.parent.name in doomed
                or (is_old and location.name.endswith(PARTIAL_SUFFIX))
            ):
                location.delete()
                freed += stamp.size
        return freed
