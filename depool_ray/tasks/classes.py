"""Three or more classes. A target numbers its class, and a prediction has a probability for each.

So predictions are `[examples, classes]`. An example is given the class that is most probable.
"""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from depool_ray.tasks.binary import NEAR_COLLAPSE, Binary, auc_of
from depool_ray.tasks.task import Objective, Scores, Task, Wording

if TYPE_CHECKING:
    from torch import Tensor

FEWEST_CLASSES = 3
METRIC_TITLES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "mcc": "MCC",
}
YES_OR_NO = Binary()


class Classes(Task):
    """Tell named classes apart, with cross-entropy in which all weigh the same."""

    name = "classes"
    words = Wording(
        target="the class",
        success="tells the classes apart",
        collapsed_answer="the same class",
        strata="class",
        loss="class-weighted cross-entropy",
        text_loss="cross-entropy, upsampling the smaller classes among the training speakers",
        regression="a class-weighted multinomial logistic regression with an L2 penalty",
        about_target="The target was a class, and the most probable one counted as a model's "
        "answer. We report the mean AUC of each class against the rest, and the unweighted average "
        "recall (UAR). Each pair of classes was tested on its own speakers, by the ratio of the "
        "two probabilities, and the pairs shared the error rate equally.",
        about_collapse="A trial has collapsed when it gives every test speaker the same class, and "
        f"nearly collapsed when at least {NEAR_COLLAPSE:.0%} get one class. Both are likelier on a "
        "small test set.",
        about_metrics="AUC is the mean of each class against the rest, and UAR is the mean share "
        "of a class that is called right.",
    )
    target_column = "label"
    regression = "multinomial"
    prediction_column = "predicted"
    metric_titles = METRIC_TITLES
    lower_is_better = frozenset[str]()
    main_metric = "auc"
    chance = 0.5
    interval_metrics = ("auc", "balanced_accuracy")
    lowest = MappingProxyType({"auc": 0.0, "balanced_accuracy": 0.0})
    trivial_baseline = "one class for all"
    figures = ()
    collapse_score = "largest_share"
    history_scores = ("auc", "balanced_accuracy", "largest_share")
    selections = ("balanced-accuracy", "auc", "loss")
    default_selection = "balanced_accuracy"

    def __init__(self, count: int = FEWEST_CLASSES, names: Sequence[str] = ()) -> None:
        """Without `names` the classes are numbered, as `negative` and `positive` name nothing."""
        self.classes = tuple(names) or tuple(f"class {number + 1}" for number in range(count))
        self.output_width = count

    def with_classes(self, count: int, names: Sequence[str] = ()) -> Task:
        """Return the task for so many classes."""
        return type(self)(count, names)

    def score(self, targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
        """Return the metrics, and the share given the commonest answer.

        AUC and UAR are means over the classes that are present, and NaN if only one is.
        """
        counts = confusion(targets, predictions)
        true, called, right = counts.sum(axis=1), counts.sum(axis=0), counts.diagonal()
        size, present, met = len(targets), np.flatnonzero(true), (true + called) > 0
        auc = recall = math.nan
        if len(present) > 1:
            aucs = [
                auc_of(predictions[targets == one, one], predictions[targets != one, one])
                for one in present
            ]
            auc, recall = float(np.mean(aucs)), float(np.mean(right[present] / true[present]))
        # Gorodkin's (2004) form of the Matthews correlation.
        spread = math.sqrt(size**2 - true @ true) * math.sqrt(size**2 - called @ called)
        return {
            "accuracy": float(right.sum() / size),
            "auc": auc,
            "balanced_accuracy": recall,
            "macro_f1": float(np.mean(2 * right[met] / (true + called)[met])),
            "mcc": float((right.sum() * size - true @ called) / spread) if spread else 0.0,
            "largest_share": float(called.max() / size),
        }

    def is_collapsed(self, scores: Scores) -> bool:
        """Say whether every example got the same class."""
        return scores["largest_share"] == 1

    def is_near_collapsed(self, scores: Scores) -> bool:
        """Say whether at least nine in ten examples got the same class."""
        return scores["largest_share"] >= NEAR_COLLAPSE - 1e-9

    def strata(self, targets: np.ndarray, parts: int = 5) -> np.ndarray:
        """Return the classes themselves."""
        return np.asarray(targets).astype(int)

    def trivial_prediction(self, train_targets: np.ndarray) -> float:
        """Return the probability that it gives each class."""
        return 1 / len(self.classes)

    def objective(self, train_targets: np.ndarray) -> Objective:
        """Return cross-entropy in which all classes weigh the same."""
        from depool_ray.tasks.objectives import BalancedCrossEntropy

        sizes = np.bincount(train_targets.astype(int), minlength=len(self.classes))
        return BalancedCrossEntropy(len(train_targets) / (len(sizes) * sizes.clip(min=1)))

    def predictions(self, outputs: "Tensor", state: Mapping[str, float]) -> np.ndarray:
        """Return the probability of each class."""
        return YES_OR_NO.predictions(outputs, state)

    def prediction_columns(
        self, predictions: np.ndarray, class_names: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the most probable class by name, and `probability_NAME` for each class."""
        predicted = np.array(class_names, object)[predictions.argmax(axis=1)]
        predicted[np.isnan(predictions).any(axis=1)] = None
        columns = {self.prediction_column: predicted}
        for name, probabilities in zip(class_names, predictions.T, strict=True):
            columns[f"probability_{name}"] = probabilities
        return columns

    def candidate_merit(self, targets: np.ndarray, predictions: np.ndarray) -> tuple[float, ...]:
        """Rate by AUC, and then by the Brier score."""
        truth = np.eye(predictions.shape[1])[targets.astype(int)]
        return self.score(targets, predictions)["auc"], -float(np.mean((predictions - truth) ** 2))

    def weighted_scores(
        self, metric: str, targets: np.ndarray, predictions: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return AUC or UAR on all resamples at once, over the classes that each one draws."""
        if metric not in self.interval_metrics:
            return super().weighted_scores(metric, targets, predictions, counts)
        by_class = []
        for label in np.unique(targets).astype(int):
            own = targets == label
            if metric == "auc":
                by_class.append(
                    YES_OR_NO.weighted_scores(metric, own, predictions[..., label], counts)
                )
            else:
                is_right = predictions[:, own].argmax(axis=2) == label
                by_class.append(is_right @ counts[own] / counts[own].sum(axis=0))
        present = np.isfinite(by_class).sum(axis=0)
        return np.nansum(by_class, axis=0) / np.where(present > 1, present, np.nan)

    def unit_variance(self, targets: np.ndarray) -> float:
        """Return that of the mean of the classes' AUCs, which share their speakers."""
        each = [YES_OR_NO.unit_variance(targets == label) for label in np.unique(targets)]
        return float(np.mean(each)) / max(len(each) - 1, 1)

    def hardest_question(self, targets: np.ndarray) -> tuple[Task, np.ndarray]:
        """Return the yes/no task, and the labels of the two smallest classes' examples."""
        labels, sizes = np.unique(targets, return_counts=True)
        smallest = labels[np.argsort(sizes, kind="stable")[:2]]
        return YES_OR_NO, targets[np.isin(targets, smallest)] == smallest[0]


def confusion(targets: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Count the examples of each class, down, that were given each class, across."""
    classes = predictions.shape[1]
    cells = np.asarray(targets).astype(int) * classes + predictions.argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def between(predictions: np.ndarray, first: int, second: int) -> np.ndarray:
    """Return the probability of the class `second`, given that it is one of these two."""
    both = predictions[:, first] + predictions[:, second]
    return np.divide(predictions[:, second], both, out=np.full(len(both), 0.5), where=both > 0)
