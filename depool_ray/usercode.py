"""Users' own classes. Their source travels with the work, so workers need no copy of the file."""

import ast
import importlib
import importlib.util
import linecache
import random
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from depool_ray.errors import BadInput, describe, suggest
from depool_ray.keys import key_of
from depool_ray.store.location import Location

REFERENCE = re.compile(r"(?P<module>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_]\w*)")


@dataclass(frozen=True)
class UserClass:
    module: str
    """A file's absolute path, or an importable name."""
    name: str
    source: str = field(repr=False)

    @classmethod
    def find(cls, reference: str, folder: Location) -> "UserClass | None":
        """None where `reference` is not of the form `file.py:Class` or `package.module:Class`."""
        if not (match := REFERENCE.fullmatch(reference)):
            return None
        module = match["module"]
        if module.endswith(".py"):
            module = str(Location.parse(module, folder))
        return cls._defined_in(module, match["name"])

    @classmethod
    def _defined_in(cls, module: str, name: str, via: tuple[str, ...] = ()) -> "UserClass":
        """Follows a re-export to the file that defines the class, as that is the one to watch."""
        source = current_source(module)
        if source is None:
            fix = "A file is relative to the grid file; a module must be installed."
            raise BadInput(f"{module} was not found. {fix}")
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except SyntaxError as error:
            raise BadInput(f"{module} could not be imported: {describe(error)}") from error
        defined = [n.name for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)]
        assigned = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        if name in defined + assigned:
            return cls(module, name, source)
        spec = None if module.endswith(".py") else importlib.util.find_spec(module)
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and (spec or not node.level):
                origin = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), spec.parent if spec else None
                )
                path = (*via, module)
                for alias in node.names if origin not in path else ():
                    if name == (alias.asname or alias.name):
                        return cls._defined_in(origin, alias.name, path)
                    if alias.name == "*":
                        with suppress(BadInput):
                            return cls._defined_in(origin, name, path)
        raise BadInput(f"{module} does not define '{name}'. {suggest(name, defined)}")

    @property
    def key(self) -> str:
        return key_of(self.name, self.source)

    def build(self, args: dict[str, Any]) -> Any:
        from torch import nn

        try:
            module = self._load()
        except Exception as error:
            raise BadInput(f"{self.module} could not be imported: {describe(error)}") from error
        try:
            instance = getattr(module, self.name)(**args)
        except Exception as error:
            raise BadInput(
                f"{self.name} could not be built with args {args}: {describe(error)}"
            ) from error
        if not isinstance(instance, nn.Module):
            raise BadInput(f"{self.name} in {self.module} must be a torch.nn.Module.")
        return instance

    def _load(self) -> ModuleType:
        if not self.module.endswith(".py") and current_source(self.module) == self.source:
            return importlib.import_module(self.module)
        name = f"depool_user_{key_of(self.source)}"
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.module
            linecache.cache[name] = (len(self.source), None, self.source.splitlines(True), name)
            try:
                exec(compile(self.source, name, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def current_source(module: str) -> str | None:
    """The text of a file or an importable module as this machine has it now."""
    try:
        if module.endswith(".py"):
            return importlib.util.decode_source(Location.parse(module).read())
        spec = importlib.util.find_spec(module)
        return (
            importlib.util.decode_source(Path(spec.origin).read_bytes())
            if spec and spec.origin
            else None
        )
    except (OSError, ImportError, ValueError, SyntaxError):
        return None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds every generator that a user's class may draw from, then restores the caller's."""
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            for set_seed in (torch.manual_seed, np.random.seed, random.seed):
                set_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
