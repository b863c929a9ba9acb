"""One interface to files in folders and buckets: atomic writes, and patience with outages."""

import io
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeVar
from urllib.parse import urlsplit

from depool_ray.errors import BadInput, Unavailable, describe
from depool_ray.screen import warn
from depool_ray.store import disk
from depool_ray.store.disk import PARTIAL_SUFFIX, Entry, Stamp, Version

if TYPE_CHECKING:
    from depool_ray.store.bucket import Bucket

T = TypeVar("T")
CHUNK_BYTES = 8 << 20
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 10

# Workers replace this, so that the driver's terminal says what they are waiting for.
on_wait: Callable[[str], None] = warn
_buckets_named: set[str] = set()


class AccessRefused(BadInput, PermissionError):
    """A disk or bucket refuses us for a reason that waiting will not mend."""


@dataclass(frozen=True, order=True)
class Location:
    """A file or folder. `bucket` is the bucket's URI, and is empty for this machine's disks."""

    path: str
    bucket: str = ""

    @classmethod
    def parse(cls, text: "str | os.PathLike[str]", base: "Location | None" = None) -> "Location":
        """A path or URI as typed. Relative paths start from `base`, or the working folder."""
        text = os.fspath(text).strip()
        if "://" in text:
            return cls._parse_uri(text)
        text = os.path.expanduser(text.replace("\\", "/"))
        if os.path.isabs(text):
            return cls("/") / text
        return (base or cls(os.getcwd())) / text

    @classmethod
    def _parse_uri(cls, text: str) -> "Location":
        url = urlsplit(text)
        if url.scheme not in ("s3", "gs") or not url.netloc:
            raise BadInput(f"{text}: use a path, or an s3:// or gs:// URI.")
        if "@" in url.netloc:
            raise BadInput("Give bucket credentials through the environment, not in the URI.")
        bucket = url._replace(path="", fragment="").geturl()
        if bucket not in _buckets_named:
            # Workers are handed their locations and parse none, so they wait for any outage.
            _buckets_named.add(bucket)
            _bucket(bucket).is_untried = True
        return cls(posixpath.normpath(url.netloc + url.path), bucket)

    def __truediv__(self, name: str) -> "Location":
        if self.bucket:
            return replace(self, path=posixpath.normpath(f"{self.path}/{name}"))
        return replace(self, path=disk.join(self.path, name))

    def __str__(self) -> str:
        if not self.bucket:
            return self.path
        url = urlsplit(self.bucket)
        if url.query:
            return f"{url.scheme}://{self.path}?{url.query}"
        return f"{url.scheme}://{self.path}"

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        """The folder that holds it."""
        return replace(self, path=posixpath.dirname(self.path))

    def relative_to(self, folder: "Location") -> str:
        """Its path from `folder`."""
        return posixpath.relpath(self.path, folder.path)

    def check_reachable(self) -> None:
        """Raise BadInput if it cannot be looked at. It need not exist."""
        try:
            self._entry()
        except BadInput:
            raise
        except OSError as error:
            raise BadInput(f"{self} cannot be reached ({describe(error)}).") from error

    def make_private_folder(self) -> None:
        """Make this folder for its owner's eyes alone. One that exists keeps its mode."""
        if not self.bucket:
            with suppress(OSError):  # it exists, or the first write will say what is wrong
                os.makedirs(self.path, mode=0o700)

    def check_writable(self) -> None:
        """Raise BadInput if no file can be written in this folder. A new one is private."""
        self.make_private_folder()
        test_file = self / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        try:
            self._patiently(lambda: self._files.write(test_file.path, [b""]), "written to")
        except BadInput:
            raise
        except OSError as error:
            fix = "Choose another place."
            raise BadInput(f"{self} cannot be written to ({describe(error)}). {fix}") from error
        test_file.delete()

    def is_folder(self) -> bool:
        """Whether it exists and is a folder, or a link to one."""
        entry = self._entry()
        return entry is not None and entry.is_folder

    def is_link(self) -> bool:
        """Whether it is a symbolic link."""
        return not self.bucket and os.path.islink(self.path)

    def stamp(self) -> Stamp | None:
        """The file's size and time, or None if there is no such file."""
        entry = self._entry()
        return entry.stamp if entry else None

    def version(self) -> Version | None:
        """What tells, without reading the file, whether it has changed. None if it is missing."""
        return self._patiently(lambda: self._files.version(self.path))

    def files(
        self, recursive: bool = False, skip: "Callable[[Location], bool] | None" = None
    ) -> "dict[Location, Stamp]":
        """The files in this folder, but none in a folder below it that `skip` is true of.

        A missing folder has none.
        """

        def enters(path: str) -> bool:
            return skip is None or not skip(replace(self, path=path))

        files = {}
        for entry in self._entries(enters if recursive else None):
            if entry.stamp is not None:
                files[replace(self, path=entry.path)] = entry.stamp
        return files

    def children(self) -> "list[Location]":
        """The files and folders in this folder, sorted by name."""
        return sorted(replace(self, path=entry.path) for entry in self._entries(None))

    def read(self) -> bytes:
        """The whole file."""
        return self._with_file(lambda file: file.read())

    def read_parts(self, read: Callable[[BinaryIO], T]) -> T:
        """Call `read` on the open file, in which it may seek. An outage calls it again."""
        return self._with_file(read, seekable=True)

    def scan(self, consume: Callable[[Iterator[bytes]], T]) -> T:
        """Pass the file through `consume` in chunks. An outage starts it again."""
        return self._with_file(lambda file: consume(iter(lambda: file.read(CHUNK_BYTES), b"")))

    def for_decoder(self) -> str | BinaryIO:
        """What an audio decoder opens: a path, or else a file object."""
        if self.bucket:
            # Decoders take a network error for a damaged file, so the object is fetched first.
            # It stays in memory, so that no copy of a recording lands on a disk.
            return io.BytesIO(self.read())
        if not self.path.isprintable():  # decoders refuse a name that is not UTF-8
            return self._files.open(self.path)
        return self.path

    def write(self, *parts: bytes | memoryview) -> None:
        """Write the parts as one file. Readers see the old file or the whole new one."""
        self._patiently(lambda: self._files.write(self.path, parts), "written")

    def delete(self) -> None:
        """Delete the file, if it exists."""
        try:
            self._patiently(lambda: self._files.delete(self.path), "deleted")
        except FileNotFoundError:
            return

    def free_bytes(self) -> int | None:
        """The room left on its disk, or None for a bucket, which does not fill."""
        return None if self.bucket else shutil.disk_usage(self._nearest_existing()).free

    def device(self) -> int | None:
        """The number of its disk, or None for a bucket."""
        return None if self.bucket else self._nearest_existing().stat().st_dev

    @property
    def _files(self) -> "disk.Disk | Bucket":
        return _bucket(self.bucket) if self.bucket else disk.Disk()

    def _nearest_existing(self) -> Path:
        path = Path(self.path)
        while not path.exists():
            path = path.parent
        return path

    def _entry(self) -> Entry | None:
        return self._patiently(lambda: self._files.entry(self.path))

    def _entries(self, enters: Callable[[str], bool] | None) -> list[Entry]:
        if not self.is_folder():
            return []
        return self._patiently(lambda: self._files.entries(self.path, enters))

    def _with_file(self, use: Callable[[BinaryIO], T], seekable: bool = False) -> T:
        def open_and_use() -> T:
            with self._files.open(self.path, seekable) as file:
                return use(file)

        return self._patiently(open_and_use)

    def _patiently(self, action: Callable[[], T], verb: str = "read") -> T:
        """Do the action, waiting for an outage to end or a full disk to be cleared."""
        started = time.monotonic()
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                if self.bucket:
                    _bucket(self.bucket).make_first_contact(self.path)
                return action()
            except OSError as error:
                trouble = self._files.diagnose(error)
                if trouble is None:
                    raise
                if trouble.fix:
                    message = f"{self} cannot be {verb} ({trouble.cause}). {trouble.fix}"
                    raise AccessRefused(message) from error
                message = f"{self} is unavailable ({trouble.cause})"
                if time.monotonic() - started >= float(os.getenv("DEPOOL_RAY_PATIENCE", "600")):
                    raise Unavailable(message) from error
            if pause == FIRST_PAUSE_SECONDS:
                on_wait(f"{message}. Waiting for it.")
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)


@cache
def _bucket(uri: str) -> "Bucket":
    from depool_ray.store.bucket import Bucket  # pyarrow is slow to import

    return Bucket(uri)
