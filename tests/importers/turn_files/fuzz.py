"""Damage turn files at random and read them, under caps on time and memory.

    python -m tests.importers.turn_files.fuzz [CPU_SECONDS] [SEED]

A finding is any error but BadInput, a message that quotes speech, a turn that overlaps another
voice, or a file that takes too long. The file behind it is left in the folder that is printed.
"""

import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from depool_ray.errors import BadInput
from depool_ray.importers.turn_files import participant, read_turn_file
from depool_ray.store.location import Location
from tests.importers.turn_files.writers import SECRET, WRITERS, random_interview

CPU_SECONDS_PER_FILE = 5
MEMORY_BYTES = 4 << 30
PIECES = [
    *'"[]{}<>()&:,;*%-_ \t\n\r\0\x15',
    *["-->", "<v ", "nan", "inf", "1e999", "-1", "9" * 5000, "null", "\\ud800", "&#0;", "<NA>"],
]


def damaged(text, generator, longest_run):
    for _ in range(generator.randint(1, 4)):
        start = generator.randrange(len(text) + 1)
        end = min(len(text), start + generator.choice([0, 1, 3, 20, 200]))
        piece = generator.choice(["", generator.choice(PIECES), text[start:end]])
        if generator.random() < 0.1 and piece:
            piece *= max(1, longest_run // len(piece))
        text = text[:start] + piece + text[end:]
    return text


def examine(path):
    """Reads one file as a corpus would, and raises on anything that it should not do."""
    said, problems, segments = [], [], []
    try:
        segments = read_turn_file(Location.parse(path), recording="rec", problems=problems)
    except BadInput as error:
        said.append(str(error))
    said.append(participant.listed(participant.voices_in(segments)))
    for voices in (["PAR"], [], ["nobody"]):
        try:
            sides = participant.split_by_voice(segments, voices, path.name)
            turns = participant.participant_turns(*sides, path.name, problems)
        except BadInput as error:
            said.append(str(error))
            continue
        others = [s for s in segments if s.voice == "INV" and s.is_timed] if voices else []
        for turn in turns[:20]:
            assert 0 <= turn.start < turn.end < float("inf")
            assert not any(min(turn.end, s.end) - max(turn.start, s.start) > 1e-5 for s in others)
    assert SECRET not in f"{said} {problems}"


def too_slow(*_):
    raise TimeoutError(f"over {CPU_SECONDS_PER_FILE} CPU seconds")


def main(seconds=300, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGVTALRM, too_slow)
    generator = random.Random(seed)
    clean = {name: write(random_interview(generator)) for name, write in WRITERS.items()}
    folder = Path(tempfile.mkdtemp(prefix="turn-fuzz-"))
    files = findings = 0
    while time.process_time() < seconds:
        name = generator.choice(list(clean))
        files += 1
        path = folder / f"{files}-{name}"
        path.write_text(damaged(clean[name], generator, 200_000), encoding="utf-8")
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_PER_FILE)
        try:
            examine(path)
            path.unlink()
        except Exception as error:
            findings += 1
            print(f"{path}: {error!r:.200}")
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(f"{files} files, {findings} findings")
    if not findings:
        shutil.rmtree(folder)
    return findings


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
