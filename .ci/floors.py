"""Print pip constraints that pin each dependency to the lowest version in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    name, floor = re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()
    print(f"{name}=={floor}")
