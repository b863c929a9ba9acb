"""From a name in a grid to the exact checkpoints behind it. Imports no model code."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from depool_ray.backbones import checkpoints
from depool_ray.errors import BadInput, suggest
from depool_ray.grid.schema import BackboneSpec, Kind, Precision
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.usercode import UserClass

WAV2VEC_FAMILIES = ("wav2vec2", "wavlm", "hubert", "data2vec-audio")
MFCC_COEFFICIENTS = 40
Strategy = Literal["classifier", "average"]


class Known(NamedTuple):
    """The shape sizes a job before any download. The checkpoint's own overrides it."""

    hub_id: str
    family: str
    layers: int
    dim: int
    revision: str = "main"


KNOWN = {
    "wavlm-base-plus": Known(
        "microsoft/wavlm-base-plus", "wavlm", 13, 768, "4c66d4806a428f2e922ccfa1a962776e232d487b"
    ),
    "wavlm-large": Known(
        "microsoft/wavlm-large", "wavlm", 25, 1024, "c1423ed94bb01d80a3f5ce5bc39f6026a0f4828c"
    ),
    "hubert-large": Known(
        "facebook/hubert-large-ls960-ft",
        "hubert",
        25,
        1024,
        "ece5fabbf034c1073acae96d5401b25be96709d8",
    ),
    "wav2vec2-robust": Known("facebook/wav2vec2-large-robust", "wav2vec2", 25, 1024),
    "data2vec-audio-large": Known(
        "facebook/data2vec-audio-large-960h",
        "data2vec-audio",
        25,
        1024,
        "27aba26eed532b86dcd0f17284a0307de4b51f39",
    ),
    "xls-r-1b": Known(
        "facebook/wav2vec2-xls-r-1b",
        "wav2vec2",
        49,
        1280,
        "35eaea9a0ed0f97592277d79208e40ab8917d1e3",
    ),
    "whisper-tiny": Known("openai/whisper-tiny", "whisper", 5, 384),
    "whisper-base": Known("openai/whisper-base", "whisper", 7, 512),
    "whisper-small": Known("openai/whisper-small", "whisper", 13, 768),
    "whisper-large-v3": Known("openai/whisper-large-v3", "whisper", 33, 1280),
    "bert": Known("google-bert/bert-base-uncased", "text", 13, 768),
    "roberta": Known("FacebookAI/roberta-base", "text", 13, 768),
    "distilbert": Known("distilbert/distilbert-base-uncased", "text", 7, 768),
}
ENSEMBLES: dict[str, tuple[Strategy, list[str]]] = {
    "ens1": ("average", ["bert", "roberta"]),
    "ens2": ("classifier", ["bert", "roberta"]),
    "ens3": ("classifier", ["roberta", "distilbert"]),
    "ens4": ("classifier", ["bert", "roberta", "distilbert"]),
}
NAMES = ("mfcc", *KNOWN, *ENSEMBLES)


@dataclass(frozen=True)
class Encoder:
    """One model. `revision`, `layers` and `dim` are None until its configuration has been seen."""

    name: str
    family: str
    """A speech architecture, `mfcc`, `text` or `user`."""
    location: str = ""
    """A hub id, or a folder's absolute path."""
    revision: str | None = None
    layers: int | None = None
    dim: int | None = None
    args: dict[str, Any] = field(default_factory=dict)
    code: UserClass | None = None

    @property
    def kind(self) -> Kind:
        return "text" if self.family == "text" else "speech"

    @property
    def weight_bytes(self) -> int:
        """An estimate: twelve square matrices a layer, and the embeddings or front end."""
        if not self.location:
            return 0
        return 4 * (12 * (self.layers or 25) * (self.dim or 1024) ** 2 + 30_000_000)

    def key(self, precision: Precision, max_tokens: int) -> str:
        """Of everything on the model's side that determines its features."""
        return key_of(
            self.family,
            self.revision or self.location,
            self.args,
            "fp32" if self.family == "mfcc" else precision,
            max_tokens if self.kind == "text" else None,
        )


