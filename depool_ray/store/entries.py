"""What a disk or a bucket says about a file, and about an operation that failed."""

from typing import NamedTuple

PARTIAL_SUFFIX = ".partial"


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
