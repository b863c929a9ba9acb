"""The text of grid files: the shipped ones, and a draft with its comments."""

import json
import re
import sys
import textwrap
from pathlib import Path

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.grid.schema import Grid
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.questions import Answer, in_grid

LINE_WIDTH = 100
MANIFEST_FILE = "manifest.csv"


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


def grid_text(draft: Draft, remarks: list[str]) -> str:
    """Return the grid for a draft, with the remarks and the open questions as comments."""
    name = re.sub(r"[\W_]+", "-", draft.folder.root.name).strip("-").lower()[:60]
    corpus = name if draft.options["format"] == "manifest" else draft.options["format"]
    # The starter grid's names stay for its manifest, since scripts may name them in `--set`.
    if draft.options["path"] == MANIFEST_FILE or not name:
        name, corpus = "my-study", "my-corpus"
    lines = [
        "# Check it with `depool-ray check grid.yaml`. Run it with `depool-ray grid grid.yaml`.",
        f"name: {in_grid(name)}",
    ]
    if draft.task:
        lines.append(f"task: {draft.task}")
    lines.append("")
    for remark in remarks:
        lines += _comment(remark)
    lines += ["corpora:", f"  {in_grid(corpus)}:"]
    for key, value in draft.options.items():
        if isinstance(value, dict):
            lines.append(f"    {key}:")
            for entry, inner in value.items():
                lines += _option(draft, f"{key}.{entry}", inner, "      ")
        else:
            lines += _option(draft, key, value, "    ")
    return "\n".join(lines) + "\n\n" + _models(draft)


def _option(draft: Draft, key: str, value: Answer, indent: str) -> list[str]:
    """Return an option's line, under its question if it is open."""
    start = f"{indent}{in_grid(key.split('.', 1)[-1])}: "
    if key not in draft.questions:
        return [start + in_grid(value)]
    text, *choices = draft.questions[key].lines()
    lines = _comment(f"QUESTION: {text}", indent)
    for choice in choices:  # unwrapped, so that it can be copied
        lines += _comment(choice, indent, width=sys.maxsize)
    return [*lines, start + OPEN_QUESTION]


def _models(draft: Draft) -> str:
    """Return the rest of the starter grid, with backbones for all that the corpus offers."""
    yardsticks, larger = [], []
    if draft.has_audio:
        yardsticks += ["acoustic", "timing"]
        larger += ["facebook/wav2vec2-base-960h", "wavlm-base-plus"]
    if draft.has_text:
        yardsticks.append("tfidf")
        larger.append("distilbert")
    if draft.features:
        yardsticks.append(f"{{name: features, table: {in_grid(draft.features)}}}")
    backbones = f"backbones: [\n  {', '.join(yardsticks)},\n"
    if larger:
        backbones += f"  # {', '.join(larger)},   # uncomment for the larger grid\n"
    above, below = shipped_grid("starter").read_text(encoding="utf-8").split("backbones: [")
    return above.rpartition("\n\n")[2] + backbones + below[below.index("]") :]


def _comment(text: str, indent: str = "", width: int = LINE_WIDTH) -> list[str]:
    # A line break in a file's name would end the comment, and YAML refuses control characters.
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(
        printable,
        width,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
