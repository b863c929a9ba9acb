"""Everything a grid file may say. The JSON Schema and the error messages both come from here."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.grid.fields import Listed, Name, Section, Seed, Text
from depool_ray.problems import Control, Degradation
from depool_ray.tasks import TASKS, task_named

Kind = Literal["speech", "text"]
Shape = Literal["clips", "tokens", "pooled"]
"""What a backbone gives a head: `[layers, clips, dim]`, a state for each token, or only one row."""
Precision = Literal["fp32", "tf32", "bf16"]
PinnedStages = list[Annotated[int, Field(ge=0)]] | Literal["all"]
Protocol = Literal["validation", "paper"]


def _one_of(known: Callable[[], list[str]]) -> BeforeValidator:
    """Like a Literal, but of names that a program may add to by registering a task."""

    def check(value: Any) -> Any:
        if value not in known():
            raise PydanticKnownError("literal_error", {"expected": ", ".join(map(repr, known()))})
        return value

    return BeforeValidator(check)


def _selections() -> list[str]:
    return list(dict.fromkeys(name for task in TASKS.values() for name in task.selections))


# The JSON Schema lists the built-in names.
Selection = Annotated[
    str, _one_of(_selections), WithJsonSchema({"type": "string", "enum": _selections()})
]
TaskName = Annotated[
    str, _one_of(lambda: list(TASKS)), WithJsonSchema({"type": "string", "enum": list(TASKS)})
]


def _split_at_commas(value: Any) -> Any:
    """`--set training.epochs=10,40` is a list, as `seeds=0,1` is."""
    if isinstance(value, str) and "," in value:
        return [part.strip() for part in value.split(",")]
    return value


def _one_or_list(value: Any) -> str:
    return "[list]" if isinstance(value, list) else "[one]"


T = TypeVar("T")
Searchable = Annotated[
    Annotated[T, Tag("[one]")] | Annotated[list[T], Field(min_length=1), Tag("[list]")],
    Discriminator(_one_or_list),
    BeforeValidator(_split_at_commas),
]
"""One value, or a list of values for the validation speakers to pick from."""


class HeadSpec(Section):
    """A head with a name of its own, or with constructor arguments."""

    name: Name
    source: str = Field(alias="class")
    """A built-in name, `./file.py:Class`, or `package.module:Class` such as scikit-learn's."""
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
    """A backbone with a name of its own, an ensemble of text encoders, a table, or a join."""

    encoders: Annotated[list[str], Listed] = []
    strategy: Literal["classifier", "average"] = "classifier"
    """Join the encoders in one final classifier, or average their logits."""
    table: str | None = None
    """A table of features made elsewhere: a speaker column, and numeric columns."""
    join: Annotated[list[str], Listed] = []
    """Backbones whose pooled features stand side by side. It may name the grid's other entries."""

    @model_validator(mode="after")
    def _table_stands_alone(self) -> Self:
        if self.table is not None and (self.encoders or self.args or self.source != self.name):
            raise ValueError("a backbone with a `table` takes only a `name` beside it")
        if self.join and (self.table or self.encoders or self.args or self.source != self.name):
            raise ValueError("a backbone with a `join` takes only a `name` beside it")
        if self.join and not 2 <= len(self.join) == len(set(self.join)):
            raise ValueError("a `join` needs two or more backbones, each named once")
        return self


