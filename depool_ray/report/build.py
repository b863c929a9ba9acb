"""Writes a run's tables, report.html and summary/ from stored results, unless they are current."""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path

import xxhash

from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.summaries import marked
from depool_ray.report.table_files import csv_text
from depool_ray.screen import say, warn
from depool_ray.store.ownership import (
    NAMED_COLUMNS,
    POOLED_FEATURES,
    TABLES,
    SummaryFolder,
    has_our_mark,
)
from depool_ray.store.sealed import file_digest

PAGE = "report.html"
PACKAGE = Path(__file__).parents[1]


def preload() -> None:
    """Import the statistics and the figures ahead of time, which takes seconds."""
    import_module("depool_ray.report.page")


def write_report(results: Results) -> list[tuple[str, str]]:
    """Write the run's tables and its report, unless they are up to date.

    Returns the findings that the page opens with, each as a headline and its detail.
    """
    opening = write_tables(results)
    summary = SummaryFolder(results.folder.location)
    if summary.ledger.report_key == inputs_key(results) and are_intact(summary, [PAGE]):
        return opening

    from depool_ray.report.page import make_report  # matplotlib is slow to import
    from depool_ray.report.run_view import view_of

    page, files = make_report(view_of(results))
    summary.ledger.report_key = ""
    summary.write(files, remove_others=True)
    write_output(summary, PAGE, page)
    summary.ledger.report_key = inputs_key(results)
    summary.save_ledger()
    return opening


def write_without_report(results: Results) -> None:
    """Write the run's tables alone, and say what became of a report that they outdate."""
    run = results.folder.location
    page = run / PAGE
    had_page = page.stamp() is not None
    write_tables(results)
    if not had_page or SummaryFolder(run).ledger.report_key == inputs_key(results):
        return
    if page.stamp():
        warn(f"{page} is out of date. It was edited, so it is kept.")
    else:
        say(f"{page} was out of date, and is removed. `depool-ray report` writes a new one.")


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

        from depool_ray.report.run_view import view_of  # the statistics are slow to import

        study = view_of(results)
        ledger.tables_key = ""
        summary.write(study.summary_files(), remove_others=report_is_stale)
        ledger.opening = [(sentence.lead, sentence.rest) for sentence in study.opening]
        ledger.tables_key = inputs_key(results)
        summary.save_ledger()
    return [(headline, detail) for headline, detail in ledger.opening]


@lru_cache(maxsize=1)
def inputs_key(results: Results) -> str:
    """Return a digest of all that the report is made from: the run's records, and our code."""
    digest = xxhash.xxh3_128(_code_digest())
    records = [results.stored_plan, results.info, *results.measured.values()]
    for record in (*records, *results.trial_results.values()):
        digest.update(record.model_dump_json().encode())
    for name in (NAMED_COLUMNS, POOLED_FEATURES):
        if (results.folder.location / name).stamp():
            digest.update(file_digest(results.folder.location / name).encode())
    return digest.hexdigest()


def are_intact(summary: SummaryFolder, outputs: Iterable[str]) -> bool:
    """Say whether our files in summary/, and these files beside it, are still as we wrote them."""
    for name in outputs:
        file = summary.location.parent / name
        if not file.stamp() or file_digest(file) != summary.ledger.outputs.get(name):
            return False
    return summary.is_intact()


def remove_page(summary: SummaryFolder) -> None:
    """Delete report.html, unless it is someone else's or was edited after we wrote it."""
    page = summary.location.parent / PAGE
    if not page.stamp():
        return
    written = summary.ledger.outputs.get(PAGE)
    # The first release kept no ledger, so its page is known by its title.
    is_ours = file_digest(page) == written if written else has_our_mark(page)
    if is_ours:
        page.delete()


def write_output(summary: SummaryFolder, name: str, text: str) -> None:
    """Write a file beside summary/, and note its digest in the ledger."""
    content = text.encode()
    (summary.location.parent / name).write(content)
    summary.ledger.outputs[name] = xxhash.xxh3_128_hexdigest(content)


@cache
def _code_digest() -> bytes:
    """A digest of the whole package, since any part of it may decide what a report says."""
    digest = xxhash.xxh3_128()
    for file in sorted(PACKAGE.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.read_bytes())
    return digest.digest()
