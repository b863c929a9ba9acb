"""Everything that determines one trial. Its key is the digest of just that."""

from dataclasses import dataclass
from functools import cached_property

from depool_ray.backbones.encoder import Backbone
from depool_ray.corpora.records import Role
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef
from depool_ray.tasks import Task, task_named
from depool_ray.training.recipe import OTHER_KINDS_OPTIONS, Recipe

# An option is left out of a key when it has the value given here. Never change an entry: if a
# default in Recipe changes, its new value then enters the key and old results are not reused.
# A new option is entered with the value that gives the behaviour from before it existed.
FORMAT_1_DEFAULTS = {
    "kind": "speech",
    "protocol": "validation",
    "epochs": 40,
    "select": "f1",
    "learning_rate": 1e-3,
    "weight_decay": 1e-4,
    "batch_size": 8,
    "standardize": False,
    "layers": "learned",
    "shuffle_clips": False,
    "finetune": False,
    "max_tokens": 128,
    "keep_encoders": False,
    "task": "binary",
}
# The linear head has no epochs, draws nothing at random, and always standardizes.
LINEAR_HEAD_OPTIONS = ("task", "protocol", "layers")


@dataclass(frozen=True)
class Inputs:
    """One corpus seen through one backbone: a feature set."""

    backbone: Backbone
    speakers: tuple[str, ...]
    """The ids of the examples."""
    features: tuple[tuple[FeatureRef, ...], ...] = ()
    """Per encoder and example. Empty when fine-tuning."""
    texts: tuple[str, ...] = ()
    """Only when fine-tuning."""
    size: int = 0
    """The bytes of the features, as far as they are known."""

    @cached_property
    def key(self) -> str:
        """The digest of the checkpoints, the examples and what is read for each."""
        revisions = [encoder.revision or encoder.location for encoder in self.backbone.encoders]
        return key_of(revisions, self.backbone.strategy, self.speakers, self.features, self.texts)


@dataclass(frozen=True)
class Split:
    """Each example's target and role, in the order of the inputs. A role of None leaves it out."""

    targets: tuple[float, ...]
    """Scores, or labels. Labels must be of type int, since 1 and 1.0 give different keys."""
    roles: tuple[Role | None, ...]

    @cached_property
    def key(self) -> str:
        """The digest of the targets and roles."""
        return key_of(self.targets, self.roles)

    def having(self, *roles: Role) -> list[int]:
        """Return the positions of the examples that have any of these roles."""
        return [position for position, role in enumerate(self.roles) if role in roles]


@dataclass(frozen=True)
class Trial:
    """One model, trained and scored on one split of one feature set."""

    inputs: Inputs
    split: Split
    head: Head
    recipe: Recipe
    seed: int
    keep_model: bool = True
    trained_by: "Trial | None" = None
    """For a transfer: the trial whose stored model scores these inputs. Nothing is trained."""

    @property
    def task(self) -> Task:
        """What the trial's targets mean."""
        return task_named(self.recipe.task)

    @property
    def uses_gpu(self) -> bool:
        """Whether the trial has any use for a GPU. The linear head has none."""
        return not self.head.is_linear

    @property
    def train_examples(self) -> list[int]:
        """The positions that the model learns from. `paper` adds the validation examples."""
        if self.recipe.protocol == "paper":
            return self.split.having("train", "validation")
        return self.split.having("train")

    @property
    def scored_examples(self) -> dict[str, list[int]]:
        """The positions that the model is scored on, by role."""
        if self.recipe.protocol == "paper":
            return {"test": self.split.having("test")}
        return {"validation": self.split.having("validation"), "test": self.split.having("test")}

    def why_unused(self, option: str) -> str | None:
        """Why this training option makes no difference to the trial, or None if it makes one."""
        recipe, encoder = self.recipe, self.inputs.backbone.encoders[0]
        if option in OTHER_KINDS_OPTIONS[recipe.kind]:
            return f"it is not an option of {recipe.kind} models"
        if option == "standardize" and (self.head.is_linear or encoder.needs_standardizing):
            return "tables, eGeMAPS and the `linear` head's input are always standardized"
        if self.head.is_linear and option not in LINEAR_HEAD_OPTIONS:
            return "the `linear` head does not use it"
        if option == "layers" and encoder.layers == 1:
            return f"'{self.inputs.backbone.name}' has only one layer"
        if option == "shuffle_clips" and self.head.ignores_order:
            return f"the head '{self.head.name}' ignores the order of clips"
        if option == "keep_encoders" and not recipe.finetune:
            return "frozen encoders need not be kept"
        if option == "select" and recipe.selection == "last-epoch":
            return "`protocol: paper` takes a text model's last epoch"
        return None

    @cached_property
    def key(self) -> str:
        """The digest that the result is stored under. Trials with one key have one result."""
        if self.trained_by:
            return key_of("transfer", self.trained_by.key, self.inputs.key, self.split.key)
        options = {}
        for name, value in vars(self.recipe).items():
            is_used = name in LINEAR_HEAD_OPTIONS or not self.head.is_linear
            if is_used and value != FORMAT_1_DEFAULTS[name]:
                options[name] = value
        seed = None if self.head.is_linear else self.seed
        return key_of(
            self.inputs.key, self.split.key, self.head.key, options, seed, self.keep_model
        )