class Training(Section):
    """How trials train. An unset option takes the default of each trial's kind.

    A list is searched inside each fold, and the validation speakers pick.
    """

    epochs: Searchable[Annotated[int, Field(ge=1, le=10_000)]] | None = None
    select: Searchable[Selection] | None = None
    standardize: Searchable[bool] | None = None
    bound: Searchable[bool] | None = None
    """Keep each feature within what the training speakers had."""
    layers: Searchable[Literal["learned", "uniform", "each"] | int] | None = None
    """Or one layer's number: 0 is the first, -1 the last. `each` makes a condition per layer."""
    shuffle_clips: Searchable[bool] | None = None
    learning_rate: Searchable[Annotated[float, Field(gt=0)]] | None = None
    weight_decay: Searchable[Annotated[float, Field(ge=0)]] | None = None
    batch_size: Searchable[Annotated[int, Field(ge=1, le=512)]] | None = None
    finetune: Searchable[bool] | None = None
    max_tokens: Searchable[Annotated[int, Field(ge=4, le=8192)]] | None = None
    keep_encoders: bool | None = None
    """Store fine-tuned encoder weights, which `predict` and `transfer` need."""

    @field_validator("layers")
    @classmethod
    def _each_is_not_searched(cls, layers: Any) -> Any:
        if isinstance(layers, list) and "each" in layers:
            raise ValueError("`each` cannot be in a list. Write `layers: each`, or list numbers")
        return layers


class ClipOptions(Section):
    """How a turn of speech is cut into clips."""

    seconds: float = Field(default=3, ge=0.5, le=60)
    stride: float = Field(default=1.5, ge=0.05, le=3600)
    """Seconds from the start of one clip to the start of the next."""
    short: Literal["drop", "keep"] = "drop"
    """What happens to a turn shorter than a clip. `keep` uses it whole."""


CorpusName = Annotated[Text, Field(min_length=1)]


class Transfer(Section):
    """Score the corpus `test` with the models that were trained on `train`."""

    train: Annotated[
        Annotated[CorpusName, Tag("[one]")]
        | Annotated[list[CorpusName], Field(min_length=1), Tag("[list]")],
        Discriminator(_one_or_list),
    ]
    """One corpus, or a list of corpora to train on together."""
    test: CorpusName

    @property
    def trained_on(self) -> list[str]:
        """The names in `train`."""
        return [self.train] if isinstance(self.train, str) else self.train

    @property
    def name(self) -> str:
        """The corpus name under which its results appear."""
        return f"{'+'.join(self.trained_on)}->{self.test}"


class OperatingPoint(Section):
    """Where a report puts the threshold. Without a `sensitivity` or `specificity` it is 0.5."""

    sensitivity: float | None = Field(default=None, gt=0, le=1)
    specificity: float | None = Field(default=None, gt=0, le=1)
    prevalence: float | None = Field(default=None, gt=0, lt=1)
    """For predictive values. Default: the corpus's own."""

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.sensitivity is not None and self.specificity is not None:
            raise ValueError("one threshold cannot fix both `sensitivity` and `specificity`")
        return self


def _half_as_no_aim(given: Any) -> Any:
    if isinstance(given, int | float) and given != 0.5:
        raise ValueError("write 0.5, {sensitivity: 0.8} or {specificity: 0.9}")
    return {} if given == 0.5 else given


OrHalf = BeforeValidator(_half_as_no_aim, json_schema_input_type=OperatingPoint | float)


class StageResources(Section):
    """What each worker of one stage asks Ray for. An unset value is worked out from the nodes."""

    cpus: float | None = Field(default=None, gt=0)
    gpus: float | None = Field(default=None, ge=0, le=1)
    memory_gb: float | None = Field(default=None, gt=0)
    max_workers: int | None = Field(default=None, ge=1)


class Resources(Section):
    """The resources of feature extraction, and of trials."""

    extract: StageResources = StageResources()
    trial: StageResources = StageResources()


