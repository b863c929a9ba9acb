"""Which files in a run's folder are ours, so that nobody else's is overwritten."""

import json

from depool_ray.errors import BadInput, some
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from depool_ray.store.summary import LEDGER, SummaryFolder

TABLES = ("trials.csv", "predictions.csv", "splits.csv", "problems.csv")
OUTPUTS = (*TABLES, "report.html", "run.json", LEDGER)
"""The files that show one plan's results. They are replaced when the plan or the results change."""
RESERVED = (*OUTPUTS, "plan.json", "recordings.json")


def check_ours(run: RunFolder) -> None:
    """Raise BadInput if writing a run here would overwrite a file that we did not write."""
    files = [run.location / name for name in RESERVED]
    foreign = [file for file in files if file.is_folder()]
    marks = {file: has_our_mark(file) for file in files if file.stamp()}
    # Either of these shows that we began a run here. The other may be damaged.
    is_our_run = marks.get(run.location / "plan.json") or marks.get(run.location / "run.json")
    for file, is_marked in marks.items():
        if not is_our_run or is_marked is False:
            foreign.append(file)
    if foreign:
        raise BadInput(
            f"{run.location} holds {some(file.name for file in foreign)}, which depool-ray did not "
            "write and would overwrite. Choose another --out, or move that away."
        )


def output_files(run: RunFolder) -> list[Location]:
    """The tables, the report and the summary files that we wrote for the current plan."""
    files = [run.location / name for name in OUTPUTS if (run.location / name).stamp()]
    return SummaryFolder(run.location).our_files() + files


def has_our_mark(file: Location) -> bool | None:
    """Whether the file is laid out as ours of that name are. None if it is too damaged to tell."""
    if file.name.endswith(".json"):
        return _is_our_json(file)
    start = file.scan(lambda chunks: next(chunks, b""))
    if not start:
        return None
    if file.name in TABLES:
        header = start.split(b"\n", 1)[0].rstrip().split(b",")
        return header[0] == b"corpus" and b"synthetic" in header
    return b"depool-ray report</title>" in start


def _is_our_json(file: Location) -> bool | None:
    try:
        content = json.loads(file.read())
    except ValueError:
        return None
    if not isinstance(content, dict):
        return False
    if file.name == "run.json":
        return content.keys() >= {"format_version", "grid", "revisions"}
    return content.keys() == {"digest", "content"}
