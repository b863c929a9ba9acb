"""Trials in a stack against the same trials alone, and what happens when a stack cannot run."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from depool_ray.heads.registry import Head
from depool_ray.training.run import TrialRunner, predict_with, run_trials
from depool_ray.training.speech_network import SpeechEstimator
from depool_ray.training.stacks import estimator
from depool_ray.training.stacks.batch import HashedMasks
from depool_ray.training.stacks.model import POOLINGS
from depool_ray.training.stacks.trainer import StackTrainer
from tests.training.small_trials import ROLES, features, trial_of

# A second name for the CPU, which the estimator takes for a card.
PRETEND_CARD = "cpu:0"
RECIPES = {
    "plain": {},
    "controls": {"standardize": True, "shuffle_clips": True, "batch_size": 5, "select": "loss"},
    "severity": {"task": "severity", "protocol": "paper", "layers": -1, "batch_size": 64},
}


@pytest.fixture
def stacks(monkeypatch):
    """The size of each stack that has run."""
    sizes, run = [], StackTrainer.run

    def counting(trainer):
        finished = run(trainer)
        sizes.append(len(finished))
        return finished

    monkeypatch.setattr(StackTrainer, "run", counting)
    return sizes


@pytest.fixture
def card(monkeypatch):
    """Runs trials on the pretend card, and returns their results and the lines for the user."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (80e9, 80e9))
    monkeypatch.setattr(estimator, "_checked", {})

    def run(trials):
        lines = []
        finished = run_trials(trials, features(), PRETEND_CARD, notify=lines.append)
        return {trial.key: result for trial, result, _ in finished}, lines

    return run


def rotations(head, count=3, **options):
    """Trials with seeds and folds of their own. All but the first also leave an example out."""
    trials = []
    for number in range(count):
        trial = trial_of(head, number, **{"epochs": 3, **options})
        roles = np.roll(np.array(ROLES, object), 6 * number)
        if number:
            roles[7 * number % 30] = None
        trials.append(replace(trial, split=replace(trial.split, roles=tuple(roles))))
    return trials


def by_key(trials, stored):
    return {each.trial.key: each for each in run_trials(trials, stored)}


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("head", POOLINGS)
def test_a_stack_gives_each_trial_the_result_it_has_alone(head, recipe, stacks, monkeypatch):
    monkeypatch.setattr(estimator, "CPU_HEADS", (head,))
    trials, stored = rotations(head, **RECIPES[recipe]), features()
    together = by_key(trials, stored)
    assert stacks == [3]
    for trial in trials[2:]:
        _, stacked, model = together[trial.key]
        alone = SpeechEstimator().fit_one(trial, stored).result
        assert (stacked.epoch, stacked.parameters) == (alone.epoch, alone.parameters)
        assert stacked.test.values == pytest.approx(alone.test.values, abs=1e-4)
        assert list(stacked.history) == list(alone.history)
        for name, curve in alone.history.items():
            assert stacked.history[name] == pytest.approx(curve, rel=1e-3, abs=1e-5), name
        predictions = predict_with(trial, model, stored)[trial.split.having("test")]
        assert predictions == pytest.approx(stacked.test.values, abs=1e-4)


def test_a_head_that_merges_its_first_layer_with_the_projection_agrees_too(stacks, monkeypatch):
    monkeypatch.setattr(estimator, "CPU_HEADS", ("netvlad",))
    stored = [[(np.tile(array, (1, 12, 1)), note) for array, note in features(dim=300)[0]]]
    trial = trial_of("netvlad", epochs=1)
    alone = SpeechEstimator().fit_one(trial, stored).result
    stacked = by_key([trial], stored)[trial.key].result
    assert stacks == [2]  # on a CPU a lone trial is stacked with itself
    assert stacked.test.values == pytest.approx(alone.test.values, abs=1e-4)


@pytest.mark.parametrize("recipe", RECIPES)
def test_on_a_cpu_a_trials_company_changes_no_bit_of_its_result(recipe):
    trials = rotations("mean", 9, **RECIPES[recipe])
    together = by_key(trials, features())
    for trial in trials[::4]:
        alone = by_key([trial], features())[trial.key]
        assert alone.result.history == together[trial.key].result.history
        assert alone.model == together[trial.key].model


def test_one_trials_nan_fails_only_itself(stacks):
    stored = features()
    stored[0][7][0][:] = np.nan  # the second trial leaves this example out
    trials = rotations("mean")
    results = by_key(trials, stored)
    assert stacks == [3]
    assert [results[trial.key].result.status for trial in trials] == ["failed", "done", "failed"]
    assert results[trials[1].key].model == by_key(trials, features())[trials[1].key].model


def test_trials_that_cannot_share_a_stack_all_finish(stacks):
    trials = [
        *rotations("mean", 2),
        trial_of("mean", epochs=3, learning_rate=0.01),
        trial_of("netvlad", epochs=1),
        trial_of("linear"),
    ]
    results = by_key(trials, features())
    assert [results[trial.key].result.status for trial in trials] == ["done"] * 5
    assert stacks == [2, 2]


