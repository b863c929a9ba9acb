"""YAML as people mean it: `0036` and `no` stay text, and a repeated key is an error."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from depool_ray.errors import BadInput

TAG = "tag:yaml.org,2002:"
# What is read as something other than text: its tag, its pattern, and its first characters.
SCALARS = (
    ("bool", r"(?i)(true|false)$", "tTfF"),
    ("int", r"-?(0|[1-9]\d*)$", "-0123456789"),
    ("float", r"-?(\d*\.\d+([eE][-+]?\d+)?|\d+\.?[eE][-+]?\d+)$", "-.0123456789"),
)


def parse_yaml(text: str | bytes, where: object) -> Any:
    """Parse YAML text. Raises BadInput that names `where`, the line and the fix."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, and put single quotes around text that holds : # { * or \\."
        raise BadInput(f"{where}{line}: not valid YAML: {error.problem}. {fix}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{where}: not readable as YAML. Save it as UTF-8 text.") from error


def as_typed(value: str | Sequence[Any] | dict[str, Any]) -> str:
    """A value as a user must type it in a grid, with quotes only where they are needed."""
    if isinstance(value, dict):
        entries = [f"{as_typed(key)}: {as_typed(inner)}" for key, inner in value.items()]
        return f"{{{', '.join(entries)}}}"
    if not isinstance(value, str):
        return f"[{', '.join(map(as_typed, value))}]"
    if re.fullmatch(r"\w[\w.-]{0,99}", value) and str(parse_yaml(value, "")) == value:
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def our_spelling(key: str) -> str:
    """One of our own keys as the schema spells it: `Split-Seed` is `split_seed`."""
    return key.strip().lower().replace("-", "_")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"'{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = f"{TAG}str"
                if our_spelling(key.value) == "args":
                    _tag_switches(value, set())
        return super().construct_mapping(node, deep)


def _tag_switches(node: yaml.Node, seen: set[yaml.Node]) -> None:
    """Make a bare yes or no a boolean. No schema types a class's arguments, and `"no"` is true."""
    if isinstance(node, yaml.ScalarNode):
        if not node.style and node.value.lower() in _Loader.bool_values:
            node.tag = f"{TAG}bool"
    elif node not in seen:
        seen.add(node)
        for child in node.value:
            _tag_switches(child[1] if isinstance(node, yaml.MappingNode) else child, seen)


def _use_our_scalars() -> None:
    """Of YAML's own guesses at a value's type, keep only null and the merge key."""
    _Loader.yaml_implicit_resolvers = {}
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items():
        for tag, pattern in resolvers:
            if tag in (f"{TAG}null", f"{TAG}merge"):
                _Loader.add_implicit_resolver(tag, pattern, [first])
    for name, spelling, firsts in SCALARS:
        _Loader.add_implicit_resolver(TAG + name, re.compile(spelling), list(firsts))


_use_our_scalars()
