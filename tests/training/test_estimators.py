"""What holds for every head and task: no peeking, stored models, transfer and tables."""

from dataclasses import replace

import numpy as np
import pytest

from depool_ray.heads.registry import BUILTIN, Head
from depool_ray.tasks import SEVERITY
from depool_ray.training.run import predict_with, run_trials, trials_per_group
from depool_ray.training.trial import Split
from depool_ray.usercode import UserClass
from tests.training.small_trials import features, run, trial_of, with_other_test_targets

MAX_POOL = """
import torch

class MaxPool(torch.nn.Module):
    def forward(self, z, mask):
        return z.masked_fill(~mask[..., None], -torch.inf).amax(1)
"""
USERS_HEAD = Head("own", code=UserClass("/nowhere/own.py", "MaxPool", MAX_POOL))
HEADS = [*BUILTIN, pytest.param(USERS_HEAD, id="own")]
TASKS = ["binary", "severity", "classes"]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("head", HEADS)
def test_test_examples_shape_no_model_and_the_stored_model_repeats_the_predictions(head, task):
    trial = trial_of(head, task=task, epochs=3, standardize=True)
    result, model = run(trial)
    assert run(with_other_test_targets(trial), features(test_shift=5))[1] == model
    predictions = predict_with(trial.setup, model, features())
    assert predictions[24:] == pytest.approx(np.array(result.test.values), abs=1e-5)


@pytest.mark.parametrize("layers", ["learned", 0, 1])
@pytest.mark.parametrize("protocol", ["validation", "paper"])
@pytest.mark.parametrize("task", TASKS)
def test_test_targets_change_no_prediction_of_the_linear_head(task, protocol, layers):
    trial = trial_of("linear", task=task, protocol=protocol, layers=layers)
    assert run(with_other_test_targets(trial))[0].test.values == run(trial)[0].test.values


@pytest.mark.parametrize("head", HEADS)
def test_every_head_learns_severity_on_the_scores_own_scale(head):
    trial = trial_of(head, task="severity", epochs=8, learning_rate=0.03)
    if trial.recipe.kind == "speech":
        trial = trial_of(head, task="severity", epochs=8, learning_rate=0.003)
    result, _ = run(trial, features(signal=2))
    targets = np.array(trial.split.targets)
    trivial = SEVERITY.score(targets[24:], np.full(6, targets[:18].mean()))
    assert result.test.scores["rmse"] < 0.8 * trivial["rmse"]
    assert not SEVERITY.is_near_collapsed(result.test.scores)


@pytest.mark.parametrize("select", SEVERITY.selections)
def test_severity_picks_the_epoch_with_the_best_validation_score(select):
    result, _ = run(trial_of(task="severity", select=select, epochs=12))
    curve = result.history[f"validation_{select}"]
    assert result.epoch == 1 + (np.argmax(curve) if select == "ccc" else np.argmin(curve))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("head", ["linear", "netvlad", "b"])
def test_a_transfer_scores_each_example_alone_with_the_trained_model(head, task):
    source = trial_of(head, task=task, epochs=2, standardize=True)
    trained, model = run(source)
    transfer = replace(source, split=Split(source.split.targets, ("test",) * 30), trained_by=source)
    load_model = {source.key: model}.__getitem__
    result, stored = run(transfer, load_model=load_model)
    assert result.test.values[24:] == pytest.approx(np.array(trained.test.values), abs=1e-5)
    assert (result.validation, stored) == (None, None)
    # Neither the targets nor the other examples of the new corpus may matter.
    changed, _ = run(
        with_other_test_targets(transfer), features(test_shift=50), load_model=load_model
    )
    assert changed.test.values[:24] == result.test.values[:24]


def test_a_transfer_whose_model_is_missing_fails_alone():
    source = trial_of("linear")
    trials = [replace(source, trained_by=source), source]
    finished = run_trials(trials, features(), load_model={}.__getitem__)
    assert [result.status for _, result, _ in finished] == ["failed", "done"]


@pytest.mark.parametrize("head", ["linear", "mean", "statistical"])
def test_a_tables_units_do_not_matter_and_its_gaps_are_filled_from_training_examples(head):
    trial = trial_of(head, family="table", epochs=3)
    gappy = features(layers=1)
    for array, _ in gappy[0][::3]:
        array[:, :, 2] = np.nan
    for array, _ in gappy[0][:18]:
        array[:, :, 3] = np.nan  # a column that no training example has
    result, model = run(trial, gappy)
    assert predict_with(trial.setup, model, gappy)[24:] == pytest.approx(
        result.test.values, abs=1e-5
    )
    known = [array[0, :, 2] for array, _ in gappy[0][:18]]
    if head == "linear":
        known = [clips.mean(keepdims=True) for clips in known]
    by_hand = []
    for array, note in gappy[0]:
        array = np.nan_to_num(array, nan=np.nanmean(np.concatenate(known)))
        array[:, :, 3] = 0
        by_hand.append((array * np.geomspace(1e-3, 1e4, 12, dtype=np.float32), note))
    assert run(trial, [by_hand])[0].test.values == pytest.approx(result.test.values, abs=1e-3)


def test_small_trials_travel_together_and_large_ones_do_not():
    small = trial_of("statistical", epochs=40)
    large = replace(small, inputs=replace(small.inputs, size=7 * 10**9))
    assert trials_per_group(small) > 10
    assert trials_per_group(large) == trials_per_group(trial_of("b", finetune=True)) == 1
    # These two read the clips once, so the size of the features does not matter.
    assert trials_per_group(replace(large, head=Head("mean", "mean"))) > 10
    assert trials_per_group(replace(large, head=Head("linear", "linear"))) > 100
