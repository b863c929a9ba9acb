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

from depool_ray.errors import BadInput, describe, is_device_error, suggest
from depool_ray.keys import key_of
from depool_ray.store.location import Location

REFERENCE = re.compile(r"(?P<module>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_]\w*)")


@dataclass(frozen=True)
class UserClass:
    """A class of the user's, with the text of the file that defines it."""

    module: str
    """A file's absolute path, or an importable name."""
    name: str
    source: str = field(repr=False)

    @classmethod
    def find(cls, reference: str, folder: Location) -> "UserClass | None":
        """Find `file.py:Class` or `package.module:Class`. Return None for any other form."""
        match = REFERENCE.fullmatch(reference)
        if not match:
            return None
        module = match["module"]
        if module.endswith(".py"):
            module = str(Location.parse(module, folder))
        return cls._defined_in(module, match["name"])

    @classmethod
    def _defined_in(cls, module: str, name: str, via: tuple[str, ...] = ()) -> "UserClass":
        """Follow re-exports to the file that defines the class, whose text goes into keys.

        `via` lists the modules passed so far, so that a circle of imports ends.
        """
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
        passed = (*via, module)
        for origin, alias in _imported_names(module, nodes):
            if origin in passed:
                continue
            if name == (alias.asname or alias.name):
                return cls._defined_in(origin, alias.name, passed)
            if alias.name == "*":
                with suppress(BadInput):
                    return cls._defined_in(origin, name, passed)
        raise BadInput(f"{module} does not define '{name}'. {suggest(name, defined)}")

    @property
    def key(self) -> str:
        """The digest of the class's name and of its file's text."""
        return key_of(self.name, self.source)

    @property
    def is_estimator(self) -> bool:
        """Whether it is in scikit-learn's style rather than torch's, judged without running it."""
        nodes = list(ast.walk(ast.parse(self.source)))
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            if isinstance(node, ast.ClassDef) and node.name == self.name:
                methods = {getattr(member, "name", "") for member in node.body}
                if methods & {"fit", "forward"}:
                    return "forward" not in methods
        return "forward" not in defined and ("fit" in defined or "sklearn" in self.source)

    def build(self, args: dict[str, Any]) -> Any:
        """Return a new instance. Raise BadInput if that fails or gives no torch module."""
        from torch import nn

        instance = self.call(args)
        if not isinstance(instance, nn.Module):
            raise BadInput(f"{self.name} in {self.module} must be a torch.nn.Module.")
        return instance

    def call(self, args: dict[str, Any]) -> Any:
        """Return a new instance, of whatever type. Raise BadInput if that fails."""
        try:
            module = self._load()
        except Exception as error:
            raise BadInput(f"{self.module} could not be imported: {describe(error)}") from error
        try:
            return getattr(module, self.name)(**args)
        except Exception as error:
            if is_device_error(error):
                raise  # the card is at fault, not the class
            raise BadInput(
                f"{self.name} could not be built with args {args}: {describe(error)}"
            ) from error

    def _load(self) -> ModuleType:
        """Import the module if this machine has the same text, or else run the carried text."""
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


def _imported_names(module: str, nodes: list[ast.AST]) -> Iterator[tuple[str, ast.alias]]:
    """Yield the origin and the name of everything that `from ... import` brings into a module."""
    spec = None if module.endswith(".py") else importlib.util.find_spec(module)
    package = spec.parent if spec else None
    for node in nodes:
        if not isinstance(node, ast.ImportFrom):
            continue
        if node.level and spec is None:
            continue  # a lone file has no package for a relative import to start from
        origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            yield origin, alias


def current_source(module: str) -> str | None:
    """Return the text of a file or an importable module on this machine, or None."""
    try:
        if module.endswith(".py"):
            return importlib.util.decode_source(Location.parse(module).read())
        spec = importlib.util.find_spec(module)
        if spec is None or not spec.origin:
            return None
        return importlib.util.decode_source(Path(spec.origin).read_bytes())
    except (OSError, ImportError, ValueError, SyntaxError):
        return None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every generator that a user's class may draw from, then restore the caller's."""
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            # torch.manual_seed also visits every absent accelerator, which takes milliseconds.
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_available():
                torch.cuda.manual_seed_all(seed)
            np.random.seed(seed)
            random.seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
