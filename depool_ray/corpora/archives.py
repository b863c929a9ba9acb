"""The shell commands that unpack a corpus's archives. We print them, and never run them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from depool_ray.store.location import Location

UNPACKERS = {
    ".zip": "unzip -n",
    ".tar.gz": "tar -xzf",
    ".tgz": "tar -xzf",
    ".tar": "tar -xf",
    ".7z": "7z x",
    ".rar": "unrar x",
}
ARCHIVE_SUFFIX = f"(?:{'|'.join(map(re.escape, UNPACKERS))})"


def unpack_command(archive: Location, with_neighbours: bool = False) -> str | None:
    """The command that unpacks an archive where it lies. None if the file is no archive.

    `with_neighbours` also unpacks the other archives of that type in its folder.
    """
    suffix = _suffix(archive)
    if suffix is None:
        return None
    tool = UNPACKERS[suffix.lower()]
    if with_neighbours:
        command = f'for f in ./*{suffix}; do {tool} "$f"; done'
    else:
        command = f"{tool} {shlex.quote('./' + archive.name)}"
    if archive.bucket:
        return f"{command}  # on a local copy of {archive.parent}, then upload the result"
    folder = archive.parent.path
    return f"(cd {shlex.quote(folder)} && {command})" if folder else command


def unpack_commands(archives: Sequence[Location]) -> list[str | None]:
    """One command for each folder and type of archive."""
    groups = defaultdict(list)
    for archive in archives:
        groups[archive.parent, _suffix(archive)].append(archive)
    return [unpack_command(group[0], len(group) > 1) for group in groups.values()]


def _suffix(archive: Location) -> str | None:
    match = re.search(f"{ARCHIVE_SUFFIX}$", archive.name, re.IGNORECASE | re.ASCII)
    return match[0] if match else None
