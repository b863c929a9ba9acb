"""Everything that determines one trial, from its recipe on. Its key is the digest of just that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from depool_ray.backbones.encoder import Backbone
from depool_ray.grid.schema import Kind, Protocol, Selection, TaskName, Training
from depool_ray.heads.registry import Head
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureRef
from depool_ray.study.records import Role
from depool_ray.tasks import TASKS, Task, register, task_named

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
    "bound": False,
    "layers": "learned",
    "shuffle_clips": False,
    "finetune": False,
    "max_tokens": 128,
    "keep_encoders": False,
    "task": "binary",
    "class_count": 0,
}
# A head that is no network has no epochs, reads whole texts, and always standardizes.
SINGLE_FIT_OPTIONS = ("task", "protocol", "layers", "bound")


@dataclass(frozen=True)
class Recipe:
    """Every training option, with a value. The defaults are DEPOOL's, and not a grid's.

    A new field also needs an entry in FORMAT_1_DEFAULTS.
    """

    kind: Kind = "speech"
    protocol: Protocol = "validation"
    epochs: int = 40
    select: Selection = "f1"
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    batch_size: int = 8
    standardize: bool = False
    bound: bool = False
    layers: Literal["learned", "uniform"] | int = "learned"
    shuffle_clips: bool = False
    finetune: bool = False
    max_tokens: int = 128
    keep_encoders: bool = False
    task: TaskName = "binary"
    class_count: int = 0
    """How many classes the corpora have, where the task leaves that open."""

    @property
    def resolved_task(self) -> Task:
        """What the targets and the model's outputs mean."""
        return task_named(self.task, self.class_count)

    @property
    def selection(self) -> str:
        """How the reported epoch is picked. Under `paper`, each kind follows its own paper."""
        if self.protocol == "validation":
            return "validation-selected"
        return PAPER_SELECTION[self.kind]

    def used_by(self, head: Head, backbone: Backbone) -> "Recipe":
        """The recipe as this model follows it.

        Only a network can fine-tune an encoder, and it bounds only columns with units of their own.
        """
        if not head.is_network:
            return replace(self, finetune=False, keep_encoders=False)
        return replace(self, bound=self.bound and backbone.encoders[0].needs_standardizing)

    def tokens_read_by(self, head: Head) -> int | None:
        """Where texts are cut for this head. None if it takes the mean over all their tokens."""
        return self.max_tokens if head.is_network else None


FINE_TUNED_TEXT = Recipe("text", epochs=10, learning_rate=2e-5, weight_decay=0.01, finetune=True)
FROZEN_TEXT = replace(FINE_TUNED_TEXT, learning_rate=1e-3, finetune=False)
PAPER_SELECTION = {"speech": "test-selected", "text": "last-epoch"}
OTHER_KINDS_OPTIONS = {
    "speech": {"finetune", "max_tokens", "keep_encoders"},
    "text": {"standardize", "layers", "shuffle_clips"},
}


def resolve_recipe(
    kind: Kind,
    protocol: Protocol,
    training: Training,
    condition: Training,
    task: TaskName = "binary",
) -> Recipe:
    """Return the recipe of a condition, whose options override the grid's `training`.

    Options of the other kind are left out, so changing them retrains nothing of this kind.
    """
    unused = OTHER_KINDS_OPTIONS[kind]
    options = {
        "protocol": protocol,
        "task": task,
        "select": task_named(task).default_selection.replace("_", "-"),
        "standardize": kind == "speech",
        "bound": True,
        **training.model_dump(exclude_none=True, exclude=unused),
        **condition.model_dump(exclude_none=True, exclude=unused),
    }
    if kind == "speech":
        return Recipe(**options)
    if options.get("finetune", True):
        return replace(FINE_TUNED_TEXT, **options)
    options.pop("keep_encoders", None)
    return replace(FROZEN_TEXT, **options)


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
    people: tuple[str, ...] = ()
    """Each example's speaker, who has several examples where there are visits."""

    def speakers_at(self, positions: Sequence[int]) -> list[str]:
        """The speakers of the examples at these positions."""
        return [(self.people or self.speakers)[position] for position in positions]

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
class Setup:
    """All that is needed to build a model and feed it: a trial without its targets and roles."""

    inputs: Inputs
    head: Head
    recipe: Recipe
    seed: int

    @property
    def task(self) -> Task:
        """What the model's outputs mean."""
        return self.recipe.resolved_task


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
        return self.recipe.resolved_task

    @property
    def setup(self) -> Setup:
        """What builds and feeds its model."""
        return Setup(self.inputs, self.head, self.recipe, self.seed)

    @property
    def uses_gpu(self) -> bool:
        """Whether the trial has any use for a GPU."""
        return self.head.is_network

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
        if option == "standardize" and (not self.head.is_network or encoder.needs_standardizing):
            return (
                "yardsticks, tables, eGeMAPS and the `linear` head's input are always standardized"
            )
        if option == "bound" and self.head.is_network and not encoder.needs_standardizing:
            return "a network bounds only yardsticks, tables and eGeMAPS"
        if not self.head.is_network and option not in SINGLE_FIT_OPTIONS:
            return f"the `{self.head.builtin or self.head.name}` head does not use it"
        if option == "layers" and self.inputs.backbone.layers == 1:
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
            is_used = self.head.is_network or name in SINGLE_FIT_OPTIONS
            if is_used and value != FORMAT_1_DEFAULTS[name]:
                options[name] = value
        seed = self.seed if self.head.method.is_seeded else None
        return key_of(
            self.inputs.key, self.split.key, self.head.key, options, seed, self.keep_model
        )

    def __getstate__(self) -> tuple[dict[str, object], Task]:
        """The task travels with the trial, since a worker has not seen it registered."""
        return vars(self), self.task

    def __setstate__(self, state: tuple[dict[str, object], Task]) -> None:
        fields, task = state
        vars(self).update(fields)
        if task.name not in TASKS:
            register(task)
