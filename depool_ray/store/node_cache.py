"""How a trial gets at features: verified once per node and run, then memory-mapped.

A folder's files are mapped where they lie. A bucket's are fetched once into a bounded cache that
the node's trials share.
"""

import io
import os
import resource
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import Damaged, map_array, verify_array

LOCKS = 16
OPEN_FILES = 65_536
KEEP_MARKS_SECONDS = 7 * 86_400
Mapped = tuple[np.ndarray, dict[str, Any]]


class DamagedFeatures(Exception):
    """Features were missing or damaged. They have been removed, and need extracting again."""


class NodeCache:
    def __init__(self, store: FeatureStore, run_id: str, node_id: str = "local") -> None:
        root = Path(
            os.getenv("DEPOOL_RAY_CACHE") or platformdirs.user_cache_path("depool-ray") / "nodes"
        )
        root.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Each mapped speaker holds a file open, and a shell allows 1,024 unless asked for more.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
        self.store = store
        self.root = root
        self.copies = root / node_id / "features"
        self.marks = root / node_id / "verified" / run_id
        for folder in (self.copies, self.marks):
            folder.mkdir(parents=True, exist_ok=True)
        for marks in root.glob("*/verified/*"):
            with suppress(FileNotFoundError):
                if time.time() - marks.stat().st_mtime > KEEP_MARKS_SECONDS:
                    shutil.rmtree(marks, ignore_errors=True)

    def open(self, refs: Sequence[FeatureRef]) -> list[Mapped]:
        """Each speaker's array and note. All are looked at, so one pass finds all the damage."""
        mapped, damaged = [], []
        for ref in refs:
            try:
                mapped.append(self._open(ref))
            except (Damaged, FileNotFoundError):
                damaged.append(self.store.file(ref).name)
        if damaged:
            raise DamagedFeatures(f"{len(damaged)} feature files were missing or damaged")
        return mapped

    def _open(self, ref: FeatureRef) -> Mapped:
        source = self.store.file(ref)
        path = self.copies / f"{ref.model}-{ref.source}.npy" if source.bucket else Path(source.path)
        with suppress(FileNotFoundError):
            if self._mark(path).exists():
                return self._map(path)
        with FileLock(self.marks.parent.parent / f"{int(ref.source[:2], 16) % LOCKS}.lock"):
            with suppress(Damaged, FileNotFoundError):
                self._verify_once(path)
                return self._map(path)
            try:
                if source.bucket:
                    return self._fetch(source, path)
                raise Damaged(str(source))
            except Damaged:
                source.delete()
                raise

    def _map(self, path: Path) -> Mapped:
        if path.parent == self.copies:
            # Eviction goes by access time, which many mounts do not keep by themselves.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        return map_array(str(path))

    def _mark(self, path: Path) -> Path:
        status = path.stat()
        return self.marks / key_of(str(path), status.st_size, status.st_mtime_ns)

    def _verify_once(self, path: Path) -> None:
        if not (mark := self._mark(path)).exists():
            with path.open("rb") as file:
                verify_array(file)
            Location(str(mark)).write(b"")

    def _fetch(self, source: Location, path: Path) -> Mapped:
        content = source.read()
        verify_array(io.BytesIO(content))
        while True:
            self._make_room(len(content))
            Location(str(path)).write(content)
            with suppress(FileNotFoundError):  # another trial evicted it at once
                Location(str(self._mark(path))).write(b"")
                return self._map(path)

    def _make_room(self, needed: int) -> None:
        """Drop the copies used longest ago. Trials that have one mapped keep it until they end."""
        copies = sorted(self._copies())
        used = sum(size for _, size, _ in copies)
        limit = (used + shutil.disk_usage(self.root).free) / 2
        if gigabytes := os.getenv("DEPOOL_RAY_CACHE_GB"):
            limit = float(gigabytes) * 1e9
        for _, size, path in copies:
            if used + needed <= limit:
                break
            path.unlink(missing_ok=True)
            used -= size

    def _copies(self) -> Iterator[tuple[int, int, Path]]:
        # Those of the machine's earlier Ray nodes count too, and so go first.
        for path in self.root.glob("*/features/*.npy"):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield status.st_atime_ns, status.st_size, path
