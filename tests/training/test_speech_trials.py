from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import reference
from depool_ray.training.loop import Stepper, fit
from depool_ray.training.run import run_trials
from depool_ray.training.speech_network import SpeechEstimator
from depool_ray.training.trial import Split
from tests.training.small_trials import (
    LABELS,
    SPLIT,
    features,
    run,
    trial_of,
    with_other_test_targets,
)

SPEECH_HEADS = list(reference.HEADS)


def without_dropout(model):
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
        if isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0
    return model


@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_a_whole_trial_follows_the_reference(head):
    trial = trial_of(head)
    torch.manual_seed(0)
    learner = SpeechEstimator().make_learner(trial, features())
    oracle = without_dropout(reference.Model(head, 3, 12))
    oracle.load_state_dict(without_dropout(learner.model).state_dict())
    train, validation, test = (SPLIT.having(role) for role in ("train", "validation", "test"))
    progress = fit(learner, trial)
    plain = [torch.from_numpy(array).transpose(0, 1) for array, _ in features()[0]]
    epoch, expected = reference.train(oracle, plain, np.array(LABELS), train, validation, test, 6)
    assert progress.best_epoch == epoch
    np.testing.assert_allclose(progress.best_predictions["test"], expected, atol=2e-3)


@pytest.mark.parametrize("select", ["f1", "balanced-accuracy", "auc", "loss"])
@pytest.mark.parametrize("head", ["transformer", "bigru-attention"])
def test_test_speakers_change_no_weight_under_validation(head, select):
    trial = trial_of(head, select=select, standardize=True, shuffle_clips=True)
    record, model = run(trial, features())
    assert run(with_other_test_targets(trial), features(test_shift=5))[1] == model
    merits = np.array(record.history[f"validation_{select.replace('-', '_')}"])
    assert record.epoch == 1 + np.argmax(-merits if select == "loss" else merits)


def test_the_paper_protocol_trains_on_validation_too_and_picks_on_test():
    trial = trial_of(protocol="paper", epochs=12)
    record, _ = run(trial, features())
    assert record.validation is None
    assert record.epoch == 1 + np.argmax(record.history["test_f1"])
    merged = replace(trial, split=Split(LABELS, ("train",) * 24 + ("test",) * 6))
    assert run(merged, features())[0].history == record.history
    assert run(with_other_test_targets(trial), features())[0].epoch != record.epoch


def test_a_result_depends_on_the_seed_and_not_on_what_ran_before():
    first = run(trial_of("transformer"), features())[1]
    assert run(trial_of("transformer", seed=1), features())[1] != first
    assert run(trial_of("transformer"), features())[1] == first


def test_the_stored_state_is_the_chosen_epochs_with_training_statistics():
    trial = trial_of("self-attention", standardize=True, epochs=15)
    record, model = run(trial, features())
    assert record.epoch < 15
    state = safetensors.torch.load(model)
    clips = np.concatenate([array for array, _ in features()[0][:18]], 1)
    np.testing.assert_allclose(state["mixer.mean"], clips.mean(1), atol=1e-6)
    np.testing.assert_allclose(1 / state["mixer.scale"], clips.std(1), rtol=1e-5)
    learner = SpeechEstimator().make_learner(trial, features())
    learner.model.eval().load_state_dict(state)
    logits, pooled = learner(SPLIT.having("test"))
    assert logits.softmax(1)[:, 1].tolist() == pytest.approx(record.test.values, abs=1e-6)
    variance = record.history["embedding_variance"][record.epoch - 1]
    assert variance == pytest.approx(pooled.var(0, correction=0).mean().item(), rel=1e-4)


def test_divergence_is_a_failure_and_not_a_collapse():
    trials = [trial_of(learning_rate=1e30), trial_of()]
    results = {each.trial.key: each.result for each in run_trials(trials, features())}
    assert "diverged" in results[trials[0].key].cause
    assert [results[trial.key].status for trial in trials] == ["failed", "done"]


def test_a_full_card_makes_the_trial_stream_with_the_same_result(monkeypatch):
    expected, asked = run(trial_of("netvlad"), features())[1], []

    make_learner = SpeechEstimator.make_learner

    def cramped(estimator, trial, stored, resident):
        asked.append(resident)
        learner = make_learner(estimator, trial, stored, resident)
        if resident:
            raise torch.OutOfMemoryError
        return learner

    monkeypatch.setattr(SpeechEstimator, "make_learner", cramped)
    assert run(trial_of("netvlad"), features())[1] == expected
    assert asked == [True, False]


@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_no_step_reads_a_value_back_from_the_device(head):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.__name__.split(".")[0])
            return function(*args, **(kwargs or {}))

    seen, trial, train = set(), trial_of(head), np.arange(18)
    learner = SpeechEstimator().make_learner(trial, features())
    stepper = Stepper(learner, np.array(LABELS), train, trial.recipe)
    with Spy():
        stepper.run_epoch(train)
    assert "_fused_adamw_" in seen
    assert not seen & {"_local_scalar_dense", "item", "nonzero", "masked_select", "is_nonzero"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_a_gpu_repeats_a_trial_within_tolerance(head, standardize):
    first, second = (
        run(trial_of(head, standardize=standardize), device="cuda")[0] for _ in range(2)
    )
    assert first.test.values == pytest.approx(second.test.values, abs=1e-3)
