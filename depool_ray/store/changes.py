"""Noticing that a user's file has changed, and remembering what was found out until it does.

So nothing is stored under another content's digest, and a finished grid need not read its files.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter

from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.disk import Version
from depool_ray.store.location import AccessRefused, Location
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

T = TypeVar("T")
READ_ATTEMPTS = 3
SECOND_NS = 10**9
# Two changes within one tick of a file system's clock get the same time.
CLOCK_TICK_NS = 20 * 10**6
COARSE_CLOCK_TICK_NS = 2 * SECOND_NS
READERS = 8


class FileChanged(Exception):
    """A file no longer has the content that the job was planned with."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self.location = location


class ChangeGuard:
    """Confirms that files still have their planned digests. It hashes each version once."""

    def __init__(self) -> None:
        self._seen: dict[Location, tuple[Version, str]] = {}

    @contextmanager
    def unchanged(self, location: Location, digest: str) -> Iterator[None]:
        """Raise FileChanged unless the file has this digest from the block's start to its end.

        It replaces any error in the block, which the change may have caused.
        """
        version, found = self._version_and_digest(location)
        if found != digest:
            raise FileChanged(location)
        try:
            yield
        except Exception as error:
            if location.version() != version:
                raise FileChanged(location) from error
            raise
        if location.version() != version:
            raise FileChanged(location)

    def _version_and_digest(self, location: Location) -> tuple[Version, str]:
        seen = self._seen.get(location)
        if seen is None or seen[0] != location.version():
            try:
                seen = read_unchanged(location, file_digest)
            except FileNotFoundError as error:
                raise FileChanged(location) from error
            self._seen[location] = seen
        return seen


def read_unchanged(location: Location, read: Callable[[Location], T]) -> tuple[Version, T]:
    """Call `read(location)`, and give its result with the version that it saw from start to end.

    Raises FileNotFoundError if the file is missing, and FileChanged if it changed meanwhile.
    """
    version = location.version()
    if version is None:
        raise FileNotFoundError(str(location))
    _wait_for_next_tick(version)
    result = read(location)
    if location.version() != version:
        raise FileChanged(location)
    return version, result


def read_settled(location: Location, read: Callable[[Location], T]) -> tuple[Version, T]:
    """As `read_unchanged`, but tries again, and refuses a file that is still being written."""
    for _ in range(READ_ATTEMPTS):
        try:
            return read_unchanged(location, read)
        except FileChanged:
            continue
    raise BadInput(f"{location} keeps changing. Wait until it is written, then run again.")


def _wait_for_next_tick(version: Version) -> None:
    """From then on, any further change to the file shows in its version."""
    has_whole_seconds = version.changed_ns % SECOND_NS == 0
    tick = COARSE_CLOCK_TICK_NS if has_whole_seconds else CLOCK_TICK_NS
    age = time.time_ns() - version.changed_ns
    if 0 <= age < tick:
        time.sleep((tick - age) / SECOND_NS)


def examine_once(
    folder: Location, files: Iterable[Location], examine: Callable[[Location], T], record: Any
) -> dict[Location, T]:
    """Examine each file, unless an index in `folder` has the result for this version of it.

    Results are of the type `record`. Missing files are left out.
    """
    files = list(files)
    if not files:
        return {}
    adapter: TypeAdapter[T] = TypeAdapter(record)
    # One index serves a corpus. A record type with other fields starts a new one.
    name = key_of(examine.__name__, adapter.json_schema(), str(min(files).parent))
    index = folder / f"{name}.json"
    known: dict[str, Any] = {}
    with suppress(Damaged, AccessRefused):
        known = read_record(index)
    news: dict[str, Any] = {}

    def look_up(file: Location) -> T | None:
        key = key_of(str(file))  # a path may name a patient
        if key in known and Version(*known[key]["version"]) == file.version():
            return adapter.validate_python(known[key]["fact"])
        try:
            version, fact = read_settled(file, examine)
        except FileNotFoundError:
            return None
        if not getattr(fact, "passing", False):
            news[key] = {"version": version, "fact": adapter.dump_python(fact, mode="json")}
        return fact

    with ThreadPoolExecutor(READERS) as pool:
        found = list(pool.map(look_up, files))
    if news:
        with suppress(AccessRefused):  # a read-only store only costs time
            write_record(index, known | news)
    return {file: fact for file, fact in zip(files, found, strict=True) if fact is not None}
