"""From label tables to speakers. A label that is missing is never read as healthy."""

import re
from collections.abc import Callable, Iterable, Mapping

from depool_ray.corpora.records import Example
from depool_ray.corpora.table import Row
from depool_ray.corpora.tree import Tree
from depool_ray.errors import BadInput, Complaints

LEFT_OUT = "speaker left out"
GENDERS = {"F": "female", "M": "male"}
# A spreadsheet may have made 300 into 300.0.
NUMERIC_ID = re.compile(r"(\d{1,20})(?:[.,]0+|_p)?", re.IGNORECASE)


def labelled_speakers(
    tree: Tree, rows: Iterable[Row], label_of: Callable[[Row], int | None], id_digits: int = 1
) -> list[Example]:
    """Each speaker once, in order of id. `label_of` notes why it gives no label."""
    found: dict[str, tuple[Example, Row]] = {}
    complaints = Complaints()
    for row in rows:
        if (speaker := numeric_id(row, id_digits)) is None:
            tree.note(row.where, "the speaker id is missing or is not a number", "row ignored")
            continue
        with complaints.gather():
            if (label := label_of(row)) is None:
                continue
            if speaker not in found:
                found[speaker] = Example(speaker, label, attributes=_attributes(tree, row)), row
                continue
            first, first_row = found[speaker]
            if first.label != label:
                raise BadInput(
                    f"{row.where}: speaker {speaker} has the opposite label in "
                    f"{first_row.where}. Remove the row that is wrong."
                )
            tree.note(row.where, f"speaker {speaker} is also in {first_row.where}", "row ignored")
    complaints.raise_any()
    if not found:
        raise BadInput(f"{tree.root}: no row of the label table has a speaker id and a label.")
    return [found[speaker][0] for speaker in sorted(found)]


def numeric_id(row: Row, digits: int = 1) -> str | None:
    match = NUMERIC_ID.fullmatch(row["speaker"])
    return str(int(match[1])).zfill(digits) if match else None


def gender(written: str) -> str:
    """Codes stay codes: sources disagree on which of DAIC-WOZ's 0 and 1 is male."""
    return GENDERS.get(code(written), code(written).lower())


def code(written: str) -> str:
    """A category in one spelling: `mdd` is `MDD`, and `1.0` is `1`."""
    return re.sub(r"[.,]0+$", "", written.upper())


def note_unlabelled(tree: Tree, with_files: Iterable[str], speakers: Iterable[Example]) -> None:
    for speaker in sorted(set(with_files) - {speaker.id for speaker in speakers}):
        tree.note(f"speaker {speaker}", "has files but no label", LEFT_OUT)


def _attributes(tree: Tree, row: Row) -> dict[str, str | float]:
    attributes: dict[str, str | float] = {}
    if not row.is_missing("gender"):
        attributes["gender"] = gender(row["gender"])
    for column in ("age", "education", "score"):
        try:
            if (value := row.number(column)) is not None:
                attributes[column] = value
        except BadInput:
            tree.note(row.where, f"the {column} is not a number", f"{column} left blank")
    return attributes


def coded_label(tree: Tree, row: Row, column: str, codes: Mapping[str, int]) -> int | None:
    title = row.table.titles[column]
    if row.is_missing(column):
        tree.note(row.where, f"speaker {row['speaker']} has no {title}", LEFT_OUT)
        return None
    if code(row[column]) not in codes:
        raise BadInput(
            f"{row.where}: {title} '{row[column][:30]}' is not a label. "
            f"Write {' or '.join(list(codes)[:2])}."
        )
    return codes[code(row[column])]
