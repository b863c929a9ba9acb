"""From a clinical corpus's label tables to its speakers. A missing label is never healthy."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from depool_ray.errors import BadInput, Complaints
from depool_ray.importers.named.tree import Tree
from depool_ray.importers.tables.table import Row
from depool_ray.problems import Exclusion
from depool_ray.study.records import Example

LEFT_OUT = "speaker left out"
GENDERS = {"F": "female", "M": "male"}
# A spreadsheet may have made 300 into 300.0.
NUMERIC_ID = re.compile(r"(\d{1,20})(?:[.,]0+|_p)?", re.IGNORECASE)


class Rating(NamedTuple):
    """What a row of a label table says of its speaker."""

    label: int
    score: float | None


def labelled_speakers(
    tree: Tree,
    rows: Iterable[Row],
    targets_of: Callable[[Row], Rating | None],
    needs_scores: bool,
    id_digits: int = 1,
) -> list[Example]:
    """Each speaker once, in order of id. `targets_of` lists the reason when it gives None."""
    examples: dict[str, Example] = {}
    first_rows: dict[str, Row] = {}
    complaints = Complaints()
    for row in rows:
        speaker = numeric_id(row, id_digits)
        if speaker is None:
            tree.skip(row.where, "the speaker id is missing or is not a number", "row ignored")
            continue
        with complaints.gather():
            targets = targets_of(row)
            if targets is None:
                if speaker not in examples:
                    tree.excluded[speaker] = Exclusion.NO_LABEL
            elif speaker in examples:
                _check_repeat(
                    tree, examples[speaker], first_rows[speaker], row, targets, needs_scores
                )
            else:
                cells = _cells(tree, row)
                examples[speaker] = Example(
                    speaker, targets.label, score=targets.score, cells=cells
                )
                first_rows[speaker] = row
                tree.excluded.pop(speaker, None)
    complaints.raise_any()
    if not examples:
        target = "score" if needs_scores else "label"
        raise BadInput(f"{tree.root}: no row of the label table has a speaker id and a {target}.")
    return [examples[speaker] for speaker in sorted(examples)]


def numeric_id(row: Row, digits: int = 1) -> str | None:
    """The row's speaker as a number, padded with zeros to `digits`. None if it is no number."""
    match = NUMERIC_ID.fullmatch(row["speaker"])
    return str(int(match[1])).zfill(digits) if match else None


def coded_label(tree: Tree, row: Row, column: str, codes: Mapping[str, int]) -> int | None:
    """The label that a cell's code stands for. A missing one is listed, and gives None."""
    title = row.table.titles[column]
    if row.is_missing(column):
        tree.skip(row.where, f"speaker {row['speaker']} has no {title}", LEFT_OUT)
        return None
    if code(row[column]) not in codes:
        raise BadInput(
            f"{row.where}: {title} '{row[column][:30]}' is not a label. "
            f"Write {' or '.join(list(codes)[:2])}."
        )
    return codes[code(row[column])]


def gender(written: str) -> str:
    """`female` or `male`. Codes stay codes: sources disagree on which of DAIC-WOZ's is male."""
    return GENDERS.get(code(written), code(written).lower())


def code(written: str) -> str:
    """A category in one spelling: `mdd` is `MDD`, and `1.0` is `1`."""
    return re.sub(r"[.,]0+$", "", written.upper())


def skip_unlabelled(tree: Tree, with_files: Iterable[str], examples: Iterable[Example]) -> None:
    """List the speakers who have files but are not among `examples`."""
    labelled = {example.speaker for example in examples}
    for speaker in sorted(set(with_files) - labelled):
        tree.skip(f"speaker {speaker}", "has files but no label", LEFT_OUT)


def _check_repeat(
    tree: Tree, first: Example, first_row: Row, row: Row, targets: Rating, needs_scores: bool
) -> None:
    """A speaker's second row is passed over if it agrees with the first, and refused if not."""
    differs = "the opposite label" if first.label != targets.label else None
    if needs_scores and first.score != targets.score:
        differs = "another score"
    if differs:
        raise BadInput(
            f"{row.where}: speaker {first.speaker} has {differs} in {first_row.where}. "
            "Remove the row that is wrong."
        )
    tree.skip(row.where, f"speaker {first.speaker} is also in {first_row.where}", "row ignored")


def _cells(tree: Tree, row: Row) -> dict[str, list[str]]:
    cells = {}
    if not row.is_missing("gender"):
        cells["gender"] = [gender(row["gender"])]
    for column in ("age", "education", "score"):
        try:
            value = row.number(column)
        except BadInput:
            tree.repair(row.where, f"the {column} is not a number", f"{column} left blank")
            continue
        if value is not None:
            cells[column] = [str(value)]
    return cells
