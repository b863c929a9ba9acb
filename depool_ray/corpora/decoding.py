"""From a file to its bytes or its text, within a stated size."""

import codecs
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import chardet

from depool_ray.errors import BadInput
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

MAX_FILE_BYTES = 100_000_000
DETECTED = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
FAMILIAR_NAMES = {"cp1252": "Windows-1252", "gb18030": "GBK"}


class EncodingNote(Problem):
    """A file is not in UTF-8. `merge_encoding_notes` makes one row of many."""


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
    content = read_bytes(location, limit)
    codec = codecs.lookup(encoding or _detect(content) or "utf-8").name
    name = FAMILIAR_NAMES.get(codec, codec.upper())
    try:
        text = content.decode(codec).removeprefix("\ufeff")
    except UnicodeError as error:
        raise BadInput(
            f"{location} is not {name} text. Save it as UTF-8, or name its encoding with the "
            "corpus option `encoding`."
        ) from error
    is_utf_8 = codec.startswith("utf-8") or text.encode(errors="replace") == content
    if problems is not None and not is_utf_8:
        action = "read as such; if letters look wrong, set the corpus option `encoding`"
        if encoding:
            action = "read as such, since `encoding` says so"
        what = f"the encoding is {name}, not UTF-8"
        problems.append(EncodingNote(location.name, what, action, ProblemKind.NOTE))
    return text


def _detect(content: bytes) -> str | None:
    """None where chardet sees no text, as in plain ASCII with many control characters."""
    return chardet.detect(content, max_bytes=len(content) + 1, include_encodings=DETECTED)[
        "encoding"
    ]


def merge_encoding_notes(problems: Iterable[Problem]) -> list[Problem]:
    """The same problems, with one row at the top for all the files in each encoding."""
    others = []
    # By identity: a file that serves many recordings gives the same note for each.
    files_of: dict[Problem, dict[int, str]] = defaultdict(dict)
    for problem in problems:
        if isinstance(problem, EncodingNote):
            note = Problem("", problem.what, problem.action, problem.kind)
            files_of[note][id(problem)] = problem.where
        else:
            others.append(problem)
    merged = []
    for note, files in files_of.items():
        where = next(iter(files.values()))
        if len(files) > 1:
            where += f" and {len(files) - 1} more"
        merged.append(replace(note, where=where))
    return merged + others
