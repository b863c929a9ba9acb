"""From a grid file and `--set` overrides to a validated grid, or to a list of what is wrong."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from depool_ray.errors import BadInput, suggest
from depool_ray.grid import schema
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.fields import Section
from depool_ray.grid.schema import Grid
from depool_ray.screen import warn
from depool_ray.store.location import Location

MAX_GRID_BYTES = 1_000_000
MAX_GRID_VALUES = 200_000
FORMATS = {
    get_args(spec.model_fields["format"].annotation)[0]: spec for spec in get_args(CorpusSpec)
}
PATH_KEYS = ("path", "splits", "prompts")
CHOICE_KEYS = ("format", "protocol", "precision", "select", "layers", "labels", "strategy")
NAMING_KEYS = ("corpora", "conditions")


@dataclass(frozen=True)
class GridFile:
    grid: Grid
    folder: Location
    """Where its relative paths start."""


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: `0036` and `no` stay text, and a repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"'{key.value}' is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
                if _fold(key.value) == "args":
                    _tag_switches(value, set())
        return super().construct_mapping(node, deep)


def _tag_switches(node: yaml.Node, seen: set[yaml.Node]) -> None:
    """No schema types a class's arguments, so there the text `no` would pass for true."""
    if isinstance(node, yaml.ScalarNode):
        if not node.style and node.value.lower() in _Loader.bool_values:
            node.tag = "tag:yaml.org,2002:bool"
    elif node not in seen:
        seen.add(node)
        for child in node.value:
            _tag_switches(child[1] if isinstance(node, yaml.MappingNode) else child, seen)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _pattern, _first in (
    ("bool", r"(?i)(true|false)$", "tTfF"),
    ("int", r"-?(0|[1-9]\d*)$", "-0123456789"),
    ("float", r"-?(\d*\.\d+([eE][-+]?\d+)?|\d+\.?[eE][-+]?\d+)$", "-.0123456789"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), list(_first))