class Grid(Section):
    """Every corpus x backbone x head x condition x seed x fold is one trial."""

    name: Annotated[Text, Field(min_length=1, max_length=200)] = "grid"
    corpora: dict[Name, Annotated[CorpusSpec, Field(discriminator="format")]] = Field(min_length=1)
    backbones: Annotated[list[Name | BackboneSpec], Listed] = Field(min_length=1)
    heads: Annotated[list[Name | HeadSpec], Listed] = Field(min_length=1)
    task: TaskName = "binary"
    """`severity` estimates the score in the label column, and `classes` tells its classes apart."""
    clips: ClipOptions = ClipOptions()
    seeds: Annotated[list[Seed], Listed] = Field(default=[0], min_length=1)
    folds: int = Field(default=5, ge=1, le=500)
    """Rotations to run. Five test each speaker once; each further five use a new partition."""
    split_seed: Seed = 0
    protocol: Protocol = "validation"
    precision: Literal[Precision, "auto"] = "auto"
    """Of feature extraction. `auto` is bf16 for each network where that works and is fast."""
    fp32_stages: dict[Text, PinnedStages] = {}
    """What stays in fp32 under `precision: bf16`, by each model's digest. `export` writes it."""
    training: Training = Training()
    conditions: dict[Name, Training] = Field(default={"default": Training()}, min_length=1)
    """Named overrides of `training`, as one more axis."""
    transfer: Annotated[list[Transfer], Listed] = []
    permutations: int = Field(default=0, ge=0, le=10_000)
    """Reruns on shuffled labels."""
    controls: Annotated[list[Control], Listed] = list(Control)
    """Rivals: linear models that are given only the silence, or only the interviewer's turns."""
    degrade: Annotated[list[Degradation], Listed] = []
    """Score each fold's test speakers again, through these."""
    learning_curve: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Listed] = Field(
        default=[], max_length=20
    )
    """Also train on these shares of the training speakers."""
    operating_point: Annotated[OperatingPoint, OrHalf] = OperatingPoint()
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _threshold_needs_labels(self) -> Self:
        if self.operating_point != OperatingPoint() and not task_named(self.task).has_threshold:
            raise ValueError(f"`operating_point` is for yes/no labels, not `task: {self.task}`")
        return self

    @model_validator(mode="after")
    def _classes_are_the_labels(self) -> Self:
        if not task_named(self.task).has_many_classes:
            return self
        for name, corpus in self.corpora.items():
            if corpus.format != "manifest":
                raise ValueError(
                    f"`task: {self.task}` needs a manifest with three labels or more, and the "
                    f"format of '{name}', {corpus.format}, has two. Remove `task`"
                )
            for option in ("positive", "threshold"):
                if getattr(corpus, option) is not None:
                    raise ValueError(
                        f"`{option}` makes two classes, and under `task: {self.task}` each label "
                        f"is a class. Remove `{option}` from '{name}', or remove `task`"
                    )
        return self

    @field_validator("controls", "degrade")
    @classmethod
    def _each_once(cls, names: list[T]) -> list[T]:
        return list(dict.fromkeys(names))

    @field_validator("learning_curve")
    @classmethod
    def _below_the_whole(cls, shares: list[float]) -> list[float]:
        return sorted(set(shares) - {1})  # the grid's own trials are that point

    @property
    def backbone_specs(self) -> list[BackboneSpec]:
        """The backbones, each in its long form."""
        return [_long_form(BackboneSpec, entry) for entry in self.backbones]

    @property
    def head_specs(self) -> list[HeadSpec]:
        """The heads, each in its long form."""
        return [_long_form(HeadSpec, entry) for entry in self.heads]

    def transfer_partners(self, corpus: str) -> list[str]:
        """The other corpora that transfers link this one to, directly or through a third."""
        linked = {corpus}
        for _ in self.corpora:
            for transfer in self.transfer:
                named = {*transfer.trained_on, transfer.test}
                if named & linked:
                    linked |= named
        return [name for name in self.corpora if name in linked and name != corpus]

    @field_validator("backbones", "heads", "seeds", "transfer")
    @classmethod
    def _no_repeats(cls, entries: list[Any]) -> list[Any]:
        names = Counter(getattr(entry, "name", entry) for entry in entries)
        for name, times in names.items():
            if times > 1:
                raise ValueError(f"'{name}' is listed twice. Remove one, or give it another name")
        return entries


Spec = TypeVar("Spec", bound=HeadSpec)


def _long_form(spec: type[Spec], entry: str | Spec) -> Spec:
    if isinstance(entry, str):
        return spec.model_validate({"name": entry})
    return entry
