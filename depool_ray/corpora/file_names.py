"""What a file's name tells: whether it is a recording or clutter, and its place in an order."""

import posixpath
import re
import unicodedata

AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".aifc", ".au"),
    *(".caf", ".sph", ".nist", ".w64", ".rf64", ".m4a", ".aac", ".mp4", ".mov", ".mkv", ".mka"),
    *(".webm", ".weba", ".amr", ".3gp", ".3ga", ".wma"),
)
# Hidden files, Office's lock files and macOS's resource forks.
CLUTTER = re.compile(r"(?:^|/)(?:\.|~\$|__MACOSX/)", re.IGNORECASE)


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
