"""Point a draft at each row's files: by patterns if those can find them, or else in a copy."""

import posixpath
from dataclasses import dataclass, replace

from depool_ray.errors import some
from depool_ray.grid.corpus_options import channel_named
from depool_ray.importers.files import read_text
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.links import Link, columns_of_paths
from depool_ray.scaffold.patterns import pattern_for
from depool_ray.scaffold.people import People, describe
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.sheets import Sheet
from depool_ray.scaffold.tracks import ask_for_channel, find_tracks
from depool_ray.scaffold.turns import (
    TurnFiles,
    choose_turn_files,
    files_beside,
    look_into,
    use_turn_files,
)

WHICH_FILES = (
    "Which files are the participant's? A person's recordings or turn files may be the sides of a "
    "conversation, or its mix, and an interviewer's speech can give the label away."
)
MAX_VERSIONS = 12


@dataclass(frozen=True)
class Version:
    """One reading of which files are the participant's."""

    link: Link
    turns: TurnFiles | None

    def describe(self) -> str:
        """Return when this reading is right."""
        recording = self.link.recordings[0]
        turn_file = self.turns and self.turns.of_recording.get(recording)
        return f"for such as {recording}" + (f" with {turn_file}" if turn_file else "")


def set_sources(draft: Draft, folder: Folder, link: Link, people: People) -> None:
    """Set `path`, the options that find each row's files, and whose speech in them is used."""
    links, question = _links_that_fit(draft, folder, link, people)
    recordings = list(dict.fromkeys(file for one in links for file in one.recordings))
    _show_an_example(draft, link.only(set(recordings)))
    column, kinds = _files_with_recordings(folder, link, recordings, len(set(people.of_rows)))
    turns = choose_turn_files(draft, folder, kinds)
    prose = next((kind for kind in kinds if kind.is_prose and not kind.has_times), None)
    if draft.has_text or any(kind.needs_a_voice for kind in turns):
        prose = None

    versions = []
    for one in links:
        fitting = [kind for kind in turns if kind.of_recording.keys() & set(one.recordings)]
        versions += [Version(one, kind) for kind in fitting or [None]]
    chosen = None
    if not (prose or people.ways):
        chosen = _name_own_tables(draft, folder, versions, people.column, column, question)
    chosen = chosen or _write_copies(draft, folder, versions, people, prose, question)

    if column:
        draft.columns[column] = "the turn files"
    if prose:
        draft.has_text = True
        draft.assume(f"files such as {prose.example} hold only the participant's words.")
        folder.use(prose.of_recording.values(), "transcripts")
    _find_the_participant(draft, folder, chosen)


def _links_that_fit(
    draft: Draft, folder: Folder, link: Link, people: People
) -> tuple[list[Link], str]:
    """Return each way of giving the rows their recordings, and the question among them."""
    if link.alternatives:
        others = [Link(link.sheet, [title], files) for title, files in link.alternatives.items()]
        titles = some([link.columns[0], *link.alternatives])
        return [link, *others], f"Which column gives the names of the recordings? {titles} all fit."
    if not folder.audio or (link.holds_paths and "keep" in draft.options):
        return [link], WHICH_FILES
    owners = []
    for person, files in zip(people.of_rows, link.files, strict=True):
        owners += [(person, file) for file in files]
    tracks = sorted(find_tracks(folder, owners), key=len, reverse=True)[:MAX_VERSIONS]
    return [link.only(files) for files in tracks], WHICH_FILES


def _show_an_example(draft: Draft, link: Link) -> None:
    rows = list(zip(link.sheet.rows, link.files, strict=True))
    if link.recordings and not link.holds_paths:
        row, files = next(pair for pair in rows if pair[1])
        name = " and ".join(f"{title} {row[title]}" for title in link.columns)
        draft.assume(f"the row with {name} has {some(files, 3)}, and so on.")
    without = [row.get(link.columns[0], "") for row, files in rows if link.columns and not files]
    if without:
        draft.assume(f"{len(without)} rows have no file here: {some(without, 3)}.")


