"""Decide what a folder holds, and write its grid without touching the user's files."""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from depool_ray.errors import BadInput
from depool_ray.importers.named.tree import format_of_paths
from depool_ray.report.file_kinds import column_lines, file_lines
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.grid_file import grid_text, json_schema, shipped_grid
from depool_ray.scaffold.kaldi import table_of_kaldi
from depool_ray.scaffold.main_table import find_main_table
from depool_ray.scaffold.manifest import draft_manifest
from depool_ray.scaffold.questions import Asker, leave_open
from depool_ray.scaffold.sheets import read_sheets

GRID_FILE = "grid.yaml"
MANIFEST_FILE = "manifest.csv"
MANIFEST_HEADER = "speaker,label,audio,start,end,gender,age\n"
SCHEMA_FILE = "grid.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
# How the published corpora that have transcripts name them.
CLINICAL_TRANSCRIPT = re.compile(r"(?:_transcript\.\w+|/neutral\.txt)$", re.IGNORECASE)
WITH_SPEECH_TASKS = ("eatd", "modma", "androids")
NOTHING_FOUND = (
    "Found no corpus. Sought a table of labels that names recordings or holds transcripts or "
    "features, class folders, and a Kaldi directory."
)


@dataclass(frozen=True)
class Started:
    """What `init` wrote, and what the user should know about it."""

    written: list[Path]
    """The grid comes first."""
    draft: Draft | None = None
    """The corpus that was found, if any."""
    remarks: list[str] = field(default_factory=list)
    """What was found and assumed, and what became of each file and column."""

    def lines(self) -> list[str]:
        """Return what to show on the screen."""
        check = f"depool-ray check {shlex.quote(str(self.written[0]))}"
        wrote = f"Wrote {', '.join(map(str, self.written))}."
        if self.draft is None:
            return [*self.remarks, wrote, f"Fill in your data, then run: {check}"]
        lines = list(self.remarks)
        for key, question in self.draft.questions.items():
            lines.append(f"QUESTION ({key}): " + "\n".join(question.lines()))
        lines.append(wrote)
        if self.draft.questions:
            lines.append(f"Put your answer in place of each ??? in the grid, then run: {check}")
        else:
            lines.append(f"Next, run: {check}")
        if self.draft.has_audio:
            beside = shlex.quote(f"{os.path.abspath(self.written[0].parent)}-excerpts")
            lines.append(f"To hear a minute of what will be used, add: --listen {beside}")
        return lines


def init_folder(
    folder: Path, grid: str | None = None, out: Path | None = None, asker: Asker = leave_open
) -> Started:
    """Write grid.yaml for the corpus in the folder, or else the starter grid, there or in `out`.

    With `grid`, copies that shipped grid and does not look at the folder. Overwrites nothing.
    """
    if out and not folder.is_dir():
        raise BadInput(f"{folder} is no folder. With --out, name the one that holds the corpus.")
    out = out or folder
    if grid is not None or not folder.is_dir():
        return Started(start_folder(out, grid or "starter"))
    _check_free(out)
    contents = Folder(folder, out)
    draft = _draft(contents, asker)
    account = file_lines(contents.kinds())
    if draft is None:
        remarks = [NOTHING_FOUND, *account] if account else []
        return Started(start_folder(out, "starter"), remarks=remarks)

    remarks = [f"Found {draft.layout}.", *account, *column_lines("the tables", draft.columns)]
    remarks += [f"Assumed: {assumption}" for assumption in draft.assumptions]
    # The starter grid's names stay for a manifest.csv, which scripts may name in `--set`.
    name = None if draft.options["path"] == MANIFEST_FILE else contents.root.name
    files = {GRID_FILE: SCHEMA_LINE + grid_text(draft, name, remarks)}
    files |= {file: sheet.as_csv() for file, sheet in draft.tables.items()}
    return Started(_write(out, files, private=draft.tables), draft, remarks)


def start_folder(folder: Path, grid: str) -> list[Path]:
    """Copy a shipped grid into the folder, with what goes with it. Returns the files written."""
    # Shipped grids look for corpora beside their folder; this one, inside its own.
    text = shipped_grid(grid).read_text(encoding="utf-8").replace("../data/", "data/")
    _check_free(folder)
    files = {GRID_FILE: SCHEMA_LINE + text}
    if MANIFEST_FILE in text and not os.path.lexists(folder / MANIFEST_FILE):
        files[MANIFEST_FILE] = MANIFEST_HEADER
    return _write(folder, files)


def _draft(folder: Folder, asker: Asker) -> Draft | None:
    """Try the layouts, those that leave the least doubt first."""
    draft = Draft(asker)
    clinical = format_of_paths(f"/{folder.root.name}/{file}" for file in folder.files)
    if clinical is not None:
        draft.layout = f"the layout of {clinical}"
        draft.options = {"format": clinical, "path": folder.from_grid(".")}
        if clinical in WITH_SPEECH_TASKS:
            draft.offered["themes"] = "all"
            draft.assume("its speech tasks are used together. To compare them, uncomment `themes`.")
        draft.has_text = any(map(CLINICAL_TRANSCRIPT.search, folder.files))
        draft.has_audio = bool(folder.audio) or not draft.has_text
        folder.use(folder.files, f"{clinical}, where its reader needs them (`check` says which)")
        return draft
    sheets = read_sheets(folder)
    is_kaldi = bool(folder.named("wav.scp"))
    link = table_of_kaldi(draft, folder, sheets) if is_kaldi else find_main_table(folder, sheets)
    if link is None:
        return None
    draft_manifest(draft, folder, link, sheets)
    return draft


def _check_free(folder: Path) -> None:
    taken = folder / GRID_FILE if folder.is_dir() else folder
    if os.path.lexists(taken):
        raise BadInput(f"{taken} exists already. Name another folder, or add --out ELSEWHERE.")


def _write(folder: Path, files: dict[str, str], private: Collection[str] = ()) -> list[Path]:
    """Write all of the files, or none. Those in `private` hold diagnoses."""
    if not os.path.lexists(folder / SCHEMA_FILE):
        files = files | {SCHEMA_FILE: json_schema()}
    with ExitStack() as undo:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                # Mode x fails rather than overwrite a file that appeared meanwhile.
                with open(folder / name, "x", encoding="utf-8", newline="") as file:
                    undo.callback((folder / name).unlink)
                    if name in private:
                        os.chmod(file.name, 0o600)
                    file.write(content)
        except OSError as error:
            raise BadInput(
                f"{folder} cannot be written to ({error.strerror}). Write the grid in another "
                "folder, with --out ELSEWHERE."
            ) from error
        undo.pop_all()
    return [folder / name for name in files]
