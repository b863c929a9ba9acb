"""The CSV files that every run writes, with or without a report."""

import re
from typing import TYPE_CHECKING

import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import marked, robustness
from depool_ray.report.freshness import are_intact, inputs_key, remove_page, write_output
from depool_ray.store.ownership import TABLES, SummaryFolder

if TYPE_CHECKING:
    from depool_ray.report.study import Study

FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_tables(results: Results) -> list[tuple[str, str]]:
    """Write the run's tables and findings, unless they are up to date.

    A report of other results is removed, with its files in summary/, since it would contradict
    them. Returns the findings that the report opens with, each as a headline and its detail.
    """
    summary = SummaryFolder(results.folder.location)
    ledger = summary.ledger
    if ledger.tables_key != inputs_key(results) or not are_intact(summary, TABLES):
        report_is_stale = ledger.report_key != inputs_key(results)
        if report_is_stale:
            ledger.report_key = ""
            remove_page(summary)
        tables = {
            "trials.csv": results.trials[results.trials["status"] != "missing"],
            "predictions.csv": results.predictions,
            "splits.csv": results.splits,
            "problems.csv": results.problems,
        }
        for name, table in tables.items():
            write_output(summary, name, csv_text(marked(table, results)))

        from depool_ray.report.study import study_of  # the statistics are slow to import

        study = study_of(results)
        ledger.tables_key = ""
        summary.write(summary_files(study), remove_others=report_is_stale)
        ledger.opening = [(sentence.headline, sentence.detail) for sentence in study.opening]
        ledger.tables_key = inputs_key(results)
        summary.save_ledger()
    return [(headline, detail) for headline, detail in ledger.opening]


def summary_files(study: "Study") -> dict[str, bytes]:
    """Return the files that summary/ has even without a report."""
    tables = {
        "findings.csv": study.findings,
        "collapse.csv": study.collapse,
        "robustness.csv": robustness(study.results),
    }
    return {name: csv_text(marked(table, study.results)).encode() for name, table in tables.items()}


def csv_text(frame: pd.DataFrame) -> str:
    """Return `frame` as CSV: numbers unrounded, booleans as true and false, and no formulas."""
    cells = frame.rename(columns=_cell)
    for name, column in cells.items():
        if pd.api.types.is_bool_dtype(column) or not pd.api.types.is_numeric_dtype(column):
            cells[name] = column.astype(object).map(_cell, na_action="ignore")
    return cells.to_csv(index=False, lineterminator="\n")


def _cell(value: object) -> object:
    if isinstance(value, str):
        # An apostrophe makes a spreadsheet show the text, and not run it.
        return f"'{value}" if FORMULA.match(value) else value
    return str(value).lower() if pd.api.types.is_bool(value) else value
