"""Which files in a run's folder are ours, so that nobody else's is overwritten."""

import csv
import json
from contextlib import suppress

from depool_ray.errors import BadInput, some
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder

TABLES = ("trials.csv", "predictions.csv", "splits.csv", "problems.csv")
OUTPUTS = (*TABLES, "report.html", "run.json")
"""The files that show one plan's results. They are replaced when the plan or the results change."""
RESERVED = (*OUTPUTS, "plan.json", "recordings.json")
# These two are written even where no report is, and so may be in no index.
SUMMARY_TABLES = ("collapse.csv", "robustness.csv")


def check_ours(run: RunFolder) -> None:
    """Raise BadInput if a run in this folder would overwrite a file that we did not write."""
    if _is_a_run(run):
        foreign = [name for name in RESERVED if _was_replaced(run.location / name)]
    else:
        names = [*RESERVED, "summary", "trials", "models", "earlier"]
        foreign = [name for name in names if _holds_anything(run.location / name)]
    if foreign:
        raise BadInput(
            f"{run.location} holds {some(foreign)}, which depool-ray did not write and would "
            "overwrite. Choose another --out, or move that away."
        )


def output_files(run: RunFolder) -> list[Location]:
    """The tables, report and summary files that we wrote for the current plan."""
    summary = run.location / "summary"
    names = set(SUMMARY_TABLES)
    with suppress(FileNotFoundError):
        lines = (summary / "index.csv").read().decode(errors="replace").splitlines()
        rows = [row for row in csv.reader(lines) if row]
        if rows and rows[0][:2] == ["file", "caption"]:
            names.update(["index.csv", *(row[0] for row in rows[1:])])
    files = [run.location / name for name in OUTPUTS if (run.location / name).stamp()]
    return files + [location for location in summary.files() if location.name in names]


def _holds_anything(location: Location) -> bool:
    return location.stamp() is not None or bool(location.children())


def _is_a_run(run: RunFolder) -> bool:
    """Whether we began a run here. Either file shows it, since the other may be damaged."""
    with suppress(FileNotFoundError, IsADirectoryError):
        if _starts_like_ours(run.location / "plan.json"):
            return True
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, TypeError, KeyError):
        info = json.loads((run.location / "run.json").read())
        return "format_version" in info and "depool-ray" in info["versions"]
    return False


def _starts_like_ours(location: Location) -> bool:
    start = location.scan(lambda chunks: next(chunks, b""))
    return start.startswith(b'{"digest":"') and start[43:55] == b'","content":'


def _was_replaced(location: Location) -> bool:
    """Whether a table in a run of ours is someone else's: all of ours start with `corpus`."""
    if location.is_folder():
        return True
    if location.name not in TABLES or location.stamp() is None:
        return False
    start = location.scan(lambda chunks: next(chunks, b""))
    # A table of ours that was cut short is still ours.
    return not b"corpus,".startswith(start[:7])
