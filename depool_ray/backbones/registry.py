"""From a name in a grid to the exact checkpoints behind it. Imports no model code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from depool_ray.backbones import checkpoints
from depool_ray.backbones.configuration import configured, following, preprocessor_files
from depool_ray.backbones.encoder import Backbone, Encoder, Strategy
from depool_ray.backbones.known import (
    DEPOOL_CHECKPOINTS,
    EGEMAPS_FUNCTIONALS,
    ENSEMBLES,
    KNOWN,
    MFCC_COEFFICIENTS,
    NAMES,
)
from depool_ray.backbones.yardsticks import YARDSTICKS
from depool_ray.errors import BadInput, suggest
from depool_ray.grid.schema import BackboneSpec, Kind
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.usercode import UserClass

__all__ = ["ENSEMBLES", "KNOWN", "NAMES", "Backbone", "Encoder", "Resolver"]


@dataclass(frozen=True)
class Resolver:
    """Finds the backbones that a grid names. Relative paths start from `folder`."""

    folder: Location
    store: FeatureStore | None
    """Remembers the digests of checkpoint folders."""
    online: bool
    """Whether a configuration that is not yet on this machine may be fetched."""
    likely_kind: Kind = "speech"
    """What to take a model for when its configuration cannot be seen."""

    def backbone(self, spec: BackboneSpec, entries: Sequence[BackboneSpec] = ()) -> Backbone:
        """The backbone for one of the `entries` of the grid's `backbones`."""
        if spec.join:
            return self._joined(spec, entries)
        if spec.table:
            return Backbone(spec.name, (self._table(spec.name, spec.table),))
        strategy: Strategy = spec.strategy
        members = spec.encoders
        if not members and spec.source.lower() in ENSEMBLES:
            strategy, members = ENSEMBLES[spec.source.lower()]
        if not members:
            return Backbone(spec.name, (self.encoder(spec.source, spec.args),))
        resolver = replace(self, likely_kind="text")
        encoders = tuple(resolver.encoder(member, spec.args) for member in members)
        for encoder in encoders:
            if encoder.gives != "tokens":
                raise BadInput(
                    f"'{encoder.name}' is no text encoder, as an ensemble needs. Use `join`."
                )
        return Backbone(spec.name, encoders, strategy)

    def _joined(self, spec: BackboneSpec, entries: Sequence[BackboneSpec]) -> Backbone:
        named = {entry.name: entry for entry in entries}
        encoders: list[Encoder] = []
        for name in spec.join:
            member = named.get(name) or BackboneSpec.model_validate({"name": name})
            if member.join:
                raise BadInput(f"'{spec.name}' joins the join '{name}'. List its backbones.")
            encoders += self.backbone(member).encoders
        return Backbone(spec.name, tuple(encoders), "join")

    def encoder(self, name: str, args: dict[str, Any]) -> Encoder:
        """The encoder for a user's class, a built-in name, a checkpoint folder or a hub id."""
        code = UserClass.find(name, self.folder)
        if code:
            return Encoder(name, "user", revision=code.key, args=args, code=code)
        if args:
            raise BadInput(f"'{name}' takes no args. They are for your own classes.")

        source, _, pinned = name.partition("@")
        short_name = source.lower().replace("_", "-")
        if short_name in YARDSTICKS:
            yardstick = YARDSTICKS[short_name]
            dim = len(yardstick.columns)
            return Encoder(name, short_name, revision=yardstick.revision, layers=1, dim=dim)
        if short_name == "mfcc":
            return Encoder(name, "mfcc", revision="1", layers=1, dim=MFCC_COEFFICIENTS)
        if short_name in KNOWN:
            return self._known(name, short_name, pinned)

        folder = Location.parse(name, self.folder)
        if folder.is_folder() and (folder / "config.json").stamp():
            return self._from_folder(name, folder)
        if short_name == "egemaps":
            return _egemaps(name)
        if folder.is_folder() or name.startswith((".", "/", "~")) or "://" in name:
            return self._from_folder(name, folder)  # which says what the folder lacks
        if source.count("/") != 1:
            fix = "A hub model is written owner/name, and a folder ./name."
            raise BadInput(f"unknown backbone '{name}'. {suggest(name, NAMES)} {fix}")
        family = "text" if self.likely_kind == "text" else "wav2vec2"
        return self._from_hub(Encoder(name, family, source), pinned or "main")

    def _known(self, name: str, short_name: str, pinned: str) -> Encoder:
        known = KNOWN[short_name]
        unseen = Encoder(
            name,
            known.family,
            known.hub_id,
            layers=known.layers,
            dim=known.dim,
            normalize=known.family != "whisper",
            asr_finetuned=known.asr_finetuned,
        )
        return self._from_hub(unseen, pinned or known.revision)

    def _from_folder(self, name: str, folder: Location) -> Encoder:
        revision, config = checkpoints.examine_folder(folder, self.store)
        encoder = configured(Encoder(name, "", folder.path, revision), config)
        return following(encoder, Path(folder.path))

    def _from_hub(self, unseen: Encoder, wanted: str) -> Encoder:
        """What this machine already has wins over the hub's newest, so that keys stay put."""
        hub_id = unseen.location
        path = checkpoints.cached_file(hub_id, checkpoints.CONFIG, wanted)
        if path is None and self.online:
            path = checkpoints.download_config(hub_id, wanted)
        if path is None:
            return unseen
        commit = path.parent.name
        encoder = configured(replace(unseen, revision=commit), checkpoints.read_config(path))
        if hub_id in DEPOOL_CHECKPOINTS:
            return encoder
        if self.online:
            for file in preprocessor_files(encoder):
                checkpoints.download_if_there(hub_id, file, commit)
        return following(encoder, path.parent)

    def _table(self, name: str, path: str) -> Encoder:
        """Its `dim` is left open, since that depends on the corpus's speaker columns."""
        table = Location.parse(path, self.folder)
        if table.stamp() is None:
            raise BadInput(f"'{name}': there is no file {table}. Paths start at the grid's folder.")
        # The values are in each example's own key, so the table can move or be saved again.
        return Encoder(name, "table", revision=key_of(name), layers=1, table=str(table))


def _egemaps(name: str) -> Encoder:
    if find_spec("opensmile") is None:
        raise BadInput(
            f"'{name}' needs openSMILE, whose licence allows research use only. Install it with: "
            "pip install opensmile"
        )
    # Loudness is among the features, so clips keep their recorded level.
    return Encoder(
        name, "egemaps", revision="v02", layers=1, dim=EGEMAPS_FUNCTIONALS, normalize=False
    )
