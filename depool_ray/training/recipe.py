"""How one trial trains: the grid's options, over the defaults for speech or for text."""

from dataclasses import dataclass, replace
from typing import Literal

from depool_ray.grid.schema import Kind, Protocol, Selection, TaskName, Training
from depool_ray.tasks import task_named


@dataclass(frozen=True)
class Recipe:
    """Every training option, with a value. The defaults are DEPOOL's.

    A new field also needs an entry in FORMAT_1_DEFAULTS, in trial.py.
    """

    kind: Kind = "speech"
    protocol: Protocol = "validation"
    epochs: int = 40
    select: Selection = "f1"
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    batch_size: int = 8
    standardize: bool = False
    layers: Literal["learned", "uniform"] | int = "learned"
    shuffle_clips: bool = False
    finetune: bool = False
    max_tokens: int = 128
    keep_encoders: bool = False
    task: TaskName = "binary"

    @property
    def selection(self) -> Literal["validation-selected", "test-selected", "last-epoch"]:
        """How the reported epoch is picked. Under `paper`, each kind follows its own paper."""
        if self.protocol == "validation":
            return "validation-selected"
        return "test-selected" if self.kind == "speech" else "last-epoch"


FINE_TUNED_TEXT = Recipe("text", epochs=10, learning_rate=2e-5, weight_decay=0.01, finetune=True)
FROZEN_TEXT = replace(FINE_TUNED_TEXT, learning_rate=1e-3, finetune=False)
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
        "select": task_named(task).default_selection,
        **training.model_dump(exclude_none=True, exclude=unused),
        **condition.model_dump(exclude_none=True, exclude=unused),
    }
    if kind == "speech":
        return Recipe(**options)
    if options.get("finetune", True):
        return replace(FINE_TUNED_TEXT, **options)
    options.pop("keep_encoders", None)
    return replace(FROZEN_TEXT, **options)
