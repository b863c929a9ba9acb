"""Where an interviewer may be heard: in some of a person's files, in one channel, or throughout."""

import posixpath
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from statistics import mode

import av

from depool_ray.audio.containers import open_content
from depool_ray.audio.decode import Undecodable, read_pieces
from depool_ray.audio.examine import examine
from depool_ray.audio.ffmpeg import ANY_TAGS, LOCAL_ONLY
from depool_ray.audio.recording import Recording
from depool_ray.audio.sides import compare_sides
from depool_ray.audio.windows import Clipping, uncut
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import AUTO, MIX
from depool_ray.importers.turn_files.participant import WHY_IT_MATTERS
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, spread
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.names import INTERVIEWER, PARTICIPANT, VERSION, VISIT, has_word, words
from depool_ray.scaffold.questions import Question
from depool_ray.voices.participants import find_participants
from depool_ray.voices.prints import Prints, print_rows

MAX_TRACKS = 12
SAMPLE = 10
SECONDS_HEARD = 120
# Less has no room for a question and its answer.
SHORTEST_SECONDS = 5
# Above what false alarms give, and below the half in which one class alone is interviewed.
LEAST_SHARE = 0.3


def find_tracks(folder: Folder, link: Link, speaker: str) -> list[Link]:
    """Return the link with each set of recordings that may be the participant's.

    There are several where a person's files are named after roles or versions, or run side by side.
    """
    files_of: dict[object, list[str]] = defaultdict(list)
    for row, person in enumerate(link.sheet.cells(speaker)):
        files_of[person if link.holds_paths else row] += link.files[row]
    people = [list(dict.fromkeys(files)) for files in files_of.values() if len(set(files)) > 1]
    staffs, others, with_versions = set(), set(), 0
    # A list of files has a row for each visit, and a pattern would give one row them all.
    version = re.compile(VERSION if link.holds_paths else f"{VERSION}|{VISIT}")
    for files in people:
        with_versions += len({tuple(filter(version.fullmatch, words(file))) for file in files}) > 1
        named = {file for file in files if has_word(file, INTERVIEWER)}
        if 0 < len(named) < len(files):  # in all of them, the word is the study's
            staffs |= named
            others |= set(files) - named
    folder.pass_over(staffs, "named after an interviewer")
    is_plain = others and all(has_word(posixpath.basename(file), PARTICIPANT) for file in others)
    are_named_apart = max(len(staffs), with_versions) > len(files_of) / 2
    if is_plain or not (are_named_apart or _run_together(folder, people)):
        return [link.only(set(link.all_files) - staffs)]
    places = range(min(mode(map(len, people)), MAX_TRACKS))
    return [link, *(link.only({own[at] for own in people if at < len(own)}) for at in places)]


def _run_together(folder: Folder, people: list[list[str]]) -> bool:
    """Whether the same two of their recordings are equally long for most people."""
    sample = spread(people, SAMPLE)
    equal: Counter[tuple[int, int]] = Counter()
    for files in sample:
        seconds = [_seconds(folder, file) for file in files[:MAX_TRACKS]]
        for (first, one), (second, other) in combinations(enumerate(seconds), 2):
            # Encoders pad a recording, and a recorder may stop its tracks one after the other.
            equal[first, second] += abs(one - other) < min(0.1, one / 30) + 0.005 * one
    return max(equal.values(), default=0) > len(sample) / 2


def _seconds(folder: Folder, file: str) -> float:
    """Return the length that a recording states. A damaged one, which `check` lists, has none."""
    try:
        with (
            open_content(folder.location / file) as content,
            av.open(content, "r", options=dict(LOCAL_ONLY), **ANY_TAGS) as container,
        ):
            return (container.duration or 0) / av.time_base
    except (av.FFmpegError, OSError):
        return 0


def listen(draft: Draft, files: list[str]) -> None:
    """Listen to some recordings: for the sides of a call or, if no turns are marked, two voices."""
    sample, recordings = spread(files, SAMPLE), {}
    for file in sample:
        with suppress(BadInput):  # `check` lists what cannot be read
            if isinstance(recording := examine(draft.folder.location / file), Recording):
                recordings[file] = recording
    for file, recording in recordings.items():
        if compare_sides(draft.folder.location / file, recording).differ:
            text = (
                f"The channels of {file} carry different sound, as the sides of a call do. Which "
                f"is the participant's? {WHY_IT_MATTERS}"
            )
            sides = ["left", "right", *map(str, range(2, recording.channels))]
            choices = dict.fromkeys(sides, "") | {str(MIX): "if all hold the participant alone"}
            draft.ask(Question("channel", text, choices))
            return
    if not draft.has_turns:
        _listen_for_interviewer(draft, recordings, len(sample))


def _listen_for_interviewer(draft: Draft, recordings: dict[str, Recording], tried: int) -> None:
    """Set `turns: auto` if a good share of the recordings hold two voices, and say either way."""
    prints = {}
    for file, recording in recordings.items():
        whole = recording.whole(draft.folder.location / file, Clipping())
        start = replace(whole, frames=min(whole.frames, SECONDS_HEARD * whole.rate))
        if recording.seconds >= SHORTEST_SECONDS:
            with suppress(Undecodable, OSError):
                pieces = (piece.samples for piece in read_pieces(uncut([start])))
                prints[file] = Prints.from_rows(print_rows(pieces))
    interviews, _ = find_participants(list(prints.values()), list(prints), are_interviews=False)
    with_two = sum(interview.voices > 1 for interview in interviews)
    if with_two and with_two >= LEAST_SHARE * tried:
        draft.set("turns", AUTO)
        draft.assume(
            f"the recordings are interviews, since {with_two} of the {tried} that were heard "
            "hold two voices. `turns: auto` keeps only the participant's."
        )
    else:
        draft.assume(
            "each recording holds one voice, the participant's, since no turn files say who speaks "
            "when. If an interviewer is heard too, add `turns: auto`."
        )
