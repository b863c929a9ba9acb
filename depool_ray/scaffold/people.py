"""Who is who, and which rows are visits. Where the files allow two readings, the user is asked."""

import posixpath
import re
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.grid.corpus_options import PERSON
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import path_stem
from depool_ray.scaffold.labels import holds_scores
from depool_ray.scaffold.links import Link, speaker_columns
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.sheets import Sheet
from depool_ray.study.ids import find_numbered_ids

FEWEST_SPEAKERS = 5
# `p01` in `p01_task2` and `sub-01` in `sub-01_ses-1`; or else `ana` in `ana_2`.
NAME_STARTS = (re.compile(r"\D*\d+"), re.compile(r"[^\W_]+"))
# One person has one of each, so an id that has two may be two people's.
FIXED_FACT_TITLE = (
    r"(?:site|centre|center|clinic|hospital|school|cohort|study|corpus|dataset|country|city|group|"
    rf"arm)(?:name|{names.NUMBERED})?|sex|gender|redcapdataaccessgroup"
)
WHY_IT_MATTERS = "One person under two ids makes every score too good."


def find_people(draft: Draft, link: Link, label: str | None) -> tuple[Link, str]:
    """Name the column of people, or ask for it. Returns the table, and the likeliest column."""
    sheet = link.sheet
    columns = _person_columns(link, label)
    is_sure = len(columns) == 1
    if not columns and link.columns:
        speakers = _speakers_in_paths(link, label)
        columns = speaker_columns(sheet)[:1]
        if not columns or len(set(speakers)) < len(speakers):
            draft.doubts.append(
                f"No column said who speaks, so its {len(set(speakers))} speakers are named after "
                f"the files: {some(dict.fromkeys(speakers), 3)}. {WHY_IT_MATTERS}"
            )
            return replace(link, sheet=sheet.with_columns({"speaker": speakers})), "speaker"

    speaker = (columns or sheet.titles)[0]
    facts = _facts_that_differ(sheet, speaker, label)
    if facts or not is_sure:
        text = f"Which column says who speaks? {WHY_IT_MATTERS}"
        if facts:
            text += (
                f" The same {speaker} has more than one {' or '.join(facts)}. If those are two "
                "people, give the table a column that tells them apart, and run `init` again."
            )
        choices = {title: f"if there are {len(sheet.distinct(title))} people" for title in columns}
        proposal = speaker if columns and not facts else None
        answer = draft.ask(
            Question("columns.speaker", text, choices, proposal, others=sheet.titles)
        )
        if not isinstance(answer, str):
            return link, speaker
        speaker = answer
    draft.name_column("speaker", speaker)
    _ask_about_numbered_ids(draft, sheet, speaker, label)
    return link, speaker


def _person_columns(link: Link, label: str | None) -> list[str]:
    """Return a column for each way of dividing the rows into people, the fewest people first."""
    sheet = link.sheet
    ids = speaker_columns(sheet)
    lists_files = link.holds_paths or bool({*link.columns[:1]} & {*sheet.titled(names.FILE_TITLE)})
    if not lists_files:
        ids = list(dict.fromkeys([*ids, *link.columns[:1]]))
    # Two people may share a name. One that mostly repeats may be all that tells people apart.
    named = [title for title in ids if title in sheet.titled(names.NAME_TITLE)]
    if len(named) < len(ids):
        ids = [t for t in ids if t not in named or len(sheet.distinct(t)) < 0.75 * len(sheet.rows)]
    people = [title for title in ids if title in sheet.titled(names.PERSON_TITLE)]
    if lists_files and not named:  # there, an id that is new in every row may number the files
        bare = sheet.titled(names.BARE_ID_TITLE)
        ids = [t for t in ids if t not in bare or len(sheet.distinct(t)) < len(sheet.rows)]
    for own in (ids or link.columns)[:1]:
        others = [title for title in sheet.titles if title not in (*ids, own, label)]
        joining = [t for t in others if _may_join(sheet, t, own, None if people else label)]
        ids = [*(ids or [own]), *joining] if joining else ids

    by_division: dict[tuple[int, ...], str] = {}
    for title in sorted(ids, key=lambda title: -len(sheet.values(title))):
        first_row: dict[str, int] = {}
        cells = enumerate(sheet.cells(title))
        division = tuple(first_row.setdefault(cell, row) if cell else row for row, cell in cells)
        by_division.setdefault(division, title)
    return sorted(by_division.values(), key=lambda title: len(sheet.distinct(title)))


