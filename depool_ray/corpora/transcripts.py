"""The timed rows of an interview transcript. No problem listed here quotes a cell."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from depool_ray.corpora.table import Row
from depool_ray.corpora.tree import Tree
from depool_ray.errors import BadInput
from depool_ray.store.location import Location

Voice = Literal["participant", "interviewer", "other"]

TIME_COLUMNS = {"start": ["start_time", "start"], "end": ["end_time", "stop_time", "end", "stop"]}
WORDS_COLUMN = {"words": ["text", "value"]}
# The third and fourth alternatives are markers that lost a bracket.
MARKER = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|[<\[][\w.]*|\w*[>\]]|\bx{3,}\b", re.IGNORECASE)
ACRONYM = re.compile(r"\b[a-z](?:_[a-z])+\b", re.IGNORECASE)


@dataclass(frozen=True)
class Utterance:
    """One row of a transcript, with its times in seconds."""

    start: float
    end: float
    words: str
    where: str
    voice: Voice = "participant"


def timed_rows(
    tree: Tree, transcript: Location, more_columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Row, tuple[float, float] | None]]:
    """Each row with its start and end. Times that make no sense are listed, and give None."""
    table = tree.table(transcript, {**TIME_COLUMNS, **WORDS_COLUMN, **more_columns}, prose=True)
    if not table.rows:
        raise BadInput(f"{transcript} has no rows.")
    # No interview has 36,588 seconds, so without decimal points a comma is a decimal one.
    table.has_decimal_commas = not any("." in row["start"] + row["end"] for row in table)
    for row in table:
        try:
            start, end = row.number("start"), row.number("end")
        except BadInput:
            start = end = None
        if start is None or end is None:
            tree.skip(row.where, "a time is missing or is not a number", "row dropped")
            yield row, None
        elif end <= start:
            tree.skip(row.where, "the row does not end after it starts", "row dropped")
            yield row, None
        else:
            yield row, (start, end)


def without_markers(words: str) -> str:
    """The words without annotations such as `<laughter>` and `xxx`."""
    return " ".join(MARKER.sub(" ", words).split())


def plain_text(utterances: Sequence[Utterance]) -> str:
    """The participant's words as a text encoder should see them: `l_a <laughter>` is `la`."""
    words = []
    for utterance in utterances:
        if utterance.voice == "participant":
            words += without_markers(utterance.words).split()
    return ACRONYM.sub(lambda letters: letters[0].replace("_", ""), " ".join(words))
