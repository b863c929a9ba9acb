"""How a trial gets at features: verified once per node and run, then memory-mapped.

A folder's files are mapped where they lie. A bucket's are fetched once into a bounded cache that
the node's trials share. A node that cannot write a cache does without, and is only slower.
"""

import io
import os
import re
import resource
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock

from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.inventory import KEY
from depool_ray.store.location import Location
from depool_ray.store.sealed import Damaged, FileNote, map_array, read_note, verify_array

LOCKS = 16
OPEN_FILES = 65_536
KEEP_MARKS_SECONDS = 7 * 86_400
Mapped = tuple[np.ndarray, FileNote]


class DamagedFeatures(Exception):
    """Features were missing or damaged. They have been removed, and need extracting again."""


class _Copy(NamedTuple):
    used_ns: int
    size: int
    path: Path


class NodeCache:
    """Opens stored features on one node, for one run."""

    def __init__(self, store: FeatureStore, run_id: str, node_id: str = "local") -> None:
        default_root = platformdirs.user_cache_path("depool-ray") / "nodes"
        self.store = store
        self.root = Path(os.getenv("DEPOOL_RAY_CACHE") or default_root)
        self.node = self.root / node_id
        self.copies = self.node / "features"
        self.marks = self.node / "verified" / run_id
        """Holds an empty file for each feature file that this node has verified in this run."""
        self.is_writable = self._make_folders()
        if self.is_writable:
            self._remove_old_marks()
        # Each mapped example holds a file open, and a shell allows 1,024 unless asked for more.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))

    def open(self, refs: Sequence[FeatureRef]) -> list[Mapped]:
        """Each example's array and note. All are looked at, so one pass finds all the damage."""
        mapped = []
        damaged = 0
        for ref in refs:
            try:
                mapped.append(self._open(ref) if self.is_writable else self._open_uncached(ref))
            except FileNotFoundError:
                damaged += 1
            except Damaged:
                self.store.file(ref).delete()
                damaged += 1
        if damaged:
            raise DamagedFeatures(f"{damaged} feature files were missing or damaged")
        return mapped

    def _make_folders(self) -> bool:
        try:
            self.root.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.copies.mkdir(parents=True, exist_ok=True)
            self.marks.mkdir(parents=True, exist_ok=True)
        except OSError:
            return False
        return all(os.access(folder, os.W_OK) for folder in (self.node, self.copies, self.marks))

    def _remove_old_marks(self) -> None:
        for folder in self.root.glob("*/verified/*"):
            with suppress(OSError):  # another trial got there first, or it holds someone's file
                if folder.is_symlink() or time.time() - folder.stat().st_mtime < KEEP_MARKS_SECONDS:
                    continue
                for mark in folder.iterdir():
                    if re.fullmatch(KEY, mark.name) and mark.stat().st_size == 0:
                        mark.unlink()
                if re.fullmatch(KEY, folder.name):
                    folder.rmdir()

    def _open_uncached(self, ref: FeatureRef) -> Mapped:
        source = self.store.file(ref)
        if not source.bucket:
            source.read_parts(verify_array)
            return map_array(source.path)
        content = io.BytesIO(source.read())
        verify_array(content)
        content.seek(0)
        return np.load(content), read_note(content)

    def _open(self, ref: FeatureRef) -> Mapped:
        source = self.store.file(ref)
        path = self.copies / f"{ref.model}-{ref.source}.npy" if source.bucket else Path(source.path)
        with suppress(FileNotFoundError):
            if self._mark(path).exists():
                return self._map(path)
        # The lock makes the node's other trials wait for this one, and not do the same work.
        # `source` is a hexadecimal key, so its first digits spread the files over the locks.
        with FileLock(self.node / f"{int(ref.source[:2], 16) % LOCKS}.lock"):
            try:
                self._verify_once(path)
                return self._map(path)
            except (Damaged, FileNotFoundError):
                if not source.bucket:
                    raise
            return self._fetch(source, path)

    def _map(self, path: Path) -> Mapped:
        if path.parent == self.copies:
            # Eviction goes by access time, which many mounts do not keep by themselves.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        return map_array(str(path))

    def _mark(self, path: Path) -> Path:
        status = path.stat()
        return self.marks / key_of(str(path), status.st_size, status.st_mtime_ns)

    def _verify_once(self, path: Path) -> None:
        mark = self._mark(path)
        if not mark.exists():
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
        """Drop the copies used longest ago, until the cache fits in half of the available disk.

        Trials that have a copy mapped keep it until they end.
        """
        copies = sorted(self._copies())
        used = sum(copy.size for copy in copies)
        limit = (used + shutil.disk_usage(self.root).free) / 2
        gigabytes = os.getenv("DEPOOL_RAY_CACHE_GB")
        if gigabytes:
            limit = float(gigabytes) * 1e9
        for copy in copies:
            if used + needed <= limit:
                break
            if _is_our_copy(copy.path):
                copy.path.unlink(missing_ok=True)
            used -= copy.size

    def _copies(self) -> Iterator[_Copy]:
        # Those of the machine's earlier Ray nodes count too, and so go first.
        for path in self.root.glob("*/features/*-*.npy"):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield _Copy(status.st_atime_ns, status.st_size, path)


def _is_our_copy(path: Path) -> bool:
    """Whether the file's note gives the name that it has. The cache may be any user's folder."""
    try:
        with path.open("rb") as file:
            note = read_note(file)
    except (Damaged, OSError):
        return False
    return path.name == f"{note.get('model')}-{note.get('source')}.npy"
