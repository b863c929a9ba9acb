"""The option `keep`, and the refusal of a table whose interviewer's rows need it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from depool_ray.corpora.manifest.columns import column_in_option
from depool_ray.corpora.numbers import fold_value
from depool_ray.corpora.table import Row, Table, fold_title
from depool_ray.corpora.turn_files.names import INTERVIEWER, is_short
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.problems import Problem, ProblemKind

VOICE_TITLE = re.compile(
    r"voice|role|tier|who|party|side|personid|participant|"
    r"(speaker|talker|spk|spkr)(role|type|label|tag|name|id)?"
)


def kept_rows(
    table: Table, keep: Mapping[str, Sequence[str]], problems: list[Problem]
) -> list[Row]:
    """The rows that pass every filter. Raises BadInput for a column or value that is not there."""
    rows = table.rows
    for name, values in keep.items():
        column = column_in_option(table, "keep", name)
        if not values:
            raise BadInput(f"`keep`: give at least one value of '{name}'.")
        present = {fold_value(row[column]): row[column] for row in table}
        for value in values:
            if fold_value(value) not in present:
                raise BadInput(
                    f"`keep`: no row has '{value}' in the column '{table.titles[column]}'. "
                    + _advice(column, value, list(present.values()))
                )
        wanted = {fold_value(value) for value in values}
        note_near_misses(f"{table.name}, column {table.titles[column]}", present, wanted, problems)
        rows = [row for row in rows if fold_value(row[column]) in wanted]
    if not rows:
        raise BadInput(f"`keep`: no row passes the filters on {some(keep)} together. Loosen one.")
    return rows


def chooses_within_speakers(table: Table, name: str, values: Sequence[str]) -> bool:
    """Whether a filter keeps some of a speaker's rows and not others, as one on the voice does."""
    column = column_in_option(table, "keep", name)
    wanted = set(map(fold_value, values))
    outcomes = {(row["speaker"], fold_value(row[column]) in wanted) for row in table}
    return len(outcomes) > len({speaker for speaker, _ in outcomes})


def rows_before(table: Table, kept: Sequence[Row]) -> dict[str, int]:
    """For each speaker who lost some rows but not all, how many they had."""
    before = Counter(row["speaker"] for row in table)
    after = Counter(row["speaker"] for row in kept)
    return {speaker: before[speaker] for speaker in after if after[speaker] < before[speaker]}


def refuse_interviewer_rows(table: Table, rows: Sequence[Row], spec: Manifest) -> None:
    """Raise BadInput if speakers have rows of two voices, and `keep` does not choose among them."""
    filtered = {column_in_option(table, "keep", name) for name in spec.keep}
    for column, title in table.titles.items():
        if column in filtered or not VOICE_TITLE.fullmatch(fold_title(title)):
            continue
        interviewed = {row["speaker"] for row in rows if INTERVIEWER.fullmatch(row[column])}
        others = set()
        for row in rows:
            if row["speaker"] in interviewed and not INTERVIEWER.fullmatch(row[column]):
                others.add(row[column])
        voices = sorted(voice for voice in others if voice and is_short(voice))
        if voices:
            interviewers = {row[column] for row in rows if INTERVIEWER.fullmatch(row[column])}
            raise BadInput(
                f"{table.name}: the column '{title}' gives speakers rows of several voices "
                f"({some([*sorted(interviewers), *voices])}), and an interviewer's speech can give "
                f"the label away. Choose the participant's rows: `keep: {{{title}: {voices[0]}}}`."
            )


def note_near_misses(
    where: str, present: Mapping[str, str], wanted: set[str], problems: list[Problem]
) -> None:
    """List values such as `reading.`, which differ from a wanted word in punctuation alone."""
    words = {fold_title(value) for value in wanted if re.search(r"[^\W\d_]", value)}
    near = [
        present[value] for value in present if value not in wanted and fold_title(value) in words
    ]
    if near:
        what = f"some rows have nearly a value that `keep` names: {some(near)}"
        problems.append(Problem(where, what, "skipped those rows", ProblemKind.SKIPPED))


def _advice(column: str, value: str, present: Sequence[str]) -> str:
    """Offer the column's values, unless they may be what someone said."""
    if not any(present):
        return "The column is empty."
    if column == "text" or not all(map(is_short, present)):
        return "Check its spelling."
    return suggest(value, filter(None, present))