def _may_join(sheet: Sheet, title: str, ids: str, label: str | None) -> bool:
    """Whether a column puts some of the ids together, and may do so because they are one person.

    Its title says that it holds ids, or the ids that it joins are many and agree in their label.
    """
    if names.names_a_circumstance(title) or names.mentions_an_outcome(title):
        return False
    if title in sheet.titled(names.VISIT_TITLE) or title in sheet.measures:
        return False
    groups = len(sheet.distinct(title))
    pairs = zip(sheet.cells(ids), sheet.cells(title), strict=True)
    joins = len({own for own, cell in pairs if cell}) - groups
    if groups < FEWEST_SPEAKERS or joins <= 0 or sheet.varies(title, [ids]):
        return False
    is_one_label = label is not None and not sheet.varies(label, [title])
    return names.has_word(title, names.NUMBERED) or (is_one_label and joins >= FEWEST_SPEAKERS)


def _speakers_in_paths(link: Link, label: str | None) -> list[str]:
    """Name each row's speaker by a folder, the start of the file's name, or else the whole path.

    The reading with the fewest people is taken, since that one is least likely to leak.
    """
    rows = zip(link.files, link.sheet.cells(link.columns[0]), strict=True)
    paths = [path_stem(files[0] if files else cell) for files, cell in rows]
    readings = []
    for depth in range(1, max(path.count("/") for path in paths) + 1):
        readings.append(["/".join(path.split("/")[:depth]) for path in paths])
    for start in NAME_STARTS:
        matches = [start.match(posixpath.basename(path)) for path in paths]
        readings.append([match[0] if match else "" for match in matches])
    readings = [own for own in readings if len(set(own)) >= FEWEST_SPEAKERS and all(own)]
    speakers = min([*readings, paths], key=lambda own: len(set(own)))
    if label and not holds_scores(link.sheet, label):
        with_class = list(map(posixpath.join, link.sheet.cells(label), speakers))
        if len(set(with_class)) > len(set(speakers)):  # as when each class counts from 1
            return with_class
    return speakers


def _facts_that_differ(sheet: Sheet, speaker: str, label: str | None) -> list[str]:
    """Return the columns in which one id has two values, and one person would not."""
    facts = [title for title in sheet.titled(FIXED_FACT_TITLE) if sheet.varies(title, [speaker])]
    if label is None or holds_scores(sheet, label):
        return facts
    if sheet.varies(label, [speaker, *sheet.titled(names.VISIT_TITLE), *facts]):
        facts.append(label)
    return facts


def _ask_about_numbered_ids(draft: Draft, sheet: Sheet, speaker: str, label: str | None) -> None:
    """Ask whether ids such as S01_1 and S01_2 are one person."""
    pairs = zip(sheet.cells(speaker), sheet.cells(label or ""), strict=True)
    numbered = find_numbered_ids({name: fold_value(own) for name, own in pairs if name and own})
    if numbered is None:
        draft.assume(f"each of the {len(sheet.distinct(speaker))} ids is another person.")
        return
    text = f"Are ids such as {' and '.join(numbered.sets[0][:2])} one person? {WHY_IT_MATTERS}"
    if numbered.pattern:
        choices = {numbered.pattern: "if they are", PERSON: "if each id is another person"}
        draft.ask(Question("person", text, choices, numbered.pattern))
    else:
        text += " If they are not, answer []."
        draft.ask(Question("same", text, proposal=list(numbered.sets), takes_a_list=True))


def find_visits(draft: Draft, link: Link, speaker: str, label: str) -> None:
    """Name the column of visits, or ask for it, if a speaker's label changes from row to row."""
    sheet = link.sheet
    if "columns.speaker" in draft.questions or not sheet.varies(label, [speaker]):
        return
    fitting = [t for t in sheet.titles if t != label and not sheet.varies(label, [speaker, t])]
    visits = [title for title in sheet.titled(names.VISIT_TITLE) if title in fitting]
    visit = next((title for title in visits if title in link.columns), next(iter(visits), None))
    if visit is None:
        text = f"A speaker's {label} differs between rows. Which column tells their visits apart?"
        answer = draft.ask(Question("columns.visit", text, dict.fromkeys(fitting, "")))
        if isinstance(answer, str):
            draft.columns[answer] = "the visit"
    elif link.shares_recordings:
        text = f"The names of the recordings do not give their {visit}. At which were they made?"
        draft.ask(Question(f"keep.{visit}", text, dict.fromkeys(sheet.distinct(visit), "")))
        draft.columns[visit] = "chooses the rows"
    else:
        draft.name_column("visit", visit)
        draft.assume(f"each {visit} of a speaker is a visit with its own label.")
