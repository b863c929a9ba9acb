"""The files that lie with a corpus's recordings: turns, transcripts, or something to ask about."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from posixpath import basename, dirname

from depool_ray.errors import BadInput
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text, without_suffix
from depool_ray.importers.manifest.pairing import pair_by_names
from depool_ray.importers.turn_files import TURN_SUFFIXES, read_turn_file, recordings_in
from depool_ray.importers.turn_files.participant import VoiceList
from depool_ray.importers.turn_files.segments import INTERVIEWER
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import ATOM, words_in
from depool_ray.scaffold.sheets import Sheet

FILES_LOOKED_INTO = 30
# Every file with one of these suffixes is a turn file. With the others, its content decides.
SURE_SUFFIXES = (".rttm", ".textgrid", ".eaf", ".cha", ".srt", ".vtt")
PROSE_SUFFIXES = (".txt", ".lab")
# A time, a line that starts with a number or with `Name:`, or a table's tab.
NOT_ONLY_WORDS = re.compile(r"\d:\d\d|^\W*\d|^[^:\uff1a\n.]{1,30}[:\uff1a]|\t", re.MULTILINE)
NUMBERED_VOICE = re.compile(r"(?:speaker|spkr?|s)?[ _-]?(?:\d+|[a-d])")
WHICH_TURNS = "each recording has several turn files. Which mark the participant?"


@dataclass
class TurnFiles:
    """Files of one kind that go with the recordings, and what a sample of them holds."""

    of_recording: dict[str, str]
    voices: VoiceList = field(default_factory=VoiceList)
    needs_a_voice: bool = False
    has_times: bool = False
    has_words: bool = False
    is_prose: bool = False
    """Whether they hold words and nothing else."""
    fault: str = "they hold no voices or words"

    @property
    def example(self) -> str:
        """One of the files."""
        return next(iter(self.of_recording.values()))


@dataclass(frozen=True)
class Companions:
    """What a corpus uses of the files that go with its recordings."""

    turns: list[TurnFiles]
    """Several if the files cannot tell which are the participant's."""
    prose: TurnFiles | None = None


def find_turn_files(
    draft: Draft, folder: Folder, recordings: Sequence[str], people: int, named: dict[str, str]
) -> Companions:
    """Find what goes with most people's recordings. Ask about what may be turns, and is unread.

    `named` are the turn files that a table gives the recordings.
    """
    pairings = [named] if named else _pairings(folder, recordings, max(people / 2, 1))
    kinds = [look_into(folder, pairs) for pairs in pairings]
    usable, unread = [], []
    for kind in kinds:
        why = "other files give the turns and the words"
        if _is_interviewers(kind):
            why = kind.fault = "they are named after an interviewer"
            unread.append(kind)
        elif kind.has_times or (kind.has_words and not kind.is_prose):
            usable.append(kind)
        elif _holds_settings(folder, kind.example):
            why = "they describe the recordings, and list no turns"
        elif not kind.is_prose:
            why = "they cannot be read as turns"
            unread.append(kind)
        folder.pass_over(kind.of_recording.values(), why)

    turns = _best_and_its_rivals(usable)
    prose = next((kind for kind in kinds if kind.is_prose and not kind.has_times), None)
    if turns:
        _note_turn_files(draft, folder, turns)
    elif folder.audio:
        _ask_about_unread(draft, folder, unread)
    if prose is None or draft.has_text or any(kind.needs_a_voice for kind in turns):
        return Companions(turns)
    draft.has_text = True
    draft.assumptions.append(f"files such as {prose.example} hold only the participant's words.")
    folder.use(prose.of_recording.values(), "transcripts")
    return Companions(turns, prose)


def _best_and_its_rivals(usable: list[TurnFiles]) -> list[TurnFiles]:
    """A transcriber writes the same turns in several formats, but not twice in one."""
    if not usable:
        return []
    best = max(
        usable, key=lambda k: (k.has_times, k.needs_a_voice, len(k.of_recording), k.has_words)
    )
    rivals = [kind for kind in usable if kind.has_times == best.has_times]
    return [kind for kind in rivals if suffix_of(kind.example) == suffix_of(best.example)]