def parse_yaml(text: str | bytes, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, and put single quotes around text that holds : # or \\."
        raise BadInput(f"{where}{line}: not valid YAML: {error.problem}. {fix}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{where}: not readable as YAML. Save it as UTF-8 text.") from error


def load_grid(
    source: str | PathLike[str] | Mapping[str, Any] | Grid, overrides: Sequence[str] = ()
) -> GridFile:
    if isinstance(source, Grid):
        source = source.model_dump(exclude_unset=True)
    if isinstance(source, Mapping):
        where, folder, content = "grid", Location.parse("."), _tidy(source, "grid")
    else:
        location = Location.parse(source)
        where, folder = str(source), location.parent
        content = {"name": location.name.rsplit(".", 1)[0]} | _tidy(_read(location), where)
    for override in overrides:
        _apply(content, override)
    if type(seed := content.get("seeds")) is int and seed > 1:
        warn(f"`seeds: {seed}` runs that one seed. For several, list them: [0, 1, 2].")
    try:
        return GridFile(Grid.model_validate(_tidy(content, where)), folder)
    except ValidationError as error:
        raise BadInput(*(f"{where}: {line}" for line in _explain(error))) from None


def _read(location: Location) -> dict[str, Any]:
    location.check_reachable()
    stamp = location.stamp()
    if stamp is None:
        raise BadInput(f"{location}: no such grid file. `depool-ray init FOLDER` writes one.")
    if stamp.size > MAX_GRID_BYTES:
        raise BadInput(f"{location} is over {MAX_GRID_BYTES:,} bytes. Is it a grid file?")
    content = parse_yaml(location.read(), location)
    if not isinstance(content, dict):
        raise BadInput(f"{location}: a grid file needs the keys corpora, backbones and heads.")
    return content


def _tidy(content: Mapping[str, Any], where: str) -> dict[str, Any]:
    """A copy with our own keys and choices in lower case. Users' names and arguments stand."""
    budget = iter(range(MAX_GRID_VALUES))

    def tidy(value: Any, key: str, depth: int, verbatim: bool) -> Any:
        if next(budget, None) is None or depth > 20:
            raise BadInput(f"{where}: too large or too deeply nested for a grid.")
        if isinstance(value, Mapping):
            named = key in NAMING_KEYS and depth == 1
            tidied = {}
            for name, item in value.items():
                name = str(name) if named or verbatim else _fold(str(name))
                if name in tidied:
                    raise BadInput(f"{where}: '{name}' is given twice.")
                item = {} if named and item is None else item
                keep = verbatim or (name == "args" and not named)
                tidied[name] = tidy(item, "" if named else name, depth + 1, keep)
            return {k: v for k, v in tidied.items() if v is not None or verbatim}
        if isinstance(value, list | tuple | range):
            return [tidy(item, "", depth + 1, verbatim) for item in value]
        if isinstance(value, PathLike):
            return str(value)
        if isinstance(value, str) and key in CHOICE_KEYS and not verbatim:
            return value.strip().lower().replace("_", "-")
        return value

    return tidy(content, "", 0, False)


def _fold(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _apply(content: dict[str, Any], override: str) -> None:
    dotted, equals, text = override.partition("=")
    if not equals or not dotted.strip():
        raise BadInput(f"--set {override}: write KEY=VALUE, such as --set training.epochs=10.")
    *parents, last = dotted.strip().split(".")
    section: Any = content
    for depth, name in enumerate(parents):
        if depth == 1 and parents[0] == "corpora" and name not in section and last != "format":
            raise BadInput(f"--set {dotted}: no corpus '{name}'. {suggest(name, section)}")
        section = section.setdefault(name, {})
        if not isinstance(section, dict):
            raise BadInput(f"--set {dotted}: '{name}' has no keys. Set all of it at once.")
    if last in PATH_KEYS and text not in ("", "null", "official"):
        section[last] = str(Location.parse(text))  # typed in a shell, so relative to that shell
    else:
        section[last] = parse_yaml(text, f"--set {dotted}")


def _explain(error: ValidationError) -> Iterator[str]:
    details = error.errors()
    misspelt = {detail["loc"][:-1] for detail in details if detail["type"] == "extra_forbidden"}
    lines: dict[str, str] = {}
    for detail in details:
        if detail["type"] == "missing" and detail["loc"][:-1] in misspelt:
            continue
        if (
            detail["type"] == "string_type"
            and isinstance(detail["input"], dict)
            and detail["loc"][0] in ("heads", "backbones")
        ):
            continue  # the long form of an entry, which has its own errors
        # Pydantic names the branch of a union too, which is no key of the user's.
        steps = [str(step) for step in detail["loc"]]
        if steps[:1] == ["corpora"]:
            del steps[2:3]
        branches = ("HeadSpec", "BackboneSpec", "constrained-str", "int")
        path = ".".join(step for step in steps if "[" not in step and step not in branches)
        lines.setdefault(path, _cause(detail))
    return (f"{path}: {cause}" if path else cause for path, cause in lines.items())


def _cause(detail: ErrorDetails) -> str:
    context, location = detail.get("ctx", {}), detail["loc"]
    match detail["type"]:
        case "extra_forbidden":
            fields = _section_of(location).model_fields
            known = [field.alias or name for name, field in fields.items()]
            return f"unknown key. {suggest(str(location[-1]), known)}"
        case "missing":
            return "this key is required."
        case "union_tag_invalid":
            return f"unknown format '{context['tag']}'. {suggest(context['tag'], FORMATS)}"
        case "union_tag_not_found":
            return f"`format` is required: one of {', '.join(FORMATS)}."
        case "literal_error":
            known = re.findall(r"'([^']+)'", context["expected"])
            return f"'{detail['input']}' is not known. {suggest(str(detail['input']), known)}"
        case "value_error":
            return f"{context['error']}."
        case "model_type" | "model_attributes_type" | "dict_type":
            return f"expected keys and values, such as {{key: value}}, not {detail['input']!r:.60}."
    return f"{detail['msg']} (got {detail['input']!r:.60})."


def _section_of(location: tuple[int | str, ...]) -> type[Section]:
    if len(location) == 1:
        return Grid
    if location[0] == "corpora":
        return FORMATS[location[2]]
    if location[0] == "resources":
        return schema.Resources if len(location) == 2 else schema.StageResources
    sections = {"heads": schema.HeadSpec, "backbones": schema.BackboneSpec}
    return sections.get(str(location[0]), schema.Training)
