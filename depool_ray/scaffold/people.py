"""Who is who. Where the files allow more than one reading, the user is asked."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.grid.corpus_options import PERSON
from depool_ray.importers.outcomes import names_a_circumstance, names_an_outcome
from depool_ray.importers.people import MOST_BY_CHANCE, find_numbered_ids
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.labels import holds_scores, label_columns
from depool_ray.scaffold.links import (
    BARE_ID_TITLE,
    FILE_TITLE,
    NAME_TITLE,
    NUMBERED,
    PERSON_TITLE,
    Link,
    id_key,
    speaker_columns,
)
from depool_ray.scaffold.sheets import Sheet

FEWEST_SPEAKERS = 5
# `p01` in `p01_task2` and `sub-01` in `sub-01_ses-1`; or else `ana` in `ana_2`.
NAME_STARTS = (re.compile(r"\D*\d+"), re.compile(r"[^\W_]+"))
NAME_COLUMNS = {"name": "name_start", "folder": "folder"}
VISIT_TITLE = re.compile(
    rf"(?:visit|session|ses|week|month|day|wave|timepoint|time|phase|assessment)(?:{NUMBERED})?|"
    r"date|(?:redcap)?event(?:name)?"
)
# One person has one of each, so an id that has two may be two people's.
FIXED_FACT = re.compile(
    r"(?:site|centre|center|clinic|hospital|school|cohort|study|corpus|dataset|country|city|group|"
    rf"arm)(?:name|{NUMBERED})?|sex|gender|redcapdataaccessgroup"
)
ID_ENDING = re.compile(rf"(?:[\W_](?i:{NUMBERED})|I[Dd])$")
PERHAPS_SPEAKER = "perhaps the speaker"
WHY_IT_MATTERS = "One person under two ids makes every score too good."


def set_speaker(draft: Draft, folder: Folder, link: Link) -> tuple[Link, str | None]:
    """Name the column of people, or ask for it and give None. The table may gain columns."""
    label = next(iter(label_columns(link.sheet)), None)
    readings = _person_columns(link, label)
    if len(readings) != 1:
        return _ask_for_column(draft, link, readings), None
    (speaker,) = readings
    facts = _facts_that_differ(link.sheet, speaker, label)
    if facts:
        return _ask_about_repeated_ids(draft, folder, link, speaker, facts), None
    draft.name_column("speaker", speaker)
    if not ask_about_numbered_ids(draft, link.sheet, speaker, label):
        count = len(link.sheet.distinct(speaker))
        draft.assumptions.append(f"the {count} values of {speaker} are different people.")
    return link, speaker


def _person_columns(link: Link, label: str | None) -> list[str]:
    """Return a column for each way of dividing the rows into people that fits the table."""
    sheet = link.sheet
    titles = speaker_columns(sheet)
    lists_files = link.holds_paths or bool(set(link.columns[:1]) & set(sheet.titled(FILE_TITLE)))
    if not lists_files:
        titles = list(dict.fromkeys([*titles, *link.columns[:1]]))
    names = [title for title in titles if NAME_TITLE.fullmatch(fold_title(title))]
    people = [title for title in titles if PERSON_TITLE.fullmatch(fold_title(title))]
    if len(titles) > len(names):
        # Two people may share a name. One that mostly repeats may be all that tells people apart.
        titles = [t for t in titles if t not in names or (_mostly_repeats(sheet, t) and not people)]
    # Beside people who have several rows each, an id that is new in every row numbers the rows.
    if any(_mostly_repeats(sheet, title) for title in people):
        titles = [t for t in titles if t in people or len(sheet.distinct(t)) < len(sheet.rows)]
    is_bare = len(titles) == 1 and bool(BARE_ID_TITLE.fullmatch(fold_title(titles[0])))
    if lists_files and not names and is_bare and len(sheet.distinct(titles[0])) == len(sheet.rows):
        titles = []
    if titles:
        spare = [title for title in sheet.titles if title not in [*titles, *names, label]]
        titles += [
            t for t in spare if _may_join_ids(sheet, t, titles[0], None if people else label)
        ]

    by_division: dict[tuple[int, ...], str] = {}
    for title in sorted(titles, key=lambda title: -len(sheet.values(title))):
        first_row: dict[str, int] = {}
        cells = enumerate(sheet.cells(title))
        division = tuple(first_row.setdefault(cell, row) if cell else row for row, cell in cells)
        by_division.setdefault(division, title)
    return list(by_division.values())


def _mostly_repeats(sheet: Sheet, title: str) -> bool:
    counts = Counter(sheet.values(title))
    return sum(count for count in counts.values() if count > 1) > counts.total() / 2


def _may_join_ids(sheet: Sheet, title: str, ids: str, label: str | None) -> bool:
    """Whether a column puts some of the ids together, and may do so because they are one person.

    Its title says that it holds ids, or the ids that it joins agree in their label beyond chance.
    """
    subject = ID_ENDING.sub("", title)
    if subject == title and label is None:
        return False
    if names_a_circumstance(subject) or names_an_outcome(title):
        return False
    if VISIT_TITLE.fullmatch(fold_title(title)) or title in sheet.measures:
        return False
    groups = len(sheet.distinct(title))
    pairs = zip(sheet.cells(ids), sheet.cells(title), strict=True)
    joins = len({own for own, cell in pairs if cell}) - groups
    if groups < FEWEST_SPEAKERS or joins <= 0 or sheet.varies(title, [ids]):
        return False
    if subject != title or label is None:
        return True
    if sheet.varies(label, [title]) or title in label_columns(sheet):
        return False
    labels = Counter(map(fold_value, sheet.values(label)))
    agreement = sum((count / labels.total()) ** 2 for count in labels.values())
    return agreement**joins < MOST_BY_CHANCE


def _ask_for_column(draft: Draft, link: Link, readings: list[str]) -> Link:
    """Ask which column names the people. If none may, add those that the files' names suggest."""
    sheet = link.sheet
    choices = [f"{title} if there are {len(sheet.distinct(title))} people" for title in readings]
    if not readings and link.columns:
        choices.append(f"{link.columns[0]} if each file is another person")
        files = [own[0] if own else "" for own in link.files]
        for way, speakers in groupings([path_stem(file) for file in files if file]).items():
            if way in NAME_COLUMNS:
                title, named = NAME_COLUMNS[way], iter(speakers)
                cells = [next(named) if file else f"row {n}" for n, file in enumerate(files, 2)]
                sheet = sheet.with_columns({title: cells})
                draft.columns[title] = PERHAPS_SPEAKER
                people = list(dict.fromkeys(speakers))
                choices.append(f"{title} if the {len(people)} people are {some(people, 3)}")
    draft.ask(
        "columns.speaker",
        f"which column says who speaks? {WHY_IT_MATTERS} "
        f"Write {'; or '.join(choices) or 'its title'}. "
        f"The table has: {some(link.sheet.titles, 20)}.",
    )
    draft.columns |= dict.fromkeys(readings, PERHAPS_SPEAKER)
    return replace(link, sheet=sheet)


