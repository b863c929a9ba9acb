"""Whether a run's tables and report are up to date, so that they need not be made again."""

from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

import xxhash

from depool_ray.analysis.results import Results
from depool_ray.store.ownership import SummaryFolder, has_our_mark
from depool_ray.store.sealed import file_digest

# The packages whose code decides what the tables and the report say.
PACKAGES = ("analysis", "report", "tasks")
PAGE = "report.html"


@lru_cache(maxsize=1)
def inputs_key(results: Results) -> str:
    """Return a digest of all that the report is made from: the run's records, and our code."""
    digest = xxhash.xxh3_128(_code_digest())
    records = [results.stored_plan, results.info, *results.measured.values()]
    for record in (*records, *results.trial_results.values()):
        digest.update(record.model_dump_json().encode())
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
    digest = xxhash.xxh3_128()
    for package in PACKAGES:
        for file in sorted((Path(__file__).parents[1] / package).rglob("*")):
            if file.suffix in (".py", ".jinja"):
                digest.update(file.read_bytes())
    return digest.digest()
