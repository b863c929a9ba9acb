"""Who the speakers are, where only the names of files and folders can say."""

import posixpath
import re
from collections.abc import Sequence

from depool_ray.corpora.numbered_ids import find_numbered_ids
from depool_ray.corpora.numbers import fold_value
from depool_ray.errors import some
from depool_ray.grid.corpus_options import PERSON
from depool_ray.scaffold.draft import Draft, Sheet
from depool_ray.scaffold.folder import Folder

FEWEST_SPEAKERS = 5
# `p01` in `p01_task2` and `sub-01` in `sub-01_ses-1`; or else `ana` in `ana_2`.
NAME_STARTS = (re.compile(r"\D*\d+"), re.compile(r"[^\W_]+"))


def groupings(files: Sequence[str]) -> dict[str, list[str]]:
    """Return the ways in which paths could name speakers: a speaker for each file, by way.

    `files` are paths without their suffixes, or ids.
    """
    names = [posixpath.basename(file) for file in files]
    ways = {}
    # The shallowest level with many folders: below it, a person's folders may be tasks or days.
    for depth in range(1, max((file.count("/") for file in files), default=0) + 1):
        folders = ["/".join(posixpath.dirname(file).split("/")[:depth]) for file in files]
        if _groups_files(folders, files):
            ways["folder"] = folders
            break
    for start in NAME_STARTS:
        matches = [start.match(name) for name in names]
        starts = [match[0] for match in matches if match]
        if len(starts) == len(files) and _groups_files(starts, files):
            ways["name"] = starts
            break
    ways["file"] = names if len(set(names)) == len(set(files)) else list(files)
    return ways


def _groups_files(speakers: Sequence[str], files: Sequence[str]) -> bool:
    return FEWEST_SPEAKERS <= len(set(speakers)) < len(set(files))


def ask_about_numbered_ids(draft: Draft, sheet: Sheet, speaker: str, label: str | None) -> bool:
    """Ask whether ids such as S01_1 and S01_2 are one person. Returns whether there are such."""
    rows = [row for row in sheet.rows if row.get(speaker) and label and row.get(label)]
    numbered = find_numbered_ids({row[speaker]: fold_value(row[label or ""]) for row in rows})
    if numbered is None:
        return False
    ids = " and ".join(numbered.sets[0][:2])
    if numbered.pattern is None:
        draft.assumptions.append(f"ids such as {ids} may be one person: `check` says what to add.")
    else:
        draft.ask(
            "person",
            f"are ids such as {ids} one person? One person under two ids makes every score too "
            f'good. Write "{numbered.pattern}" if they are, or "{PERSON}" if each id is another '
            "person, with the quotes.",
        )
    return True


def ask_who_is_who(draft: Draft, folder: Folder, sheet: Sheet, ways: dict[str, list[str]]) -> None:
    """Write a table for each way of naming the speakers, and ask which one is right."""
    choices = []
    for way, speakers in ways.items():
        name = folder.free_name(f"speakers-by-{way}")
        table = sheet.with_column("speaker", speakers)
        draft.tables[name] = Sheet(["speaker", *table.titles[:-1]], table.rows).as_csv()
        people = list(dict.fromkeys(speakers))
        choices.append(f"{name} if the {len(people)} speakers are {some(people, 3)}")
    draft.ask(
        "path",
        "is each file another person? One person under two ids makes every score too good. "
        f"Write {'; or '.join(choices)}. Or else correct the speaker column of such a table, and "
        "write its name.",
    )