def _files_with_recordings(
    folder: Folder, link: Link, recordings: list[str], speakers: int
) -> tuple[str | None, list[TurnFiles]]:
    """Return the table's column of turn files if it has one, and the kinds of such files."""
    if not recordings:
        return None, []
    if not folder.audio and not link.holds_paths:  # the ids were found in the names of transcripts
        return None, [look_into(folder, {file: file for file in recordings})]
    for title in columns_of_paths(link.sheet, TURN_SUFFIXES):
        named = {}
        for cell, files in zip(link.sheet.cells(title), link.files, strict=True):
            turn_file = folder.file_for(cell, posixpath.dirname(link.sheet.file))
            if turn_file and len(files) == 1:
                named[files[0]] = turn_file
        if named:
            return title, [look_into(folder, named)]
    return None, files_beside(folder, recordings, max(min(speakers, len(recordings)) / 2, 1))


def _name_own_tables(
    draft: Draft,
    folder: Folder,
    versions: list[Version],
    speaker: str | None,
    turns_column: str | None,
    question: str,
) -> list[Version] | None:
    """Name the user's own tables, if options can find each version's files. Returns those left."""
    sheet = versions[0].link.sheet
    if sheet.path is None or set(sheet.joined.values()) - {speaker}:
        return None
    options = [_options_for(folder, version, speaker, turns_column) for version in versions]
    first = options[0]
    if any(own.keys() != first.keys() or None in own.values() for own in options):
        return None
    in_doubt = [key for key in first if any(own[key] != first[key] for own in options)]
    if len(in_doubt) > 1:
        return None

    if isinstance(sheet.path, dict):
        draft.set("path", {label: folder.from_grid(file) for label, file in sheet.path.items()})
    else:
        draft.set("path", folder.from_grid(sheet.path))
    if sheet.joined:
        draft.set("tables", list(map(folder.from_grid, sheet.joined)))
    for title in versions[0].link.columns:
        draft.columns.setdefault(title, "finds the recordings")
    for key, value in first.items():
        if key in in_doubt:
            version_of = {str(own[key]): one for own, one in zip(options, versions, strict=True)}
            choices = {pattern: one.describe() for pattern, one in version_of.items()}
            answer = draft.ask(Question(key, question, choices))
            versions = [version_of[answer]] if isinstance(answer, str) else versions
        elif key.startswith("columns."):
            draft.name_column(key.removeprefix("columns."), str(value))
        else:
            draft.set(key, value)
    return versions


def _options_for(
    folder: Folder, version: Version, speaker: str | None, turns_column: str | None
) -> dict[str, str | None]:
    """Return the options that find a version's files. One that cannot be written is None."""
    link, options = version.link, dict[str, str | None]()
    if link.holds_paths:
        is_whole = not _lacks(folder, link)
        if is_whole and _are_as_written(link, link.columns[0], link.files):
            options["columns.audio"] = link.columns[0]
        else:
            options["audio"] = pattern_for(folder, link) if is_whole else None
    elif folder.audio:
        options["audio"] = pattern_for(folder, link)
    if version.turns is None:
        return options

    of_recording = version.turns.of_recording
    files = [[of_recording[file] for file in own if file in of_recording] for own in link.files]
    if turns_column:
        is_right = _are_as_written(link, turns_column, files)
        options["columns.turns"] = turns_column if is_right else None
    else:
        columns = [speaker] if link.holds_paths and speaker else link.columns
        options["turns"] = pattern_for(folder, Link(link.sheet, columns, files))
    return options


def _lacks(folder: Folder, link: Link) -> bool:
    """Whether a column of paths names files that are here, and that the link leaves out."""
    start, cells = posixpath.dirname(link.sheet.file), link.sheet.cells(link.columns[0])
    pairs = zip(cells, link.files, strict=True)
    return any(folder.file_for(cell, start) for cell, files in pairs if not files)


def _are_as_written(link: Link, title: str, files_of_rows: list[list[str]]) -> bool:
    """Whether a column's paths lead from the table to the file that each row was given."""
    start = posixpath.dirname(link.sheet.file)
    for cell, files in zip(link.sheet.cells(title), files_of_rows, strict=True):
        written = posixpath.normpath(posixpath.join(start, cell.replace("\\", "/")))
        if files and files[0].casefold() != written.casefold():
            return False
    return True


