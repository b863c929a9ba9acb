"""Writes report.html and summary/, from stored results alone."""

from importlib import import_module

from depool_ray.analysis.results import Results
from depool_ray.report.freshness import PAGE, are_intact, inputs_key, write_output
from depool_ray.report.tables import write_tables
from depool_ray.screen import say, warn
from depool_ray.store.ownership import SummaryFolder


def preload() -> None:
    """Import the statistics and the figures ahead of time, which takes seconds."""
    import_module("depool_ray.report.contents")


def write_report(results: Results) -> list[tuple[str, str]]:
    """Write the run's tables and its report, unless they are up to date.

    Returns the findings that the page opens with, each as a headline and its detail.
    """
    opening = write_tables(results)
    summary = SummaryFolder(results.folder.location)
    if summary.ledger.report_key == inputs_key(results) and are_intact(summary, [PAGE]):
        return opening

    from depool_ray.report.contents import make_report  # matplotlib is slow to import

    page, files = make_report(results)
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
