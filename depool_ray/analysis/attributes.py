"""Speakers' attributes as columns of a table."""

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results

# A column with this share of numbers is numeric, and its other cells count as missing.
MOSTLY = 0.8


def attribute_table(examples: pd.DataFrame) -> pd.DataFrame:
    """Return a numeric or text column for each attribute of these rows of `Results.examples`."""
    table = pd.DataFrame(list(examples["attributes"]), index=examples.index, dtype=object)
    for name, column in table.items():
        numbers = pd.to_numeric(column, errors="coerce").astype(float)
        numbers = numbers.where(np.isfinite(numbers))
        if numbers.count() >= MOSTLY * column.count():
            table[name] = numbers
        else:
            table[name] = column.map(str, na_action="ignore")
    return table


def first_visits(results: Results, source: str) -> pd.DataFrame:
    """Return each speaker's first example in a corpus or any of its themes, by speaker."""
    corpora = results.stored_plan.corpora
    names = [name for name, corpus in corpora.items() if corpus.source == source]
    examples = results.examples[results.examples["corpus"].isin(names)]
    return examples.drop_duplicates("speaker").set_index("speaker")
