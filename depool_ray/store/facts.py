"""What was found out about users' files, remembered so that a finished grid need not read them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from depool_ray.keys import key_of
from depool_ray.store.changes import read_settled
from depool_ray.store.entries import Version
from depool_ray.store.location import AccessRefused, Location
from depool_ray.store.sealed import Damaged, read_record, write_record

T = TypeVar("T")
READERS = 8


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
    index = _Index(folder / f"{name}.json", adapter)
    with ThreadPoolExecutor(READERS) as pool:
        found = list(pool.map(partial(index.look_up, examine=examine), files))
    index.save()
    return {file: fact for file, fact in zip(files, found, strict=True) if fact is not None}


class _Index:
    """One stored record that maps each file's path to its version and to what was found."""

    def __init__(self, location: Location, adapter: TypeAdapter[Any]) -> None:
        self.location = location
        self.adapter = adapter
        self.has_news = False
        try:
            self.entries = read_record(location)
        except (Damaged, AccessRefused):
            self.entries = {}

    def look_up(self, file: Location, examine: Callable[[Location], T]) -> T | None:
        name = key_of(str(file))  # a path may name a patient
        entry = self.entries.get(name)
        if entry and Version(*entry["version"]) == file.version():
            return self.adapter.validate_python(entry["fact"])
        try:
            version, fact = read_settled(file, examine)
        except FileNotFoundError:
            return None
        if not getattr(fact, "passing", False):
            stored = self.adapter.dump_python(fact, mode="json")
            self.entries[name] = {"version": version, "fact": stored}
            self.has_news = True
        return fact

    def save(self) -> None:
        if self.has_news:
            with suppress(AccessRefused):  # a read-only store only costs time
                write_record(self.location, self.entries)
