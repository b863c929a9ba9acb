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
from depool_ray.store.place import PARTIAL_SUFFIX, Place, Stamp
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
    place: Place

    @classmethod
    def at(cls, where: str | PathLike[str] | None) -> "FeatureStore":
        place = Place.parse(where or platformdirs.user_cache_path("depool-ray") / "store")
        place.check_reachable()
        if place.stamp():
            raise BadInput(f"The store {place} is a file. Name a folder with --store.")
        return cls(place)

    @property
    def root(self) -> Place:
        """Each format version has a folder to itself, so releases can share a store."""
        return self.place / f"v{STORE_FORMAT}"

    def file(self, ref: FeatureRef) -> Place:
        return self.root / f"features/{ref.model}/{ref.source}.npy"

    def write(self, ref: FeatureRef, features: np.ndarray, **note: Any) -> None:
        write_array(self.file(ref), features, {"format": STORE_FORMAT, **ref._asdict(), **note})

    def stored(self, model: str) -> set[FeatureRef]:
        names = [place.name for place in (self.root / f"features/{model}").files()]
        return {FeatureRef(model, name[:-4]) for name in names if name.endswith(".npy")}

    def mark_used(self, model: str, name: str) -> None:
        write_record(self.root / f"features/{model}/about.json", {"name": name})

    def facts(
        self, files: Mapping[Place, Stamp], examine: Callable[[Place], dict[str, Any]]
    ) -> dict[Place, dict[str, Any]]:
        """`examine(file)` for each file, remembered for as long as its size and time stand."""
        if not files:
            return {}
        index = self.root / f"facts/{key_of(examine.__name__, str(min(files).parent))}.json"
        known: dict[str, Any] = {}
        with suppress(Damaged):
            known = read_record(index)
        names = {place: key_of(str(place), stamp) for place, stamp in files.items()}
        new = [place for place, name in names.items() if name not in known]
        started = time.time_ns()
        with ThreadPoolExecutor(READERS) as pool:
            known |= zip([names[place] for place in new], pool.map(examine, new), strict=True)
        facts = {place: known[name] for place, name in names.items()}
        for place in new:
            unsettled = place.bucket and started - files[place].modified_ns < SETTLED_NS
            if unsettled or facts[place].get("passing"):
                del known[names[place]]
        if new:
            with suppress(PermissionError):  # `check` may look at a store that it cannot write
                write_record(index, known)
        return facts

    def mark_undecodable(self, digest: str, cause: str) -> None:
        write_record(self.root / f"undecodable/{digest}", {"cause": cause})

    def undecodable(self) -> dict[str, str]:
        """Recordings, by digest, whose header reads but whose samples were found not to."""
        causes = {}
        for place in (self.root / "undecodable").files():
            with suppress(Damaged):
                causes[place.name] = read_record(place)["cause"]
        return causes

    def contents(self) -> list[StoredModel]:
        folders: dict[Place, dict[Place, Stamp]] = defaultdict(dict)
        for place, stamp in (self.root / "features").files(recursive=True).items():
            folders[place.parent][place] = stamp
        models = []
        for folder, files in sorted(folders.items()):
            name = "unknown"
            with suppress(Damaged):
                name = read_record(folder / "about.json")["name"]
            speakers = sum(place.name.endswith(".npy") for place in files)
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
        for place, stamp in self.root.files(recursive=True).items():
            is_old = time.time_ns() - stamp.modified_ns > DAY_NS
            if (
                everything
                or place.parent.name in doomed
                or (is_old and place.name.endswith(PARTIAL_SUFFIX))
            ):
                place.delete()
                freed += stamp.size
        return freed
