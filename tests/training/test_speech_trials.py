from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import reference
from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.heads.registry import Head
from depool_ray.training import run as run_module
from depool_ray.training.loop import fit
from depool_ray.training.recipe import Recipe
from depool_ray.training.run import make_learner, run_trial
from depool_ray.training.stepper import Stepper
from depool_ray.training.trial import Inputs, Split, Trial
from tests.tiny import SPEECH_HEADS

LABELS = tuple(int(number % 3 == 0) for number in range(30))
SPLIT = Split(LABELS, ("train",) * 18 + ("validation",) * 6 + ("test",) * 6)
INPUTS = Inputs(Backbone("random", (Encoder("random", "user"),)), tuple(map(str, range(30))))


def features(test_shift=0.0):
    generator = np.random.default_rng(0)
    arrays = [
        generator.normal(0.25 * label, 1, (3, generator.integers(1, 9), 12)) for label in LABELS
    ]
    return [[((a + test_shift * (n >= 24)).astype(np.float32), {}) for n, a in enumerate(arrays)]]


def trial_of(head="mean", seed=0, **options):
    return Trial(INPUTS, SPLIT, Head(head, head), Recipe(**{"epochs": 6, **options}), seed)


def flipped(trial):
    labels = tuple(
        1 - y if role == "test" else y for y, role in zip(LABELS, SPLIT.roles, strict=True)
    )
    return replace(trial, split=replace(SPLIT, labels=labels))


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
    learner = make_learner(trial, features())
    oracle = without_dropout(reference.Model(head, 3, 12))
    oracle.load_state_dict(without_dropout(learner.model).state_dict())
    train, validation, test = (SPLIT.having(role) for role in ("train", "validation", "test"))
    result = fit(
        learner, np.array(LABELS), train, {"validation": validation, "test": test}, trial.recipe, 0
    )
    plain = [torch.from_numpy(array).transpose(0, 1) for array, _ in features()[0]]
    epoch, expected = reference.train(oracle, plain, np.array(LABELS), train, validation, test, 6)
    assert result.epoch == epoch
    np.testing.assert_allclose(result.probabilities["test"], expected, atol=2e-3)


@pytest.mark.parametrize("select", ["f1", "balanced-accuracy", "auc", "loss"])
@pytest.mark.parametrize("head", ["transformer", "bigru-attention"])
def test_test_speakers_change_no_weight_under_validation(head, select):
    trial = trial_of(head, select=select, standardize=True, shuffle_clips=True)
    record, model = run_trial(trial, features())
    assert run_trial(flipped(trial), features(test_shift=5))[1] == model
    merits = np.array(record["history"][f"validation_{select.replace('-', '_')}"])
    assert record["epoch"] == 1 + np.argmax(-merits if select == "loss" else merits)


def test_the_paper_protocol_trains_on_validation_too_and_picks_on_test():
    trial = trial_of(protocol="paper", epochs=12)
    record, _ = run_trial(trial, features())
    assert "validation" not in record
    assert record["epoch"] == 1 + np.argmax(record["history"]["test_f1"])
    merged = replace(trial, split=Split(LABELS, ("train",) * 24 + ("test",) * 6))
    assert run_trial(merged, features())[0]["history"] == record["history"]
    assert run_trial(flipped(trial), features())[0]["epoch"] != record["epoch"]


def test_a_result_depends_on_the_seed_and_not_on_what_ran_before():
    first = run_trial(trial_of("transformer"), features())[1]
    assert run_trial(trial_of("transformer", seed=1), features())[1] != first
    assert run_trial(trial_of("transformer"), features())[1] == first


def test_the_stored_state_is_the_chosen_epochs_with_training_statistics():
    trial = trial_of("self-attention", standardize=True, epochs=15)
    record, model = run_trial(trial, features())
    assert record["epoch"] < 15
    state = safetensors.torch.load(model)
    clips = np.concatenate([array for array, _ in features()[0][:18]], 1)
    np.testing.assert_allclose(state["mixer.mean"], clips.mean(1), atol=1e-6)
    np.testing.assert_allclose(1 / state["mixer.scale"], clips.std(1), rtol=1e-5)
    learner = make_learner(trial, features())
    learner.model.eval().load_state_dict(state)
    logits, pooled = learner(SPLIT.having("test"))
    assert logits.softmax(1)[:, 1].tolist() == pytest.approx(
        record["test"]["probabilities"], abs=1e-6
    )
    variance = record["history"]["embedding_variance"][record["epoch"] - 1]
    assert variance == pytest.approx(pooled.var(0, correction=0).mean().item(), rel=1e-4)


def test_divergence_is_a_failure_and_not_a_collapse():
    with pytest.raises(FloatingPointError, match="diverged"):
        run_trial(trial_of(learning_rate=1e30), features())


def test_a_full_card_makes_the_trial_stream_with_the_same_result(monkeypatch):
    expected, asked = run_trial(trial_of("netvlad"), features())[1], []

    def cramped(trial, stored, device, resident):
        asked.append(resident)
        learner = make_learner(trial, stored, device, resident)
        if resident:
            raise torch.OutOfMemoryError
        return learner

    monkeypatch.setattr(run_module, "make_learner", cramped)
    assert run_trial(trial_of("netvlad"), features())[1] == expected
    assert asked == [True, False]


@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_no_step_reads_a_value_back_from_the_device(head):
    class Spy(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.__name__.split(".")[0])
            return function(*args, **(kwargs or {}))

    seen, trial, train = set(), trial_of(head), np.arange(18)
    learner = make_learner(trial, features())
    stepper = Stepper(learner.model, learner, np.array(LABELS), train, trial.recipe)
    with Spy():
        stepper.run_epoch(train)
    assert "_fused_adamw_" in seen
    assert not seen & {"_local_scalar_dense", "item", "nonzero", "masked_select", "is_nonzero"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_a_gpu_repeats_a_trial_within_tolerance(head, standardize):
    first, second = (
        run_trial(trial_of(head, standardize=standardize), features(), "cuda")[0] for _ in range(2)
    )
    assert first["test"]["probabilities"] == pytest.approx(
        second["test"]["probabilities"], abs=1e-3
    )
