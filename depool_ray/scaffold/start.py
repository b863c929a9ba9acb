"""Decide what a folder holds, and write its grid without touching the user's files."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from depool_ray.corpora.named.tree import format_of_paths
from depool_ray.errors import BadInput
from depool_ray.scaffold.class_folders import draft_classes, find_classes
from depool_ray.scaffold.draft import Draft, grid_text, json_schema, shipped_grid
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.kaldi import draft_kaldi
from depool_ray.scaffold.label_table import draft_label_table, find_label_table

GRID_FILE = "grid.yaml"
MANIFEST_FILE = "manifest.csv"
MANIFEST_HEADER = "speaker,label,audio,start,end,gender,age\n"
SCHEMA_FILE = "grid.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"


@dataclass(frozen=True)
class Started:
    """What `init` wrote, and what the user should know about it."""

    written: list[Path]
    """The grid comes first."""
    draft: Draft | None = None
    """The corpus that was found, if any."""
    remarks: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """Return what to show on the screen."""
        check = f"depool-ray check {shlex.quote(str(self.written[0]))}"
        wrote = f"Wrote {', '.join(map(str, self.written))}."
        if self.draft is None:
            return [*self.remarks, wrote, f"Fill in your data, then run: {check}"]
        lines = [f"Found {self.draft.layout}."]
        lines += [f"Assumed: {assumption}" for assumption in self.draft.assumptions]
        lines += [f"QUESTION ({key}): {text}" for key, text in self.draft.questions.items()]
        lines += [*self.remarks, wrote]
        if self.draft.questions:
            return [*lines, f"Put your answer in place of each ??? in the grid, then run: {check}"]
        return [*lines, f"Next, run: {check}"]


def init_folder(folder: Path, grid: str | None = None) -> Started:
    """Write FOLDER/grid.yaml for the corpus in the folder, or else the starter grid.

    With `grid`, copies that shipped grid and does not look at the folder. Overwrites nothing.
    """
    if grid is not None or not folder.is_dir():
        return Started(start_folder(folder, grid or "starter"))
    _check_free(folder)
    contents = Folder(folder)
    draft = _draft(contents)
    if draft is None:
        remarks = list(contents.remarks)
        if contents.audio or contents.tables:
            remarks.append(
                f"Found no corpus among {len(contents.audio)} recordings and "
                f"{len(contents.tables)} possible tables. Sought a table with the recordings' "
                "paths or with ids that are in their names, class folders and a Kaldi directory."
            )
        return Started(start_folder(folder, "starter"), remarks=remarks)

    # The starter grid's names stay for a manifest.csv, which scripts may name in `--set`.
    name = None if draft.options["path"] == MANIFEST_FILE else contents.root.name
    files = {GRID_FILE: SCHEMA_LINE + grid_text(draft, name)} | draft.tables
    return Started(_write(folder, files), draft, contents.remarks)


def start_folder(folder: Path, grid: str) -> list[Path]:
    """Copy a shipped grid into the folder, with what goes with it. Returns the files written."""
    # Shipped grids look for corpora beside their folder; this one, inside its own.
    text = shipped_grid(grid).read_text(encoding="utf-8").replace("../data/", "data/")
    _check_free(folder)
    files = {GRID_FILE: SCHEMA_LINE + text}
    if MANIFEST_FILE in text and not os.path.lexists(folder / MANIFEST_FILE):
        files[MANIFEST_FILE] = MANIFEST_HEADER
    return _write(folder, files)


def _draft(folder: Folder) -> Draft | None:
    """Try the layouts, those that leave the least doubt first."""
    clinical = format_of_paths(f"/{folder.root.name}/{file}" for file in folder.files)
    if clinical is not None:
        return Draft(f"the layout of {clinical}", {"format": clinical, "path": "."})
    if folder.named("wav.scp"):
        return draft_kaldi(folder)
    classes = find_classes(folder)
    table = find_label_table(folder, classes)
    if table:
        return draft_label_table(folder, table)
    if classes:
        return draft_classes(folder, classes)
    return None


def _check_free(folder: Path) -> None:
    taken = folder / GRID_FILE if folder.is_dir() else folder
    if os.path.lexists(taken):
        raise BadInput(f"{taken} exists already. Name another folder.")


def _write(folder: Path, files: dict[str, str]) -> list[Path]:
    if not os.path.lexists(folder / SCHEMA_FILE):
        files = files | {SCHEMA_FILE: json_schema()}
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        # Mode x fails rather than overwrite a file that appeared meanwhile.
        with open(folder / name, "x", encoding="utf-8", newline="") as file:
            file.write(content)
    return [folder / name for name in files]
