"""Point a draft at each row's files: by patterns if those can find them, or else in a copy."""

from depool_ray.errors import some
from depool_ray.importers.files import read_text
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.patterns import pattern_for
from depool_ray.scaffold.questions import Question
from depool_ray.scaffold.sheets import Sheet
from depool_ray.scaffold.tracks import ask_for_channel, find_tracks
from depool_ray.scaffold.turns import TurnFiles, choose_turn_files, files_beside, use_turn_files
from depool_ray.scaffold.voices import listen_for_interviewer

TRACKS = (
    "A person's recordings may be the sides of a conversation, or its mix, and an interviewer's "
    "speech can give the label away."
)


def set_sources(draft: Draft, folder: Folder, link: Link, speaker: str) -> None:
    """Set `path`, the options that find each row's files, and whose speech in them is used."""
    sheet = link.sheet
    is_settled = "columns.speaker" not in draft.questions
    if any(title != speaker or not is_settled for title in sheet.joined.values()):
        sheet.path = None  # the option `tables` joins on the speaker
    link = _choose_recordings(draft, folder, link, speaker)
    kinds = files_beside(folder, link.recordings, len(sheet.distinct(speaker)))
    turns = choose_turn_files(draft, folder, link, kinds)
    links = {"audio": link} if folder.audio or link.holds_paths else {}
    if turns:
        readings = [_with_turn_files(link, kind, speaker) for kind in turns]
        cause = "Each recording has several turn files."
        chosen = _choose(draft, folder, "turns", readings, cause) or readings[0]
        links["turns"], turns = chosen, [turns[readings.index(chosen)]]
    prose = next((kind for kind in kinds if kind.is_prose and not kind.has_times), None)
    if draft.has_text or any(kind.needs_a_voice for kind in turns) or "audio" in draft.questions:
        prose = None

    if prose or not _name_own_tables(draft, folder, link, links):
        _use_copy(draft, folder, link, next(iter(turns), None), prose)
    if turns:
        use_turn_files(draft, folder, turns[0], has_column=bool(sheet.titled("voice")))
    if folder.audio and draft.has_audio:
        folder.use(link.recordings, "recordings")
        if not (ask_for_channel(draft, folder, link) or draft.has_turns):
            listen_for_interviewer(draft, folder, link.recordings)


def _choose_recordings(draft: Draft, folder: Folder, link: Link, speaker: str) -> Link:
    """Return the link with the participant's recordings or, while that is open, with all."""
    if link.alternatives:
        readings = [link, *link.alternatives]
        cause = f"The columns {some(one.columns[0] for one in readings)} all fit the files' names."
    elif folder.audio and not (link.holds_paths and "keep" in draft.options):
        readings, cause = find_tracks(folder, link, speaker), TRACKS
    else:
        return link
    link = _choose(draft, folder, "audio", readings, cause) or link
    if not link.holds_paths:
        ids = link.sheet.cells(link.columns[0])
        name, files = next(pair for pair in zip(ids, link.files, strict=True) if pair[1])
        draft.assume(f"{link.columns[0]} {name} has {some(files, 3)}, and so on.")
    return link


def _choose(draft: Draft, folder: Folder, key: str, links: list[Link], cause: str) -> Link | None:
    """Return the only link, or the one whose pattern the user chooses. None while that is open."""
    if len(links) == 1:
        return links[0]
    has_patterns = links[0].sheet.path and not links[0].holds_paths
    link_of = {pattern_for(folder, link) or "": link for link in links} if has_patterns else {}
    if not link_of or "" in link_of:
        links[0].sheet.path = None
        examples = some(link.recordings[0] for link in links)
        draft.doubts.append(f"{cause} Of such as {examples}, it must name only the participant's.")
        return None
    choices = {pattern: f"for such as {link.recordings[0]}" for pattern, link in link_of.items()}
    answer = draft.ask(Question(key, f"Which files are the participant's? {cause}", choices))
    return link_of[answer] if isinstance(answer, str) else None


def _with_turn_files(link: Link, kind: TurnFiles, speaker: str) -> Link:
    turn_file_of = kind.of_recording
    files = [[turn_file_of[file] for file in own if file in turn_file_of] for own in link.files]
    return Link(link.sheet, [speaker] if link.holds_paths else link.columns, files)


def _name_own_tables(draft: Draft, folder: Folder, link: Link, links: dict[str, Link]) -> bool:
    """Name the user's own tables, if options can find the files of `links`. Says whether it did."""
    sheet = link.sheet
    if sheet.path is None:
        return False
    patterns = {key: pattern_for(folder, links[key]) for key in links if key not in draft.questions}
    if None in patterns.values():
        return False
    if isinstance(sheet.path, dict):
        draft.set("path", {label: folder.from_grid(file) for label, file in sheet.path.items()})
    else:
        draft.set("path", folder.from_grid(sheet.path))
    if sheet.joined:
        draft.set("tables", list(map(folder.from_grid, sheet.joined)))
    for key, pattern in patterns.items():
        if pattern == f"{{{link.columns[0]}}}":
            draft.name_column(key, link.columns[0])
        else:
            draft.set(key, pattern)
    for title in link.columns:
        draft.columns.setdefault(title, "finds the recordings")
    return True


def _use_copy(
    draft: Draft, folder: Folder, link: Link, turns: TurnFiles | None, prose: TurnFiles | None
) -> None:
    """Give the draft a table with a row per recording, its turn file and its plain words."""
    for key in ["audio", "turns"] if turns else ["audio"]:  # the copy's columns replace patterns
        draft.options.pop(key, None)
        if question := draft.questions.pop(key, None):
            draft.doubts.append(f"{question.text} It must name only those.")
    rows, recordings = [], []
    for row, files in zip(link.sheet.rows, link.files, strict=True):
        for file in files or ([] if link.holds_paths and link.recordings else [""]):
            rows.append(row)
            recordings.append(file)
    titles, columns = link.sheet.titles, {}
    if link.recordings and (folder.audio or link.holds_paths):
        columns["audio"] = list(map(folder.from_grid, recordings))
        if link.holds_paths:
            titles = [title for title in titles if title not in link.columns]
            draft.columns[link.columns[0]] = "the audio"
    if turns:
        columns["turns"] = [folder.from_grid(turns.of_recording.get(one, "")) for one in recordings]
    if prose:
        files = [prose.of_recording.get(one, "") for one in recordings]
        columns["text"] = [f and " ".join(read_text(folder.location / f).split()) for f in files]
        folder.use(prose.of_recording.values(), "transcripts")
        draft.has_text = True
        draft.assume(f"files such as {prose.example} hold only the participant's words.")
    name = folder.free_name("recordings")
    draft.tables[name] = Sheet(titles, rows).with_columns(columns)
    draft.set("path", name)
    origin = some(link.sheet.files) or "the paths of the recordings"
    draft.assume(f"{name} is a copy, made from {origin}. Make later corrections in it.")
