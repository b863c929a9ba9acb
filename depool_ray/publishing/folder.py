"""Writing the exported folder, over nothing but an earlier export's own files."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import xxhash

from depool_ray.analysis.results import Results
from depool_ray.errors import BadInput, some
from depool_ray.publishing.grid import PublicGrid, Withheld
from depool_ray.publishing.names import PublicNames
from depool_ray.report.build import PAGE
from depool_ray.report.page import make_report
from depool_ray.report.run_view import RunView
from depool_ray.screen import warn
from depool_ray.store.location import Location
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

LEDGER = "depool-ray-export.json"
# What a write leaves behind when its process is killed.
HALF_WRITTEN = re.compile(r"(summary/)?([^/]+\.)?[0-9a-f]{32}\.partial")
README = """\
# A depool-ray run

depool-ray is a research benchmark, never a diagnostic tool.

| File | Holds |
|---|---|
| report.html | The findings, tables and figures |
| summary/ | Tables as CSV and LaTeX, figures as PNG and PDF, and the methods with references |
| grid.yaml | The grid, with its defaults, model revisions and precision filled in |
| versions.json | The versions of the software and the models |
| {ledger} | A checksum of each file |

There is no speaker id, no path and no row per speaker. So trials.csv, predictions.csv, splits.csv
and problems.csv, which the report mentions, stay with the authors.

## Repeat the run

1. Install the versions in versions.json, and get the corpus with the same speaker ids.
2. {supply}
3. Run `depool-ray grid grid.yaml`. That gives the same folds and trials. Another kind of processor
   may change the last digits of a score.
"""


@dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    folder: str
    files: list[str]
    """Their paths within the folder."""
    withheld: list[Withheld]
    """What the reader of grid.yaml must supply."""


def export(results: Results, folder: Location) -> Exported:
    """Write the run's report, summary, grid and versions into `folder`.

    All is made anew from the stored results, so nothing that was put into the run comes along.
    """
    if (folder / "plan.json").stamp() or folder.stamp():
        raise BadInput(f"{folder} is a run or a file. Name a new folder to export into.")
    names = PublicNames(results.stored_plan)
    grid = PublicGrid(results, names)
    public = names.results(results)
    page, summary = make_report(RunView(public, for_export=True))
    about = public.info
    versions = {"software": about.versions, "models": about.revisions}
    files = {
        "README.md": _readme(grid.withheld).encode(),
        "grid.yaml": grid.text().encode(),
        "versions.json": json.dumps(
            versions | {"system": about.hardware.system}, indent=2
        ).encode(),
        PAGE: page.encode(),
        **{f"summary/{name}": content for name, content in summary.items()},
    }
    _write(folder, files)
    return Exported(str(folder), [*files, LEDGER], grid.withheld)


def _readme(withheld: Sequence[Withheld]) -> str:
    if not withheld:
        return README.format(ledger=LEDGER, supply="Use grid.yaml as it is: nothing was withheld.")
    supply = "In grid.yaml, replace each `???`. They are listed below."
    lines = [
        f"- `{' '.join(one.key.replace('`', '').split())}`: {one.description}." for one in withheld
    ]
    return "\n".join([README.format(ledger=LEDGER, supply=supply), "## Withheld", "", *lines, ""])


def _write(folder: Location, files: dict[str, bytes]) -> None:
    """Replace an earlier export's files. If another is in the way, nothing is written."""
    present = {file.relative_to(folder): file for file in folder.files(recursive=True)}
    try:
        digests: dict[str, list[str]] = read_record(folder / LEDGER)
        ours = {LEDGER}
    except Damaged:
        digests, ours = {}, set()
    for name, file in present.items():
        is_unedited = name in digests and not file.is_link() and file_digest(file) in digests[name]
        if is_unedited or HALF_WRITTEN.fullmatch(name):
            ours.add(name)

    taken = ["summary"] if "summary" in present or (folder / "summary").is_link() else []
    for name in sorted({*files, LEDGER} - ours):
        if name in present or (folder / name).is_folder() or (folder / name).is_link():
            taken.append(name)
    if taken:
        raise BadInput(
            f"{folder} holds {some(taken)}, which `export` did not write, or which was edited. "
            "Name another folder, or move that away."
        )

    folder.check_writable()
    # Old and new digests are noted first, so that an interrupted export still knows its files.
    new = {name: [xxhash.xxh3_128_hexdigest(content)] for name, content in files.items()}
    write_record(
        folder / LEDGER, digests | {name: digests.get(name, []) + new[name] for name in new}
    )
    for name, content in files.items():
        (folder / name).write(content)
    for name in ours - {*files, LEDGER}:
        present[name].delete()
    write_record(folder / LEDGER, new)
    others = sorted(present.keys() - ours)
    if others:
        warn(f"{folder} also holds {some(others)}. Check that before you publish the folder.")
