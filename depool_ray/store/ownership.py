"""Which files in a run's folder are ours, so that nobody else's is overwritten.

Users put their own files in summary/ too. A ledger beside it holds the digest of each file that we
wrote. Any other file, and one of ours that has been edited since, is the user's: it is never
overwritten, moved or deleted.
"""

import csv
import io
import json
import posixpath
from contextlib import suppress
from dataclasses import asdict, dataclass, field

import xxhash

from depool_ray.errors import BadInput, some
from depool_ray.screen import warn
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

LEDGER = "depool-ray-summary.json"
INDEX = "index.csv"
INDEX_COLUMNS = ["file", "caption", "selection", "synthetic"]
LATEX_START = rb"\ifdefined\section\let\depoolend"
TABLES = ("trials.csv", "predictions.csv", "splits.csv", "problems.csv")
OUTPUTS = (*TABLES, "report.html", "run.json", LEDGER)
"""The files that show one plan's results. They are replaced when the plan or the results change."""
NAMED_COLUMNS = "named-columns.json"
POOLED_FEATURES = "pooled-features.json"
RESERVED = (*OUTPUTS, "plan.json", "recordings.json", NAMED_COLUMNS, POOLED_FEATURES)


@dataclass
class SummaryLedger:
    """What was written into summary/, and from which results."""

    digests: dict[str, list[str]] = field(default_factory=dict)
    """By file name. While a file is being replaced, both its old and its new digest."""
    tables_key: str = ""
    """Of the inputs from which the tables that every run has were made."""
    report_key: str = ""
    """Of the inputs from which report.html and the other files were made."""
    outputs: dict[str, str] = field(default_factory=dict)
    """The digests of the tables and the page that lie beside summary/, by name."""
    opening: list[tuple[str, str]] = field(default_factory=list)
    """The findings that the report opens with, each as a headline and its detail."""


class SummaryFolder:
    """Writes and removes our files in a run's summary/, and leaves all others alone."""

    def __init__(self, run: Location) -> None:
        self.location = run / "summary"
        self.ledger_file = run / LEDGER
        try:
            self.ledger = SummaryLedger(**read_record(self.ledger_file))
        except (Damaged, TypeError):
            self.ledger = SummaryLedger(self._recognised_files())

    def our_files(self) -> list[Location]:
        """The files that are still as we wrote them."""
        return [self.location / name for name in self.ledger.digests if self._is_ours(name)]

    def is_intact(self) -> bool:
        """Whether every file that we wrote is still there, unchanged."""
        return len(self.our_files()) == len(self.ledger.digests)

    def write(self, files: dict[str, bytes], *, remove_others: bool = False) -> None:
        """Store `files`, by name. `remove_others` deletes the files of ours that are not among
        them. Where a name is taken by the user's file, ours gets a second name and a warning."""
        placed = {}
        for name, content in files.items():
            free_name = self._free_name(name, content)
            if free_name:
                placed[free_name] = content

        # The ledger goes first, so that a run that is killed here still knows its own files.
        digests = self.ledger.digests
        for name, content in placed.items():
            digests.setdefault(name, []).append(xxhash.xxh3_128_hexdigest(content))
        self.save_ledger()
        for name, content in placed.items():
            (self.location / name).write(content)
            digests[name] = digests[name][-1:]

        superseded = {*files, *map(_second_name, files)}
        for name in digests.keys() - placed.keys():
            if remove_others or name in superseded:
                if self._is_ours(name):
                    (self.location / name).delete()
                del digests[name]
        self.save_ledger()

    def save_ledger(self) -> None:
        """Store `self.ledger`."""
        write_record(self.ledger_file, asdict(self.ledger))

    def _free_name(self, name: str, content: bytes) -> str | None:
        if self._may_replace(name, content):
            return name
        kept = f"{self.location / name} is your own file, or was edited, so it is kept"
        second = _second_name(name)
        if self._may_replace(second, content):
            warn(f"{kept}. This run's is {second}.")
            return second
        warn(f"{kept}. Move it away to get this run's.")
        return None

    def _may_replace(self, name: str, content: bytes) -> bool:
        file = self.location / name
        if file.is_folder():
            return False
        if file.stamp() is None or self._is_ours(name):
            return True
        present = file.read()
        # A file of ours that was cut short holds nothing of the user's.
        return present == content or (name in self.ledger.digests and content.startswith(present))

    def _is_ours(self, name: str) -> bool:
        file = self.location / name
        known = self.ledger.digests.get(name, [])
        return bool(known and file.stamp()) and file_digest(file) in known

    def _recognised_files(self) -> dict[str, list[str]]:
        """Without a ledger, as in older runs, our files are known by their content."""
        present = {file.name for file in self.location.files()}
        # A run without a report has these two and no index.
        names = {"collapse.csv", "robustness.csv"}
        if INDEX in present:
            header, *rows = _csv_rows((self.location / INDEX).read()) or [[]]
            ours = [row[0] for row in rows if row[3:] in (["true"], ["false"])]
            if header == INDEX_COLUMNS:
                names.update(ours)
                if len(ours) == len(rows):
                    names.add(INDEX)
        digests = {}
        for name in names & present:
            content = (self.location / name).read()
            if _is_our_summary_file(name, content):
                digests[name] = [xxhash.xxh3_128_hexdigest(content)]
        return digests


def _second_name(name: str) -> str:
    stem, suffix = posixpath.splitext(name)
    return f"{stem}.depool-ray{suffix}"


def _is_our_summary_file(name: str, content: bytes) -> bool:
    if name.endswith(".csv"):
        header = content.split(b"\n", 1)[0].split(b",")
        return b"selection" in header and b"synthetic" in header
    if name.endswith(".tex"):
        return content.startswith(LATEX_START)
    return b"Matplotlib" in content


def _csv_rows(content: bytes) -> list[list[str]]:
    with suppress(csv.Error):
        return list(csv.reader(io.StringIO(content.decode(errors="replace"))))
    return []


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
