"""The CSV files that every run writes."""

import re

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import collapse, marked, robustness

FORMULA = re.compile(r"'*[=+\-@]")


def write_tables(results: Results) -> None:
    tables = {
        "trials.csv": results.trials[results.trials["status"] != "missing"],
        "predictions.csv": marked(results.predictions, results),
        "splits.csv": marked(results.splits, results),
        "problems.csv": marked(results.problems, results),
        **{f"summary/{name}": table for name, table in summary_tables(results).items()},
    }
    for name, table in tables.items():
        (results.folder.location / name).write(csv_text(table).encode())


def summary_tables(results: Results) -> dict[str, pd.DataFrame]:
    return {"collapse.csv": collapse(results), "robustness.csv": robustness(results)}


def csv_text(frame: pd.DataFrame) -> str:
    """Numbers unrounded, booleans as true and false, and no text that a spreadsheet would run."""
    cells = frame.rename(columns=_cell)
    for name, column in cells.items():
        if pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column):
            cells[name] = column.astype(object).map(_cell, na_action="ignore")
    return cells.to_csv(index=False, lineterminator="\n")


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    return str(value).lower() if pd.api.types.is_bool(value) else value
