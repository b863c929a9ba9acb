"""The turns of `turns: auto` in a run: RTTM files to correct, and what `predict` needs.

turns/CORPUS.json holds the digest of each file that we wrote into turns/CORPUS/. Any other file
there, and one of ours that has been edited since, is the user's, and is left alone.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import xxhash

from depool_ray.screen import warn
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record
from depool_ray.study.auto_turns import PARTICIPANT, FoundTurns, Heard
from depool_ray.voices.participants import Listener

OTHER = "other"


def write_turn_files(run: RunFolder, corpus: str, found: FoundTurns) -> None:
    """Write an RTTM file for each recording that is used, and remove our outdated ones."""
    folder, record_file = _places(run, corpus)
    record = _read(record_file)
    if record is None and record_file.stamp():
        warn(
            f"{record_file} is not ours, or is damaged. Move it away to get the turns of {corpus}."
        )
        return
    digests = record["digests"] if record else {}
    contents = {}
    for name, heard in zip(file_stems(found.recordings), found.recordings, strict=True):
        if not heard.is_doubtful:
            contents[f"{name}.rttm"] = _rttm(heard)

    written = {name: xxhash.xxh3_128_hexdigest(content) for name, content in contents.items()}
    for name in sorted(digests.keys() | contents.keys()):
        file = folder / name
        present = file_digest(file) if file.stamp() else None
        if present == written.get(name):
            continue
        if present not in (None, digests.get(name)):
            warn(f"{file} was edited, so it is kept. It is used only if `turns` names it.")
        elif name in contents:
            file.write(contents[name])
        else:
            file.delete()
    current = {"digests": written, "listener": found.listener and found.listener.as_lists()}
    if current != record:
        write_record(record_file, current)


def read_listener(run: RunFolder, corpus: str) -> Listener | None:
    """What the run learnt of a corpus's voices, unless that has been lost."""
    record = _read(_places(run, corpus)[1])
    return Listener.from_lists(record["listener"]) if record and record["listener"] else None


def file_stems(recordings: Sequence[Heard]) -> list[str]:
    """Each recording's name without its suffix. Where names repeat, the speaker's goes first."""
    stems = [_stem(heard) for heard in recordings]
    if len(set(map(str.casefold, stems))) < len(stems):
        stems = [f"{_harmless(heard.speaker)}_{_stem(heard)}" for heard in recordings]
    seen: Counter[str] = Counter()
    names = []
    for stem in stems:
        seen[stem.casefold()] += 1
        repeat = seen[stem.casefold()]
        names.append(stem if repeat == 1 else f"{stem}~{repeat}")
    return names


def _stem(heard: Heard) -> str:
    return posixpath.splitext(heard.span.audio.name)[0]


def _rttm(heard: Heard) -> bytes:
    turns = [(span, PARTICIPANT) for span in heard.own_spans()]
    # Unmarked, a short interruption would be read back as a pause within one turn.
    turns += [(span, OTHER) for span in [*heard.other_spans(), *heard.interruptions()]]
    recording = "_".join(_stem(heard).split())
    lines = []
    for span, voice in sorted(turns, key=lambda turn: turn[0].first):
        times = f"{span.start:.3f} {span.seconds:.3f}"
        lines.append(f"SPEAKER {recording} 1 {times} <NA> <NA> {voice} <NA> <NA>\n")
    return "".join(lines).encode(errors="replace")


def _places(run: RunFolder, corpus: str) -> tuple[Location, Location]:
    name = _harmless(corpus)
    return run.location / "turns" / name, run.location / "turns" / f"{name}.json"


def _harmless(name: str) -> str:
    """A name that leads out of no folder."""
    return re.sub(r"[/\\:]|^\.", "_", name)


def _read(file: Location) -> dict[str, Any] | None:
    try:
        return read_record(file)
    except Damaged:
        return None
