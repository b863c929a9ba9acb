"""The grid's backbones, heads and conditions, resolved and checked against each other."""

from dataclasses import dataclass, replace

from depool_ray.audio.windows import Clipping
from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.encoder import Backbone
from depool_ray.backbones.registry import Resolver
from depool_ray.errors import Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Kind
from depool_ray.heads.registry import BUILTIN, Head
from depool_ray.plan.conditions import Condition, expand_conditions
from depool_ray.plan.members import Material, material_of
from depool_ray.plan.read_cohorts import clipping_of
from depool_ray.store.features import FeatureStore


@dataclass(frozen=True)
class Models:
    """The axes of a grid that do not depend on its corpora."""

    backbones: list[Backbone]
    heads: list[Head]
    conditions: list[Condition]

    def heads_for(self, backbone: Backbone) -> list[Head]:
        """The heads that fit this backbone's features."""
        return [head for head in self.heads if head.kind == backbone.kind]

    @property
    def materials(self) -> list[Material]:
        """What the backbones that have a head read: speech first, then text, then tables."""
        read = [material_of(backbone) for backbone in self.backbones if self.heads_for(backbone)]
        return sorted(dict.fromkeys(read), key=lambda m: (m != "speech", m != "text"))

    def trainings_per_fold(self, material: Material) -> int:
        """How many models one seed trains on one fold of a corpus that offers this material."""
        total = 0
        for backbone in self.backbones:
            for condition in self.conditions:
                if material_of(backbone) == material and backbone.name in condition.backbones:
                    candidates = condition.candidates[backbone.kind]
                    total += len(self.heads_for(backbone)) * len(candidates)
        return total


def resolve_models(
    source: GridFile, store: FeatureStore, online: bool, complaints: Complaints
) -> Models:
    """Look up every name in the grid. What is wrong joins `complaints`.

    `online` allows fetching a checkpoint's configuration, and running users' own classes once.
    """
    grid, complaints_before = source.grid, len(complaints.causes)
    heads = []
    for head_spec in grid.head_specs:
        with complaints.gather("heads: "):
            heads.append(Head.resolve(head_spec, source.folder))

    only_text_heads = bool(heads) and all(head.kind == "text" for head in heads)
    likely_kind: Kind = "text" if only_text_heads else "speech"
    resolver = Resolver(source.folder, store, online, likely_kind)
    backbones = []
    for backbone_spec in grid.backbone_specs:
        with complaints.gather("backbones: "):
            backbones.append(resolver.backbone(backbone_spec))

    if online:
        _try_heads(heads, complaints)
        clipping = clipping_of(grid.clips)
        backbones = [_tried(backbone, clipping, complaints) for backbone in backbones]
    conditions = []
    with complaints.gather():
        conditions = expand_conditions(grid, backbones)
    models = Models(backbones, heads, conditions)
    if not models.materials and len(complaints.causes) == complaints_before:
        kind = backbones[0].kind
        fitting = [name for name, head in BUILTIN.items() if head.kind == kind]
        complaints.add(
            f"no head fits any backbone: {some(b.name for b in backbones)} read {kind}, and "
            f"{some(h.name for h in heads)} do not. The {kind} heads are {some(fitting, 10)}."
        )
    return models


def fetch_models(source: GridFile) -> dict[str, str]:
    """Download the grid's checkpoints, and return each one's folder."""
    resolver = Resolver(source.folder, None, online=True)
    complaints = Complaints()
    folders = {}
    for spec in source.grid.backbone_specs:
        with complaints.gather("backbones: "):
            for encoder in resolver.backbone(spec).encoders:
                if encoder.location:
                    folders[encoder.name] = local_folder(encoder.location, encoder.revision)
    complaints.raise_any()
    return folders


def _try_heads(heads: list[Head], complaints: Complaints) -> None:
    """Run each head that has the user's code or arguments on a small batch."""
    for head in heads:
        if head.code or head.args:
            from depool_ray.heads.dry_run import try_head  # imports torch

            with complaints.gather(f"head '{head.name}': "):
                try_head(head)


def _tried(backbone: Backbone, clipping: Clipping, complaints: Complaints) -> Backbone:
    """A user's own backbone, with the depth and width that it showed on a small batch."""
    encoder = backbone.encoders[0]
    if encoder.code is None:
        return backbone
    from depool_ray.backbones.loading import try_speech_model  # imports torch

    with complaints.gather(f"backbone '{backbone.name}': "):
        layers, dim = try_speech_model(encoder, clipping)
        return replace(backbone, encoders=(replace(encoder, layers=layers, dim=dim),))
    return backbone
