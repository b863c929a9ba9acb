"""What a backbone is made of. These records are stored in a run, and import no model code."""

from dataclasses import dataclass, field
from typing import Any, Literal

from depool_ray.backbones.yardsticks import OF_CONTROLS, YARDSTICKS
from depool_ray.backbones.yardsticks.yardstick import Yardstick
from depool_ray.grid.schema import Kind, Shape
from depool_ray.usercode import UserClass

Strategy = Literal["classifier", "average", "join"]
Material = Literal["audio", "text", "table"]
"""What a backbone reads of an example."""
BARE_FAMILIES = ("wav2vec2", "wavlm", "hubert")
"""Those that a CPU can run without transformers."""
WAV2VEC_FAMILIES = (*BARE_FAMILIES, "data2vec-audio")
TRANSCRIBER = "transcriber"
"""The family of a Whisper that writes texts, and is no backbone."""
VOICE_MODEL = "voice-model"
"""The family of a speaker-verification checkpoint that makes voice prints, and is no backbone."""
DETECT = "detect"
"""As a transcriber's `language`, has it say which language it hears in place of a text."""


@dataclass(frozen=True)
class Encoder:
    """One frozen model. `revision`, `layers` and `dim` are None until its configuration is seen.

    A run that stores no value for a field was made with the field's default.
    """

    name: str
    family: str
    """A speech architecture, a yardstick, or `mfcc`, `egemaps`, `table`, `text` or `user`."""
    location: str = ""
    """Of the checkpoint: a hub id, or a folder's absolute path."""
    revision: str | None = None
    layers: int | None = None
    dim: int | None = None
    args: dict[str, Any] = field(default_factory=dict)
    code: UserClass | None = None
    normalize: bool = True
    """Whether each clip is scaled to zero mean and unit variance, or keeps its recorded level."""
    asr_finetuned: bool | None = None
    """Whether the checkpoint was trained to transcribe speech. None if unknown or not a model."""
    table: str = ""
    """The path or URI of a table of features that were made elsewhere."""

    @property
    def yardstick(self) -> Yardstick | None:
        """The yardstick that it is, if it is one."""
        return YARDSTICKS.get(self.family) or OF_CONTROLS.get(self.family)

    @property
    def language(self) -> str | None:
        """The code of the language that a transcriber is told to write, or DETECT."""
        return self.args.get("language") if self.family == TRANSCRIBER else None

    @property
    def gives(self) -> Shape:
        """The shape of its features. A table's rows stand for clips."""
        if self.yardstick and self.reads == "text":
            return "pooled"
        return "tokens" if self.family == "text" else "clips"

    @property
    def kind(self) -> Kind:
        """What tables call its models."""
        return "text" if self.reads == "text" else "speech"

    @property
    def reads(self) -> Material:
        """What its features are made from."""
        if self.yardstick:
            return self.yardstick.reads
        if self.family == "text":
            return "text"
        if self.family == "table":
            return "table"
        return "audio"

    @property
    def takes_whole_examples(self) -> bool:
        """Whether it gives one result for all of an example's turns, however short they are."""
        return bool(self.yardstick) or self.family in (TRANSCRIBER, VOICE_MODEL)

    @property
    def is_neural(self) -> bool:
        """Whether it is a network, for which a reduced precision means something."""
        return not self.yardstick and self.family not in ("mfcc", "egemaps", "table")

    @property
    def uses_gpu(self) -> bool:
        """Whether extraction can run on a GPU."""
        return not self.yardstick and self.family not in ("egemaps", "table")

    @property
    def needs_standardizing(self) -> bool:
        """Whether its columns have units of their own, so that no head can learn from them raw."""
        return bool(self.yardstick) or self.family in ("egemaps", "table")

    @property
    def weight_bytes(self) -> int:
        """An estimate: twelve square matrices a layer, and the embeddings or front end."""
        if not self.location:
            return 0
        return 4 * (12 * (self.layers or 25) * (self.dim or 1024) ** 2 + 30_000_000)


@dataclass(frozen=True)
class Backbone:
    """What a grid names under `backbones`: one encoder, an ensemble of text encoders, or a join."""

    name: str
    encoders: tuple[Encoder, ...]
    strategy: Strategy = "classifier"

    @property
    def gives(self) -> Shape:
        """The shape of its features, which decides the heads that fit."""
        return "pooled" if self.strategy == "join" else self.encoders[0].gives

    @property
    def is_made_of_clips(self) -> bool:
        """Whether it has features for each clip or row, rather than for a whole example."""
        return self.gives == "clips" and not self.encoders[0].yardstick

    @property
    def layers(self) -> int | None:
        """How many layers there are to choose from. None until every configuration is seen."""
        depths = [one.layers if one.gives == "clips" else 1 for one in self.encoders]
        return None if None in depths else max(filter(None, depths))

    @property
    def kind(self) -> Kind:
        """What tables call its models, and which recipe they follow. Speech with text is speech."""
        return "text" if self.reads == {"text"} else "speech"

    @property
    def reads(self) -> frozenset[Material]:
        """All that an example must have for this backbone to use it."""
        return frozenset(encoder.reads for encoder in self.encoders)