@dataclass(frozen=True)
class Backbone:
    name: str
    encoders: tuple[Encoder, ...]
    strategy: Strategy = "classifier"

    @property
    def kind(self) -> Kind:
        return self.encoders[0].kind


@dataclass(frozen=True)
class Resolver:
    folder: Location
    store: FeatureStore | None
    """Remembers the digests of checkpoint folders."""
    online: bool
    """Whether a configuration that is not yet on this machine may be fetched."""
    likely_kind: Kind = "speech"
    """What to take a model for when its configuration cannot be seen."""

    def backbone(self, spec: BackboneSpec) -> Backbone:
        strategy, members = spec.strategy, spec.encoders
        if not members and spec.source.lower() in ENSEMBLES:
            strategy, members = ENSEMBLES[spec.source.lower()]
        if not members:
            return Backbone(spec.name, (self.encoder(spec.source, spec.args),))
        resolver = replace(self, likely_kind="text")
        encoders = tuple(resolver.encoder(member, spec.args) for member in members)
        for encoder in encoders:
            if encoder.kind != "text":
                raise BadInput(
                    f"'{encoder.name}' is no text encoder, so it cannot join an ensemble."
                )
        return Backbone(spec.name, encoders, strategy)

    def encoder(self, name: str, args: dict[str, Any]) -> Encoder:
        if code := UserClass.find(name, self.folder):
            return Encoder(name, "user", revision=code.key, args=args, code=code)
        if args:
            raise BadInput(f"'{name}' takes no args. They are for your own classes.")
        source, _, pinned = name.partition("@")
        if source.lower() == "mfcc":
            return Encoder(name, "mfcc", revision="1", layers=1, dim=MFCC_COEFFICIENTS)
        if known := KNOWN.get(source.lower().replace("_", "-")):
            unseen = Encoder(name, known.family, known.hub_id, None, known.layers, known.dim)
            return self._from_hub(unseen, pinned or known.revision)
        location = Location.parse(name, self.folder)
        if location.is_folder() or name.startswith((".", "/", "~")) or "://" in name:
            revision, config = checkpoints.examine_folder(location, self.store)
            return _configured(Encoder(name, "", location.path, revision), config)
        if source.count("/") != 1:
            fix = "A hub model is written owner/name, and a folder ./name."
            raise BadInput(f"unknown backbone '{name}'. {suggest(name, NAMES)} {fix}")
        family = "text" if self.likely_kind == "text" else "wav2vec2"
        return self._from_hub(Encoder(name, family, source), pinned or "main")

    def _from_hub(self, unseen: Encoder, wanted: str) -> Encoder:
        found = checkpoints.examine_hub(unseen.location, wanted, self.online)
        return _configured(replace(unseen, revision=found[0]), found[1]) if found else unseen


def _configured(encoder: Encoder, config: dict[str, Any]) -> Encoder:
    def setting(*names: str) -> int | None:
        return next((config[name] for name in names if name in config), None)

    family = config.get("model_type", "")
    if family not in (*WAV2VEC_FAMILIES, "whisper"):
        is_text_encoder = "vocab_size" in config and not config.get("is_encoder_decoder")
        if not is_text_encoder or setting(
            "conv_dim", "num_mel_bins", "feature_projection_input_dim"
        ):
            raise BadInput(
                f"'{encoder.name}' is a {family or 'model of unknown type'}, not a text encoder or "
                f"one of {', '.join(WAV2VEC_FAMILIES)}, whisper. Wrap it in a class of your own."
            )
        family = "text"
    blocks = setting("encoder_layers", "num_hidden_layers", "n_layers", "n_layer")
    dim = setting("hidden_size", "d_model", "dim", "n_embd")
    if blocks is None or dim is None:
        raise BadInput(f"'{encoder.name}': config.json gives no depth or width. Is it complete?")
    return replace(encoder, family=family, layers=blocks + 1, dim=dim)
