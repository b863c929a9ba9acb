"""A grid's corpus while it is being worked out, and its text as a commented grid file."""

import json
import re
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.grid.schema import Grid
from depool_ray.importers.manifest.columns import ALWAYS_OURS
from depool_ray.importers.tables.table import fold_title
from depool_ray.scaffold.sheets import Sheet

LINE_WIDTH = 100
PLAIN = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
YAML_WORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "null")
# From this line on, the starter grid says nothing of its corpus.
STARTER_MODELS = "# `depool-ray list` shows every name."
STARTER_YARDSTICKS = "acoustic, timing"
STARTER_LARGER = "facebook/wav2vec2-base-960h, wavlm-base-plus"


@dataclass
class Draft:
    """The corpus of a new grid, with what was assumed and what is still open."""

    layout: str
    """What was found, in words."""
    options: dict[str, Any] = field(default_factory=lambda: {"format": "manifest", "path": ""})
    assumptions: list[str] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)
    """By the option that answers each, such as `positive` or `columns.speaker`."""
    tables: dict[str, Sheet] = field(default_factory=dict)
    """The derived tables to write beside the grid, by file name."""
    columns: dict[str, str] = field(default_factory=dict)
    """What each column is used as, or why it is not."""
    has_audio: bool = True
    has_turns: bool = False
    """Whether something says where in the recordings the participant speaks."""
    has_text: bool = False
    features: str | None = None
    """The table of features that is the grid's backbone."""

    def set(self, option: str, value: object) -> None:
        """Set an option. `columns.label` is the entry `label` under `columns`."""
        section, dot, entry = option.partition(".")
        if dot:
            self.options.setdefault(section, {})[entry] = value
        else:
            self.options[option] = value

    def use_table(self, name: str, sheet: Sheet) -> None:
        """Make a derived table the corpus's, to be written under this name."""
        self.tables[name] = sheet
        self.set("path", name)

    def name_column(self, ours: str, title: str) -> None:
        """Say which of the table's columns is ours, unless its title says so already."""
        self.columns[title] = ours
        # A visit counts only where `columns` names it.
        if fold_title(title) != ours or ours == "visit":
            self.set(f"columns.{ours}", title)

    def ignore(self, title: str, why: str) -> None:
        """Put a column under `ignore`."""
        self.options.setdefault("ignore", []).append(title)
        self.columns[title] = f"under `ignore`, since {why}"

    def account_for(self, sheet: Sheet) -> None:
        """Give a use to each of the table's columns that has none yet."""
        for title in sheet.titles:
            if title in self.options.get("keep", {}):
                self.columns.setdefault(title, "chooses the rows")
            elif fold_title(title) in ALWAYS_OURS:
                self.columns.setdefault(title, fold_title(title))
            elif not any(row.get(title) for row in sheet.rows):
                self.columns.setdefault(title, "not used, since it is empty")
            else:
                self.columns.setdefault(title, "a baseline, if `check` finds one value a speaker")

    def ask(self, option: str, question: str) -> None:
        """Leave an option open, so that the grid is refused until the user answers."""
        self.set(option, OPEN_QUESTION)
        self.questions[option] = question


def grid_text(draft: Draft, folder_name: str | None, account: list[str]) -> str:
    """Return the grid for a draft. It is named after the folder, or else as the starter grid is.

    `account` says what became of the files and columns.
    """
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
    for note in account:
        lines += _comment(note)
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
    """Return the rest of the starter grid, with backbones for all that the corpus offers."""
    yardsticks, larger = [], []
    if draft.has_audio:
        yardsticks.append(STARTER_YARDSTICKS)
        larger.append(STARTER_LARGER)
    if draft.has_text:
        yardsticks.append("tfidf")
        larger.append("distilbert")
    if draft.features:
        yardsticks.append(f"{{name: features, table: {_value(draft.features)}}}")
    starter = shipped_grid("starter").read_text(encoding="utf-8")
    lines = []
    for line in starter[starter.index(STARTER_MODELS) :].splitlines(keepends=True):
        if STARTER_YARDSTICKS in line:
            lines.append(f"  {', '.join(yardsticks)},\n")
        elif STARTER_LARGER in line:
            lines += [line.replace(STARTER_LARGER, ", ".join(larger))] if larger else []
        elif draft.has_audio or not line.startswith("# clips:"):
            lines.append(line)
    return "".join(lines)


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
