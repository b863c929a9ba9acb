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
from depool_ray.report.file_kinds import column_lines
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.grid_file import MANIFEST_FILE, grid_text, json_schema, shipped_grid
from depool_ray.scaffold.manifest import draft_manifest
from depool_ray.scaffold.questions import Asker, leave_open

GRID_FILE = "grid.yaml"
MANIFEST_HEADER = "speaker,label,audio,start,end,gender,age\n"
SCHEMA_FILE = "grid.schema.json"
SCHEMA_LINE = f"# yaml-language-server: $schema={SCHEMA_FILE}\n"
# How the published corpora that have transcripts name them.
CLINICAL_TRANSCRIPT = re.compile(r"(?:_transcript\.\w+|/neutral\.txt)$", re.IGNORECASE)
WITH_SPEECH_TASKS = ("eatd", "modma", "androids")
NOTHING_FOUND = "Found no corpus: no table that names the recordings, and no class folders."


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
    taken = out / GRID_FILE if out.is_dir() else out
    if os.path.lexists(taken):
        raise BadInput(f"{taken} exists already. Move it away, or add --out ELSEWHERE.")
    if grid is not None or not folder.is_dir():
        return Started(_copy_shipped(out, grid or "starter"))

    draft = Draft(Folder(folder, out), asker)
    is_found = _draft_published(draft) or draft_manifest(draft)
    remarks = draft.folder.account()
    if not is_found:
        return Started(_copy_shipped(out, "starter"), None, remarks and [NOTHING_FOUND, *remarks])
    remarks += column_lines("the tables", draft.columns)
    remarks += [f"Assumed: {assumption}" for assumption in draft.assumptions]
    files = {GRID_FILE: SCHEMA_LINE + grid_text(draft, remarks)}
    files |= {file: sheet.as_csv() for file, sheet in draft.tables.items()}
    return Started(_write(out, files, private=draft.tables), draft, remarks)


def _copy_shipped(folder: Path, grid: str) -> list[Path]:
    """Copy a shipped grid into the folder, with what goes with it. Returns the files written."""
    # Shipped grids look for corpora beside their folder; this one, inside its own.
    text = shipped_grid(grid).read_text(encoding="utf-8").replace("../data/", "data/")
    files = {GRID_FILE: SCHEMA_LINE + text}
    if MANIFEST_FILE in text and not os.path.lexists(folder / MANIFEST_FILE):
        files[MANIFEST_FILE] = MANIFEST_HEADER
    return _write(folder, files)


def _draft_published(draft: Draft) -> bool:
    """Name the format of a published corpus. Says whether the folder holds one."""
    folder = draft.folder
    name = format_of_paths(f"/{folder.root.name}/{file}" for file in folder.files)
    if name is None:
        return False
    draft.options = {"format": name, "path": folder.from_grid(".")}
    if name in WITH_SPEECH_TASKS:
        draft.assume("its speech tasks are used together. To compare them, add `themes: all`.")
    draft.has_text = any(map(CLINICAL_TRANSCRIPT.search, folder.files))
    draft.has_audio = bool(folder.audio) or not draft.has_text
    folder.use(folder.files, f"{name}, where its reader needs them (`check` says which)")
    return True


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
