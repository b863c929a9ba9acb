"""From a grid file and `--set` overrides to a validated grid, or to a list of what is wrong."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from depool_ray.errors import BadInput, suggest
from depool_ray.grid import schema
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.fields import OPEN_QUESTION, Section
from depool_ray.grid.schema import Grid
from depool_ray.grid.typed_yaml import our_spelling, parse_yaml
from depool_ray.screen import warn
from depool_ray.store.location import Location

MAX_GRID_BYTES = 1_000_000
MAX_GRID_VALUES = 200_000
MAX_DEPTH = 20
PATH_KEYS = ("path", "splits", "prompts")
PATTERN_KEYS = ("audio", "turns", "person")
# The value is one of our own words, so its letter case does not matter.
CHOICE_KEYS = (
    *("format", "protocol", "precision", "task", "short"),
    *("select", "layers", "labels", "strategy", "time_unit"),
)
# The keys directly under these are names that the user chose.
NAMING_KEYS = ("corpora", "conditions")
# All that lies under these is the user's own, and stays as it was typed.
VERBATIM_KEYS = ("path", "args", "keep")
FORMATS: dict[str, type[Section]] = {
    get_args(spec.model_fields["format"].annotation)[0]: spec for spec in get_args(CorpusSpec)
}
SECTIONS: dict[str, type[Section]] = {
    "heads": schema.HeadSpec,
    "backbones": schema.BackboneSpec,
    "clips": schema.ClipOptions,
    "transfer": schema.Transfer,
    "training": schema.Training,
    "conditions": schema.Training,
}
# In an error's location, pydantic also names the branch of a union. That is no key of the user's.
UNION_BRANCHES = ("HeadSpec", "BackboneSpec", "constrained-str", "int", "str")


@dataclass(frozen=True)
class GridFile:
    """A validated grid, and the folder where its relative paths start."""

    grid: Grid
    folder: Location


def load_grid(
    source: str | PathLike[str] | Mapping[str, Any] | Grid, overrides: Sequence[str] = ()
) -> GridFile:
    """Read a grid from a file, a dict or a Grid, and apply `KEY=VALUE` overrides to it."""
    if isinstance(source, Grid):
        source = source.model_dump(exclude_unset=True)
    if isinstance(source, Mapping):
        where, folder = "grid", Location.parse(".")
        content = _Tidier(where).tidy(source)
    else:
        location = Location.parse(source)
        where, folder = str(source), location.parent
        content = {"name": location.name.rsplit(".", 1)[0]} | _Tidier(where).tidy(_read(location))
    for override in overrides:
        _apply(content, override)
    seeds = content.get("seeds")
    if type(seeds) is int and seeds > 1:
        warn(f"`seeds: {seeds}` runs that one seed. For several, list them: [0, 1, 2].")
    content = _Tidier(where).tidy(content)
    unanswered = _open_questions(content)
    if unanswered:
        fix = "Answer the question above that line."
        raise BadInput(*(f"{where}: {key} is still {OPEN_QUESTION}. {fix}" for key in unanswered))
    try:
        return GridFile(Grid.model_validate(content), folder)
    except ValidationError as error:
        raise BadInput(*(f"{where}: {line}" for line in explain(error))) from None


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


class _Tidier:
    """Copies a grid with our own keys and choices in our spelling. Users' names stay as typed."""

    def __init__(self, where: str) -> None:
        self.where = where
        self.values_seen = 0

    def tidy(self, value: Any, key: str = "", depth: int = 0, verbatim: bool = False) -> Any:
        """Return the tidy copy of `value`, which lies under our key `key`."""
        self.values_seen += 1
        if self.values_seen > MAX_GRID_VALUES or depth > MAX_DEPTH:
            raise BadInput(f"{self.where}: too large or too deeply nested for a grid.")
        if isinstance(value, Mapping):
            return self._tidy_section(value, key, depth, verbatim)
        if isinstance(value, list | tuple | range):
            return [self.tidy(item, key, depth + 1, verbatim) for item in value]
        if isinstance(value, PathLike):
            return str(value)
        if isinstance(value, str) and key in CHOICE_KEYS and not verbatim:
            return value.strip().lower().replace("_", "-")
        return value

    def _tidy_section(
        self, section: Mapping[Any, Any], key: str, depth: int, verbatim: bool
    ) -> dict[str, Any]:
        holds_names = key in NAMING_KEYS and depth == 1
        tidied: dict[str, Any] = {}
        for written, item in section.items():
            name = str(written) if holds_names or verbatim else our_spelling(str(written))
            if name in tidied:
                raise BadInput(f"{self.where}: '{name}' is given twice.")
            if holds_names:
                tidied[name] = self.tidy({} if item is None else item, "", depth + 1)
            else:
                tidied[name] = self.tidy(item, name, depth + 1, verbatim or name in VERBATIM_KEYS)
        if verbatim:
            return tidied
        return {name: item for name, item in tidied.items() if item is not None}


def _open_questions(section: Mapping[Any, Any]) -> list[str]:
    """The dotted keys whose value `init` or `export` left for the user to fill in."""
    keys = []
    for key, value in section.items():
        if value in (OPEN_QUESTION, [OPEN_QUESTION]):
            keys.append(key)
        elif isinstance(value, Mapping | list):
            parts = dict(enumerate(value)) if isinstance(value, list) else value
            keys += [f"{key}.{inner}" for inner in _open_questions(parts)]
    return keys


def _apply(content: dict[str, Any], override: str) -> None:
    """Set one dotted key of `content`, as `--set KEY=VALUE` asks."""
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
    elif last in PATTERN_KEYS and parents[:1] == ["corpora"] and text not in ("", "null"):
        section[last] = text  # YAML would take {speaker}.wav for keys and values
    else:
        section[last] = parse_yaml(text, f"--set {dotted}")


def explain(error: ValidationError) -> list[str]:
    """One line for each key that is wrong."""
    details = error.errors()
    with_unknown_key = {d["loc"][:-1] for d in details if d["type"] == "extra_forbidden"}
    causes: dict[str, str] = {}
    for detail in details:
        if detail["type"] == "missing" and detail["loc"][:-1] in with_unknown_key:
            continue  # it is probably the unknown key, misspelt
        is_long_form = detail["type"] == "string_type" and isinstance(detail["input"], dict)
        if is_long_form and detail["loc"][0] in ("heads", "backbones"):
            continue  # the long form of an entry has errors of its own
        causes.setdefault(_dotted_key(detail), _cause(detail))
    return [f"{key}: {cause}" if key else cause for key, cause in causes.items()]


def _dotted_key(detail: ErrorDetails) -> str:
    steps = [str(step) for step in detail["loc"]]
    if steps[:1] == ["corpora"]:
        del steps[2:3]  # the corpus's format
    return ".".join(step for step in steps if "[" not in step and step not in UNION_BRANCHES)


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
    """The section that holds the last key of `location`."""
    if len(location) == 1:
        return schema.Grid
    if location[0] == "corpora":
        return FORMATS[str(location[2])]
    if location[0] == "resources":
        return schema.Resources if len(location) == 2 else schema.StageResources
    return SECTIONS[str(location[0])]
