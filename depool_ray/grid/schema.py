"""Everything a grid file may say. The JSON Schema and the error messages both come from here."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.fields import Listed, Name, Section, Seed, Text

Kind = Literal["speech", "text"]
Precision = Literal["fp32", "tf32", "bf16"]
Protocol = Literal["validation", "paper"]
Selection = Literal["f1", "balanced-accuracy", "auc", "loss"]
TaskName = Literal["binary", "severity"]


def _unique(names: Iterable[object]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"'{repeated[0]}' is listed twice. Remove one, or give it another name")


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
