"""Feeds damaged recordings to the decoders, under caps on time and memory.

    python -m tests.audio.fuzz [--cases 3000] [--seed 0]

Whatever the damage, a file must be refused, be unreadable, or decode to the length that examining
it gave. A case that does anything else is printed, and `--seed N --cases 1` repeats it.
"""

import argparse
import faulthandler
import resource
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.examine import examine
from depool_ray.audio.measure import Meter
from depool_ray.audio.recording import Unreadable
from depool_ray.audio.windows import Clipping
from depool_ray.errors import BadInput, describe
from depool_ray.store.location import Location
from tests.audio.files import PHONE_FORMATS, amr, encoded, encoded_by_ffmpeg, sweep

SECONDS_PER_CASE = 60
MEMORY_BYTES = 2 * 2**30
EXTREME_FIELDS = [
    bytes(4),
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\1",
    b"\1\0\0\0",
]


@cache
def sound_files():
    sound = sweep(1.2)
    formats = ["WAV", "RF64", "W64", "AIFF", "CAF", "AU", "NIST", "FLAC", "OGG", "MP3"]
    files = [encoded(sound, format) for format in formats]
    files += [encoded(sound, "WAV", subtype) for subtype in ("FLOAT", "GSM610", "IMA_ADPCM")]
    files += [encoded(np.stack([sound, -sound], 1)), encoded(sound, "OGG", "OPUS"), amr(60)]
    return files + [encoded_by_ffmpeg(sound, *format) for format in PHONE_FORMATS.values()]


def damaged_file(seed):
    generator = np.random.default_rng(seed)
    files = sound_files()
    content = bytearray(files[generator.integers(len(files))])
    for _ in range(generator.integers(1, 4)):
        # Mostly the header, where one byte changes the most.
        reach = generator.choice([64, 64, 400, len(content)])
        at = int(generator.integers(min(reach, len(content)) + 1))
        kind = generator.integers(6)
        if kind == 0:
            del content[at:]
        elif kind == 1:
            del content[at : at + generator.integers(1, 300)]
        elif kind == 2:
            content += files[generator.integers(len(files))] if at % 2 else bytes(content)
        elif kind == 3:
            content[at : at + 4] = EXTREME_FIELDS[generator.integers(len(EXTREME_FIELDS))]
        else:
            content[at : at + 1] = generator.bytes(1)
    return bytes(content)


def check_case(seed, folder):
    """Gives whether the file decoded."""
    path = folder / "case"
    path.write_bytes(damaged_file(seed))
    audio = Location.parse(path)
    try:
        recording = examine(audio)
    except BadInput:
        return False
    if isinstance(recording, Unreadable):
        return False
    span = recording.whole(audio, Clipping(0.5, 0.5))
    meter = Meter()
    try:
        assert sum(len(block) for block in read_clips([span], on_piece=meter.add)) == span.clips
    except Undecodable:
        return False
    assert np.isfinite(list(meter.result().statistics.values())).all()
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    decoded = failed = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seed, options.seed + options.cases):
            print(f"seed {seed}", end="\r", file=sys.stderr)
            faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
            try:
                decoded += check_case(seed, Path(folder))
            except Exception as error:
                failed += 1
                print(f"seed {seed}: {describe(error)}")
    print(f"{options.cases} cases: {decoded} decoded, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
