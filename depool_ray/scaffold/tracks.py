"""A person's files may be the sides of one conversation, or its mix beside each side's track."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice
from operator import and_

import av

from depool_ray.audio.containers import open_content
from depool_ray.audio.ffmpeg import ANY_TAGS, LOCAL_ONLY
from depool_ray.importers.turn_files.segments import INTERVIEWER
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, suffix_of
from depool_ray.scaffold.links import words_in

PARTICIPANT = re.compile(r"participant|patient|subject|interviewee|respondent|client|par|pat")
PEOPLE_MEASURED = 8
FILES_MEASURED = 12
# Encoders pad a recording, and a recorder may stop its tracks one after the other.
SLACK_SECONDS = 0.1
SLACK_SHARE = 0.005
QUESTION = (
    "which recordings hold the participant alone? A person's files may be the sides of one "
    "conversation, or its mix, and an interviewer's speech can give the label away."
)


@dataclass(frozen=True)
class Tracks:
    """The kinds of recording that people have."""

    of_file: dict[str, str]
    """Each file's kind: the words that tell it from the person's other files."""
    interviewers: list[str]
    """The files that are named after an interviewer."""
    are_in_doubt: bool
    """Whether the other files may hold an interviewer, or the same speech twice."""


def find_tracks(folder: Folder, owners: Iterable[tuple[str, str]]) -> Tracks:
    """Compare each person's recordings, given as pairs of a person and a file."""
    files_of: dict[str, list[str]] = defaultdict(list)
    for person, file in dict.fromkeys(owners):
        files_of[person].append(file)
    words_of: dict[str, list[str]] = {}
    people_with: Counter[str] = Counter()
    for files in files_of.values():
        words = {file: Counter([*words_in(file), suffix_of(file)[1:]]) for file in files}
        shared = reduce(and_, words.values())
        words_of |= {file: list(words[file] - shared) for file in files}
        people_with.update({word for file in files for word in words_of[file]})
    several = [files for files in files_of.values() if len(files) > 1]
    of_file = {}
    for file, own in words_of.items():
        usual = [w for w in own if people_with[w] > len(several) / 2 or INTERVIEWER.fullmatch(w)]
        of_file[file] = "-".join(usual) or "other"

    interviewers = [file for file, own in words_of.items() if any(map(INTERVIEWER.fullmatch, own))]
    others = {of_file[file] for file in set().union(*several).difference(interviewers)}
    if len(others) == 1 and any(map(PARTICIPANT.fullmatch, min(others).split("-"))):
        return Tracks(of_file, interviewers, are_in_doubt=False)
    named_sides = 2 * len(interviewers) >= len(files_of) or any(map(PARTICIPANT.fullmatch, others))
    return Tracks(of_file, interviewers, named_sides or _run_together(folder, several, of_file))


def _run_together(folder: Folder, people: list[list[str]], kind_of: Mapping[str, str]) -> bool:
    """Whether the same two kinds of recording are equally long for most people."""
    sample = people[:: max(1, len(people) // PEOPLE_MEASURED)]
    lengths_of: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
    for person, files in enumerate(sample):
        seconds = {file: _seconds(folder, file) for file in islice(files, FILES_MEASURED)}
        for first, second in combinations(seconds, 2):
            if kind_of[first] != kind_of[second] and _are_equal(seconds[first], seconds[second]):
                kinds = tuple(sorted([kind_of[first], kind_of[second]]))
                lengths_of[kinds][person] = seconds[first]
    for kinds, lengths in lengths_of.items():
        # Numbered pieces that have one length for everybody were cut to it.
        is_one_length = _are_equal(min(lengths.values()), max(lengths.values()))
        if len(lengths) > len(sample) / 2 and not (is_one_length and "".join(kinds).isdecimal()):
            return True
    return False


def _are_equal(first: float, second: float) -> bool:
    return first > 0 and abs(first - second) <= min(SLACK_SECONDS, first / 30) + SLACK_SHARE * first


def _seconds(folder: Folder, file: str) -> float:
    """Return the length that a recording's header gives, or 0. `check` lists damaged files."""
    try:
        with (
            open_content(folder.location / file) as content,
            av.open(content, "r", options=dict(LOCAL_ONLY), **ANY_TAGS) as container,
        ):
            return (container.duration or 0) / av.time_base
    except (av.FFmpegError, OSError):
        return 0.0


def ask_for_track(draft: Draft, files: Iterable[tuple[str, str]], question: str = QUESTION) -> None:
    """Ask which values of a derived table's column `track` to keep, given each with its files."""
    examples: dict[str, str] = {}
    for kind, file in files:
        examples.setdefault(kind, file)
    choices = [f"{kind} for such as {file}" for kind, file in islice(examples.items(), 8)]
    draft.ask("keep.track", f"{question} Write {'; or '.join(choices)}; or several, as [A, B].")
