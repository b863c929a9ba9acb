"""Everything a grid file may say. The JSON Schema and the error messages both come from here."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

Kind = Literal["speech", "text"]
Precision = Literal["fp32", "tf32", "bf16"]
Protocol = Literal["validation", "paper"]
Selection = Literal["f1", "balanced-accuracy", "auc", "loss"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


def _unique(names: Iterable[object]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"'{repeated[0]}' is listed twice. Remove one, or give it another name")


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | dict) else value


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


class CorpusOptions(Section):
    speakers: Annotated[list[Text], Listed] | None = None
    """Use only these speakers."""
    splits: str | None = None
    """A table like splits.csv, or `official` for the corpus's own partition or folds."""


class Manifest(CorpusOptions):
    """A table with a row per turn."""

    format: Literal["manifest"]
    path: str
    columns: dict[Literal["speaker", "label", "audio", "start", "end", "text", "theme"], Text] = {}
    """Our column names mapped to the table's."""
    positive: Text | None = None
    """The label that means depressed."""
    threshold: float | None = None
    """The label column is a score, and this much or more is positive."""

    @model_validator(mode="after")
    def _one_labelling(self) -> Self:
        if self.positive is not None and self.threshold is not None:
            raise ValueError("give `positive` or `threshold`, not both")
        return self


class Synthetic(Section):
    """Generated voices and sentences with a planted effect. Not clinical data."""

    format: Literal["synthetic"]
    speakers: int = Field(default=30, ge=2, le=5000)
    seconds: float = Field(default=12, ge=4, le=3600)
    """Mean speech per speaker."""
    effect: float = Field(default=1.5, ge=0, le=10)
    """Distance between the classes, in standard deviations between speakers."""
    positive_share: float = Field(default=0.5, gt=0, lt=1)
    seed: Seed = 0
    splits: str | None = None


class ClinicalCorpus(CorpusOptions):
    path: str
    """The folder that the corpus was unpacked into."""


class ScoredCorpus(ClinicalCorpus):
    threshold: float | None = None
    """This score or more is positive. Default: 10 for PHQ-8, 53 for the SDS index."""


class Interviews(ScoredCorpus):
    labels: Literal["score", "shipped"] = "score"


class EDaic(Interviews):
    format: Literal["e-daic"]


class DaicWoz(Interviews):
    format: Literal["daic-woz"]
    corrections: bool = True
    """Apply the known per-speaker corrections."""
    themes: Annotated[list[str], Listed] | None = None
    """`all`, or a list: one text corpus per interview question."""
    prompts: str | None = None
    """A replacement for the file that groups prompts into themes."""


class TaskCorpus(ClinicalCorpus):
    tasks: Annotated[list[Text], Listed] | None = None
    """Use only these speech tasks."""


class Modma(TaskCorpus):
    format: Literal["modma"]


class Androids(TaskCorpus):
    format: Literal["androids"]


class Eatd(ScoredCorpus):
    format: Literal["eatd"]


CorpusSpec = Manifest | Synthetic | EDaic | DaicWoz | Modma | Androids | Eatd


class HeadSpec(Section):
    """A head with a name of its own, or with constructor arguments."""

    name: Name
    source: str = Field(alias="class")
    """A built-in name, `./file.py:Class` or `package.module:Class`."""
    args: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _name_defaults_to_class(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        source = given.get("class", given.get("source", given.get("name")))
        rest = {key: value for key, value in given.items() if key != "source"}
        return {"name": source, "class": source} | rest


class BackboneSpec(HeadSpec):
    """A backbone with a name of its own, or an ensemble of text encoders."""

    encoders: Annotated[list[str], Listed] = []
    strategy: Literal["classifier", "average"] = "classifier"
    """Join the encoders in one final classifier, or average their logits."""


class Training(Section):
    """Unset keys take the default of each trial's kind: speech, fine-tuned text or frozen text."""

    epochs: int | None = Field(default=None, ge=1, le=10_000)
    select: Selection | None = None
    standardize: bool | None = None
    layers: Literal["learned", "uniform"] | int | None = None
    """Or one layer's number: 0 is the first, -1 the last."""
    shuffle_clips: bool | None = None
    learning_rate: float | None = Field(default=None, gt=0)
    weight_decay: float | None = Field(default=None, ge=0)
    batch_size: int | None = Field(default=None, ge=1, le=512)
    finetune: bool | None = None
    max_tokens: int | None = Field(default=None, ge=4, le=8192)
    keep_encoders: bool | None = None
    """Store fine-tuned encoder weights, which `predict` needs."""


class StageResources(Section):
    cpus: float | None = Field(default=None, gt=0)
    gpus: float | None = Field(default=None, ge=0, le=1)
    memory_gb: float | None = Field(default=None, gt=0)
    max_workers: int | None = Field(default=None, ge=1)


class Resources(Section):
    extract: StageResources = StageResources()
    trial: StageResources = StageResources()


class Grid(Section):
    """Every corpus x backbone x head x condition x seed x fold is one trial."""

    name: Annotated[Text, Field(min_length=1, max_length=200)] = "grid"
    corpora: dict[Name, Annotated[CorpusSpec, Field(discriminator="format")]] = Field(min_length=1)
    backbones: Annotated[list[Name | BackboneSpec], Listed] = Field(min_length=1)
    heads: Annotated[list[Name | HeadSpec], Listed] = Field(min_length=1)
    seeds: Annotated[list[Seed], Listed] = Field(default=[0], min_length=1)
    folds: int = Field(default=1, ge=1, le=500)
    """Rotations to run. Five test each speaker once; each further five use a new partition."""
    split_seed: Seed = 0
    protocol: Protocol = "validation"
    precision: Precision = "fp32"
    """Of feature extraction."""
    training: Training = Training()
    conditions: dict[Name, Training] = Field(default={"default": Training()}, min_length=1)
    """Named overrides of `training`, as one more axis."""
    permutations: int = Field(default=0, ge=0, le=10_000)
    """Reruns on shuffled labels."""
    resources: Resources = Resources()

    @property
    def backbone_specs(self) -> list[BackboneSpec]:
        return [
            BackboneSpec.model_validate({"name": b}) if isinstance(b, str) else b
            for b in self.backbones
        ]

    @property
    def head_specs(self) -> list[HeadSpec]:
        return [
            HeadSpec.model_validate({"name": h}) if isinstance(h, str) else h for h in self.heads
        ]

    @field_validator("backbones", "heads", "seeds")
    @classmethod
    def _no_repeats(cls, entries: list[Any]) -> list[Any]:
        _unique(getattr(entry, "name", entry) for entry in entries)
        return entries
