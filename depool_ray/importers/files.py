"""A corpus's files: their names, one listing of their folder, their text, and their archives."""

import codecs
import posixpath
import re
import unicodedata

import chardet

from depool_ray.errors import BadInput, describe
from depool_ray.problems import Problem
from depool_ray.store.location import Location

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc", ".au"),
    *(".caf", ".sph", ".nist", ".w64", ".rf64", ".m4a", ".aac", ".mp4", ".mov", ".mkv", ".mka"),
    *(".webm", ".weba", ".amr", ".3gp", ".3ga", ".wma"),
)
# Hidden files, Office's lock files and macOS's resource forks.
CLUTTER = re.compile(r"(?:^|/)(?:\.|~\$|__MACOSX/)", re.IGNORECASE)

MAX_FILES = 2_000_000

MAX_FILE_BYTES = 100_000_000
# A few accented words cannot tell these from the far commoner one.
LIKE_WINDOWS_1252 = ["cp1250", "cp1257"]
# Past the first title, ids and paths would outvote a table's few words in another script. They go
# in pairs of bytes, so that UTF-16 stays in step.
PLAIN_WORDS = re.compile(
    rb"(?<=.{12})(?<![A-Za-z\x80-\xff])(?:[\1-\x7f]{2}){1,9999}(?![A-Za-z]{0,20}[\x80-\xff])",
    re.DOTALL,
)


def fold_path(path: str) -> str:
    """A path as it is compared. Windows and macOS ignore letter case, so tables made there may."""
    return unicodedata.normalize("NFC", path).casefold()


def without_suffix(path: str) -> str:
    """A folded path without its suffix. The number in `take.2` is no suffix."""
    stem, suffix = posixpath.splitext(fold_path(path))
    return stem + suffix if suffix[1:].isdecimal() else stem


def natural_order(path: str) -> tuple[list[str | int], str]:
    """A sort key under which p1.wav, p1-2.wav and p1-10.wav are in that order."""
    pieces = re.split(r"(\d+)", without_suffix(path))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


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


def read_bytes(location: Location, limit: int = MAX_FILE_BYTES) -> bytes:
    """A file's content. Raises BadInput if it is absent, unreadable or over `limit` bytes."""
    stamp = location.stamp()
    if stamp is None and location.is_folder():
        raise BadInput(f"{location} is a folder. Name a file in it.")
    if stamp is None:
        raise BadInput(
            f"{location}: no such file. Check the path; a relative one starts at the grid file."
        )
    if stamp.size > limit:
        raise BadInput(f"{location} is over the limit of {limit:,} bytes.")
    try:
        return location.read()
    except PermissionError as error:
        raise BadInput(f"{location} may not be read. Check its permissions.") from error


def read_text(
    location: Location,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
    limit: int = MAX_FILE_BYTES,
) -> str:
    """A file's text, in `encoding` or else the one detected. Any but UTF-8 joins `problems`."""
    return decoded(location, read_bytes(location, limit), encoding, problems)


def decoded(
    location: Location, content: bytes, encoding: str | None, problems: list[Problem] | None
) -> str:
    """As `read_text`, for a file's content."""
    name = encoding or _detected_encoding(content)
    try:
        text = content.decode(name).removeprefix("\ufeff")
    except UnicodeError as error:
        raise BadInput(
            f"{location} is not {name} text. Save it as UTF-8, or name its encoding with "
            "the corpus option `encoding`."
        ) from error
    is_utf_8 = text.encode(errors="replace") == content.removeprefix(codecs.BOM_UTF8)
    if problems is not None and not is_utf_8:
        action = "read as such; if letters look wrong, name another in the option `encoding`"
        what = f"the encoding is {name}, not UTF-8"
        problems.append(Problem(location.name, what, action))
    return text


def _detected_encoding(content: bytes) -> str:
    found = chardet.detect(
        PLAIN_WORDS.sub(b"  ", content),
        max_bytes=len(content) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=LIKE_WINDOWS_1252,
        prefer_superset=True,
    )
    return found["encoding"] or "utf-8"  # None for what holds many control characters
