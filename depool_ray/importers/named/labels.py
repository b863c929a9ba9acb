"""From a clinical corpus's label tables to its speakers. A missing label is never healthy."""

import re
from collections.abc import Callable, Iterable, Mapping

from depool_ray.errors import BadInput
from depool_ray.importers.named.tree import LEFT_OUT, Tree
from depool_ray.importers.tables.table import Row
from depool_ray.importers.tables.values import fold_value, is_number
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.study.records import Example

GENDERS = {"f": "female", "m": "male"}
# A spreadsheet may have made 300 into 300.0.
NUMERIC_ID = re.compile(r"(\d{1,20})(?:[.,]0+|_p)?", re.IGNORECASE)

Rating = tuple[int | None, float | None]
"""A row's label and score. Without a label, its speaker cannot be used."""


def labelled_speakers(
    tree: Tree,
    rows: Iterable[Row],
    rate: Callable[[Row], Rating],
    with_files: Iterable[str],
    id_digits: int = 1,
) -> list[Example]:
    """Each speaker who has a rating, in order of id. All others are listed, with files or not."""
    examples: dict[str, Example] = {}
    unrated = set()
    for row in rows:
        speaker = numeric_id(row, id_digits)
        if speaker is None:
            tree.skip(row.where, "the speaker id is missing or is not a number", "row ignored")
            continue
        label, score = rate(row)
        if label is None:
            tree.skip(row.where, f"speaker {speaker} has no label, or no score in range", LEFT_OUT)
            unrated.add(speaker)
        elif speaker not in examples:
            examples[speaker] = Example(speaker, label, score=score, cells=_cells(tree, row))
        elif (examples[speaker].label, examples[speaker].score) == (label, score):
            tree.skip(row.where, f"speaker {speaker} has an earlier row too", "row ignored")
        else:
            raise BadInput(
                f"{row.where}: speaker {speaker} has another label or score in an earlier row. "
                "Remove the one that is wrong."
            )
    if not examples:
        raise BadInput(f"{tree.root}: no row of the label table has a speaker id and a rating.")
    tree.excluded |= dict.fromkeys(sorted(unrated - examples.keys()), Exclusion.NO_LABEL)
    for speaker in sorted(set(with_files) - examples.keys() - unrated):
        tree.skip(f"speaker {speaker}", "has files but no label", LEFT_OUT)
    return [examples[speaker] for speaker in sorted(examples)]


def numeric_id(row: Row, digits: int = 1) -> str | None:
    """The row's speaker as a number, padded with zeros to `digits`. None if it is no number."""
    match = NUMERIC_ID.fullmatch(row["speaker"])
    return str(int(match[1])).zfill(digits) if match else None


def coded_label(row: Row, column: str, codes: Mapping[str, int]) -> int | None:
    """The label that a cell's code stands for, or None if it is missing."""
    if not row.is_missing(column) and fold_value(row[column]) not in codes:
        raise BadInput(
            f"{row.where}: {row.table.titles[column]} '{row[column][:30]}' is not a label. "
            f"Write {' or '.join(list(codes)[:2])}."
        )
    return codes.get(fold_value(row[column]))


def score_up_to(highest: int, row: Row) -> float | None:
    """The row's score, or None if it is not on the questionnaire's scale."""
    score = row.number("score") if is_number(row["score"]) else None
    return score if score is not None and 0 <= score <= highest else None


def gender(written: str) -> str:
    """`female` or `male`. Codes stay codes: sources disagree on which of DAIC-WOZ's is male."""
    return GENDERS.get(fold_value(written), fold_value(written))


def _cells(tree: Tree, row: Row) -> dict[str, list[str]]:
    cells = {} if row.is_missing("gender") else {"gender": [gender(row["gender"])]}
    for column in ("age", "education", "score"):
        if is_number(row[column]):
            cells[column] = [str(row.number(column))]
        elif not row.is_missing(column):
            tree.note(row.where, f"the {column} is no number", "left blank", ProblemKind.REPAIRED)
    return cells
