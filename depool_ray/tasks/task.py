"""The interface of a task, and of the loss that models minimise for it.

All that depends on the kind of target is here, so nothing else asks which task it has.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from torch import Tensor

Scores = Mapping[str, float]
# Power is worked out for models whose predictions correlate about this much with the target.
TYPICAL_CORRELATION = 0.5


class Objective(Protocol):
    """A task's loss, set up from the training examples' targets alone."""

    def encode(self, targets: np.ndarray) -> "Tensor":
        """Turn targets into what `loss` compares a model's outputs with."""

    def loss(self, outputs: "Tensor", encoded: "Tensor") -> "Tensor":
        """Return the mean loss of outputs `[examples, output width]`."""

    def example_losses(self, outputs: "Tensor", encoded: "Tensor") -> "Tensor":
        """Return each example's loss, unweighted. It does not depend on the training targets."""

    def example_weights(self, encoded: "Tensor") -> "Tensor":
        """Return the weights with which `loss` averages the examples' losses."""

    def predictions(self, outputs: "Tensor") -> np.ndarray:
        """Turn outputs on the CPU into probabilities, or into estimates on the score's scale."""

    def state(self) -> dict[str, float]:
        """Return the numbers that `Task.predictions` needs to read a stored model's outputs."""


@dataclass(frozen=True)
class Wording:
    """How reports speak of a task."""

    target: str
    """As in "age predicts *the label*"."""
    success: str
    """As in "a model *tells the groups apart*"."""
    collapsed_answer: str
    """As in "giving every speaker *the same answer*"."""
    strata: str
    """As in "stratified by *label*"."""
    loss: str
    text_loss: str
    regression: str
    """What the linear head is."""
    about_target: str
    """A sentence for the methods paragraph."""
    about_collapse: str
    about_metrics: str = ""


