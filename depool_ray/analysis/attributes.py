"""Speakers' attributes as typed columns."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from depool_ray.importers.tables.values import MOSTLY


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


def _as_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)
