"""Print pip constraints that pin each dependency to the lowest version in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    name, floor = re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()
    # "===" rules out a local build such as torch's +cpu, beside which torchaudio does not load.
    operator = "===" if name == "torch" else "=="
    print(f"{name}{operator}{floor}")
