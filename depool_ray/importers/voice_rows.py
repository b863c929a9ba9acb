"""Tables in which a column such as `role` gives a speaker's rows to several voices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from depool_ray.errors import BadInput, some
from depool_ray.grid.typed_yaml import as_typed
from depool_ray.importers.tables.table import Row, Table, column_in_option, fold_title
from depool_ray.importers.tables.values import fold_value, is_number
from depool_ray.importers.turn_files.segments import INTERVIEWER, is_role, is_short
from depool_ray.problems import Problem

VOICE_TITLE = re.compile(
    r"voice|role|tier|who|party|side|personid|participant|"
    r"(speaker|talker|spk|spkr)(role|type|label|tag|name|id)?"
)


def names_voices(title: str) -> bool:
    """Whether a column with this title may say whose voice a row is."""
    return bool(VOICE_TITLE.fullmatch(fold_title(title)))


def refuse_several_voices(
    table: Table, rows: Sequence[Row], keep: Iterable[str], problems: list[Problem]
) -> None:
    """Raise BadInput if speakers have rows of several voices, and `keep` does not choose.

    Values that may be something else, such as 0 and 1, join `problems`.
    """
    chosen_by = {column_in_option(table, "keep", name) for name in keep}
    for column, title in table.titles.items():
        if column in chosen_by or not names_voices(title):
            continue
        voices = list(filter(is_short, table.varying_values(column, rows)))
        if not voices:
            continue
        others = [voice for voice in voices if not INTERVIEWER.fullmatch(voice)]
        what = f"gives speakers rows of several voices ({some(voices)})"
        line = f"`keep: {{{as_typed(title)}: {as_typed((others or voices)[0])}}}`"
        if others != voices or all(is_role(voice) and not is_number(voice) for voice in voices):
            raise BadInput(
                f"{table.where(column)} {what}, and an interviewer's speech can give the label "
                f"away. Choose the participant's rows, as in {line}."
            )
        action = f"used them all; if they are different people, choose as in {line}"
        problems.append(Problem(table.where(column), what, action))


def rows_of_other_voices(
    table: Table, kept: Sequence[Row], keep: Iterable[str]
) -> dict[str, list[Row]]:
    """By speaker, the rows whose voice `keep` left out, as `keep: {role: patient}` does."""
    others = defaultdict(list)
    for name in keep:
        column = column_in_option(table, "keep", name)
        if names_voices(table.titles[column]):
            own = {"", *(fold_value(row[column]) for row in kept)}
            for row in table:
                if fold_value(row[column]) not in own:
                    others[row["speaker"]].append(row)
    return others
