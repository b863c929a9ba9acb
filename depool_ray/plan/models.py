"""The grid's backbones, heads and conditions, resolved and checked against each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, get_args

from depool_ray.audio.windows import Clipping
from depool_ray.backbones.checkpoints import fetch
from depool_ray.backbones.encoder import Backbone
from depool_ray.backbones.registry import Resolver
from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid, Kind, Training
from depool_ray.heads.registry import BUILTIN, SCIKIT, Head
from depool_ray.store.features import FeatureStore
from depool_ray.study.members import SPEECH, TEXT, TURNS, Modality, modality_of
from depool_ray.study.recordings import clipping_of
from depool_ray.study.transcripts import transcriber_named
from depool_ray.study.voices import voice_model_named
from depool_ray.tasks import Task, task_named
from depool_ray.training.trial import Recipe, resolve_recipe

MAX_CANDIDATES = 1000
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Condition:
    """One value of the `condition` axis."""

    name: str
    source: str
    """Its name in the grid, which the conditions of one `layers: each` share."""
    candidates: Mapping[Kind, Mapping[str, Recipe]]
    """By kind, the recipes to pick from, under their searched values. Without a search there is
    one, named by the empty string."""
    backbones: frozenset[str]
    """The backbones that it applies to."""

    def first_recipe(self, kind: Kind) -> Recipe:
        """The kind's only recipe, or the first candidate of its search."""
        return next(iter(self.candidates[kind].values()))


def expand_conditions(grid: Grid, backbones: list[Backbone]) -> list[Condition]:
    """The grid's conditions. One with `layers: each` becomes a condition for every layer."""
    options_of = {}
    for name, overrides in grid.conditions.items():
        options = grid.training.model_dump(exclude_none=True)
        options_of[name] = options | overrides.model_dump(exclude_none=True)
    by_layer = [name for name, options in options_of.items() if options.get("layers") == "each"]

    conditions = []
    for name, options in options_of.items():
        if name in by_layer:
            prefix = f"{name}/" if len(by_layer) > 1 else ""
            conditions += _one_per_layer(grid, name, prefix, options, backbones)
        else:
            conditions.append(_condition(grid, name, name, options, backbones))
    names = [condition.name for condition in conditions]
    for name in grid.conditions:
        if names.count(name) > 1:
            raise BadInput(f"`layers: each` makes a condition named '{name}' too. Rename yours.")
    return conditions


def _one_per_layer(
    grid: Grid, name: str, prefix: str, options: dict[str, Any], backbones: list[Backbone]
) -> list[Condition]:
    """Each layer's condition, for the backbones that are deep enough to have it."""
    layered = [backbone for backbone in backbones if backbone.kind == "speech"]
    others = [backbone for backbone in backbones if backbone not in layered]
    if backbones and not layered:
        raise BadInput("`layers: each` needs a speech backbone: text heads read the last layer.")
    conditions = []
    for layer in range(max(map(_depth, layered), default=0)):
        deep_enough = [backbone for backbone in layered if layer < _depth(backbone)]
        layer_name = f"{prefix}layer-{layer}"
        of_layer = options | {"layers": layer}
        conditions.append(_condition(grid, layer_name, name, of_layer, deep_enough))
    if others:
        conditions.append(_condition(grid, name, name, options | {"layers": None}, others))
    return conditions


def _depth(backbone: Backbone) -> int:
    """Until a model has been fetched, `check` counts one layer for it."""
    return backbone.layers or 1


def _condition(
    grid: Grid, name: str, source: str, options: dict[str, Any], backbones: list[Backbone]
) -> Condition:
    candidates = {kind: _candidates(grid, kind, options) for kind in KINDS}
    for backbone in backbones:
        recipes = candidates[backbone.kind]
        if len(recipes) > 1 and grid.protocol == "paper":
            raise BadInput(
                f"condition '{name}': a list of values is searched on validation speakers, and "
                "`protocol: paper` has none. Give one value, or use `protocol: validation`."
            )
        for recipe in recipes.values():
            _check_layer(name, recipe, backbone)
    return Condition(name, source, candidates, frozenset(backbone.name for backbone in backbones))


def _candidates(grid: Grid, kind: Kind, options: dict[str, Any]) -> dict[str, Recipe]:
    """A recipe for each combination of the listed values that makes a difference to this kind."""
    searched = {name: values for name, values in options.items() if isinstance(values, list)}
    combinations = math.prod(map(len, searched.values()))
    if combinations > MAX_CANDIDATES:
        raise BadInput(
            f"the lists under `training` make {combinations:,} combinations, over the limit of "
            f"{MAX_CANDIDATES:,}. Shorten them."
        )
    recipes = []
    for values in product(*searched.values()):
        training = Training(**options | dict(zip(searched, values, strict=True)))
        _check_selection(training, grid)
        recipes.append(resolve_recipe(kind, grid.protocol, training, Training(), grid.task))
    varied = [name for name in searched if len({getattr(r, name) for r in recipes}) > 1]
    named = {}
    for recipe in recipes:
        named[", ".join(f"{name}={_as_typed(getattr(recipe, name))}" for name in varied)] = recipe
    return named


def _as_typed(value: object) -> str:
    """A value as a grid file would have it."""
    return str(value).lower()


def _check_selection(training: Training, grid: Grid) -> None:
    allowed = task_named(grid.task).selections
    if training.select is not None and training.select not in allowed:
        raise BadInput(
            f"`select: {training.select}` cannot pick an epoch for `task: {grid.task}`. Choose "
            f"from: {', '.join(allowed)}."
        )


