"""Speakers' attributes as columns of a table."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results

# A column with this share of numbers is numeric, and its other cells count as missing.
MOSTLY = 0.8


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