def test_a_runner_copies_features_once_for_all_the_groups_that_read_them(card, monkeypatch):
    monkeypatch.setattr(estimator, "why_stacks_fail", lambda *_: None)
    make_bank = Mock(wraps=estimator.FeatureBank)
    monkeypatch.setattr(estimator, "FeatureBank", make_bank)
    first = features()
    second = [[(-array, note) for array, note in first[0]]]
    runner = TrialRunner(PRETEND_CARD)
    for trial, stored, new_banks in [
        (trial_of("mean", epochs=1), first, 1),
        (trial_of("netvlad", epochs=1), first, 1),
        (trial_of("statistical", epochs=1, standardize=True), first, 0),
        (trial_of("statistical", epochs=1), second, 1),
        (trial_of("statistical", epochs=1, layers=0), second, 1),
        (trial_of("statistical", epochs=1, layers=1), second, 1),
    ]:
        make_bank.reset_mock()
        (kept,) = runner.run([trial], stored)
        assert make_bank.call_count == new_banks
        (fresh,) = run_trials([trial], stored, PRETEND_CARD)
        assert kept.result.test.values == fresh.result.test.values


def test_stacks_can_be_switched_off(stacks, monkeypatch):
    monkeypatch.setenv("DEPOOL_RAY_STACK", "0")
    assert len(by_key(rotations("mean", 2), features())) == 2
    assert stacks == []


def test_a_card_is_checked_once_and_then_trains_stacks(card, stacks):
    trials = rotations("transformer")
    together, lines = card(trials)
    alone, _ = card(trials[1:2])
    assert (stacks, lines) == ([2, 2, 3, 1], [])
    key = trials[1].key
    assert alone[key].test.values == pytest.approx(together[key].test.values, abs=1e-4)


@pytest.mark.parametrize("fault", ["raises", "skips steps"])
def test_a_card_that_fails_its_check_says_so_once_and_trains_trials_alone(card, monkeypatch, fault):
    curves = estimator._curves

    def faulty(trials, stored, device):
        if device == "cpu":
            return curves(trials, stored, device)
        if fault == "raises":
            raise ModuleNotFoundError("No module named 'triton'")
        with monkeypatch.context() as patch:
            patch.setattr("depool_ray.training.loop.adamw", lambda *_, **__: None)
            return curves(trials, stored, device)

    monkeypatch.setattr(estimator, "_curves", faulty)
    trials = rotations("netvlad", 2, epochs=1)
    results, lines = card(trials)
    assert len(lines) == 1
    assert ("triton" if fault == "raises" else "differ from the CPU's") in lines[0]
    expected = SpeechEstimator().fit_one(trials[0], features()).result
    assert results[trials[0].key].test.values == expected.test.values
    assert card(trials)[1] == []


@pytest.mark.parametrize(("room", "expected"), [(2, [2, 2, 1]), (0, [])])
def test_a_full_card_halves_the_stack_until_it_fits(card, stacks, monkeypatch, room, expected):
    monkeypatch.setattr(estimator, "why_stacks_fail", lambda *_: None)
    run = StackTrainer.run

    def cramped(trainer):
        if len(trainer.members) > room:
            raise torch.OutOfMemoryError
        return run(trainer)

    monkeypatch.setattr(StackTrainer, "run", cramped)
    results, _ = card([trial_of("netvlad", seed, epochs=1) for seed in range(5)])
    assert [result.status for result in results.values()] == ["done"] * 5
    assert stacks == expected


def test_features_larger_than_the_card_are_streamed(card, stacks, monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1000, 1000))
    results, _ = card(rotations("netvlad", 2, epochs=1))
    assert ([result.status for result in results.values()], stacks) == (["done"] * 2, [])


def test_a_gru_too_wide_for_the_kernel_trains_alone(card, stacks):
    results, lines = card([trial_of(Head("wide", "bigru-attention", {"hidden": 130}), epochs=1)])
    assert ([result.status for result in results.values()], stacks, lines) == (["done"], [], [])


def test_hashed_masks_are_random_and_depend_on_neither_padding_nor_company():
    masks = HashedMasks([5, 6], "cpu")
    first, second = [masks.keep((2, 200, 64), (), 0.7) for _ in range(2)]
    assert first.mean() == pytest.approx(0.7, abs=0.01)
    neighbours = [second[0], first[1], first[0].roll(1, 0), first[0].roll(1, 1)]
    for other in neighbours:
        assert abs(np.corrcoef(first[0].flatten(), other.flatten())[0, 1]) < 0.03
    assert torch.equal(HashedMasks([6], "cpu").keep((1, 9, 64), (), 0.7)[0], first[1, :9])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("head", POOLINGS)
def test_a_real_card_passes_its_check(head, recipe):
    assert estimator.why_stacks_fail(trial_of(head, **RECIPES[recipe]), 3, 200, "cuda") is None