def _note_turn_files(draft: Draft, folder: Folder, turns: list[TurnFiles]) -> None:
    first = turns[0]
    for kind in turns:
        folder.use(kind.of_recording.values(), "turns" if kind.has_times else "transcripts")
    draft.has_text |= all(kind.has_words for kind in turns)
    draft.has_turns = first.has_times
    if not first.has_times and draft.has_audio:
        draft.has_audio = False
        draft.assumptions.append(
            f"only the words are used. Files such as {first.example} give no times at which to cut "
            "the participant out of the recordings."
        )
    elif not first.voices:
        draft.assumptions.append(f"files such as {first.example} mark only the participant.")
    voices = next((kind.voices for kind in turns if kind.needs_a_voice), None)
    if voices is None or "voice" in draft.columns.values():
        return
    question = f"which voice is the participant's? Files such as {first.example} have: {voices}."
    if all(NUMBERED_VOICE.fullmatch(name) for name in voices.shown):
        question += (
            " A diariser numbers the voices anew in each file. If the participant's differs, "
            "delete this line and give it in a column `voice` of the table."
        )
    draft.ask("voice", question)


def _ask_about_unread(draft: Draft, folder: Folder, unread: list[TurnFiles]) -> None:
    unpaired = [file for file in folder.files if suffix_of(file) in SURE_SUFFIXES]
    if unread:
        cause = f"Files such as {unread[0].example} lie with most ({unread[0].fault})."
    elif unpaired:
        cause = f"Turn files such as {unpaired[0]} could not be paired with most of them."
        folder.pass_over(unpaired, "turn files that could not be paired with most recordings")
    else:
        return
    draft.ask(
        "turns",
        f"do the recordings hold an interviewer too? {cause} Write null if they hold the "
        'participant alone. Otherwise name turn files that can be read, as "turns/{speaker}.rttm".',
    )


def with_turn_files(draft: Draft, folder: Folder, sheet: Sheet, found: Companions) -> Sheet:
    """Return a derived table with the turn file and the transcript of each row's recording."""
    recordings = sheet.cells("audio")
    columns = {}
    choices = []
    for number, kind in enumerate(found.turns, 1):
        title = "turns" if len(found.turns) == 1 else f"turns_{number}"
        columns[title] = [kind.of_recording.get(file, "") for file in recordings]
        choices.append(f"{title} for such as {kind.example}")
    if len(choices) > 1:
        draft.ask("columns.turns", f"{WHICH_TURNS} Write {'; or '.join(choices)}.")
    if found.prose:
        files = [found.prose.of_recording.get(file) for file in recordings]
        columns["text"] = [_words(folder, file) if file else "" for file in files]
    return sheet.with_columns(columns)


def _words(folder: Folder, file: str) -> str:
    return " ".join(read_text(folder.location / file).split())


def _pairings(folder: Folder, recordings: Sequence[str], fewest: float) -> list[dict[str, str]]:
    """Return each kind of file that enough recordings have, as the file of each recording."""
    of_others = {_name_of(file) for file in folder.audio}
    of_others -= {_name_of(file) for file in recordings}
    by_suffix: dict[str, list[str]] = {}
    for file in folder.files:
        if file in folder.used or suffix_of(file) in AUDIO_SUFFIXES:
            continue
        if _name_of(file) in of_others:
            folder.pass_over([file], "named after a recording that is not used")
        else:
            by_suffix.setdefault(suffix_of(file), []).append(file)
    pairings = [_in_shared_files(folder, recordings, by_suffix.get(".rttm", []))]
    for files in by_suffix.values():
        for kind in dict.fromkeys(_kinds_among(files, fewest)):
            pairs = _pair_by_beginnings(recordings, kind)
            if len(pairs) < min(len(recordings), len(kind)):
                pairs = max(pairs, pair_by_names(recordings, kind), key=len)
            pairings.append(pairs)
    kept: list[dict[str, str]] = []
    for pairs in sorted(pairings, key=len, reverse=True):
        is_new = not any(len(pairs.items() & other.items()) > len(pairs) / 2 for other in kept)
        if len(pairs) >= fewest and is_new:
            kept.append(pairs)
    return kept