def _facts_that_differ(sheet: Sheet, speaker: str, label: str | None) -> list[str]:
    """Return the columns in which one id has two values, and one person would not."""
    facts = [title for title in sheet.titled(FIXED_FACT) if sheet.varies(title, [speaker])]
    if label is None or holds_scores(sheet, label):
        return facts
    if sheet.varies(label, [speaker, *sheet.titled(VISIT_TITLE), *facts]):
        facts.append(label)
    return facts


def _ask_about_repeated_ids(
    draft: Draft, folder: Folder, link: Link, speaker: str, facts: list[str]
) -> Link:
    """Each group counts from 1, or else one person was recorded in several."""
    draft.ask(
        "columns.speaker",
        f"the same {speaker} has more than one {' or '.join(facts)}. Write class_and_id if those "
        f"are different people. If they are one person, write {speaker} and, if their label "
        "changes, add `visit: COLUMN` below it.",
    )
    draft.columns |= dict.fromkeys([speaker, "class_and_id"], PERHAPS_SPEAKER)
    sheet = link.sheet
    columns = []
    for title in facts:  # a fact may be given in only one of a person's rows
        given = {
            own: cell for own, cell in zip(*map(sheet.cells, (speaker, title)), strict=True) if cell
        }
        pairs = zip(sheet.cells(speaker), sheet.cells(title), strict=True)
        columns.append([cell or given.get(own, "") for own, cell in pairs])
    people = ["/".join(cells) for cells in zip(*columns, sheet.cells(speaker), strict=True)]
    link = replace(link, sheet=sheet.with_columns({"class_and_id": people}))
    if not link.shares_recordings:
        return link
    owners: dict[str, set[str]] = {}
    for person, files in zip(people, link.files, strict=True):
        for file in files:
            owners.setdefault(file, set()).add(id_key(person))
    shared = {file for file in owners if len(owners[file]) > 1}
    folder.pass_over(
        shared, f"the id has more than one {facts[0]}, and the path does not say which"
    )
    return link.only(owners.keys() - shared)


def set_visit(draft: Draft, link: Link, speaker: str, label: str) -> None:
    """Name the column of visits, if a speaker's label changes from row to row."""
    sheet = link.sheet
    if not sheet.varies(label, [speaker]):
        return
    visits = [t for t in sheet.titled(VISIT_TITLE) if not sheet.varies(label, [speaker, t])]
    if not visits:
        others = [title for title in sheet.titles if title not in (speaker, label)]
        draft.ask(
            "columns.visit",
            f"a speaker's {label} differs between rows. Which column tells their visits apart? The "
            f"table has: {some(others, 20) or 'no other'}.",
        )
        return
    visit = next((title for title in visits if title in link.columns), visits[0])
    if link.shares_recordings:
        draft.ask(
            f"keep.{visit}",
            f"the names of the recordings do not give their {visit}. At which one were they made? "
            f"The table has: {some(sheet.distinct(visit), 20)}.",
        )
    else:
        draft.name_column("visit", visit)
        draft.assumptions.append(f"each {visit} of a speaker is a visit with its own label.")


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
        draft.ask(
            "same",
            f"are ids such as {ids} one person? {WHY_IT_MATTERS} "
            "List each person's ids, as in [[a1, a2], [b1, b2]], or write [] if they are not.",
        )
    else:
        draft.ask(
            "person",
            f"are ids such as {ids} one person? {WHY_IT_MATTERS} "
            f'Write "{numbered.pattern}" if they are, or "{PERSON}" if each id is another '
            "person, with the quotes.",
        )
    return True


def ask_who_is_who(draft: Draft, folder: Folder, sheet: Sheet, ways: dict[str, list[str]]) -> None:
    """Write a table for each way of naming the speakers, and ask which one is right."""
    choices = []
    for way, speakers in ways.items():
        name = folder.free_name(f"speakers-by-{way}")
        table = sheet.with_columns({"speaker": speakers})
        draft.tables[name] = Sheet(["speaker", *table.titles[:-1]], table.rows)
        people = list(dict.fromkeys(speakers))
        choices.append(f"{name} if the {len(people)} speakers are {some(people, 3)}")
    draft.ask(
        "path",
        f"is each file another person? {WHY_IT_MATTERS} Write {'; or '.join(choices)}. Or else "
        "correct the speaker column of such a table, and write its name.",
    )
