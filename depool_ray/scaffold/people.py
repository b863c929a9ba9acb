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
NAME_STARTS = (r"\D*\d+", r"[^\W_]+")
ID = re.compile(r"[^\W\d]+-?\d+")
WHY_IT_MATTERS = "One person under two ids makes every score too good."


def find_people(draft: Draft, link: Link, label: str | None) -> tuple[Link, str]:
    """Name the column of people, or ask for it. Returns the table, and the likeliest column."""
    sheet, columns = link.sheet, _person_columns(link)
    if not columns and link.all_files:
        speakers = _speakers_in_paths(link, label)
        if len(set(speakers)) < len(speakers) or not speaker_columns(sheet):
            draft.doubts.append(
                f"No column said who speaks, so its {len(set(speakers))} speakers are named after "
                f"the files: {some(dict.fromkeys(speakers), 3)}. {WHY_IT_MATTERS}"
            )
            return replace(link, sheet=sheet.with_columns({"speaker": speakers})), "speaker"
    facts = [t for t in sheet.titled(names.FIXED_FACT_TITLE) if sheet.varies(t, columns[:1])]
    if len(columns) == 1 and not facts:
        draft.name_column("speaker", columns[0])
        _ask_about_numbered_ids(draft, sheet, columns[0], label)
        return link, columns[0]
    if len(columns) == 1:  # each site may count from 1
        both = f"{facts[0]} and {columns[0]}"
        pairs = zip(sheet.cells(facts[0]), sheet.cells(columns[0]), strict=True)
        sheet = sheet.with_columns({both: [own and f"{fact}/{own}" for fact, own in pairs]})
        link, columns = replace(link, sheet=sheet), [*columns, both]
    columns = columns or speaker_columns(sheet) or list(sheet.columns)
    choices = {title: f"if there are {len(sheet.distinct(title))} people" for title in columns}
    text = f"Which column says who speaks? {WHY_IT_MATTERS}"
    if facts:
        text += f" The same {columns[0]} has more than one {facts[0]}."
    return link, draft.ask_for_column("speaker", text, choices) or columns[0]


def _ask_about_numbered_ids(draft: Draft, sheet: Sheet, speaker: str, label: str | None) -> None:
    """Ask whether ids such as S01_1 and S01_2 are one person."""
    pairs = zip(sheet.cells(speaker), sheet.cells(label or speaker), strict=True)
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


def _person_columns(link: Link) -> list[str]:
    """Return a column for each number of people that the table may hold, the fewest first."""
    sheet = link.sheet
    lists_files = link.holds_paths or bool({*link.columns[:1]} & {*sheet.titled(names.FILE_TITLE)})
    ids = speaker_columns(sheet) + ([] if lists_files else link.columns[:1])
    # Two people may share a name. One that mostly repeats may be all that tells people apart.
    rare = [t for t in sheet.titled(names.NAME_TITLE) if len(sheet.distinct(t)) > 0.75 * len(sheet)]
    ids = [title for title in ids if title not in rare] or ids
    if lists_files:  # there, an id that is new in every row may number the files
        bare = sheet.titled(names.BARE_ID_TITLE)
        ids = [t for t in ids if t not in bare or len(sheet.distinct(t)) < len(sheet)]
    for own in (ids or link.columns)[:1]:
        if joining := [title for title in sheet.columns if _joins(sheet, title, own)]:
            ids += [own, *joining]
    by_count = {len(sheet.distinct(title)): title for title in reversed(ids)}
    return [by_count[count] for count in sorted(by_count)]


def _joins(sheet: Sheet, title: str, ids: str) -> bool:
    """Whether a column such as `chart_no` puts the ids into many sets, as people would."""
    values = sheet.distinct(title)
    may_hold_ids = names.has_word(title, names.NUMBERED) or all(map(ID.fullmatch, values))
    if not may_hold_ids or names.names_a_circumstance(title) or names.mentions_an_outcome(title):
        return False
    pairs = zip(sheet.cells(ids), sheet.cells(title), strict=True)
    is_fewer = FEWEST_SPEAKERS <= len(values) < len({own for own, cell in pairs if cell})
    return is_fewer and not sheet.varies(title, [ids])


def _speakers_in_paths(link: Link, label: str | None) -> list[str]:
    """Name each row's speaker by a folder, the start of the file's name, or else the whole path."""
    rows = zip(link.files, link.sheet.cells(link.columns[0]), strict=True)
    paths = [path_stem(files[0] if files else cell) for files, cell in rows]
    readings = list(map(list, zip(*(path.split("/")[:-1] for path in paths), strict=False)))
    for start in NAME_STARTS:
        matches = [re.match(start, posixpath.basename(path)) for path in paths]
        readings.append([match[0] if match else "" for match in matches])
    readings = [own for own in readings if len(set(own)) >= FEWEST_SPEAKERS and all(own)] or [paths]
    labels = link.sheet.cells(label) if label else [""] * len(paths)
    for speakers in readings:  # best is one that joins rows, and gives nobody two labels
        if len(set(zip(speakers, labels, strict=True))) == len(set(speakers)) < len(paths):
            return speakers
    with_class = list(map(posixpath.join, labels, readings[0]))
    is_counted_anew = len(set(with_class)) > len(set(readings[0]))  # each class from 1
    if label and is_counted_anew and not holds_scores(link.sheet, label):
        return with_class
    return readings[0]


def find_visits(draft: Draft, link: Link, speaker: str, label: str) -> None:
    """Name the column of visits, or ask for it, if a speaker's label changes from row to row."""
    sheet = link.sheet
    if "columns.speaker" in draft.questions or not sheet.varies(label, [speaker]):
        return
    fitting = [t for t in sheet.columns if t != label and not sheet.varies(label, [speaker, t])]
    visits = [title for title in sheet.titled(names.VISIT_TITLE) if title in fitting]
    visit = next((title for title in visits if title in link.columns), next(iter(visits), None))
    if visit is None:
        text = (
            f"The same {speaker} has more than one {label}. Which column tells their visits apart? "
            "If they are two people, add a column that tells them apart, and run `init` again."
        )
        draft.ask_for_column("visit", text, dict.fromkeys(fitting, ""))
    elif link.repeats:
        text = f"The names of the recordings do not give their {visit}. At which were they made?"
        draft.ask(Question(f"keep.{visit}", text, dict.fromkeys(sheet.distinct(visit), "")))
        draft.columns[visit] = "chooses the rows"
    else:
        draft.name_column("visit", visit)
        draft.assume(f"each {visit} of a speaker is a visit with its own label.")
