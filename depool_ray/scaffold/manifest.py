"""From a study's table to its corpus in the grid, one decision after another."""

from depool_ray.errors import BadInput, some
from depool_ray.importers.tables.values import parse_clock_time
from depool_ray.scaffold import names
from depool_ray.scaffold.columns import (
    ask_about_split,
    ask_for_outcomes,
    declare_class_folders,
    declare_kinds,
    offer_theme,
)
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.joins import contradictions
from depool_ray.scaffold.labels import ask_who_is_ill, choose_label
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.main_table import feature_table, text_columns
from depool_ray.scaffold.people import find_people, find_visits
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.sheets import Sheet, as_number
from depool_ray.scaffold.sources import set_sources

MAX_ROLES = 5


def draft_manifest(draft: Draft, folder: Folder, link: Link, sheets: list[Sheet]) -> None:
    """Fill the draft with all that the grid must say of a table and its files."""
    sheet = link.sheet
    folder.use(sheet.files, "tables")
    draft.layout = f"{len(link.recordings)} recordings"
    draft.layout += f", described by {some(sheet.files)}" if sheet.files else " in classes"

    roles = _role_columns(sheet)
    label = choose_label(draft, sheet, [*link.columns[:1], *roles])
    link, speaker = find_people(draft, link, label)
    sheet = link.sheet
    if label:
        ask_who_is_ill(draft, sheet, label)
        find_visits(draft, link, speaker, label)
        draft.doubts += contradictions(sheet, link.columns, label, sheets)

    _find_content(draft, folder, link, sheets)
    for title in roles:
        if sheet.varies(title, [speaker]):
            _ask_for_role(draft, sheet, title)
    set_sources(draft, folder, link, speaker)
    if draft.doubts:
        _ask_about_table(draft)

    rivals = declare_kinds(draft, sheet, speaker)
    offer_theme(draft, sheet, speaker, rivals)
    declare_class_folders(draft, link, speaker)
    if label:
        ask_for_outcomes(draft, sheet, label, rivals)
    ask_about_split(draft, folder, sheet, speaker)


def _ask_about_table(draft: Draft) -> None:
    """Have the user confirm what no option can settle."""
    path = draft.options["path"]
    text = f"Is the table {path} right? {' '.join(draft.doubts)}"
    if not isinstance(path, str):
        raise BadInput(text)
    draft.ask(Question("path", text, {path: "if it is, or once you have corrected it"}))


def _find_content(draft: Draft, folder: Folder, link: Link, sheets: list[Sheet]) -> None:
    """Note what the tables hold themselves: transcripts, times of turns, or features."""
    sheet = link.sheet
    for title in text_columns(sheet)[:1]:
        draft.name_column("text", title)
        draft.has_text = True
    for title in sheet.titled(names.EDGE_TITLE):
        values = sheet.distinct(title)
        if values and all(map(_is_time, values)):
            draft.columns[title] = "where the participant's speech starts or ends"
            draft.has_turns = True
    if folder.audio or (link.holds_paths and link.recordings):
        return

    table = feature_table(link, sheets)
    if table:
        draft.features = folder.from_grid(table.file)
        folder.use([table.file], "features")
        for title in table.measures:
            draft.columns.setdefault(title, "features")
    # A list of recordings with nothing else to go on is taken to mean audio that lies elsewhere.
    draft.has_audio = link.holds_paths and not (table or draft.has_text)
    if not draft.has_audio:
        held = "features" if table else "transcripts"
        draft.layout = f"{held} and no audio, described by {some(sheet.files)}"


def _is_time(cell: str) -> bool:
    return as_number(cell) is not None or parse_clock_time(cell) is not None


def _role_columns(sheet: Sheet) -> list[str]:
    """Return the columns that say of each row whether the interviewer or the participant speaks."""
    titles = []
    for title in sheet.titles:
        values = sheet.distinct(title)
        if len(values) <= MAX_ROLES and 0 < sum(map(names.is_interviewer, values)) < len(values):
            titles.append(title)
    return titles


def _ask_for_role(draft: Draft, sheet: Sheet, title: str) -> None:
    roles = sheet.distinct(title)
    text = f"Which rows are the participant's, by their {title}?"
    choices, proposal = dict.fromkeys(roles, ""), names.participant_among(roles)
    draft.ask(Question(f"keep.{title}", text, choices, proposal, takes_a_list=True))
    draft.columns[title] = "chooses the rows"
