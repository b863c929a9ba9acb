"""Which files in a store are ours, for listing and pruning it.

A store is any folder that a user names, so it may hold their own files. One counts as ours only if
its place, its name and its content are all as we write them, and no link leads to it.
"""

import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from depool_ray.errors import BadInput, suggest
from depool_ray.screen import count, say
from depool_ray.store.changes import READERS
from depool_ray.store.disk import PARTIAL_SUFFIX
from depool_ray.store.location import AccessRefused, Location, Stamp
from depool_ray.store.sealed import Damaged, read_note, read_record

ABOUT = "about.json"
DAY_NS = 86_400 * 10**9
KEY = "[0-9a-f]{32}"
WAV_HEADER_BYTES = 44
# A header after its length: PCM, mono, 16 kHz, 16 bits.
SYNTHETIC_WAV_FORMAT = b"WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 1, 16_000, 32_000, 2, 16)


class StoredKind(Enum):
    """What one of our files holds."""

    FEATURES = auto()
    RECORD = auto()
    SYNTHETIC_AUDIO = auto()
    UNFINISHED_WRITE = auto()


# Every path that we write under the store's root.
PATHS = {
    r"features/(?P<model>[^/]+)/[^/]+\.npy": StoredKind.FEATURES,
    r"features/(?P<model>[^/]+)/about\.json": StoredKind.RECORD,
    rf"facts/{KEY}\.json": StoredKind.RECORD,
    rf"measurements/\d+/{KEY}\.json": StoredKind.RECORD,
    rf"undecodable/{KEY}": StoredKind.RECORD,
    rf"synthetic/{KEY}/synthetic-\d+-\d+\.wav": StoredKind.SYNTHETIC_AUDIO,
}
UNFINISHED_PATH = re.compile(rf"(?P<intended>.+)\.{KEY}{re.escape(PARTIAL_SUFFIX)}")


class OurFile(NamedTuple):
    """A file that we wrote. `model` is the key of the model that it belongs to, if any."""

    location: Location
    stamp: Stamp
    content: StoredKind
    model: str | None

    @property
    def idle_days(self) -> float:
        """The time since it was written."""
        return (time.time_ns() - self.stamp.modified_ns) / DAY_NS


class StoredModel(NamedTuple):
    """One row of `store list`."""

    key: str
    name: str
    speakers: int
    size: int
    idle_days: float


@dataclass(frozen=True)
class Inventory:
    """Our files in a store, and the other files and links that lie among them."""

    ours: list[OurFile]
    others: list[Location]

    def models(self) -> list[StoredModel]:
        """A summary of each model's files, sorted by key."""
        by_model = defaultdict(list)
        for file in self.ours:
            if file.model:
                by_model[file.model].append(file)
        return [_summary(key, files) for key, files in sorted(by_model.items())]


def take_inventory(root: Location) -> Inventory:
    """Look at every file under the store's root. Of a large one, only the end is read."""
    listed = list(_walk(root))
    with ThreadPoolExecutor(READERS) as pool:
        recognized = list(pool.map(lambda item: _recognize(root, *item), listed))
    inventory = Inventory([], [])
    for (location, _), file in zip(listed, recognized, strict=True):
        if file:
            inventory.ours.append(file)
        else:
            inventory.others.append(location)
    return inventory


def prune(root: Location, names: list[str], unused_days: float | None, everything: bool) -> int:
    """Delete the chosen models' files, and writes abandoned a day ago. Gives the bytes freed."""
    inventory = take_inventory(root)
    chosen = _choose(inventory.models(), names, unused_days)
    freed = 0
    for file in inventory.ours:
        is_abandoned = file.content is StoredKind.UNFINISHED_WRITE and file.idle_days > 1
        if everything or file.model in chosen or is_abandoned:
            file.location.delete()
            freed += file.stamp.size
    if everything and inventory.others:
        left = count(len(inventory.others), "file")
        say(f"Left {left} that depool-ray cannot show it wrote, such as {inventory.others[0]}.")
    return freed


def _choose(models: list[StoredModel], names: list[str], unused_days: float | None) -> set[str]:
    chosen = set()
    if unused_days is not None:
        chosen = {model.key for model in models if model.idle_days >= unused_days}
    for name in names:
        named = {model.key for model in models if name in (model.name, model.key, model.key[:8])}
        if not named:
            known = [model.name for model in models]
            raise BadInput(f"the store has no '{name}'. {suggest(name, known)}")
        chosen |= named
    return chosen


def _walk(folder: Location) -> Iterator[tuple[Location, Stamp | None]]:
    """Each file with its stamp. A link, or a folder that we may not read, comes without one."""
    if folder.bucket:
        yield from folder.files(recursive=True).items()
        return
    if folder.is_link():
        yield folder, None
        return
    try:
        files = folder.files()
        children = folder.children()
    except AccessRefused:
        yield folder, None
        return
    for child in children:
        if child in files and not child.is_link():
            yield child, files[child]
        else:
            yield from _walk(child)


def _recognize(root: Location, location: Location, stamp: Stamp | None) -> OurFile | None:
    if stamp is None:
        return None
    path = location.relative_to(root)
    unfinished = UNFINISHED_PATH.fullmatch(path)
    if unfinished:
        path = unfinished["intended"]
    for pattern, content in PATHS.items():
        match = re.fullmatch(pattern, path)
        if match is None:
            continue
        model = match.groupdict().get("model")
        if unfinished:  # it may hold any part of its content, but nobody else gives such a name
            return OurFile(location, stamp, StoredKind.UNFINISHED_WRITE, model)
        if _holds(location, content):
            return OurFile(location, stamp, content, model)
    return None


def _holds(location: Location, content: StoredKind) -> bool:
    try:
        if content is StoredKind.FEATURES:
            # The note repeats the file's own name, which a user's renamed copy no longer has.
            note = location.read_parts(read_note)
            own_name = (note.get("model"), f"{note.get('source')}.npy")
            return own_name == (location.parent.name, location.name)
        if content is StoredKind.SYNTHETIC_AUDIO:
            header = location.read_parts(lambda file: file.read(WAV_HEADER_BYTES))
            return header[8:].startswith(SYNTHETIC_WAV_FORMAT)
        read_record(location)
    except (Damaged, FileNotFoundError, AccessRefused):
        return False
    return True


def _summary(key: str, files: list[OurFile]) -> StoredModel:
    name = "unknown"
    for file in files:
        if file.content is StoredKind.RECORD:
            name = read_record(file.location).get("name", name)
    return StoredModel(
        key,
        name,
        speakers=sum(file.content is StoredKind.FEATURES for file in files),
        size=sum(file.stamp.size for file in files),
        idle_days=min(file.idle_days for file in files),
    )
