"""Point a draft at each row's files: by patterns if those can find them, or else in a copy."""

import posixpath
from dataclasses import dataclass

from depool_ray.errors import some
from depool_ray.grid.corpus_options import channel_named
from depool_ray.importers.files import read_text
from depool_ray.importers.turn_files import TURN_SUFFIXES
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.links import Link, columns_of_paths
from depool_ray.scaffold.patterns import pattern_for
from depool_ray.scaffold.people import WHO_IS_WHO, People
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

    if link.holds_paths:
        draft.columns.setdefault(link.columns[0], "the audio")
    elif recordings:
        used = chosen[0].link
        ids = used.sheet.cells(used.columns[0])
        name, files = next(pair for pair in zip(ids, used.files, strict=True) if pair[1])
        draft.assume(f"{used.columns[0]} {name} has {some(files, 3)}, and so on.")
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
        links = [link, *link.alternatives]
        titles = some(one.columns[0] for one in links)
        return links, f"Which column gives the names of the recordings? {titles} all fit."
    if not folder.audio or (link.holds_paths and "keep" in draft.options):
        return [link], WHICH_FILES
    owners = []
    for person, files in zip(people.of_rows, link.files, strict=True):
        owners += [(person, file) for file in files]
    tracks = sorted(find_tracks(folder, owners), key=len, reverse=True)[:MAX_VERSIONS]
    return [link.only(files) for files in tracks], WHICH_FILES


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
    link = version.link
    links = {"audio": link} if folder.audio or link.holds_paths else {}
    if version.turns:
        turns = version.turns.of_recording
        files = [[turns[file] for file in own if file in turns] for own in link.files]
        columns = [speaker] if link.holds_paths and speaker else link.columns
        links["turns"] = Link(link.sheet, [turns_column] if turns_column else columns, files)
    options = {}
    for key, own in links.items():
        column = own.columns[0]
        pattern = pattern_for(folder, own) if own.recordings else f"{{{column}}}"
        options |= {f"columns.{key}": column} if pattern == f"{{{column}}}" else {key: pattern}
    return options


def _write_copies(
    draft: Draft,
    folder: Folder,
    versions: list[Version],
    people: People,
    prose: TurnFiles | None,
    question: str,
) -> list[Version]:
    """Give the draft a copy of the table, or one for each reading and a question among them."""
    copies, choices = {}, {}
    for way, speakers in people.ways.items() or [("", [])]:
        for number, version in enumerate(versions, 1):
            sheet, stem, when = version.link.sheet, "recordings", ""
            if way:
                sheet, stem = sheet.with_columns({"speaker": speakers}), f"speakers-by-{way}"
                when = f"if the {len(set(speakers))} people are {some(dict.fromkeys(speakers), 3)}"
            if len(versions) > 1:
                stem, when = f"{stem}-{number}", f"{when} {version.describe()}".strip()
            name = folder.free_name(stem)
            copies[name] = version, _row_per_recording(folder, sheet, version, prose)
            choices[name] = when

    names = list(copies)
    if len(versions) > 1:
        text = f"{WHO_IS_WHO} {question}" if people.ways else question
        answer = draft.ask(Question("path", text, choices))
    elif people.ways:  # the first has the fewest people, and so cannot leak
        answer = draft.ask(Question("path", WHO_IS_WHO, choices, proposal=names[0]))
    else:
        answer = draft.options["path"] = names[0]
    names = [answer] if isinstance(answer, str) else names
    draft.tables |= {name: copies[name][1] for name in names}
    origin = some(versions[0].link.sheet.files) or "the paths of the recordings"
    draft.assume(f"{some(names)} is a copy, made from {origin}. Make later corrections in it.")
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
    titles = [title for title in sheet.titles if title not in old_paths]
    return Sheet(titles, rows).with_columns(columns)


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
    cells = [cell for title in sheet.titled("channel") for cell in sheet.distinct(title)]
    has_column = bool(cells) and None not in map(channel_named, cells)
    has_sides = has_column or ask_for_channel(draft, folder, recordings)
    if not (draft.has_turns or has_sides):
        draft.assume(
            "each recording holds one voice, the participant's, since no turn files say who speaks "
            "when. If an interviewer is heard too, add `turns`."
        )
