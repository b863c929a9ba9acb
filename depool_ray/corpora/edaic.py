"""E-DAIC: recognizer output with no speaker column. Each row is a turn; gaps are never bridged."""

from bisect import bisect_left
from dataclasses import replace

from depool_ray.corpora.interviews import read_interviews
from depool_ray.corpora.records import Corpus, Reading, Role, Turn
from depool_ray.corpora.transcripts import Utterance, plain_text, timed_rows
from depool_ray.corpora.tree import Source, Tree
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import EDaic
from depool_ray.store.location import Location

SOURCE = Source("E-DAIC", "Apply for E-DAIC at https://dcapswoz.ict.usc.edu/")
# Not Detailed_PHQ8_Labels.csv, which swaps two speakers.
LABEL_TABLES: dict[Role, str] = {
    "train": "train_split",
    "validation": "dev_split",
    "test": "test_split",
}


def read(spec: EDaic, reading: Reading) -> Corpus:
    tree = Tree(SOURCE, spec.path, reading)
    interviews, official = read_interviews(
        tree,
        spec,
        LABEL_TABLES,
        "speech" in reading.kinds,
        lambda _, location: _parse(tree, location),
    )
    speakers = [
        replace(
            speaker,
            turns=tuple(Turn(audio, u.start, u.end, u.where) for u in utterances) if audio else (),
            text=plain_text(utterances) if "text" in reading.kinds else "",
        )
        for speaker, utterances, audio in interviews
    ]
    return Corpus(speakers, tree.problems, official=official)


def _parse(tree: Tree, transcript: Location) -> list[Utterance]:
    rows: dict[tuple[float, float], Utterance] = {}
    for row, times in timed_rows(tree, transcript, {}):
        if "speaker" in row.table.titles:
            raise BadInput(f"{transcript} names its speakers, as DAIC-WOZ does. Check `format`.")
        if times in rows:
            tree.note(row.where, "the row repeats an earlier row's times", "row dropped")
        elif times:
            rows[times] = Utterance(*times, row["words"], row.where)
    in_order = sorted(rows)
    kept = []
    for start, end in in_order:
        begun = in_order[bisect_left(in_order, (start,)) : bisect_left(in_order, (end,))]
        spanned = sum(other_end <= end for _, other_end in begun) - 1
        if spanned >= 2:
            tree.note(rows[start, end].where, f"the row spans {spanned} other rows", "row dropped")
        else:
            kept.append(rows[start, end])
    return kept
