"""The field types that the sections of a grid file share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

OPEN_QUESTION = "???"
"""What `init` writes where only the user knows the value."""

Seed = Annotated[int, Field(ge=0, lt=2**31)]


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float | dict) else value


# A list of one may be typed without brackets.
Listed = BeforeValidator(_as_list, json_schema_input_type=list[Any] | str | int)
Name = Annotated[str, Field(min_length=1, max_length=200)]
# An id or label may be typed as a number; it is kept as the text that was typed.
Text = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )
