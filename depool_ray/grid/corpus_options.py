"""What a grid file may say about a corpus, by format."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from depool_ray.grid.fields import Listed, Section, Seed, Text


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
