"""A grid's corpus while it is being worked out, and its text as a commented grid file."""

import json
import re
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from depool_ray.corpora.tables.table import fold_title
from depool_ray.errors import BadInput, suggest
from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.grid.schema import Grid
from depool_ray.scaffold.folder import Sheet

LINE_WIDTH = 100
PLAIN = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
YAML_WORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "null")
# From this line on, the starter grid says nothing of its corpus.
STARTER_MODELS = "# `depool-ray list` shows every name."
TEXT_MODELS = """\
# `depool-ray list` shows every name. A backbone may also be a hub id or a folder.
backbones: [distilbert, roberta]
heads: [b, ba]

seeds: [0, 1, 2]
folds: 5                        # five rotations test each speaker once
training: {finetune: false}     # true trains the encoders too, which wants a GPU
"""


@dataclass
class Draft:
    """The corpus of a new grid, with what was assumed and what is still open."""

    layout: str
    """What was found, in words."""
    options: dict[str, Any] = field(default_factory=lambda: {"format": "manifest", "path": ""})
    assumptions: list[str] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)
    """By the option that answers each, such as `positive` or `columns.speaker`."""
    tables: dict[str, str] = field(default_factory=dict)
    """The derived tables to write beside the grid, as CSV by file name."""
    is_text: bool = False
    """Whether the corpus has transcripts and no audio."""

    def set(self, option: str, value: object) -> None:
        """Set an option. `columns.label` is the entry `label` under `columns`."""
        section, dot, entry = option.partition(".")
        if dot:
            self.options.setdefault(section, {})[entry] = value
        else:
            self.options[option] = value

    def use_table(self, name: str, sheet: Sheet) -> None:
        """Make a derived table the corpus's, to be written under this name."""
        self.tables[name] = sheet.as_csv()
        self.set("path", name)

    def name_column(self, ours: str, title: str) -> None:
        """Say which of the table's columns is ours, unless its title says so already."""
        # A visit counts only where `columns` names it.
        if fold_title(title) != ours or ours == "visit":
            self.set(f"columns.{ours}", title)

    def ask(self, option: str, question: str) -> None:
        """Leave an option open, so that the grid is refused until the user answers."""
        self.set(option, OPEN_QUESTION)
        self.questions[option] = question


def grid_text(draft: Draft, folder_name: str | None) -> str:
    """Return the grid for a draft. It is named after the folder, or else as the starter grid is."""
    name = re.sub(r"[\W_]+", "-", folder_name or "").strip("-").lower()[:60]
    corpus = name or "my-corpus"
    if draft.options["format"] != "manifest":
        corpus = draft.options["format"]
    lines = [
        "# Check it with `depool-ray check grid.yaml`. Run it with `depool-ray grid grid.yaml`.",
        f"name: {_value(name or 'my-study')}",
        "",
        *_comment(f"`depool-ray init` found {draft.layout}."),
    ]
    for assumption in draft.assumptions:
        lines += _comment(f"Assumed: {assumption}")
    lines += ["corpora:", f"  {_value(corpus)}:"]
    for option, value in draft.options.items():
        if not isinstance(value, dict):
            lines += _option(option, value, draft.questions.get(option), "    ")
            continue
        lines.append(f"    {option}:")
        for entry, inner in value.items():
            lines += _option(entry, inner, draft.questions.get(f"{option}.{entry}"), "      ")
    return "\n".join(lines) + "\n\n" + _models(draft)


def _models(draft: Draft) -> str:
    if draft.is_text:
        return TEXT_MODELS
    starter = shipped_grid("starter").read_text(encoding="utf-8")
    return starter[starter.index(STARTER_MODELS) :]


def _option(key: str, value: object, question: str | None, indent: str) -> list[str]:
    if question is None:
        return [f"{indent}{_value(key)}: {_value(value)}"]
    return [*_comment(f"QUESTION: {question}", indent), f"{indent}{_value(key)}: {OPEN_QUESTION}"]


def _comment(text: str, indent: str = "") -> list[str]:
    # A line break in a file's name would end the comment, and YAML refuses control characters.
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(
        printable,
        LINE_WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _value(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    text = str(value)
    if PLAIN.fullmatch(text) and text.lower() not in YAML_WORDS:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def shipped_grid(name: str) -> Path:
    """Return the path of the shipped grid with this name."""
    package = Path(__file__).parents[1]
    # A wheel holds the grids inside the package; a checkout, beside it.
    folder = package / "grids" if (package / "grids").is_dir() else package.parent / "grids"
    grids = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    stem = name.removesuffix(".yaml")
    if stem not in grids:
        raise BadInput(f"no grid '{name}' is shipped. {suggest(stem, grids)}")
    return grids[stem]


def json_schema() -> str:
    """Return the JSON Schema of a grid file."""
    return json.dumps(Grid.model_json_schema(), indent=2) + "\n"
