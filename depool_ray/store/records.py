"""What a run stores about each trial, and about itself. docs/formats.md describes each field."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

RUN_FORMAT = 4


class StoredRecord(BaseModel):
    """A record that is kept as JSON. Where a field has an alias, that is its name in the file."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Status(StrEnum):
    """How far a trial has come. A missing trial has no stored result."""

    DONE = "done"
    FAILED = "failed"
    MISSING = "missing"


class Predictions(StoredRecord):
    """One trial's answers for the examples of one role."""

    examples: list[str] = Field(validation_alias="speakers", serialization_alias="speakers")
    targets: list[int | float] = Field(validation_alias="labels", serialization_alias="labels")
    """Labels, or severity scores."""
    values: list[float] | list[list[float]] = Field(
        validation_alias="probabilities", serialization_alias="probabilities"
    )
    """Probabilities of the positive label or of each class, or estimated scores."""
    scores: dict[str, float]
    """The task's metrics, by name."""


class Worker(StoredRecord):
    """Where a trial ran."""

    node: str
    device: str
    threads: int


class ModelSeal(StoredRecord):
    """What shows that a trial's model file is still the one that it wrote."""

    digest: str
    stamp: tuple[int, int]
    """The file's size and modification time."""


class TrialResult(StoredRecord):
    """The outcome of one trial. A failed one has only its cause."""

    status: Status = Status.DONE
    cause: str | None = None
    epoch: int | None = None
    """The chosen epoch, counted from 1."""
    seconds: float | None = None
    test: Predictions | None = None
    validation: Predictions | None = None
    """None under the `paper` protocol, which trains on the validation speakers."""
    history: dict[str, list[float]] = {}
    """Each curve's value after every epoch."""
    parameters: int | None = None
    head_parameters: int | None = None
    layer_weights: list[float] | None = None
    layer_scales: list[float] | None = None
    texts_cut: dict[str, int] | None = None
    """Per text encoder, how many texts were longer than the token limit."""
    worker: Worker | None = None
    model: ModelSeal | None = None
    key: str = ""
    """Set, like `model`, when the result is saved."""

    @classmethod
    def failure(cls, cause: str) -> "TrialResult":
        """The result of a trial that failed for this cause."""
        return cls(status=Status.FAILED, cause=cause)


class Hardware(StoredRecord):
    """The machine that ran the command, and the nodes of its cluster."""

    system: str = ""
    cpus: int | None = None
    memory_gb: int | None = None
    nodes: list[dict[str, float | str]] = []


class RunInfo(StoredRecord):
    """run.json: what a reader needs to repeat the run. No result depends on it."""

    format_version: int = RUN_FORMAT
    grid: dict[str, Any] = {}
    """The grid file, with its defaults filled in."""
    synthetic: list[str] = []
    selection: list[str] = []
    versions: dict[str, str] = {}
    revisions: dict[str, str | None] = {}
    hardware: Hardware = Hardware()
