"""Write a draft as a commented grid file, in which the user's text is only ever text."""

import re
import sys
import textwrap

import yaml

from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.shipped import shipped_grid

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
