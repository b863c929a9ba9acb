"""The grid's conditions as recipes, with `layers: each` and searched options spelled out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, get_args

from depool_ray.backbones.encoder import Backbone
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid, Kind, Training
from depool_ray.tasks import task_named
from depool_ray.training.recipe import Recipe, resolve_recipe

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
    speech = [backbone for backbone in backbones if backbone.kind == "speech"]
    text = [backbone for backbone in backbones if backbone.kind == "text"]
    if backbones and not speech:
        raise BadInput("`layers: each` needs a speech backbone: text heads read the last layer.")
    conditions = []
    for layer in range(max(map(_depth, speech), default=0)):
        deep_enough = [backbone for backbone in speech if layer < _depth(backbone)]
        layer_name = f"{prefix}layer-{layer}"
        of_layer = options | {"layers": layer}
        conditions.append(_condition(grid, layer_name, name, of_layer, deep_enough))
    if text:
        conditions.append(_condition(grid, name, name, options | {"layers": None}, text))
    return conditions


def _depth(backbone: Backbone) -> int:
    """Until a model has been fetched, `check` counts one layer for it."""
    return backbone.encoders[0].layers or 1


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
    depth = backbone.encoders[0].layers
    if depth and isinstance(recipe.layers, int) and not -depth <= recipe.layers < depth:
        raise BadInput(
            f"condition '{condition}': there is no layer {recipe.layers} in '{backbone.name}'. "
            f"Choose from 0 to {depth - 1}."
        )
