"""One wild value must not throw a model, and a head's arguments must reach it whole."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from depool_ray.heads.registry import Head
from depool_ray.training.run import predict_with
from tests.training.small_trials import LABELS, SCORES, features, run, trial_of

RIDGE = Head("ridge", estimator="sklearn.linear_model:Ridge")


def table(wild_at=None, seed=0):
    """One row an example. Its first column follows the score."""
    rows = np.random.default_rng(seed).normal(size=(30, 12))
    rows[:, 0] += np.array(SCORES) / 2
    if wild_at is not None:
        rows[wild_at, 0] = 1e4
    return [[(row[None, None].astype(np.float32), {}) for row in rows]]


@pytest.mark.parametrize("head", ["linear", RIDGE, "mean"])
@pytest.mark.parametrize("family", ["table", "egemaps"])
def test_a_wild_test_value_is_scored_as_the_training_speakers_highest(head, family):
    trial = trial_of(head, task="severity", family=family, bound=True)
    wild, highest = table(wild_at=29), table()
    highest[0][29][0][..., 0] = max(row[0, 0, 0] for row, _ in highest[0][:18])
    result, model = run(trial, wild)
    assert result.test == run(trial, highest)[0].test
    scored = predict_with(trial.setup, model, wild)
    assert abs(scored[29] - np.mean(SCORES)) < np.ptp(SCORES)
    unbounded = replace(trial, recipe=replace(trial.recipe, bound=False))
    assert abs(predict_with(trial.setup, run(unbounded, wild)[1], wild)[29] - 105) > 50


@pytest.mark.parametrize("seed", range(3))
def test_a_wild_training_value_does_not_hide_the_signal(seed):
    trial = trial_of("linear", task="severity", family="table", bound=True)
    stored = [[(row[..., :2], note) for row, note in table(wild_at=3, seed=seed)[0]]]
    scored = predict_with(trial.setup, run(trial, stored)[1], stored)
    assert np.corrcoef(scored[18:], SCORES[18:])[0, 1] > 0.8


def test_class_weight_reaches_the_estimator_with_the_keys_that_a_grid_gives():
    args = {"class_weight": {"0": 1, "1": 5}}
    trial = trial_of(Head("own", args=args, estimator="sklearn.linear_model:LogisticRegression"))
    stored = features(layers=1)
    means = np.stack([array[0].mean(axis=0) for array, _ in stored[0]])
    columns = (means - means[:18].mean(axis=0)) / means[:18].std(axis=0)
    reference = LogisticRegression(class_weight={0: 1, 1: 5}).fit(columns[:18], LABELS[:18])
    scored = predict_with(trial.setup, run(trial, stored)[1], stored)
    assert scored == pytest.approx(reference.predict_proba(columns)[:, 1], abs=1e-3)


@pytest.mark.parametrize(("args", "keys"), [({}, 1), ({"probability": True}, 2)])
def test_the_seed_is_in_an_svms_key_where_it_changes_the_model(args, keys):
    assert len({trial_of(Head("svm", "svm", args), seed).key for seed in (0, 1)}) == keys
