"""Cards that fail or are too small. The workers run in this process, with a stand-in for Ray."""

import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from depool_ray.cluster import extractor, tune
from depool_ray.cluster.cards import cards_in
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.trial_queue import TrialQueue
from depool_ray.errors import BadInput
from depool_ray.plan.work import WorkSummary
from depool_ray.training.estimator import RESIDENT_SHARE
from depool_ray.training.stacks.estimator import StackingEstimator
from tests.cluster.harness import Exited
from tests.tiny import SPEECH_HEADS, invoke

CAUSE = "CUDA error: an illegal instruction was encountered"
SHIPPED = Path(__file__).parents[2] / "cluster.yaml"


def fail(*_):
    raise torch.AcceleratorError(CAUSE)


def test_a_cuda_error_in_extraction_is_told_at_once_and_soon_fails_the_model(
    study, context, monkeypatch
):
    monkeypatch.setattr(extractor, "load_extractor", lambda *_: SimpleNamespace(extract=fail))
    monkeypatch.setattr(extractor, "extract_into", fail)
    (extraction,) = study.work().extractions
    attempts_at_exit = []

    def exit_(status):
        # A real exit runs no `finally`, so what those tell the ledger is undone below.
        attempts_at_exit.append(context.ledger.actor.attempts.copy())
        raise Exited

    monkeypatch.setattr(os, "_exit", exit_)
    restarts = 0
    while True:
        try:
            actor = extractor.Extractor(context, Request(1, gpus=1))
            report = actor._run(extraction.spec, list(extraction.sources.values()))
            break
        except Exited:
            restarts += 1
            context.ledger.actor.attempts = attempts_at_exit.pop()
            assert sum(CAUSE in notice for notice in context.ledger.actor.notices) == 1
    assert CAUSE in report.failure
    assert restarts <= 5


@pytest.mark.parametrize(("heads", "most_restarts"), [(["mean"], 5), (SPEECH_HEADS, 12)])
def test_a_cuda_error_in_every_trial_fails_them_all_with_its_cause(
    study, context, heads, most_restarts
):
    work = study.set(heads=heads, seeds=list(range(5)), folds=5).work()
    requests = dict.fromkeys(work.axes, Request(1, gpus=1))
    queue = TrialQueue(work, requests, context.run, WorkSummary())
    restarts = 0
    while wave := queue.next_wave(lambda inputs: True):
        for group in wave:
            try:
                for trial, result, _ in tune.train(context, SimpleNamespace(run=fail), group, []):
                    assert CAUSE in result.cause
                    queue.fail(trial, result.cause)
            except Exited:
                restarts += 1
        queue.recover(wave)
    assert len(queue.summary.failed_trials) == 25 * len(heads)
    assert restarts <= most_restarts


def test_cuda_errors_between_successes_do_not_condemn_a_model(study, context):
    for trial in study.set(folds=5).work().trials:
        with pytest.raises(Exited):
            list(tune.train(context, SimpleNamespace(run=fail), [trial], []))
        healthy = SimpleNamespace(run=lambda trials, features: ["trained"])
        assert list(tune.train(context, healthy, [trial], [])) == ["trained"]


def test_a_card_that_is_too_old_for_torch_stops_the_job_by_name(context, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120"])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))
    assert context.enter(Request(1, gpus=1)) == "cuda"
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    with pytest.raises(BadInput, match=r"7\.5 .* V100 has 7\.0"):
        context.enter(Request(1, gpus=1))


def test_a_worker_says_when_its_trials_must_stream(study, monkeypatch):
    (trial, *_) = study.set(heads=["netvlad"]).work().trials
    features = [[(np.zeros((1, 5, 40), np.float32), {})]]
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (1000, 1000))
    monkeypatch.setattr(StackingEstimator, "_train", lambda self, *_, resident: resident)
    notices = []
    on_gpu = StackingEstimator("cuda", notify=notices.append)
    assert list(on_gpu.fit_many(features, trial.task, [trial])) == [False]
    (notice,) = notices
    assert "netvlad" in notice
    assert "mfcc" in notice


def test_the_shipped_cluster_holds_the_shipped_grids_largest_feature_set():
    (card_bytes,) = cards_in(SHIPPED).values()
    assert RESIDENT_SHARE * card_bytes > 18.1e9  # XLS-R-1B on E-DAIC


@pytest.mark.parametrize(("instance", "warns"), [("g5.4xlarge", True), ("g6e.4xlarge", False)])
def test_check_warns_when_the_cluster_files_card_is_too_small(study, monkeypatch, instance, warns):
    from depool_ray.report import check

    def as_large_as_e_daic(trials, axes, card_needs=check.card_needs):
        inputs = replace(trials[0].inputs, size=18_100_000_000)
        return card_needs([replace(trial, inputs=inputs) for trial in trials], axes)

    monkeypatch.setattr(check, "card_needs", as_large_as_e_daic)
    monkeypatch.chdir(study.folder)
    cluster = SHIPPED.read_text().replace("InstanceType: g6e.4xlarge", f"InstanceType: {instance}")
    Path("cluster.yaml").write_text(cluster)
    study.set(heads=["mean", "netvlad", "linear"], folds=5)
    output = " ".join(invoke(*study.arguments("check")).output.split())
    assert "25.9 GB" in output
    assert (f"{instance} has 23.6 GB, so 5 trials" in output) is warns
