"""`depool-ray init`: write a grid for the corpus in a folder, or copy a shipped grid.

All guessing about a user's files is here, and each guess ends as a line of the grid. Start reading
at manifest.py.
"""

from depool_ray.scaffold.grid_file import json_schema, shipped_grid
from depool_ray.scaffold.questions import ask_in_terminal, leave_open
from depool_ray.scaffold.start import init_folder

__all__ = ["ask_in_terminal", "init_folder", "json_schema", "leave_open", "shipped_grid"]
