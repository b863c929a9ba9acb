"""The files that lie with a corpus's recordings: turns, transcripts, or something to ask about."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import AUTO
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text
from depool_ray.importers.turn_files import TURN_SUFFIXES, read_turn_file
from depool_ray.importers.turn_files.participant import shown_voices
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, path_stem, spread, suffix_of
from depool_ray.scaffold.links import Link, columns_of_paths, id_key, words_in
from depool_ray.scaffold.questions import NULL, Question

FILES_LOOKED_INTO = 30
# Every file with one of these suffixes is a turn file. With the others, its content decides.
SURE_SUFFIXES = (".rttm", ".textgrid", ".eaf", ".cha", ".srt", ".vtt")
PROSE_SUFFIXES = (".txt", ".lab")
# A time, a line that starts with a number or with `Name:`, or a table's tab.
NOT_ONLY_WORDS = re.compile(r"\d:\d\d|^\W*\d|^[^:\uff1a\n.]{1,30}[:\uff1a]|\t", re.MULTILINE)
NUMBERED_VOICE = re.compile(r"(?:speaker|spkr?|s)?[ _-]?(?:\d+|[a-d])", re.IGNORECASE)


@dataclass
class TurnFiles:
    """Files of one kind that go with the recordings, and what a sample of them holds."""

    of_recording: dict[str, str]
    voices: dict[str, None] = field(default_factory=dict)
    """The names that may be shown, in their first order."""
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


def files_beside(folder: Folder, recordings: Sequence[str], speakers: int) -> list[TurnFiles]:
    """Return each kind of file that the recordings of at least half of the speakers have."""
    if not recordings:
        return []
    if suffix_of(recordings[0]) not in AUDIO_SUFFIXES:  # ids were found in transcripts' names
        return [look_into(folder, {file: file for file in recordings})]
    fewest = max(min(speakers, len(recordings)) / 2, 1)
    unused = {_name(file) for file in folder.audio} - {_name(file) for file in recordings}
    by_suffix = defaultdict(list)
    for file in folder.files:
        if _name(file) in unused and suffix_of(file) not in AUDIO_SUFFIXES:
            folder.pass_over([file], "named after a recording that is not used")
        elif file not in folder.used and suffix_of(file) not in AUDIO_SUFFIXES:
            by_suffix[suffix_of(file)].append(file)

    # A kind is a suffix, and the frequent words that no recording has: `left` in p1_left.eaf.
    spoken_for = {word for file in recordings for word in words_in(file)}
    pairings = []
    for files in by_suffix.values():
        counts = Counter(word for file in files for word in set(words_in(file)) - spoken_for)
        kinds = defaultdict(list)
        for file in files:
            kinds[frozenset(word for word in words_in(file) if counts[word] >= fewest)].append(file)
        pairings += [_paired(recordings, kind) for kind in kinds.values() if len(kind) >= fewest]
    return [look_into(folder, pairs) for pairs in pairings if len(pairs) >= fewest]


def _name(path: str) -> str:
    """Return a file's name without suffixes: `p1` for both p1.wav and p1.wav.rttm."""
    name = posixpath.basename(path_stem(path)).casefold()
    return path_stem(name) if suffix_of(name) in AUDIO_SUFFIXES else name


def _paired(recordings: Sequence[str], files: list[str]) -> dict[str, str]:
    """Pair recordings with files one to one: by path, name or folder, whichever pairs most."""
    best: dict[str, str] = {}
    for part in (path_stem, _name, posixpath.dirname):
        words = {path: id_key(part(path)).split() for path in [*recordings, *files]}
        # A word that all of one list have and none of the other, as in 300_AUDIO.wav, is no clue.
        ours, theirs = ([set(words[path]) for path in paths] for paths in (recordings, files))
        shared = set.intersection(*ours).difference(*theirs)
        shared |= set.intersection(*theirs).difference(*ours)
        alike: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate([recordings, files]):
            for path in paths:
                alike[tuple(word for word in words[path] if word not in shared)][side].append(path)
        pairs = {one[0]: other[0] for one, other in alike.values() if len(one) == len(other) == 1}
        best = max(best, pairs, key=len)
    return best


def look_into(folder: Folder, pairs: Mapping[str, str]) -> TurnFiles:
    """Read a sample of one kind of file, given as the file of each recording."""
    kind = TurnFiles(dict(pairs))
    sample = spread(list(pairs.items()), FILES_LOOKED_INTO)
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
            shown = shown_voices(segments)
            voices = {one.voice for one in segments if one.voice and not _annotates(one.voice)}
            kind.voices |= dict.fromkeys(shown)
            kind.needs_a_voice |= len(voices) > 1 or any(
                names.has_word(v, names.INTERVIEWER) for v in shown
            )
            kind.has_times |= any(segment.is_timed for segment in segments)
            vocabularies.add(frozenset(" ".join(one.text for one in segments).split()))
    # An annotator's marks, such as `speech` or `x`, are the same for everybody.
    kind.has_words = len(vocabularies) > max(len(sample) / 2, 1)
    return kind