def _write_copies(
    draft: Draft,
    folder: Folder,
    versions: list[Version],
    people: People,
    prose: TurnFiles | None,
    question: str,
) -> list[Version]:
    """Give the draft a copy of the table, or one for each reading and a question among them."""
    copies: dict[str, tuple[Version, Sheet]] = {}
    choices = {}
    for way, speakers in people.ways.items() or [("", [])]:
        for number, version in enumerate(versions, 1):
            sheet = version.link.sheet
            stem, when = "recordings" if version.link.recordings else "labels", []
            if way:
                sheet = replace(sheet, titles=[t for t in sheet.titles if t != people.replaces])
                sheet = sheet.with_columns({"speaker": speakers})
                stem, when = f"speakers-by-{way}", [f"if {describe(speakers)}"]
            if len(versions) > 1:
                stem, when = f"{stem}-{number}", [*when, version.describe()]
            name = folder.free_name(stem)
            copies[name] = version, _row_per_recording(folder, sheet, version, prose)
            choices[name] = ", ".join(when)

    names = list(copies)
    if len(copies) > 1 or people.ways:
        text = f"{people.question} {question if len(versions) > 1 else ''}".strip()
        is_safe = len(versions) == 1 and not people.replaces  # the fewest people cannot leak
        answer = draft.ask(Question("path", text, choices, names[0] if is_safe else None))
        names = [answer] if isinstance(answer, str) else names
    else:
        draft.set("path", names[0])
    if versions[0].link.holds_paths:
        draft.columns.setdefault(versions[0].link.columns[0], "the audio")
    if people.replaces:
        draft.columns[people.replaces] = "part of the speaker"
    draft.tables |= {name: copies[name][1] for name in names}
    origin = some(versions[0].link.sheet.files) or "the paths of the recordings"
    draft.assume(f"{some(names)}: made from {origin}. Make later corrections in the copy.")
    return [copies[name][0] for name in names]


def _row_per_recording(
    folder: Folder, sheet: Sheet, version: Version, prose: TurnFiles | None
) -> Sheet:
    """Return the table with the paths of each recording and its turn file, and its plain words."""
    link = version.link
    if not link.recordings:
        return sheet
    rows, recordings = [], []
    for row, files in zip(sheet.rows, link.files, strict=True):
        for file in files or ([] if link.holds_paths else [""]):
            rows.append(row)
            recordings.append(file)
    columns = {}
    if folder.audio or link.holds_paths:
        columns["audio"] = [folder.from_grid(file) for file in recordings]
    if version.turns:
        turn_files = [version.turns.of_recording.get(file, "") for file in recordings]
        columns["turns"] = list(map(folder.from_grid, turn_files))
    if prose:
        files = [prose.of_recording.get(file, "") for file in recordings]
        columns["text"] = [f and " ".join(read_text(folder.location / f).split()) for f in files]
    old_paths = columns_of_paths(sheet, TURN_SUFFIXES) if version.turns else []
    old_paths += link.columns if link.holds_paths else []
    return Sheet([title for title in sheet.titles if title not in old_paths], rows).with_columns(
        columns
    )


def _find_the_participant(draft: Draft, folder: Folder, versions: list[Version]) -> None:
    """Settle whose speech in the recordings is used: by turn files, by a channel, or all of it."""
    sheet = versions[0].link.sheet
    kinds = [version.turns for version in versions if version.turns]
    if kinds:
        voice = sheet.titled("voice")
        draft.columns |= dict.fromkeys(voice, "the participant's voice")
        use_turn_files(draft, folder, kinds, has_column=bool(voice))
    if not (folder.audio and draft.has_audio):
        return
    recordings = list(dict.fromkeys(file for one in versions for file in one.link.recordings))
    folder.use(recordings, "recordings")
    channels = [
        channel_named(cell) for title in sheet.titled("channel") for cell in sheet.values(title)
    ]
    has_sides = (channels and None not in channels) or ask_for_channel(draft, folder, recordings)
    if not (draft.has_turns or has_sides):
        draft.assume(
            "each recording holds one voice, the participant's, since no turn files say who speaks "
            "when. If an interviewer is heard too, add `turns`."
        )
