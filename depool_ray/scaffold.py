"""The grids that ship with the package, and a folder to start from."""

import json
from pathlib import Path

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.schema import Grid

MANIFEST_HEADER = "speaker,label,audio,start,end,gender,age\n"
SCHEMA_FILE = "grid.schema.json"


def shipped_grid(name: str) -> Path:
    package = Path(__file__).parent
    # A wheel holds the grids inside the package; a checkout, beside it.
    folder = package / "grids" if (package / "grids").is_dir() else package.parent / "grids"
    grids = {path.stem: path for path in sorted(folder.glob("*.yaml"))}
    stem = name.removesuffix(".yaml")
    if stem not in grids:
        raise BadInput(f"no grid '{name}' is shipped. {suggest(stem, grids)}")
    return grids[stem]


def json_schema() -> str:
    return json.dumps(Grid.model_json_schema(), indent=2) + "\n"


def start_folder(folder: Path, grid: str) -> list[Path]:
    """Writes a grid and what goes with it, and overwrites nothing of the user's."""
    # Shipped grids look for corpora beside their folder; this one, inside its own.
    text = shipped_grid(grid).read_text(encoding="utf-8").replace("../data/", "data/")
    files = {folder / "grid.yaml": f"# yaml-language-server: $schema={SCHEMA_FILE}\n{text}"}
    if "manifest.csv" in text and not (folder / "manifest.csv").exists():
        files[folder / "manifest.csv"] = MANIFEST_HEADER
    if (folder / "grid.yaml").exists() or folder.is_file():
        raise BadInput(
            f"{folder if folder.is_file() else folder / 'grid.yaml'} exists already. Name another "
            "folder."
        )
    files[folder / SCHEMA_FILE] = json_schema()
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_text(content, encoding="utf-8")
    return list(files)
