import random
from collections import Counter
from dataclasses import replace

import pytest

from depool_ray.cluster.sizing import Request
from depool_ray.cluster.trial_queue import Ending, TrialQueue
from depool_ray.plan.work import WorkSummary
from depool_ray.store.records import Status, TrialResult
from depool_ray.store.runs import RunFolder
from tests.tiny import SPEECH_HEADS


def queue_for(study, workers, **options):
    work = study.work()
    requests = {trial.key: Request(1, workers=workers) for trial in work.trials}
    return TrialQueue(work, requests, RunFolder.at(study.out), WorkSummary(), **options)


def test_small_trials_travel_in_large_groups_that_keep_every_worker_busy(study):
    study.set(heads=["linear"], folds=5, permutations=19)
    sizes = [len(group) for group in queue_for(study, 2).next_wave(lambda inputs: True)]
    assert sizes == [50, 50]
    assert queue_for(study, 2).next_wave(lambda inputs: False) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_crash_in_a_group_is_traced_to_its_one_trial(study, seed):
    queue = queue_for(study.set(heads=["mean", "netvlad"], seeds=list(range(8)), folds=4), 2)
    keys = list(queue.waiting)
    deadly = random.Random(seed).sample(keys, 2)
    ran = []
    while wave := queue.next_wave(lambda inputs: True):
        for group in wave:
            assert len({trial.head.name for trial in group}) == 1
            for trial in group:
                if trial.key in deadly:
                    break  # what the worker has stored so far stays unreported
                ran.append(trial.key)
                queue.run.save(trial.key, TrialResult())
            else:
                for trial in group:
                    queue.ended(trial.key, Ending.DONE)
        queue.recover(wave)
    results = queue.run.results(keys)
    assert {key for key in keys if results[key].status is Status.FAILED} == set(deadly)
    assert sorted(ran) == sorted(set(keys) - set(deadly))
    assert (queue.summary.trained, queue.summary.failed_trials) == (len(ran), set(deadly))


def test_on_gpus_stacks_stay_whole_and_few_nodes_fetch_each_feature_set(study):
    work = study.set(heads=SPEECH_HEADS, seeds=list(range(5)), folds=5).work()
    gigabytes = [18.1, 7.4, 7.4, 7.4, 7.4, 2.9, 3.2, 1.3, 1.3, 1.3, 1.3, 0.5]
    trials, axes = [], {}
    for number, size in enumerate(gigabytes):
        inputs = replace(work.trials[0].inputs, texts=(str(number),), size=int(size * 1e9))
        for trial in work.trials:
            trials.append(replace(trial, inputs=inputs))
            axes[trials[-1].key] = work.axes[trial.key]
    requests = dict.fromkeys(axes, Request(1, gpus=1, workers=8))
    work = replace(work, trials=trials, axes=axes)
    queue = TrialQueue(work, requests, RunFolder.at(study.out), WorkSummary())

    groups = queue.next_wave(lambda inputs: True)
    assert sorted(trial.key for group in groups for trial in group) == sorted(axes)
    assert len(axes) == 1800
    for group in groups:
        assert len({trial.inputs.key for trial in group}) == 1
        assert set(Counter(trial.head.name for trial in group).values()) == {25}
    assert sum(group[0].inputs.size for group in groups) < 2 * sum(gigabytes) * 1e9
    assert len(groups) >= 8

    one_set = queue.next_wave(lambda inputs: inputs.key == trials[0].inputs.key)
    assert [len(group) for group in one_set] == [25] * 6
