"""Speakers' attributes, and groups of them that are safe to publish.

No published group is under five, by subtraction either.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.importers.tables.values import MOST_NUMERIC_CODES, MOSTLY
from depool_ray.study.covariates import MOST_GROUPS, SMALLEST_GROUP

# Another number may be an id or a telephone number, so its median is not printed.
MEDIAN_SHOWN = ("age", "score")
SMALLER_GROUPS = "(smaller groups together)"
NOT_GIVEN = "(not given)"

GroupName = TypeVar("GroupName", bound=Hashable)


def attribute_table(examples: pd.DataFrame, categorical: Collection[str] = ()) -> pd.DataFrame:
    """Return a numeric or text column for each attribute of these rows of `Results.examples`."""
    table = pd.DataFrame(list(examples["attributes"]), index=examples.index, dtype=object)
    for name, column in table.items():
        table[name] = typed_column(column, is_categorical=name in categorical)
    return table


def typed_column(column: pd.Series, is_categorical: bool = False) -> pd.Series:
    """Return a column as numbers if most of its cells are, and otherwise as text."""
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    numbers = numbers.where(np.isfinite(numbers))
    if not is_categorical and numbers.count() >= MOSTLY * column.count():
        return numbers
    return column.map(_as_text, na_action="ignore")


def first_visits(results: Results, source: str) -> pd.DataFrame:
    """Return each speaker's first example in a corpus or any of its themes, by speaker."""
    corpora = results.stored_plan.corpora
    names = [name for name, corpus in corpora.items() if corpus.source == source]
    examples = results.examples[results.examples["corpus"].isin(names)]
    firsts = examples.sort_values("visit_order", kind="stable").drop_duplicates("speaker")
    return firsts.sort_index().set_index("speaker")


def first_attributes(results: Results, source: str) -> pd.DataFrame:
    """Return the `attribute_table` of a corpus's `first_visits`."""
    corpus = next(one for one in results.stored_plan.corpora.values() if one.source == source)
    return attribute_table(first_visits(results, source), corpus.assumptions.categorical)


def _as_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def is_small(count: float) -> bool:
    """Say whether a count is of a group too small to publish. Nobody is not a group."""
    return 0 < count < SMALLEST_GROUP


def withheld(
    counts: Mapping[GroupName, int], already: frozenset[GroupName] = frozenset()
) -> set[GroupName]:
    """Return which of `counts` to withhold, given that their total is published.

    Those are the small ones and the ones withheld `already`, and then the next smallest, until
    subtracting what is shown from the total no longer gives a small group.
    """
    hidden = set(already) | {name for name, count in counts.items() if is_small(count)}
    for name in sorted(counts, key=counts.__getitem__):
        if counts[name] and is_small(sum(counts[other] for other in hidden)):
            hidden.add(name)
    return hidden


def withheld_rows(counts: pd.DataFrame) -> set:
    """Return which rows of `counts` to withhold, given that its row and column totals are shown."""
    hidden: set = set()
    while True:
        more = set(hidden)
        for _, column in counts.items():
            more |= withheld(column.to_dict(), frozenset(more))
        if more == hidden:
            return hidden
        hidden = more


def is_measurement(column: pd.Series) -> bool:
    """Say whether a column holds quantities, as age does, and not numbers that code groups."""
    return pd.api.types.is_numeric_dtype(column) and column.nunique() > MOST_NUMERIC_CODES


def groups_of(column: pd.Series) -> dict[str, pd.Index]:
    """Divide all speakers by an attribute into groups of SMALLEST_GROUP or more.

    Takes a value for each speaker, and returns each group's part of the index: at least two
    groups, or none. A measurement is split at its median.
    """
    names = _group_names(column)
    sizes = names.value_counts()
    named = list(sizes[sizes >= SMALLEST_GROUP].index[:MOST_GROUPS])
    groups = {name: names.index[names == name] for name in sorted(named)}
    rest = names.index[~names.isin(named)]
    if len(rest) >= SMALLEST_GROUP:
        groups[NOT_GIVEN if names[rest].isna().all() else SMALLER_GROUPS] = rest
    elif len(rest) and named:
        # Left out, these few would be the difference between the groups and the whole.
        smallest = named[-1]
        groups[f"{smallest}, or other"] = groups.pop(smallest).append(rest)
    return groups if len(groups) > 1 else {}


def _group_names(column: pd.Series) -> pd.Series:
    if is_measurement(column):
        median = column.median()
        cut = f"{median:g}" if column.name in MEDIAN_SHOWN else "the median"
        names = (column > median).map({False: f"{cut} or less", True: f"above {cut}"})
        return names.where(column.notna())
    if pd.api.types.is_numeric_dtype(column):
        return column.map("{:g}".format, na_action="ignore")
    return column