def _check_layer(condition: str, recipe: Recipe, backbone: Backbone) -> None:
    depth = backbone.layers
    if depth and isinstance(recipe.layers, int) and not -depth <= recipe.layers < depth:
        raise BadInput(
            f"condition '{condition}': there is no layer {recipe.layers} in '{backbone.name}'. "
            f"Choose from 0 to {depth - 1}."
        )


@dataclass(frozen=True)
class Models:
    """The axes of a grid that do not depend on its corpora."""

    backbones: list[Backbone]
    heads: list[Head]
    conditions: list[Condition]

    def for_classes(self, count: int) -> "Models":
        """The same models, with an output for each of so many classes."""
        conditions = []
        for condition in self.conditions:
            candidates = {}
            for kind, recipes in condition.candidates.items():
                candidates[kind] = {
                    name: replace(recipe, class_count=count) for name, recipe in recipes.items()
                }
            conditions.append(replace(condition, candidates=candidates))
        return replace(self, conditions=conditions)

    def heads_for(self, backbone: Backbone) -> list[Head]:
        """The heads that fit this backbone's features."""
        return [head for head in self.heads if backbone.gives in head.method.takes]

    @property
    def modalities(self) -> list[Modality]:
        """What the backbones that have a head read: speech first, then text, then tables."""
        read = [modality_of(backbone) for backbone in self.backbones if self.heads_for(backbone)]
        # Of equal ones the first stays, and it must ask the reader for all that they ask for.
        read.sort(key=lambda m: (m != SPEECH, m != TURNS, m != TEXT, -len(m.kinds)))
        return list(dict.fromkeys(read))

    def trainings_per_fold(self, modality: Modality) -> int:
        """How many models one seed trains on one fold of a corpus that offers this modality."""
        total = 0
        for backbone in self.backbones:
            for condition in self.conditions:
                if modality_of(backbone) == modality and backbone.name in condition.backbones:
                    candidates = condition.candidates[backbone.kind]
                    total += len(self.heads_for(backbone)) * len(candidates)
        return total


def resolve_models(
    source: GridFile, store: FeatureStore, online: bool, complaints: Complaints, expects_text: bool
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
    likely_kind: Kind = "text" if only_text_heads or expects_text else "speech"
    resolver = Resolver(source.folder, store, online, likely_kind)
    backbones = []
    for backbone_spec in grid.backbone_specs:
        with complaints.gather("backbones: "):
            backbones.append(resolver.backbone(backbone_spec, grid.backbone_specs))

    for head in heads:
        with complaints.gather(f"head '{head.name}': "):
            _try_head(head, task_named(grid.task), online)
    if online:
        clipping = clipping_of(grid.clips)
        backbones = [_tried(backbone, clipping, complaints) for backbone in backbones]
    conditions = []
    with complaints.gather():
        conditions = expand_conditions(grid, backbones)
    models = Models(backbones, heads, conditions)
    if not models.modalities and len(complaints.causes) == complaints_before:
        first = backbones[0]
        fitting = [name for name, head in BUILTIN.items() if first.gives in head.method.takes]
        complaints.add(
            f"no head fits any backbone: {some(h.name for h in heads)} cannot read "
            f"{some(b.name for b in backbones)}. The {first.kind} heads that fit '{first.name}' "
            f"are {some(fitting, 10)}."
        )
    return models


def fetch_models(source: GridFile) -> dict[str, str]:
    """Download the grid's checkpoints, and return each one's folder."""
    resolver = Resolver(source.folder, None, online=True)
    complaints = Complaints()
    folders = {}
    for spec in source.grid.backbone_specs:
        with complaints.gather("backbones: "):
            for encoder in resolver.backbone(spec, source.grid.backbone_specs).encoders:
                if encoder.location:
                    folders[encoder.name] = fetch(encoder.location, encoder.revision)
    for corpus in source.grid.corpora.values():
        if corpus.transcribe:
            with complaints.gather():
                encoder = transcriber_named(corpus.transcribe, resolver, corpus.language)
                folders[encoder.name] = fetch(encoder.location, encoder.revision)
        if corpus.voice_model:
            with complaints.gather():
                encoder = voice_model_named(corpus.voice_model, resolver)
                folders[encoder.name] = fetch(encoder.location, encoder.revision)
    complaints.raise_any()
    return folders


def _try_head(head: Head, task: Task, online: bool) -> None:
    """Run a head that has a class or arguments of the user's choice on a small batch."""
    if head.builtin and not head.args:
        return
    if head.method.estimator == SCIKIT.estimator:
        if online or not head.code:
            from depool_ray.heads.scikit import try_estimator  # imports scikit-learn

            try_estimator(head.build_estimator(task), len(task.classes))
    elif online:
        from depool_ray.heads.dry_run import try_head  # imports torch

        try_head(head)


def _tried(backbone: Backbone, clipping: Clipping, complaints: Complaints) -> Backbone:
    """The backbone, with the depth and width that a user's own class showed on a small batch."""
    encoders = list(backbone.encoders)
    for number, encoder in enumerate(encoders):
        if encoder.code:
            from depool_ray.backbones.loading import try_speech_model  # imports torch

            with complaints.gather(f"backbone '{backbone.name}': "):
                layers, dim = try_speech_model(encoder, clipping)
                encoders[number] = replace(encoder, layers=layers, dim=dim)
    return replace(backbone, encoders=tuple(encoders))
