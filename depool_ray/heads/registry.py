"""From a name in a grid to a head. Imports no model code until one is built."""

import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from depool_ray.errors import BadInput, describe, suggest
from depool_ray.grid.schema import HeadSpec, Kind, Shape
from depool_ray.keys import key_of
from depool_ray.store.location import Location
from depool_ray.tasks import Task
from depool_ray.usercode import UserClass


class Method(NamedTuple):
    """How heads of one sort are fitted."""

    estimator: str
    """Its name in training.run.ESTIMATORS."""
    takes: tuple[Shape, ...]
    is_network: bool = True
    """A network trains in epochs from a seed, and can use a GPU. Others are one fit on a CPU."""
    is_seeded: bool = True
    """Whether another seed may give another model."""

    @property
    def kind(self) -> Kind:
        """The models that it is for. One that takes every shape is listed with speech."""
        return "speech" if "clips" in self.takes else "text"


CLIP_NETWORK = Method("clip-network", ("clips",))
TOKEN_NETWORK = Method("token-network", ("tokens",))
EVERY_SHAPE: tuple[Shape, ...] = ("clips", "tokens", "pooled")
LINEAR = Method("linear", EVERY_SHAPE, is_network=False, is_seeded=False)
SCIKIT = Method("scikit", EVERY_SHAPE, is_network=False)


class Builtin(NamedTuple):
    """Where a built-in head is defined, and what `depool-ray list` says of it."""

    source: str
    """Its file in this folder and its class, as `module.Class`."""
    summary: str
    method: Method = CLIP_NETWORK
    ignores_order: bool = False
    """Whether it gives the same for the clips in any order."""

    @property
    def kind(self) -> Kind:
        """What tables call its models."""
        return self.method.kind

    def load(self) -> Any:
        """Import and return the head's class."""
        module, name = self.source.split(".")
        return getattr(import_module(f"depool_ray.heads.{module}"), name)


# To add a speech head, write a subclass of clips.SpeechHead in a new file, and list it here.
BUILTIN = {
    "mean": Builtin("pooling.MeanPooling", "mean over clips", ignores_order=True),
    "statistical": Builtin(
        "pooling.StatisticalPooling", "mean, deviation, max and min", ignores_order=True
    ),
    "self-attention": Builtin(
        "pooling.SelfAttentionPooling", "a learned weight per clip", ignores_order=True
    ),
    "transformer": Builtin(
        "transformer.TransformerPooling", "CLS token of one Transformer layer", ignores_order=True
    ),
    "bigru-attention": Builtin(
        "bigru_attention.BiGRUAttention", "bidirectional GRU, then attention"
    ),
    "netvlad": Builtin(
        "netvlad.NetVLAD", "residuals from two learned centroids", ignores_order=True
    ),
    "linear": Builtin("linear.LinearHead", "logistic or ridge regression on the mean", LINEAR),
    "svm": Builtin(
        "scikit.svm", "support vector machine on the mean", SCIKIT._replace(is_seeded=False)
    ),
    "forest": Builtin("scikit.forest", "random forest on the mean", SCIKIT),
    "b": Builtin("tokens.FirstToken", "first token's state", TOKEN_NETWORK),
    "ba": Builtin("tokens.TokenAttention", "self-attention over all tokens", TOKEN_NETWORK),
    "bla": Builtin("tokens.LSTMAttention", "LSTM, then self-attention", TOKEN_NETWORK),
}


@dataclass(frozen=True)
class Head:
    """A head as a grid names it: built in or a user's class, with its arguments."""

    name: str
    builtin: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    code: UserClass | None = None
    estimator: str = ""
    """The class, as the grid names it, if it is an estimator in scikit-learn's style."""

    @classmethod
    def resolve(cls, spec: HeadSpec, folder: Location) -> "Head":
        """Find the head that a grid names. A user's file is looked for from `folder`."""
        if re.fullmatch(r"sklearn(\.\w+)*:\w+", spec.source):
            return cls(spec.name, None, spec.args, estimator=spec.source)
        code = UserClass.find(spec.source, folder)
        if code:
            return cls(spec.name, None, spec.args, code, spec.source if code.is_estimator else "")
        builtin = spec.source.lower().replace("_", "-")
        if builtin not in BUILTIN:
            own = "Your own is written ./file.py:Class, and scikit-learn's sklearn.module:Class."
            raise BadInput(f"unknown head '{spec.source}'. {suggest(spec.source, BUILTIN)} {own}")
        return cls(spec.name, builtin, spec.args)

    @property
    def method(self) -> Method:
        """What it takes, and how it is fitted."""
        if self.builtin == "svm" and self.args.get("probability"):
            return SCIKIT  # its probabilities come from a random cross-validation
        if self.builtin:
            return BUILTIN[self.builtin].method
        return SCIKIT if self.estimator else CLIP_NETWORK

    @property
    def kind(self) -> Kind:
        """What tables call its models."""
        return self.method.kind

    @property
    def is_network(self) -> bool:
        """Whether it has epochs."""
        return self.method.is_network

    @property
    def ignores_order(self) -> bool:
        """Whether the order of the clips is known to make no difference to it."""
        return self.builtin is not None and BUILTIN[self.builtin].ignores_order

    @property
    def key(self) -> str:
        """The digest of the head's definition and arguments. Its name plays no part."""
        return key_of(self.code.key if self.code else self.builtin or self.estimator, self.args)

    def build(self, *positional: Any) -> Any:
        """Return a new instance of the head. A text head takes its encoders' widths."""
        if self.code:
            return self.code.build(self.args)
        if self.estimator:
            from depool_ray.heads.scikit import installed_class

            make = installed_class(self.estimator)
        else:
            make = BUILTIN[str(self.builtin)].load()
        try:
            return make(*positional, **self.args)
        except (TypeError, ValueError, AssertionError, RuntimeError) as error:
            raise BadInput(f"cannot be built with args {self.args}: {describe(error)}") from error

    def build_estimator(self, task: Task) -> Any:
        """Return a new scikit-learn estimator. Raise BadInput if it does not suit the task."""
        from depool_ray.heads.scikit import ask_for_a_margin_per_class, check_suits, number_classes

        classifies = bool(task.classes)
        if self.code:
            estimator = self.code.call(self.args)
        else:
            estimator = self.build(classifies) if self.builtin else self.build()
        check_suits(estimator, classifies)
        number_classes(estimator)
        ask_for_a_margin_per_class(estimator)
        return estimator
