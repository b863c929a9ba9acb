"""`depool-ray init`: write a grid for the corpus in a folder, or copy a shipped grid."""

from depool_ray.scaffold.draft import json_schema, shipped_grid
from depool_ray.scaffold.start import Started, init_folder, start_folder

__all__ = ["Started", "init_folder", "json_schema", "shipped_grid", "start_folder"]
