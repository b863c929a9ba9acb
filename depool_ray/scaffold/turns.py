"""The files that lie with a corpus's recordings: turns, transcripts, or something to ask about."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import AUTO
from depool_ray.importers.files import AUDIO_SUFFIXES, read_text
from depool_ray.importers.turn_files import TURN_SUFFIXES, read_turn_file
from depool_ray.importers.turn_files.participant import shown_voices
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, spread, suffix_of
from depool_ray.scaffold.links import Link, id_words, link_by_ids, link_by_paths
from depool_ray.scaffold.patterns import covering_pattern, from_table, pattern_for
from depool_ray.scaffold.questions import NULL, Question
from depool_ray.scaffold.sheets import Sheet

FILES_LOOKED_INTO = 30
# Every file with one of these suffixes is a turn file. With the others, its content decides.
SURE_SUFFIXES = (".rttm", ".textgrid", ".eaf", ".cha", ".srt", ".vtt")
# A time, a line that starts with a number or with `Name:`, or a table's tab.
NOT_ONLY_WORDS = re.compile(r"\d:\d\d|^\W*\d|^[^:\uff1a\n.]{1,30}[:\uff1a]|\t", re.MULTILINE)


@dataclass
class Kind:
    """Files of one kind, their rows if those are known, and what a sample of them holds."""

    files: list[str]
    link: Link | None
    voices: dict[str, None] = field(default_factory=dict)
    """The names that may be shown, in their first order."""
    needs_a_voice: bool = False
    has_times: bool = False
    has_words: bool = False
    is_prose: bool = False
    """Whether they hold words and nothing else."""
    fault: str = "they cannot be read as turns"

    @property
    def worth(self) -> tuple[bool, bool, int, bool]:
        """What makes one kind of turn file better than another."""
        return self.has_times, self.needs_a_voice, len(self.files), self.has_words


def files_beside(folder: Folder, link: Link, speakers: int) -> list[Kind]:
    """Return each kind of file that half of the speakers have, and any other turn files."""
    by_suffix = defaultdict(list)
    for file in folder.files:
        if file not in folder.used and suffix_of(file) not in AUDIO_SUFFIXES:
            by_suffix[suffix_of(file)].append(file)
    # A kind is a suffix, and the frequent words that no recording has: `left` in p1_left.eaf.
    heard = {word for file in folder.audio or folder.files for word in id_words(file)}
    heard = {word for word in heard if not names.INTERVIEWER.fullmatch(word)}
    kinds = []
    for suffix, files in by_suffix.items():
        counts = Counter(word for file in files for word in set(id_words(file)) - heard)
        frequent = {word for word in counts if counts[word] >= speakers / 2}
        frequent = {word for word in frequent if not names.is_class_name(word)}
        alike = defaultdict(list)
        for file in files:
            alike[frozenset(frequent.intersection(id_words(file)))].append(file)
        for words, own in alike.items():
            tied = link_by_paths(folder, link.sheet, [suffix])
            if not (tied and set(own).issuperset(tied.all_files)):
                tied = link_by_ids(link.sheet, own)
            if tied and len(tied.all_files) >= speakers / 2:
                is_staffs = any(map(names.INTERVIEWER.fullmatch, words))
                kinds.append(_looked_into(folder, tied, is_staffs))
            elif suffix in SURE_SUFFIXES:
                kinds.append(Kind(own, None, fault="they are not named after most recordings"))
    return kinds


def _looked_into(folder: Folder, link: Link, is_named_after_staff: bool) -> Kind:
    kind, sample = Kind(link.all_files, link), spread(link.all_files, FILES_LOOKED_INTO)
    kind.is_prose = sum(_is_prose(folder, file) for file in sample) > 0.8 * len(sample)
    vocabularies = set()
    for file in sample if suffix_of(sample[0]) in TURN_SUFFIXES else ():
        try:
            segments = read_turn_file(folder.location / file)
        except BadInput as error:  # `check` lists it, if others can be read
            kind.fault = error.causes[0].replace(f"{folder.root}/", "").rstrip(".")
            continue
        # A table of features has numbers in its first columns too, but no voices or words.
        if suffix_of(file) in SURE_SUFFIXES or any(one.voice or one.text for one in segments):
            shown = shown_voices(segments)
            voices = {one.voice for one in segments if one.voice and not names.annotates(one.voice)}
            has_staff = any(names.has_word(voice, names.INTERVIEWER) for voice in shown)
            kind.voices |= dict.fromkeys(shown)
            kind.needs_a_voice |= len(voices) > 1 or has_staff
            kind.has_times |= any(segment.is_timed for segment in segments)
            vocabularies.add(frozenset(" ".join(one.text for one in segments).split()))
    # An annotator's marks, such as `speech` or `x`, are the same for everybody.
    kind.has_words = len(vocabularies) > max(len(sample) / 2, 1)
    if is_named_after_staff and (len(kind.voices) < 2 or not kind.needs_a_voice):
        return Kind(kind.files, link, fault="they are named after an interviewer")
    return kind


def _is_prose(folder: Folder, file: str) -> bool:
    if suffix_of(file) in (".txt", ".lab"):
        with suppress(BadInput):
            text = read_text(folder.location / file)
            return bool(text.strip()) and not NOT_ONLY_WORDS.search(text)
    return False


def set_turns(draft: Draft, sheet: Sheet, kinds: list[Kind]) -> None:
    """Name the turn files. Ask if there are several kinds, or only files that cannot be used."""
    usable = {}
    for kind in kinds:
        draft.folder.pass_over(kind.files, kind.fault)
        if kind.link and (kind.has_times or (kind.has_words and not kind.is_prose)):
            # Among the files that a pattern gives a row, the reader pairs by name.
            link = replace(kind.link, columns=[]) if kind.link.alternatives else kind.link
            pattern = pattern_for(draft.folder, link) or covering_pattern(link)
            usable[from_table(draft.folder, sheet, pattern)] = kind
            draft.folder.pass_over(kind.files, "other files give the turns and the words")
    if not usable:
        _ask_about_unread(draft, [kind for kind in kinds if not kind.is_prose])
        return
    best = max(usable, key=lambda one: usable[one].worth)
    # A transcriber writes the same turns in several formats, but not twice in one.
    alike = [one for one in usable if suffix_of(one) == suffix_of(best) and usable[one].has_times]
    draft.set("turns", best)
    if len(alike) > 1:
        choices = {one: f"for such as {usable[one].files[0]}" for one in alike}
        best = str(draft.ask(Question("turns", "Which mark the participant?", choices)) or best)
    elif sheet.is_copy and "{" not in best:  # where ids are spelled otherwise than in the names
        own = link_by_ids(sheet, usable[best].files)
        if own and not own.alternatives and max(map(len, own.files)) == 1:
            cells = [draft.folder.from_grid("".join(files)) for files in own.files]
            draft.tables[draft.options["path"]] = sheet.with_columns({"turns": cells})
            del draft.options["turns"]
    _use(draft, usable[best], has_column=bool(sheet.titled("voice")))


def _ask_about_unread(draft: Draft, unread: list[Kind]) -> None:
    if unread and draft.folder.audio:
        text = (
            f"Do the recordings hold an interviewer too? Files such as {unread[0].files[0]} are "
            f"not used ({unread[0].fault}). If so, name turn files that can be read, as in "
            '"turns/{speaker}.rttm", and add `voice`.'
        )
        choices = {NULL: "if they hold the participant alone", AUTO: "to have the turns found"}
        draft.ask(Question("turns", text, choices, also_takes=r".+\.\w+"))
        draft.has_turns = True


def _use(draft: Draft, kind: Kind, has_column: bool) -> None:
    """Say what the turn files give, and ask for the participant's voice unless a column has it."""
    such_files = f"files such as {kind.files[0]}"
    draft.folder.use(kind.files, "turns" if kind.has_times else "transcripts")
    if kind.link and kind.link.holds_paths:
        draft.columns[kind.link.columns[0]] = "finds the turn files"
    draft.has_text |= kind.has_words
    draft.has_turns = kind.has_times
    if draft.has_audio and not kind.has_times:
        draft.has_audio = False
        draft.assume(f"only the words are used, since {such_files} give no times.")

    voices = [tier for tier in kind.voices if not names.annotates(tier)] or list(kind.voices)
    for tier in kind.voices:
        if tier not in voices:
            draft.declare("ignore", tier)
            draft.assume(f"the tier {tier} is nobody's voice, so it is under `ignore`.")
    if not kind.needs_a_voice:
        draft.assume(f"{such_files} mark only the participant.")
    elif not has_column:
        text = (
            f"Which voice in {such_files} is the participant's? If that differs from file to file, "
            "as a diariser's numbers do, give it in a column `voice` of the table instead."
        )
        choices, proposal = dict.fromkeys(voices, ""), names.participant_among(voices)
        # The file's names may be unfit to show, so where there are none any answer passes.
        draft.ask(Question("voice", text, choices, proposal, True, "" if voices else ".+"))