class Task(ABC):
    """What a target means: its column, metrics, loss, baseline, figures and words.

    To add one, write a subclass and pass it to `register`. Tasks are equal if they have one name,
    and as many classes.
    """

    name: str
    words: Wording
    target_column: Literal["label", "score"]
    """The field of an example that is predicted."""
    classes: tuple[str, ...] = ()
    """The names of the targets 0, 1 and so on. Empty where the target is a quantity."""
    regression: Literal["logistic", "multinomial", "ridge"]
    """What the linear head fits."""
    prediction_column: str
    """What a prediction is called in tables: `probability`, `prediction` or `predicted`."""
    output_width: int
    """How many numbers a network outputs for one example."""

    metric_titles: Mapping[str, str]
    """Each metric's name in tables, and its title for readers."""
    lower_is_better: frozenset[str]
    main_metric: str
    """The metric that models are ranked by. Higher is better."""
    chance: float
    """The main metric of predictions that are unrelated to the targets."""
    interval_metrics: tuple[str, ...]
    """Those that get intervals. The main one is first."""
    lowest: Mapping[str, float]
    """The lowest value of each of those whose highest is 1. The others are errors."""
    class_metrics: tuple[str, ...] = ()
    """For each of `classes`, the metric that rests on its examples alone."""
    baseline_metrics: tuple[str, ...] = ()
    """Those that tables of baselines show too, without an interval."""
    trivial_baseline: str
    """The name of the baseline that knows nothing of the speaker."""
    error_metric: str | None = None
    """One in which a win must also beat the trivial baseline."""
    figures: tuple[str, ...]
    """The figures that are drawn of the best model, by their names in summary/."""
    collapse_score: str
    """The entry of `score` that collapse is read from. It is not a metric."""
    history_scores: tuple[str, ...]
    """The entries of `score` that are kept for every epoch."""

    selections: tuple[str, ...]
    """The values that `training.select` may take."""
    default_selection: str

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Task):
            return False
        return (other.name, len(other.classes)) == (self.name, len(self.classes))

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def lead_metrics(self) -> tuple[str, str]:
        """The two metrics that figures show: AUC and F1, or CCC and RMSE."""
        return self.main_metric, self.default_selection

    @property
    def has_threshold(self) -> bool:
        """Whether a prediction is the probability of one of two classes."""
        return len(self.classes) == 2

    @property
    def has_many_classes(self) -> bool:
        """Whether a prediction is a row of probabilities, one for each of three classes or more."""
        return len(self.classes) > 2

    @property
    def questions(self) -> int:
        """How many questions share a corpus's error rate: one, or one for each pair of classes."""
        return max(math.comb(len(self.classes), 2), 1)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the metrics, in the order of their columns."""
        return tuple(self.metric_titles)

    @abstractmethod
    def score(self, targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Return every metric and the collapse score. NaN stands for one that is undefined."""

    @abstractmethod
    def is_collapsed(self, scores: Scores) -> bool:
        """Say, from the result of `score`, whether the model gave everyone the same answer."""

    @abstractmethod
    def is_near_collapsed(self, scores: Scores) -> bool:
        """Say whether the model collapsed or came close to it."""

    @abstractmethod
    def strata(self, targets: np.ndarray, parts: int = 5) -> np.ndarray:
        """Return a group number for each target. Each of `parts` folds takes from every group."""

    @abstractmethod
    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return the trivial baseline's prediction."""

    @abstractmethod
    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return the loss for a network that trains on these targets."""

    @abstractmethod
    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Read a stored network's outputs, given the `state` of the objective it trained with."""

    @abstractmethod
    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate one candidate of a search. Higher is better, and later entries break ties."""

    def weighted_scores(
        self, metric: str, targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return a metric for each trial and resample, or NaN where it is undefined.

        `predictions` is `[trials, examples]`, and `counts`, `[examples, resamples]`, says how often
        each example is drawn. This is the plain way, which a task may replace by a faster one.
        """
        scores = np.full((len(predictions), counts.shape[1]), math.nan)
        for trial, resample in np.ndindex(scores.shape):
            drawn = np.repeat(np.arange(len(targets)), counts[:, resample].astype(int))
            if len(drawn):
                scores[trial, resample] = self.score(targets[drawn], predictions[trial, drawn])[
                    metric
                ]
        return scores

    def with_classes(self, count: int, names: Sequence[str] = ()) -> "Task":
        """Return the task for a corpus's classes. Most tasks are the same for every corpus."""
        return self

    def prediction_columns(
        self, predictions: np.ndarray, class_names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the columns in which a table shows these predictions, by title."""
        return {self.prediction_column: predictions}

    def hardest_question(self, targets: np.ndarray) -> tuple["Task", np.ndarray]:
        """Return the task and the targets of the one of its `questions` with the least power."""
        return self, targets

    def class_numbers(self, targets: np.ndarray) -> np.ndarray:
        """Return the class of each target, or of each mean of targets. Without classes, all 0."""
        return np.floor(targets + 0.5).astype(int) * bool(self.classes)

    def example_weights(self, targets: np.ndarray) -> np.ndarray:
        """Return weights with a mean of 1, under which all classes weigh the same."""
        _, own, sizes = np.unique(
            self.class_numbers(targets), return_inverse=True, return_counts=True
        )
        return len(targets) / len(sizes) / sizes[own]

    def from_estimates(self, estimates: np.ndarray) -> np.ndarray:
        """Turn least-squares estimates of the targets, such as a baseline's, into predictions."""
        return estimates

    def unit_variance(self, targets: np.ndarray) -> float:
        """Return a typical model's variance in the main metric, times the number of speakers."""
        return (1 - TYPICAL_CORRELATION**2) ** 2

    def score_of_correlation(self, correlation: float, targets: np.ndarray) -> float:
        """Return the main metric of predictions with this rank correlation with such targets."""
        return correlation

    def upsample(
        self, train: np.ndarray, targets: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Return the positions in `train`, with smaller classes drawn again until all are even."""
        classes = [train[targets[train] == label] for label in range(len(self.classes))]
        largest = max(map(len, classes), default=0)
        again = [generator.choice(own, largest - len(own)) for own in classes if len(own) < largest]
        return np.concatenate([train, *again])

    def merit(self, metric: str, value: float) -> float:
        """Return a metric or a `loss` with its sign set so that higher is better."""
        if metric == "loss" or metric in self.lower_is_better:
            return -value
        return value

    def best_candidate(self, validation: Sequence[tuple[ArrayLike, ArrayLike]]) -> int:
        """Return the position of a search's best candidate. The first wins a tie.

        Takes each finished candidate's validation targets and validation predictions.
        """
        merits = []
        for targets, predictions in validation:
            merit = self.candidate_merit(np.asarray(targets), np.asarray(predictions))
            merits.append([-math.inf if math.isnan(value) else value for value in merit])
        return merits.index(max(merits))
