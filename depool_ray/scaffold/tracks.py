"""The sides of a conversation: as a person's several files, or as the channels of one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import av

from depool_ray.audio.containers import open_content
from depool_ray.audio.ffmpeg import ANY_TAGS, LOCAL_ONLY
from depool_ray.audio.sides import has_two_sides
from depool_ray.grid.corpus_options import channel_named
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, spread, suffix_of
from depool_ray.scaffold.links import Link, words_in
from depool_ray.scaffold.names import INTERVIEWER, PARTICIPANT, has_word
from depool_ray.scaffold.questions import Question

MAX_TRACKS = 12
PEOPLE_MEASURED = 8
FILES_MEASURED = 12
HEADERS_READ = 100
FILES_HEARD = 4
# Encoders pad a recording, and a recorder may stop its tracks one after the other.
SLACK_SECONDS = 0.1
SLACK_SHARE = 0.005


@dataclass(frozen=True)
class Header:
    """What a recording says of itself. A damaged one, which `check` lists, says nothing."""

    seconds: float = 0.0
    channels: int = 0


def find_tracks(folder: Folder, link: Link, speaker: str) -> list[Link]:
    """Return the link with each set of recordings that may be the participant's.

    There are several where a person's files are named after roles, or run side by side.
    """
    files_of: dict[str, list[str]] = defaultdict(list)
    for person, files in zip(link.sheet.cells(speaker), link.files, strict=True):
        files_of[person] += files
    files_of = {person: list(dict.fromkeys(files)) for person, files in files_of.items() if files}
    kind_of = _kinds(files_of)
    interviewers = {file for file in kind_of if has_word(kind_of[file], INTERVIEWER)}
    several = [files for files in files_of.values() if len(files) > 1]
    others = {kind_of[file] for files in several for file in files if file not in interviewers}

    is_plain = len(others) == 1 and has_word(min(others), PARTICIPANT)
    has_roles = 2 * len(interviewers) >= len(files_of) or any(map(PARTICIPANT.fullmatch, others))
    if is_plain or not (has_roles or _run_together(folder, several, kind_of)):
        folder.pass_over(interviewers, "named after an interviewer")
        return [link.only(kind_of.keys() - interviewers)]
    kinds = [kind for kind, _ in Counter(kind_of.values()).most_common(MAX_TRACKS)]
    return [link.only({file for file in kind_of if kind_of[file] == kind}) for kind in kinds]


def _kinds(files_of: Mapping[str, list[str]]) -> dict[str, str]:
    """Return the words that tell each file from its person's others, as they do for most people."""
    words_of: dict[str, list[str]] = {}
    people_with: Counter[str] = Counter()
    for files in files_of.values():
        words = [Counter([*words_in(file), suffix_of(file)[1:]]) for file in files]
        shared = words[0].copy()
        for own in words:
            shared &= own
        words_of |= {file: list(own - shared) for file, own in zip(files, words, strict=True)}
        people_with.update({word for file in files for word in words_of[file]})
    most = sum(len(files) > 1 for files in files_of.values()) / 2
    return {
        file: "-".join(
            word for word in own if people_with[word] > most or INTERVIEWER.fullmatch(word)
        )
        for file, own in words_of.items()
    }


def _run_together(folder: Folder, people: list[list[str]], kind_of: Mapping[str, str]) -> bool:
    """Whether the same two kinds of recording are equally long for most people."""
    sample = spread(people, PEOPLE_MEASURED)
    lengths_of: dict[tuple[str, ...], dict[int, float]] = defaultdict(dict)
    for person, files in enumerate(sample):
        seconds = {file: _header(folder, file).seconds for file in files[:FILES_MEASURED]}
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


def ask_for_channel(draft: Draft, folder: Folder, link: Link) -> bool:
    """Ask for the participant's side, if a sample holds a call. Returns whether sides are used."""
    cells = [cell for title in link.sheet.titled("channel") for cell in link.sheet.distinct(title)]
    if cells and None not in map(channel_named, cells):
        return True
    sample = spread(link.recordings, HEADERS_READ)
    channels = {file: _header(folder, file).channels for file in sample}
    for file in spread([file for file in channels if channels[file] > 1], FILES_HEARD):
        if has_two_sides(folder.location / file):
            text = (
                f"The channels of {file} carry different sound, as the sides of a call do. Which "
                "is the participant's? An interviewer's speech can give the label away."
            )
            sides = ["left", "right"] if channels[file] == 2 else map(str, range(channels[file]))
            choices = dict.fromkeys(sides, "") | {"mix": "if all hold the participant alone"}
            draft.ask(Question("channel", text, choices))
            return True
    return False


def _header(folder: Folder, file: str) -> Header:
    try:
        with (
            open_content(folder.location / file) as content,
            av.open(content, "r", options=dict(LOCAL_ONLY), **ANY_TAGS) as container,
        ):
            channels = max((stream.channels for stream in container.streams.audio), default=0)
            return Header((container.duration or 0) / av.time_base, channels)
    except (av.FFmpegError, OSError):
        return Header()
