"""Everything that determines one trial. Its key is the digest of just that."""

from dataclasses import dataclass
from functools import cached_property

from depool_ray.backbones.registry import Backbone
from depool_ray.corpora.records import Role
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef
from depool_ray.training.recipe import Recipe

# The part of a trial's share of the card that its features may fill.
RESIDENT_SHARE = 0.7


@dataclass(frozen=True)
class Inputs:
    """One corpus seen through one backbone: a feature set."""

    backbone: Backbone
    speakers: tuple[str, ...]
    features: tuple[tuple[FeatureRef, ...], ...] = ()
    """Per encoder and speaker. Empty when fine-tuning."""
    texts: tuple[str, ...] = ()
    """Only when fine-tuning."""
    size: int = 0
    """The bytes of the features, as far as they are known."""

    @cached_property
    def key(self) -> str:
        revisions = [encoder.revision or encoder.location for encoder in self.backbone.encoders]
        return key_of(revisions, self.backbone.strategy, self.speakers, self.features, self.texts)


@dataclass(frozen=True)
class Split:
    """Each speaker's label and role, in the order of the inputs. None leaves a speaker out."""

    labels: tuple[int, ...]
    roles: tuple[Role | None, ...]

    @cached_property
    def key(self) -> str:
        return key_of(self.labels, self.roles)

    def having(self, *roles: Role) -> list[int]:
        return [position for position, role in enumerate(self.roles) if role in roles]


@dataclass(frozen=True)
class Trial:
    inputs: Inputs
    split: Split
    head: Head
    recipe: Recipe
    seed: int
    keep_model: bool = True

    @cached_property
    def key(self) -> str:
        # Options at their default are left out, so that adding one to Recipe changes no key.
        usual = vars(Recipe())
        recipe = {name: value for name, value in vars(self.recipe).items() if value != usual[name]}
        return key_of(
            self.inputs.key, self.split.key, self.head.key, recipe, self.seed, self.keep_model
        )
