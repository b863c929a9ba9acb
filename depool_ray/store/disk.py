"""Files on this machine's disks, and the records in which a disk or a bucket describes a file.

Any name that the system allows works, UTF-8 or not.
"""

import errno
import os
import stat
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

PARTIAL_SUFFIX = ".partial"
NO_SUCH_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Stamp(NamedTuple):
    """A file's size and modification time, as a listing gives them."""

    size: int
    modified_ns: int


class Version(NamedTuple):
    """Changes whenever a path gets other content, even at the same size and modification time."""

    size: int
    tag: str
    """An object's ETag, or a file's inode and modification time."""
    changed_ns: int
    """A file's ctime. It is 0 for an object, whose tag says it all."""


class Entry(NamedTuple):
    """A file or folder in a listing."""

    path: str
    stamp: Stamp | None
    """None for a folder."""

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder and not a file."""
        return self.stamp is None


class Trouble(NamedTuple):
    """Why a disk or a bucket did not do as asked."""

    cause: str
    fix: str | None
    """What the user must do. None for trouble that may pass by itself, such as an outage."""


class Disk:
    """The operations behind a `Location` that is a path."""

    def entry(self, path: str) -> Entry | None:
        """The file or folder at `path`, through links. None if there is neither."""
        status = _status(path)
        if status and stat.S_ISDIR(status.st_mode):
            return Entry(path, None)
        if status and stat.S_ISREG(status.st_mode):
            return Entry(path, Stamp(status.st_size, status.st_mtime_ns))
        return None

    def entries(
        self, folder: str, enters: Callable[[str], bool] | None, ancestors: tuple[str, ...] = ()
    ) -> list[Entry]:
        """What the folder holds, and what those below it do that `enters` accepts.

        Links are followed, except those that lead back into a parent.
        """
        real_path = os.path.realpath(folder)
        if real_path in ancestors:
            return []
        found = []
        for name in sorted(os.listdir(folder)):
            entry = self.entry(os.path.join(folder, name))
            if entry is None:
                continue
            found.append(entry)
            if entry.is_folder and enters and enters(entry.path):
                found += self.entries(entry.path, enters, (*ancestors, real_path))
        return found

    def version(self, path: str) -> Version | None:
        """Renaming a file changes its ctime, which unlike its mtime nobody can set back."""
        status = _status(path)
        if status is None or not stat.S_ISREG(status.st_mode):
            return None
        tag = f"{status.st_ino}:{status.st_mtime_ns}"
        return Version(status.st_size, tag, status.st_ctime_ns)

    def open(self, path: str, seekable: bool = False) -> BinaryIO:
        """The file, for reading."""
        return open(path, "rb")

    def write(self, path: str, parts: Sequence[bytes | memoryview]) -> None:
        """Write beside the file and then rename, so that no reader sees half of it."""
        partial = Path(f"{path}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines(parts)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        """Delete the file. Raises FileNotFoundError if it is gone already."""
        os.unlink(path)

    def diagnose(self, error: OSError) -> Trouble | None:
        """What the error means for the job, or None if it is the caller's to handle."""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return Trouble("the disk is full", fix=None)
        if error.errno == errno.EROFS:
            return Trouble("the disk is read-only", fix="Choose another place.")
        if isinstance(error, PermissionError):
            return Trouble("permission denied", fix="Check its permissions, or use another place.")
        return None


def join(folder: str, relative: str) -> str:
    """The path that a shell would open: `..` after a link leads to the parent of its target."""
    path = folder
    for name in relative.split("/"):
        if name == "..":
            if os.path.islink(path):
                path = os.path.realpath(path)
            path = os.path.dirname(path)
        elif name not in ("", "."):
            path = os.path.join(path, name)
    return path


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except ValueError:  # a null character, from a user's table
        return None
    except OSError as error:
        if error.errno in NO_SUCH_PATH:
            return None
        raise