def _annotates(tier: str) -> bool:
    """Whether a tier is such as `comments`. `Patient (phone)` is not."""
    return all(map(names.ANNOTATION.fullmatch, names.words(tier) or [""]))


def _is_prose(folder: Folder, file: str) -> bool:
    if suffix_of(file) in PROSE_SUFFIXES:
        with suppress(BadInput):
            text = read_text(folder.location / file)
            return bool(text.strip()) and not NOT_ONLY_WORDS.search(text)
    return False


def choose_turn_files(
    draft: Draft, folder: Folder, link: Link, kinds: list[TurnFiles]
) -> list[TurnFiles]:
    """Return the kinds that may mark the participant. If none can be read, ask about them."""
    usable, unread = [], []
    for kind in kinds:
        why = "other files give the turns and the words"
        recording, file = next(iter(kind.of_recording.items()))
        own_words = set(words_in(file)) - set(words_in(recording))
        if len(kind.voices) < 2 and any(map(names.INTERVIEWER.fullmatch, own_words)):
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
    if not usable:
        _ask_about_unread(draft, folder, link, unread)
        return []
    # A transcriber writes the same turns in several formats, but not twice in one.
    best = max(
        usable, key=lambda k: (k.has_times, k.needs_a_voice, len(k.of_recording), k.has_words)
    )
    alike = [kind for kind in usable if suffix_of(kind.example) == suffix_of(best.example)]
    return [kind for kind in alike if kind.has_times == best.has_times]


def _holds_settings(folder: Folder, file: str) -> bool:
    """Whether a file is a few names with their values, as BIDS keeps beside each recording."""
    if suffix_of(file) == ".json":
        with suppress(BadInput, ValueError, RecursionError):
            text = read_text(folder.location / file)
            has_rows = text.count("{") > 2 or re.search(r"\[\s*[\[{]", text)
            return isinstance(json.loads(text), dict) and not has_rows
    return False


def _ask_about_unread(draft: Draft, folder: Folder, link: Link, unread: list[TurnFiles]) -> None:
    columns = columns_of_paths(link.sheet, TURN_SUFFIXES)
    unpaired = [file for file in folder.files if suffix_of(file) in SURE_SUFFIXES]
    unpaired = unpaired or [cell for title in columns for cell in link.sheet.distinct(title)]
    if not folder.audio or not (unread or unpaired):
        return
    if unread:
        cause = f"Files such as {unread[0].example} lie with most ({unread[0].fault})."
    else:
        cause = f"Turn files such as {unpaired[0]} are not named after them."
    text = (
        f"Do the recordings hold an interviewer too? {cause} If so, name turn files that can be "
        'read, as in "turns/{speaker}.rttm".'
    )
    choices = {NULL: "if they hold the participant alone", AUTO: "to have the turns found"}
    choices |= {f"{{{title}}}": "if that column names them" for title in columns}
    if len(unpaired) == 1:
        choices[unpaired[0]] = "if that file covers them all"
    draft.has_turns |= draft.ask(Question("turns", text, choices, check=_check_pattern)) != NULL


def _check_pattern(typed: str) -> None:
    if typed != AUTO and suffix_of(typed) not in TURN_SUFFIXES:
        raise BadInput(f"A pattern of turn files ends in one of {', '.join(TURN_SUFFIXES)}.")


def use_turn_files(draft: Draft, folder: Folder, kind: TurnFiles, has_column: bool) -> None:
    """Say what the turn files give, and ask for the participant's voice unless a column has it."""
    folder.use(kind.of_recording.values(), "turns" if kind.has_times else "transcripts")
    draft.has_text |= kind.has_words
    draft.has_turns = kind.has_times
    if draft.has_audio and not kind.has_times:
        draft.has_audio = False
        draft.assume(f"only the words are used, since files such as {kind.example} give no times.")

    tiers = list(kind.voices)
    voices = [tier for tier in tiers if not _annotates(tier)] or tiers
    for tier in tiers:
        if tier not in voices:
            draft.declare("ignore", tier)
            draft.assume(f"the tier {tier} is nobody's voice, so it is under `ignore`.")
    if not kind.needs_a_voice:
        draft.assume(f"files such as {kind.example} mark only the participant.")
    elif not has_column:
        text = f"Which voice in files such as {kind.example} is the participant's?"
        if all(map(NUMBERED_VOICE.fullmatch, voices)):
            text += (
                " A diariser numbers the voices anew in each file. If the participant's differs, "
                "give it in a column `voice` of the table, in place of this option."
            )
        choices, proposal = dict.fromkeys(voices, ""), names.participant_among(voices)
        # The file's names may be unfit to show, so where there are none any answer passes.
        check = None if voices else str
        draft.ask(Question("voice", text, choices, proposal, takes_a_list=True, check=check))
