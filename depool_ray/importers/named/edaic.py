"""E-DAIC: recognizer output with no speaker column. Each row is a turn; gaps are never bridged."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import EDaic
from depool_ray.importers.named.interviews import (
    Utterance,
    names_of_classes,
    plain_text,
    read_interviews,
    timed_rows,
)
from depool_ray.importers.named.tree import Origin, Tree
from depool_ray.importers.reading import Reading
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Role, Turn

ORIGIN = Origin("e-daic", "E-DAIC", "Apply for E-DAIC at https://dcapswoz.ict.usc.edu/")
# Not Detailed_PHQ8_Labels.csv, which swaps two speakers.
LABEL_TABLES: dict[Role, str] = {
    "train": "train_split",
    "validation": "dev_split",
    "test": "test_split",
}


def read(spec: EDaic, reading: Reading) -> Corpus:
    """Read E-DAIC: an example per speaker, with the PHQ-8 score."""
    tree = Tree(ORIGIN, spec, reading)
    interviews, official = read_interviews(
        tree, spec, reading, LABEL_TABLES, partial(_parse, tree), "speech" in reading.kinds
    )
    examples = []
    for example, utterances, audio in interviews:
        turns = []
        if audio:
            turns = [Turn(audio, said.start, said.end, said.where) for said in utterances]
        text = plain_text(utterances) if "text" in reading.kinds else ""
        examples.append(replace(example, turns=tuple(turns), text=text))
    return tree.corpus(examples, names_of_classes(spec), official)


def _parse(tree: Tree, speaker: str, transcript: Location) -> list[Utterance]:
    """A transcript's rows in order of time, without those whose times cannot be right."""
    rows: dict[tuple[float, float], Utterance] = {}
    for row, times in timed_rows(tree, transcript, {}):
        if "speaker" in row.table.titles:
            raise BadInput(f"{transcript} names its speakers, as DAIC-WOZ does. Check `format`.")
        if times in rows:
            tree.skip(row.where, "the row repeats an earlier row's times", "row dropped")
        elif times:
            rows[times] = Utterance(*times, row["words"], row.where)
    in_order = sorted(rows)
    kept = []
    for start, end in in_order:
        # In 83 files the last row carries the first row's start, and so covers the interviewer.
        begun = in_order[bisect_left(in_order, (start,)) : bisect_left(in_order, (end,))]
        spanned = sum(other_end <= end for _, other_end in begun) - 1
        if spanned >= 2:
            tree.skip(rows[start, end].where, f"the row spans {spanned} other rows", "row dropped")
        else:
            kept.append(rows[start, end])
    return kept
