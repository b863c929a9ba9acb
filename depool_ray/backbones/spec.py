"""Everything that determines a feature file, and the keys that name it. Imports no model code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import xxhash

from depool_ray.audio.windows import Clipping, Span, spans_key, uncut
from depool_ray.backbones.encoder import Encoder
from depool_ray.errors import BadInput
from depool_ray.grid.schema import PinnedStages, Precision
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef
from depool_ray.store.sealed import FileNote

if TYPE_CHECKING:
    from depool_ray.audio.decode import Undecodable
    from depool_ray.audio.measure import Measurement
    from depool_ray.store.changes import FileChanged

# Format 1's keys leave these settings of an encoder out while they have these values. Never change
# a value: stored features would then be taken for something else.
FORMAT_1_DEFAULTS = {"normalize": True}

FLOAT_BYTES = 4
TOKENS_PER_WORD = 1.5
TERM_BYTES_PER_WORD = 50
WHISPER_SECONDS = 30


@dataclass(frozen=True)
class Source:
    """What one example's features are made from: spans of audio, a text, or rows of a table."""

    ref: FeatureRef
    spans: tuple[Span, ...] = ()
    text: str = ""
    size: int = 0
    """The bytes that its features will take, as far as they are known."""
    rows: np.ndarray | None = field(default=None, compare=False)
    other_spans: tuple[Span, ...] = ()

    @property
    def units(self) -> int:
        """The work that it takes: its clips, or one for a text or a table's rows."""
        return sum(span.clips for span in self.spans) or 1


@dataclass(frozen=True)
class Arithmetic:
    """How one frozen network computes."""

    precision: Precision = "fp32"
    fp32_stages: tuple[int, ...] | None = None
    """In bf16, the stages found to need fp32: 0 is the front end, and `n` block `n`.

    None if none were looked for, as in the features of run formats 1 and 2.
    """
    why_fp32: Literal["imprecise", "untried"] | None = None
    """Whether bf16 was found too far off, or could not be tried, which settles nothing."""

    @classmethod
    def pinned_by(cls, stages: PinnedStages) -> "Arithmetic":
        """The arithmetic that an entry of a grid's `fp32_stages` stands for."""
        return cls() if stages == "all" else cls("bf16", tuple(sorted(set(stages))))

    def __str__(self) -> str:
        if not self.fp32_stages:
            return self.precision
        names = [f"block {stage}" if stage else "the front end" for stage in self.fp32_stages]
        return f"{self.precision} with {' and '.join(names)} in fp32"


FP32 = Arithmetic("fp32")
IMPRECISE = Arithmetic("fp32", why_fp32="imprecise")
UNTRIED = Arithmetic("fp32", why_fp32="untried")


class Finding(NamedTuple):
    """The arithmetic that a network should run in, and why."""

    arithmetic: Arithmetic
    reason: str


def model_key(encoder: Encoder) -> str:
    """Names a model, whatever the grid calls it and however it is run."""
    return FeatureSpec(encoder).key


