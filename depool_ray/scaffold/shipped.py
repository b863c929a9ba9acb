"""The grids that ship with the package, and the schema that editors check a grid against."""

import json
from pathlib import Path

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.schema import Grid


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
