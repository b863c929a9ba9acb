"""E-DAIC: recognizer output with no speaker column. Each row is a turn; gaps are never bridged."""

from bisect import bisect_left
from dataclasses import replace

from depool_ray.grid.corpus_options import EDaic
from depool_ray.importers.named.interviews import names_of_classes, plain_text, read_interviews
from depool_ray.importers.named.tree import LEFT_OUT, Tree
from depool_ray.importers.reading import Reading
from depool_ray.importers.turn_files.segments import Segment
from depool_ray.study.records import Corpus, Role, Turn

# Not Detailed_PHQ8_Labels.csv, which swaps two speakers.
TABLES: dict[Role, str] = {"train": "train_split", "validation": "dev_split", "test": "test_split"}


def read(spec: EDaic, reading: Reading) -> Corpus:
    """Read E-DAIC: an example per speaker, with the PHQ-8 score."""
    tree = Tree(spec, reading)
    interviews, official = read_interviews(tree, spec, reading, TABLES, "speech" in reading.kinds)
    examples = []
    for example, rows, audio in interviews:
        rows = _sound_rows(tree, rows)
        turns = tuple(Turn(audio, row.start, row.end, row.where) for row in rows) if audio else ()
        text = plain_text(rows) if "text" in reading.kinds else ""
        examples.append(replace(example, turns=turns, text=text))
    return tree.corpus(examples, names_of_classes(spec), official, themes={})


def _sound_rows(tree: Tree, rows: list[Segment]) -> list[Segment]:
    """A transcript's rows, without those whose times cannot be right."""
    if any(row.voice for row in rows):
        tree.skip(rows[0].where, "it names its speakers, as in DAIC-WOZ; check `format`", LEFT_OUT)
        return []
    by_times: dict[tuple[float, float], Segment] = {}
    for row in rows:
        if row.is_timed and by_times.setdefault((row.start, row.end), row) is not row:
            tree.skip(row.where, "the row repeats an earlier row's times", "row dropped")
    times = sorted(by_times)
    kept = []
    for _, row in sorted(by_times.items()):
        # In 83 files the last row carries the first row's start, and so covers the interviewer.
        begun = times[bisect_left(times, (row.start,)) : bisect_left(times, (row.end,))]
        spanned = sum(end <= row.end for _, end in begun) - 1
        if spanned >= 2:
            tree.skip(row.where, f"the row spans {spanned} other rows", "row dropped")
        else:
            kept.append(row)
    return kept