@dataclass(frozen=True)
class FeatureSpec:
    """An encoder with the settings that it runs under. Raises BadInput if they do not suit it."""

    encoder: Encoder
    precision: Precision = "fp32"
    max_tokens: int | None = 128
    """Where a text encoder cuts a text. With None it gives the mean over all the text's tokens."""
    clipping: Clipping = field(default_factory=Clipping)
    fp32_stages: tuple[int, ...] | None = None
    """As in `Arithmetic`."""

    def __post_init__(self) -> None:
        if self.encoder.family == "whisper" and self.clipping.seconds > WHISPER_SECONDS:
            raise BadInput(
                f"'{self.encoder.name}' hears at most {WHISPER_SECONDS} s at a time, and "
                f"clips.seconds is {self.clipping.seconds:g}. Lower it."
            )

    @property
    def key(self) -> str:
        """The digest of the model's side. The clipping is in the key of each source."""
        encoder = self.encoder
        parts: list[object] = [
            encoder.family,
            encoder.revision or encoder.location,
            encoder.args,
            self.precision if encoder.is_neural else "fp32",
            self.max_tokens if encoder.gives == "tokens" else None,
        ]
        for name, default in FORMAT_1_DEFAULTS.items():
            value = getattr(encoder, name)
            if value != default:
                parts.append({name: value})
        if self.fp32_stages is not None:
            parts.append({"fp32_stages": list(self.fp32_stages)})
        return key_of(*parts)

    def computed_in(self, arithmetic: Arithmetic) -> "FeatureSpec":
        """The same features, in this arithmetic."""
        return replace(self, precision=arithmetic.precision, fp32_stages=arithmetic.fp32_stages)

    def source(
        self,
        spans: Sequence[Span] = (),
        text: str = "",
        words: int = 0,
        rows: np.ndarray | None = None,
        other_spans: Sequence[Span] = (),
    ) -> Source:
        """Pick what this encoder reads from all that an example has, and key it.

        `words` counts those of `text`. `rows` are the example's `[rows, columns]` of a table.
        """
        row_bytes = FLOAT_BYTES * (self.encoder.dim or 0)
        yardstick = self.encoder.yardstick
        if yardstick:
            turns = tuple(span for span in spans if span.samples and yardstick.reads == "audio")
            text = text if yardstick.reads == "text" or yardstick.also_reads_text else ""
            content = key_of(spans_key(uncut(turns)), text)
            others = tuple(other_spans) if yardstick.also_reads_other_turns else ()
            if others:
                content = key_of(content, spans_key(uncut(others)))
            size = row_bytes or TERM_BYTES_PER_WORD * words
            return Source(FeatureRef(self.key, content), turns, text, size, other_spans=others)

        if self.encoder.takes_whole_examples:
            turns = tuple(span for span in spans if span.samples)
            return Source(FeatureRef(self.key, spans_key(uncut(turns))), turns)

        if self.encoder.reads == "text":
            tokens = min(self.max_tokens or 1, int(TOKENS_PER_WORD * words) + 2)
            return Source(FeatureRef(self.key, key_of(text)), text=text, size=tokens * row_bytes)

        if self.encoder.reads == "table":
            values = np.ascontiguousarray(rows, np.float32)
            content = key_of(values.shape, xxhash.xxh3_128_hexdigest(values.tobytes()))
            return Source(FeatureRef(self.key, content), size=values.nbytes, rows=values)

        used = tuple(span for span in spans if span.clips)
        clips = sum(span.clips for span in used)
        size = clips * (self.encoder.layers or 0) * row_bytes
        return Source(FeatureRef(self.key, spans_key(spans)), spans=used, size=size)


@dataclass(frozen=True)
class Extraction:
    """One frozen model, and the examples to pass through it."""

    spec: FeatureSpec
    sources: dict[FeatureRef, Source] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """The key of the spec, which names the store's folder for these features."""
        return self.spec.key

    @property
    def encoder(self) -> Encoder:
        """The spec's encoder."""
        return self.spec.encoder

    @property
    def unit(self) -> str:
        """What its sources' `units` count, for a progress bar."""
        return {"audio": "clips", "text": "texts", "table": "examples"}[self.encoder.reads]


def merged(extractions: Iterable[Extraction]) -> list[Extraction]:
    """One extraction for each model, with all its examples."""
    by_key: dict[str, Extraction] = {}
    for one in extractions:
        by_key.setdefault(one.key, Extraction(one.spec)).sources.update(one.sources)
    return list(by_key.values())


@dataclass(frozen=True, eq=False)
class Extracted:
    """What came of one source."""

    source: Source
    features: np.ndarray | None
    """`[layers, clips, dim]`, or None if there are failures."""
    note: FileNote = field(default_factory=FileNote)
    measurement: "Measurement | None" = None
    failures: "tuple[Undecodable | FileChanged, ...]" = ()
    """Its recordings that did not decode, or that are no longer the files that were planned."""
