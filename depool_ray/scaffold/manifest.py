"""From a study's folder to its corpus in the grid, one decision after another."""

from dataclasses import replace

from depool_ray.grid.corpus_options import channel_named
from depool_ray.importers.files import read_text
from depool_ray.importers.manifest.paths import folder_columns
from depool_ray.importers.tables.values import parse_clock_time
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold import columns, names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import suffix_of
from depool_ray.scaffold.joins import doubt_unused, is_about, with_other_tables
from depool_ray.scaffold.kaldi import table_of_kaldi
from depool_ray.scaffold.labels import MAX_CLASSES, ask_who_is_ill, choose_label
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.main_table import find_main_table
from depool_ray.scaffold.people import find_people, find_visits
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.sheets import Sheet, are_numbers, read_sheets
from depool_ray.scaffold.sources import set_sources
from depool_ray.scaffold.tracks import listen
from depool_ray.scaffold.turns import Kind, files_beside, set_turns

MAX_ROLES = 5
FEWEST_FEATURES = 3


def draft_manifest(draft: Draft) -> bool:
    """Fill the draft with all that the grid must say of a table. Says whether one was found."""
    folder, sheets = draft.folder, read_sheets(draft.folder)
    kaldi = table_of_kaldi(draft)
    link = with_other_tables(draft, kaldi, sheets) if kaldi else find_main_table(draft, sheets)
    if link is None:
        return False
    folder.use(link.sheet.files, "tables")

    label = choose_label(draft, link.sheet)
    link, speaker = find_people(draft, link, label)
    if label:
        ask_who_is_ill(draft, link.sheet, label)
        find_visits(draft, link, speaker, label)
    _find_content(draft, link.sheet, speaker)
    if not link.all_files:
        _find_features(draft, link, sheets)

    kinds = files_beside(folder, link, len(link.sheet.distinct(speaker)))
    link = _with_transcripts(draft, _with_folders_of_texts(link, kinds), kinds)
    link = set_sources(draft, link, speaker)
    set_turns(draft, link.sheet, kinds)
    if link.all_files and draft.has_audio:
        folder.use(link.all_files, "recordings")
        sides = [side for t in link.sheet.titled("channel") for side in link.sheet.distinct(t)]
        if not sides or None in map(channel_named, sides):
            listen(draft, link.all_files)
    elif not link.all_files:
        # A table with nothing else to go on is taken to mean audio that lies elsewhere.
        draft.has_audio = not (draft.features or draft.has_text)
        if draft.has_audio and not link.holds_paths:
            text = 'Where are the recordings? Give a pattern, such as "../wav/{speaker}.wav".'
            draft.ask(Question("audio", text, also_takes=".+"))
    doubt_unused(draft, link, sheets)
    if draft.doubts:
        path = draft.options["path"]
        text = f"Is the table {path} right? {' '.join(dict.fromkeys(draft.doubts))}"
        draft.ask(Question("path", text, {path: "if it is, or once you have corrected it"}))

    rivals = columns.declare_kinds(draft, link.sheet, speaker)
    columns.declare_classes_in_paths(draft, link)
    if label:
        columns.ask_for_outcomes(draft, link.sheet, label, rivals)
    columns.ask_about_split(draft, link.sheet, speaker)
    return True


def _find_content(draft: Draft, sheet: Sheet, speaker: str) -> None:
    """Note what the table holds itself: transcripts, the times of turns, and whose each turn is."""
    for title in sheet.titled(names.TEXT_TITLE):
        values = sheet.distinct(title)
        if len(values) > 1 and suffix_of(values[0]) not in TURN_SUFFIXES and not draft.has_text:
            draft.name_column("text", title)
            draft.has_text = True
    for title in sheet.titled(names.EDGE_TITLE):
        values = sheet.distinct(title)
        if values and are_numbers([one for one in values if parse_clock_time(one) is None]):
            draft.columns[title] = "where the participant's speech starts or ends"
            draft.has_turns = True
    for title in sheet.columns:
        roles = sheet.distinct(title)
        staff = sum(map(names.is_interviewer, roles[:MAX_ROLES]))
        if 0 < staff < len(roles) <= MAX_ROLES and sheet.varies(title, [speaker]):
            text = f"Which rows are the participant's, by their {title}?"
            choices, proposal = dict.fromkeys(roles, ""), names.participant_among(roles)
            draft.ask(Question(f"keep.{title}", text, choices, proposal, takes_a_list=True))
            draft.columns[title] = "chooses the rows"


def _find_features(draft: Draft, link: Link, sheets: list[Sheet]) -> None:
    """Make a backbone of the table about these people that has the most measures of speech."""
    tables = [one for one in sheets if one.files[0] in link.sheet.files or is_about(link, one)]
    table = max(tables, key=lambda table: len(table.measures), default=None)
    if table and len(table.measures) >= FEWEST_FEATURES:
        draft.features = draft.folder.from_grid(table.files[0])
        draft.folder.use(table.files, "features")
        draft.columns = dict.fromkeys(table.measures, "features") | draft.columns


def _with_folders_of_texts(link: Link, kinds: list[Kind]) -> Link:
    """Without recordings, only the transcripts' folders may tell the sites apart."""
    texts = next((kind.link for kind in kinds if kind.link), None)
    if link.all_files or texts is None:
        return link
    for title, folders in folder_columns(texts.all_files).items():
        if len(set(folders)) <= MAX_CLASSES:  # more are one for each person
            folder_of = dict(zip(texts.all_files, folders, strict=True))
            cells = ["; ".join(sorted({folder_of[file] for file in own})) for own in texts.files]
            link = replace(link, sheet=link.sheet.with_columns({title: cells}))
    return link


def _with_transcripts(draft: Draft, link: Link, kinds: list[Kind]) -> Link:
    """Put the words of plain transcripts into the table, unless others say whose words they are."""
    prose = next((kind.link for kind in kinds if kind.is_prose and not kind.has_times), None)
    if not prose or prose.alternatives or draft.has_text or any(k.needs_a_voice for k in kinds):
        return link
    texts = []
    seen: set[tuple[str, ...]] = set()
    visits = map(link.sheet.cells, link.sheet.titled(names.VISIT_TITLE))
    for files, *visit in zip(prose.files, *visits, strict=True):
        new = [file for file in files if (file, *visit) not in seen]
        seen.update((file, *visit) for file in new)
        words = [word for file in new for word in read_text(draft.folder.location / file).split()]
        texts.append(" ".join(words))
    draft.folder.use(prose.all_files, "transcripts")
    draft.has_text = True
    draft.assume(f"files such as {prose.all_files[0]} hold only the participant's words.")
    return replace(link, sheet=link.sheet.with_columns({"text": texts}))
