"""scikit-learn's estimators as heads: `svm`, `forest`, and any class that a grid names."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from depool_ray.errors import BadInput, describe, suggest

# Leaves of one example would make the weights of the classes count for nothing.
FOREST = {"n_estimators": 300, "min_samples_leaf": 3, "max_features": "sqrt"}


def svm(classifies: bool, /, **args: Any) -> BaseEstimator:
    """A support vector machine with an RBF kernel. Its margins suit a standardized score."""
    if classifies:
        return SVC(**{"class_weight": "balanced"} | args)
    return TransformedTargetRegressor(SVR(**args), transformer=StandardScaler())


def forest(classifies: bool, /, **args: Any) -> BaseEstimator:
    """A random forest."""
    if classifies:
        return RandomForestClassifier(**FOREST | {"class_weight": "balanced"} | args)
    return RandomForestRegressor(**FOREST | {"max_features": 1 / 3} | args)


def installed_class(reference: str) -> type[BaseEstimator]:
    """Return the estimator `sklearn.module:Class`. A run may name it, so it can be nothing else."""
    module_name, _, name = reference.partition(":")
    if module_name.split(".")[0] != "sklearn" or "._" in module_name:
        raise BadInput(f"{module_name} is no public module of scikit-learn.")
    try:
        module = import_module(module_name)
    except ImportError as error:
        raise BadInput(f"scikit-learn has no module {module_name}.") from error
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        known = getattr(module, "__all__", [])
        raise BadInput(f"{module_name} has no estimator '{name}'. {suggest(name, known)}")
    return found


def check_suits(estimator: Any, classifies: bool) -> None:
    """Raise BadInput unless it is a classifier for labels, or a regressor for scores."""
    name = type(estimator).__name__
    if not isinstance(estimator, BaseEstimator):
        raise BadInput(f"{name} must be a torch.nn.Module or a sklearn.base.BaseEstimator.")
    ranks = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if classifies and not (is_classifier(estimator) and ranks):
        raise BadInput(
            f"labels need a classifier with predict_proba or decision_function, and {name} is none."
        )
    if not classifies and not is_regressor(estimator):
        raise BadInput(f"scores need a regressor, and {name} is none.")


def try_estimator(estimator: Any, classes: int) -> None:
    """Fit it to a small table, since scikit-learn checks its arguments only then."""
    columns = np.random.default_rng(0).normal(size=(100, 50))
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator.fit(columns, np.arange(100) % max(classes, 2) + is_regressor(estimator))
    except Exception as error:
        raise BadInput(f"it cannot be fitted to standardized columns: {describe(error)}") from error


def number_classes(estimator: BaseEstimator) -> None:
    """Make labels of the keys of every `class_weight`. In a grid and in a run, keys are text."""
    for name, weights in estimator.get_params().items():
        if name.split("__")[-1] == "class_weight" and isinstance(weights, dict):
            if not all(str(label).isdigit() for label in weights):
                raise BadInput("`class_weight` numbers the classes from 0, as in {0: 1, 1: 5}.")
            estimator.set_params(**{name: {int(label): weights[label] for label in weights}})


def ask_for_a_margin_per_class(estimator: BaseEstimator) -> None:
    """A support vector machine may give one for each pair instead. Its fit is the same."""
    for name in estimator.get_params():
        if name.split("__")[-1] == "decision_function_shape":
            estimator.set_params(**{name: "ovr"})


def seed_where_unset(estimator: BaseEstimator, seed: int) -> None:
    """Give the seed to every `random_state` that has none, those of a pipeline's steps too."""
    for name, value in estimator.get_params().items():
        if name.split("__")[-1] == "random_state" and value is None:
            estimator.set_params(**{name: seed})


def predictions(estimator: Any, columns: np.ndarray) -> np.ndarray:
    """Return scores, or the probability of label 1 or of each of many classes.

    Without probabilities, the sigmoid or the softmax of the margins stands in.
    """
    if is_regressor(estimator):
        return np.ravel(estimator.predict(columns)).astype(float)
    if hasattr(estimator, "predict_proba"):
        each = estimator.predict_proba(columns).astype(float)
        return each[:, 1] if each.shape[1] == 2 else each
    margins = estimator.decision_function(columns).astype(float)
    return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)
