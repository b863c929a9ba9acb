"""Feed the readers damaged tables and odd patterns: python -m tests.importers.fuzz [SECONDS] [SEED]

Anything but a result or BadInput is a finding, and so is a case that takes 5 s or 4 GB.
"""

import json
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.features.cells import read_feature_table
from depool_ray.importers.features.reader import with_feature_tables
from depool_ray.importers.tables.values import parse_clock_time
from depool_ray.study.records import Corpus, Example
from tests.importers.manifests import Shelf

CASE_SECONDS = 5
MEMORY_BYTES = 4 << 30
PIECES = [
    *"\",;\t|\n\r\0 *{}[]:.-/\\@'=",
    *[
        "**",
        "../",
        "999",
        "-1",
        "1e400",
        "1e300",
        "1e-320",
        "1,234",
        "NA",
        "1:02",
        "٣",
        "²",
        "İ",
        "ß",
    ],
    *[
        "9" * 5000,
        "a" * 5000,
        " " * 5000,
        "0 days",
        "{speaker}",
        "{week:03}",
        "\ufeff",
        "left",
        "~",
    ],
]
OPTIONS = {
    "columns": [{"visit": "week"}, {"speaker": "audio"}, {"duration": "age"}, {"turns": "text"}],
    "threshold": [10, 0],
    "audio": ["wav/{speaker}*.wav", "**/{speaker}_{week}*", "{audio}", "*/*{speaker}*"],
    "turns": ["wav/{speaker}*.rttm", "**/*.rttm"],
    "voice": ["PAR"],
    "keep": [{"week": 0}, {"channel": ["A", "B"]}],
    "missing": [[], [999, "x"]],
    "time_unit": ["ms", "samples"],
    "encoding": ["gbk", "utf-16", "idna"],
}


def damaged(generator, text):
    for _ in range(generator.choice([0, 1, 1, 2, 5])):
        at = generator.randrange(len(text) + 1)
        text = (
            text[:at]
            + generator.choice([*PIECES, ""])
            + text[at + generator.choice([0, 1, 2, 9]) :]
        )
    return text


def saved(generator, rows):
    """The rows as the bytes and name of a file, with damage to cells, text and bytes."""
    for _ in range(generator.randrange(3)):
        generator.choice(rows)[generator.choice(list(rows[0]))] = generator.choice(PIECES)
    name = generator.choice(["t.csv", "t.csv", "t.jsonl"])
    lines = [json.dumps(row) for row in rows]
    if name == "t.csv":
        separator = generator.choice(",;\t")
        lines = [separator.join(map(str, row)) for row in [rows[0], *map(dict.values, rows)]]
    content = bytearray(
        damaged(generator, "\n".join(lines)).encode(generator.choice(["utf-8", "utf-16"]))
    )
    if generator.random() < 0.1:
        content[generator.randrange(len(content))] = generator.randrange(256)
    return bytes(content), name


def manifest_case(generator, shelf):
    rows = []
    for n in range(6):
        row = {"speaker": f"p{n}", "label": n % 2 * generator.choice([1, 12]), "week": 0}
        row |= {"audio": f"wav/p{n}_0.wav", "start": "0:01", "end": 6.5, "channel": "AB"[n % 2]}
        rows.append(row | {"age": 20 + n, "text": "so so"})
    options = {}
    for key in generator.sample(sorted(OPTIONS), generator.randrange(5)):
        value = generator.choice(OPTIONS[key])
        options[key] = damaged(generator, value) if key in ("audio", "turns") else value
        if key in ("audio", "turns"):  # stay within the scratch folder
            options[key] = "./" + options[key].replace("..", "").replace(":/", "")
    content, name = saved(generator, rows)
    kinds = generator.choice([["speech"], ["text"], ["speech", "text"], []])
    task = generator.choice(["binary", "binary", "severity"])
    for example in shelf.read(content, kinds, task, name, **options).examples:
        assert all(0 <= turn.start <= (turn.end or np.inf) for turn in example.turns)


def feature_case(generator, shelf):
    rows = [{"speaker": n, "f": generator.random(), "g": generator.random()} for n in range(8)]
    content, name = saved(generator, rows)
    examples = [Example(str(n), n % 2, score=float(n)) for n in range(8)]
    spec = Manifest(format="manifest", path="")
    cells = read_feature_table(shelf.write(name, content), spec, [], [])
    corpus = with_feature_tables(Corpus(examples), {"t": cells}, spec, "c", [])
    for values in corpus.features["t"].rows[None].values():
        assert values.size
        assert not np.isinf(values).any()


def time_case(generator, shelf):
    seconds = parse_clock_time(
        damaged(generator, generator.choice(["0 days 00:01:02.5", "PT1M2S", "1.5"]))
    )
    assert seconds is None or np.isfinite(seconds)


def stocked(folder):
    shelf = Shelf(Path(folder))
    for n in range(6):
        shelf.touch(f"wav/p{n}_0.wav")
        shelf.write(f"wav/p{n}_0.rttm", "SPEAKER x 1 1 4 <NA> <NA> PAR <NA> <NA>")
    return shelf


def run_case(seed, shelf):
    """Whether the input was read, not refused."""
    generator = random.Random(seed)
    case = generator.choice([manifest_case] * 3 + [feature_case, time_case])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            case(generator, shelf)
        except (BadInput, ValidationError) as refusal:
            assert str(refusal)  # noqa: PT017
            return False
    return True


def too_slow(*_):
    raise TimeoutError(f"over {CASE_SECONDS} s")


def main(seconds=60, first_seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, too_slow)
    findings = {}
    seed = first_seed
    read = 0
    with tempfile.TemporaryDirectory() as folder:
        shelf = stocked(folder)
        while time.process_time() < seconds:
            signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
            try:
                read += run_case(seed, shelf)
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                findings.setdefault((place.filename, place.lineno), f"seed {seed}: {error!r:.150}")
            seed += 1
        signal.setitimer(signal.ITIMER_PROF, 0)
    for (file, line), finding in findings.items():
        print(f"{file}:{line}: {finding}")
    print(f"{seed - first_seed} cases, {read} read, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
