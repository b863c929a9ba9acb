"""From pydantic's errors to messages that name the grid's key and the fix."""

import re
from typing import get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from depool_ray.errors import suggest
from depool_ray.grid import schema
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.fields import Section

FORMATS: dict[str, type[Section]] = {
    get_args(spec.model_fields["format"].annotation)[0]: spec for spec in get_args(CorpusSpec)
}
SECTIONS: dict[str, type[Section]] = {
    "heads": schema.HeadSpec,
    "backbones": schema.BackboneSpec,
    "clips": schema.Clips,
    "transfer": schema.Transfer,
    "training": schema.Training,
    "conditions": schema.Training,
}
# In an error's location, pydantic also names the branch of a union. That is no key of the user's.
UNION_BRANCHES = ("HeadSpec", "BackboneSpec", "constrained-str", "int", "str")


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
