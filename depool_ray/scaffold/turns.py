"""Find the turn files that lie with a corpus's recordings, and ask whose voice is whose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from depool_ray.corpora.manifest.pairing import pair_by_names
from depool_ray.corpora.turn_files import TURN_SUFFIXES, Segment, read_turn_file, recordings_in
from depool_ray.corpora.turn_files.participant import VoiceList
from depool_ray.corpora.turn_files.segments import INTERVIEWER
from depool_ray.errors import BadInput
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, Sheet, shape_of, suffix_of

FILES_LOOKED_INTO = 30
# Every file with one of these suffixes is a turn file. With the others, its content decides.
SURE_SUFFIXES = (".rttm", ".textgrid", ".eaf", ".cha", ".srt", ".vtt")
NUMBERED_VOICE = re.compile(r"(?:speaker|spkr?|s)?[ _-]?(?:\d+|[a-d])")


@dataclass
class TurnFiles:
    """The turn files of one kind, and what a sample of them holds."""

    of_recording: dict[str, str]
    voices: VoiceList = field(default_factory=VoiceList)
    needs_a_voice: bool = False
    readable: int = 0


def find_turn_files(folder: Folder, recordings: Sequence[str]) -> TurnFiles | None:
    """Return the turn files that cover most recordings, preferring those that name voices."""
    kinds: dict[str, list[str]] = {}
    # Files of one suffix may be of several kinds, such as transcripts and tables of features.
    for file in folder.files:
        if suffix_of(file) in TURN_SUFFIXES and file not in folder.label_tables:
            kinds.setdefault(suffix_of(file), []).append(file)
            kinds.setdefault(shape_of(file), []).append(file)
    pairings = []
    for files in dict.fromkeys(map(tuple, kinds.values())):
        if 2 * len(files) >= len(recordings):
            pairings.append(pair_by_names(recordings, files))
    pairings.append(_in_shared_files(folder, recordings, kinds.get(".rttm", [])))

    usable = []
    for pairs in pairings:
        if 2 * len(pairs) >= len(recordings) > 0:
            turn_files = _look_into(folder, pairs)
            if turn_files.readable:
                usable.append(turn_files)
    if usable:
        return max(usable, key=lambda found: (found.needs_a_voice, len(found.of_recording)))
    unused = [file for file in folder.files if suffix_of(file) in SURE_SUFFIXES]
    if unused:
        folder.remarks.append(
            f"{len(unused)} turn files, such as {unused[0]}, could not be read or paired with most "
            "recordings. If those hold an interviewer, name the files with `turns`."
        )
    return None


def set_voice(draft: Draft, turn_files: TurnFiles, sheet: Sheet) -> None:
    """Say which turn files are used, and ask for the participant's voice where they need one."""
    example = next(iter(turn_files.of_recording.values()))
    draft.assumptions.append(f"files such as {example} say who speaks when.")
    if not turn_files.voices:
        draft.assumptions.append("those name no voices, so all they mark is the participant.")
    if not turn_files.needs_a_voice or sheet.titled(re.compile("voice")):
        return
    question = f"which voice is the participant's? The turn files have: {turn_files.voices}."
    if all(NUMBERED_VOICE.fullmatch(name) for name in turn_files.voices.shown):
        question += (
            " A diariser numbers the voices anew in each file. If the participant's differs, "
            "delete this line and give it in a column `voice` of the table."
        )
    draft.ask("voice", question)


def with_turn_files(draft: Draft, folder: Folder, sheet: Sheet) -> Sheet:
    """Return a derived table with a `turns` column, if its recordings have turn files."""
    turn_files = find_turn_files(folder, sheet.distinct("audio"))
    if turn_files is None:
        return sheet
    set_voice(draft, turn_files, sheet)
    return with_turns_column(sheet, turn_files)


def with_turns_column(sheet: Sheet, turn_files: TurnFiles) -> Sheet:
    """Return a derived table with the turn file of each row's recording."""
    cells = [turn_files.of_recording.get(row["audio"], "") for row in sheet.rows]
    return sheet.with_column("turns", cells)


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


def _look_into(folder: Folder, pairs: dict[str, str]) -> TurnFiles:
    turn_files = TurnFiles(pairs)
    step = max(1, len(pairs) // FILES_LOOKED_INTO)
    for recording, file in list(pairs.items())[::step]:
        try:
            segments = read_turn_file(folder.location / file, recording=recording)
        except BadInput:
            continue  # `check` lists it
        if suffix_of(file) in SURE_SUFFIXES or _look_like_speech(segments):
            own = VoiceList(segments)
            has_interviewer = any(INTERVIEWER.fullmatch(name) for name in own.shown)
            turn_files.needs_a_voice |= len(own) > 1 or has_interviewer
            turn_files.voices.add(segments)
            turn_files.readable += 1
    return turn_files


def _look_like_speech(segments: Sequence[Segment]) -> bool:
    """A table of features has numbers in its first columns too, but no voices or words."""
    return any(segment.is_timed and (segment.voice or segment.text) for segment in segments)
