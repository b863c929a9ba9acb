"""Recognise a clinical corpus by the names of its files."""

import re
from collections.abc import Iterable

from depool_ray.corpora.listing import list_files
from depool_ray.store.location import Location

TABLE_SUFFIX = r"\.(?:csv|tsv|xlsx)"
# A format is recognised when each of its patterns fits the end of some file's path.
SIGNS = {
    "e-daic": [
        rf"(?:train|dev|test)_split{TABLE_SUFFIX}",
        rf"\d+_(?:transcript{TABLE_SUFFIX}|audio\.wav|p\.tar\.gz)",
    ],
    "daic-woz": [rf"(?:(?:train|dev)_split_depression_avec2017|full_test_split){TABLE_SUFFIX}"],
    "modma": [rf"subjects_information_audio_lanzhou_2015{TABLE_SUFFIX}"],
    "androids": [r"(?:reading|interview).?task/.*\d+_[pc][mf](?:\d+|x+)_[\dx](?:_\d+)?\.wav"],
    "eatd": [r"[tv]_\d+/new_label\.txt"],
}


def clinical_format(folder: Location) -> str | None:
    """The name of the clinical format that `folder` holds at any depth, or None."""
    names = list_files(folder, recursive=True)
    return format_of_paths(f"/{folder.name}/{name}" for name in names)


def format_of_paths(paths: Iterable[str]) -> str | None:
    """The name of the clinical format that has files with these paths, or None."""
    lines = "\n".join(paths)
    for format, signs in SIGNS.items():
        if all(re.search(f"/{sign}$", lines, re.IGNORECASE | re.MULTILINE) for sign in signs):
            return format
    return None


def format_advice(format: str) -> str:
    """The sentence that names the format which a folder looks like."""
    return f"It looks like {format}: write `format: {format}`."
