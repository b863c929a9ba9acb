"""The grid's backbones and heads, resolved and checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.registry import Backbone, Resolver
from depool_ray.errors import Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Kind
from depool_ray.heads.registry import BUILTIN, Head
from depool_ray.store.features import FeatureStore
from depool_ray.training.recipe import Recipe, resolve_recipe


@dataclass(frozen=True)
class Models:
    backbones: list[Backbone]
    heads: list[Head]
    recipes: Mapping[str, Mapping[Kind, Recipe]]
    """By condition and kind."""

    @property
    def kinds(self) -> frozenset[Kind]:
        """Those that have both a backbone and a head."""
        return frozenset({b.kind for b in self.backbones} & {head.kind for head in self.heads})

    def pairs(self, kind: Kind) -> int:
        return sum(b.kind == kind for b in self.backbones) * sum(h.kind == kind for h in self.heads)


def resolve_models(
    source: GridFile, store: FeatureStore, online: bool, complaints: Complaints
) -> Models:
    """`online` allows fetching configurations, and trying users' classes on a small batch."""
    grid, before = source.grid, len(complaints.causes)
    heads, backbones = [], []
    for spec in grid.head_specs:
        with complaints.gather("heads: "):
            heads.append(Head.resolve(spec, source.folder))
    likely: Kind = "text" if heads and all(head.kind == "text" for head in heads) else "speech"
    resolver = Resolver(source.folder, store, online, likely)
    for spec in grid.backbone_specs:
        with complaints.gather("backbones: "):
            backbones.append(resolver.backbone(spec))
    if online:
        backbones = _try_users_models(backbones, heads, complaints)
    kinds: tuple[Kind, ...] = ("speech", "text")
    recipes = {
        name: {
            kind: resolve_recipe(kind, grid.protocol, grid.training, condition) for kind in kinds
        }
        for name, condition in grid.conditions.items()
    }
    models = Models(backbones, heads, recipes)
    if not models.kinds and len(complaints.causes) == before:
        kind = backbones[0].kind
        fitting = [name for name, head in BUILTIN.items() if head.kind == kind]
        complaints.add(
            f"no head fits any backbone: {some(b.name for b in backbones)} read {kind}, and "
            f"{some(h.name for h in heads)} do not. The {kind} heads are {some(fitting)}."
        )
    for condition, by_kind in recipes.items():
        layer = by_kind["speech"].layers
        for backbone in backbones:
            layers = backbone.encoders[0].layers
            if (
                backbone.kind == "speech"
                and layers
                and isinstance(layer, int)
                and not -layers <= layer < layers
            ):
                complaints.add(
                    f"condition '{condition}': there is no layer {layer} in '{backbone.name}'. "
                    f"Choose from 0 to {layers - 1}."
                )
    return models


def fetch_models(source: GridFile) -> dict[str, str]:
    """Download the grid's checkpoints, and give each one's folder."""
    resolver, complaints, folders = Resolver(source.folder, None, online=True), Complaints(), {}
    for spec in source.grid.backbone_specs:
        with complaints.gather("backbones: "):
            for encoder in resolver.backbone(spec).encoders:
                if encoder.location:
                    folders[encoder.name] = local_folder(encoder.location, encoder.revision)
    complaints.raise_any()
    return folders


def _try_users_models(
    backbones: list[Backbone], heads: list[Head], complaints: Complaints
) -> list[Backbone]:
    # torch is imported only for a grid that has something to try.
    for head in heads:
        if head.code or head.args:
            from depool_ray.heads.dry_run import try_head

            with complaints.gather(f"head '{head.name}': "):
                try_head(head)
    tried = []
    for backbone in backbones:
        if (encoder := backbone.encoders[0]).code:
            from depool_ray.backbones.loading import try_speech_model

            with complaints.gather(f"backbone '{backbone.name}': "):
                layers, dim = try_speech_model(encoder)
                backbone = replace(backbone, encoders=(replace(encoder, layers=layers, dim=dim),))
        tried.append(backbone)
    return tried
