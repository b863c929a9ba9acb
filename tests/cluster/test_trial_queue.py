import random

import pytest

from depool_ray.cluster.sizing import Request
from depool_ray.cluster.trial_queue import Ending, TrialQueue
from depool_ray.plan.work import WorkSummary
from depool_ray.store.records import Status, TrialResult
from depool_ray.store.runs import RunFolder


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
