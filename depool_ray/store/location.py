"""One interface to files in folders and buckets: atomic writes, and patience with outages."""

import errno
import io
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar
from urllib.parse import urlsplit

from pyarrow import fs

from depool_ray.errors import BadInput, StorageUnavailable, describe
from depool_ray.screen import warn

T = TypeVar("T")
CHUNK_BYTES = 8 << 20
PARTIAL_SUFFIX = ".partial"
PERMANENT_BUCKET_ERRORS = (
    "ACCESS_DENIED",
    "NO_SUCH_BUCKET",
    "INVALID_ACCESS",
    "SIGNATURE",
    "PERMISSION_DENIED",
    "UNAUTHENTICATED",
)


class Stamp(NamedTuple):
    """What tells, without reading a file, that it has not changed."""

    size: int
    modified_ns: int


@cache
def _filesystem(bucket: str) -> fs.FileSystem:
    return fs.FileSystem.from_uri(bucket)[0] if bucket else fs.LocalFileSystem()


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
            url = urlsplit(text)
            if url.scheme not in ("s3", "gs") or not url.netloc:
                raise BadInput(f"{text}: use a path, or an s3:// or gs:// URI.")
            if "@" in url.netloc:
                raise BadInput("Give bucket credentials through the environment, not in the URI.")
            bucket = f"{url.scheme}://{url.netloc}" + f"?{url.query}" * bool(url.query)
            return cls(posixpath.normpath(url.netloc + url.path), bucket)
        text = os.path.expanduser(text.replace("\\", "/"))
        if base is None or os.path.isabs(text):
            return cls(Path(os.path.abspath(text)).as_posix())
        return base / text

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=posixpath.normpath(f"{self.path.rstrip('/')}/{name}"))

    def __str__(self) -> str:
        if not self.bucket:
            return self.path
        url = urlsplit(self.bucket)
        return f"{url.scheme}://{self.path}" + f"?{url.query}" * bool(url.query)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=posixpath.dirname(self.path))

    def relative_to(self, folder: "Location") -> str:
        return posixpath.relpath(self.path, folder.path)

    def check_reachable(self) -> None:
        """The first contact does not wait: a wrong bucket name should fail at once."""
        try:
            _filesystem(self.bucket).get_file_info(self.path)
        except (OSError, ValueError) as error:
            fix = "Check the name, your permissions and, for a bucket, your credentials."
            raise BadInput(f"{self} cannot be reached ({describe(error)}). {fix}") from error

    def check_writable(self) -> None:
        self.check_reachable()
        probe = self / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
        try:
            probe.write(b"")
        except OSError as error:
            fix = "Choose another place."
            raise BadInput(f"{self} cannot be written to ({describe(error)}). {fix}") from error
        probe.delete()

    def is_folder(self) -> bool:
        return self._info().type == fs.FileType.Directory

    def stamp(self) -> Stamp | None:
        """None where there is no such file."""
        info = self._info()
        return Stamp(info.size, info.mtime_ns) if info.is_file else None

    def files(self, recursive: bool = False) -> "dict[Location, Stamp]":
        return {
            replace(self, path=info.path): Stamp(info.size, info.mtime_ns)
            for info in self._list(recursive)
            if info.is_file
        }

    def children(self) -> "list[Location]":
        return sorted(replace(self, path=info.path) for info in self._list(recursive=False))

    def read(self) -> bytes:
        def read() -> bytes:
            with _filesystem(self.bucket).open_input_stream(self.path, compression=None) as stream:
                return stream.read()

        return self._patiently(read)

    def scan(self, consume: Callable[[Iterator[bytes]], T]) -> T:
        """Pass the file through `consume` in chunks. An outage starts it again."""

        def scan() -> T:
            with _filesystem(self.bucket).open_input_stream(self.path, compression=None) as stream:
                return consume(iter(lambda: stream.read(CHUNK_BYTES), b""))

        return self._patiently(scan)

    def for_decoder(self) -> str | BinaryIO:
        """What a decoder opens. Decoders take a network error for a damaged file, so an object
        is fetched first; into memory, so that no copy of a recording lands on a disk."""
        return io.BytesIO(self.read()) if self.bucket else self.path

    def write(self, *parts: bytes | memoryview) -> None:
        """Readers see the old file or the whole new one, whoever else is writing."""
        self._patiently(lambda: (self._upload if self.bucket else self._replace)(parts))

    def delete(self) -> None:
        def delete() -> None:
            try:
                _filesystem(self.bucket).delete_file(self.path)
            except FileNotFoundError:
                return

        self._patiently(delete)

    def free_bytes(self) -> int | None:
        """None for a bucket, which does not fill."""
        return None if self.bucket else shutil.disk_usage(self._nearest_existing()).free

    def device(self) -> int | None:
        return None if self.bucket else self._nearest_existing().stat().st_dev

    def _nearest_existing(self) -> Path:
        return next(path for path in (Path(self.path), *Path(self.path).parents) if path.exists())

    def _info(self) -> fs.FileInfo:
        return self._patiently(lambda: _filesystem(self.bucket).get_file_info(self.path))

    def _list(self, recursive: bool) -> list[fs.FileInfo]:
        if not self.is_folder():
            return []
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return self._patiently(lambda: _filesystem(self.bucket).get_file_info(selector))

    def _upload(self, parts: tuple[bytes | memoryview, ...]) -> None:
        # An object appears only when its upload is complete.
        with _filesystem(self.bucket).open_output_stream(self.path, compression=None) as stream:
            for part in parts:
                stream.write(part)

    def _replace(self, parts: tuple[bytes | memoryview, ...]) -> None:
        partial = Path(f"{self.path}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines(parts)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)

    def _patiently(self, action: Callable[[], T]) -> T:
        started, pause = time.monotonic(), 0.5
        while True:
            try:
                return action()
            except OSError as error:
                if not self._may_pass(error):
                    raise
                trouble = f"{self} is unavailable ({describe(error)})"
                if time.monotonic() - started >= float(os.getenv("DEPOOL_RAY_PATIENCE", "600")):
                    raise StorageUnavailable(trouble) from error
                if pause == 0.5:
                    on_wait(f"{trouble}. Waiting for it.")
                time.sleep(pause)
                pause = min(2 * pause, 10)

    def _may_pass(self, error: OSError) -> bool:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        if not self.bucket or isinstance(error, FileNotFoundError | PermissionError):
            return False
        return not any(code in str(error) for code in PERMANENT_BUCKET_ERRORS)


# Workers replace this, so that the driver's terminal says what they are waiting for.
on_wait: Callable[[str], None] = warn
