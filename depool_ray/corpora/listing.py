"""One listing of a corpus's folder, without the clutter that systems leave in it."""

from depool_ray.corpora.file_names import CLUTTER
from depool_ray.errors import BadInput, describe
from depool_ray.store.location import Location

MAX_FILES = 2_000_000


def list_files(folder: Location, recursive: bool) -> dict[str, tuple[Location, int]]:
    """Each file with its size in bytes, by its path from `folder`. Shallow paths come first."""
    try:
        stamps = folder.files(recursive=recursive)
    except OSError as error:
        raise BadInput(
            f"{folder} cannot be listed ({describe(error)}). Check its permissions and links."
        ) from error
    if len(stamps) > MAX_FILES:
        raise BadInput(f"{folder} is over the limit of {MAX_FILES:,} files. Name a folder in it.")
    prefix = folder.path.rstrip("/") + "/"
    files = {}
    for location in sorted(stamps, key=lambda file: (file.path.count("/"), file.path)):
        name = location.path.removeprefix(prefix)
        if not CLUTTER.search(name):
            files[name] = location, stamps[location].size
    return files