def _kinds_among(files: list[str], fewest: float) -> Iterator[tuple[str, ...]]:
    """Yield all the files, and those with and without each word that many of their paths have."""
    if len(files) < fewest:
        return
    yield tuple(files)
    words_of = {file: dict.fromkeys(words_in(file)) for file in files}
    for word, count in Counter(word for own in words_of.values() for word in own).most_common(20):
        if fewest <= count < len(files):
            yield tuple(file for file in files if word in words_of[file])
            yield tuple(file for file in files if word not in words_of[file])


def _pair_by_beginnings(recordings: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Pair `marks/ana_guest_left.eaf` with `ana_guest.wav` or else with `ana.wav`, one to one."""
    named: dict[str, list[str]] = defaultdict(list)
    for recording in recordings:
        named[_name_of(recording)].append(recording)
    files_of: dict[str, list[str]] = defaultdict(list)
    for file in files:
        name = _name_of(file)
        beginnings = [name[: word.end()] for word in ATOM.finditer(name)]
        fitting = next((named[start] for start in reversed(beginnings) if start in named), [])
        if len(fitting) > 1:
            fitting = [one for one in fitting if dirname(one) == dirname(file)]
        if fitting:
            files_of[fitting[0]].append(file)
    return {recording: own[0] for recording, own in files_of.items() if len(own) == 1}


def _name_of(path: str) -> str:
    return basename(without_suffix(path))


def _in_shared_files(
    folder: Folder, recordings: Sequence[str], rttm_files: Sequence[str]
) -> dict[str, str]:
    """Pair recordings with the RTTM files that each cover many."""
    pairs = {}
    for file in rttm_files[:FILES_LOOKED_INTO]:
        location = folder.location / file
        if len(recordings_in(location)) > 1:
            for recording in recordings:
                if read_turn_file(location, recording=recording):
                    pairs[recording] = file
    return pairs


def look_into(folder: Folder, pairs: Mapping[str, str]) -> TurnFiles:
    """Read a sample of one kind of file, given as the file of each recording."""
    kind = TurnFiles(dict(pairs))
    sample = list(pairs.items())[:: max(1, len(pairs) // FILES_LOOKED_INTO)]
    kind.is_prose = sum(_is_prose(folder, file) for _, file in sample) > 0.8 * len(sample)
    if suffix_of(kind.example) not in TURN_SUFFIXES:
        kind.fault = "their format is none that can be read"
        return kind
    vocabularies = set()
    for recording, file in sample:
        try:
            segments = read_turn_file(folder.location / file, recording=recording)
        except BadInput as error:  # `check` lists it, if others can be read
            kind.fault = error.causes[0].replace(f"{folder.root}/", "").rstrip(".")
            continue
        # A table of features has numbers in its first columns too, but no voices or words.
        if suffix_of(file) in SURE_SUFFIXES or any(one.voice or one.text for one in segments):
            own = VoiceList(segments)
            kind.needs_a_voice |= len(own) > 1 or any(map(INTERVIEWER.fullmatch, own.shown))
            kind.voices.add(segments)
            kind.has_times |= any(segment.is_timed for segment in segments)
            vocabularies.add(frozenset(" ".join(one.text for one in segments).split()))
    # An annotator's marks, such as `speech` or `x`, are the same for everybody.
    kind.has_words = len(vocabularies) > max(len(sample) / 2, 1)
    return kind


def _is_prose(folder: Folder, file: str) -> bool:
    if suffix_of(file) in PROSE_SUFFIXES:
        with suppress(BadInput):
            text = read_text(folder.location / file)
            return bool(text.strip()) and not NOT_ONLY_WORDS.search(text)
    return False


def _holds_settings(folder: Folder, file: str) -> bool:
    """Whether a file is a few names with their values, as BIDS keeps beside each recording."""
    if suffix_of(file) == ".json":
        with suppress(BadInput, ValueError, RecursionError):
            content = json.loads(text := read_text(folder.location / file))
            return (
                isinstance(content, dict)
                and text.count("{") <= 2
                and not re.search(r"\[\s*[\[{]", text)
            )
    return False


def _is_interviewers(kind: TurnFiles) -> bool:
    """Whether files of one voice are named after an interviewer, and their recordings are not."""
    own_words = []
    for recording, file in kind.of_recording.items():
        own_words.append(set(words_in(file)) - set(words_in(recording)))
    return len(kind.voices) < 2 and all(any(map(INTERVIEWER.fullmatch, own)) for own in own_words)
