"""Sizing every worker before the job starts, so that an impossible request stops it at once."""

import time
from dataclasses import dataclass, replace

import ray

from depool_ray.cluster.monitor import never_came, patience
from depool_ray.cluster.node_types import cluster_capacity
from depool_ray.cluster.sizing import Capacity, Growth, NoSuchNode, Request
from depool_ray.grid.schema import Resources
from depool_ray.plan.work import MissingWork
from depool_ray.screen import count, say, warn

# Nodes that a batch script starts together with the command take a while to join.
JOINING_SECONDS = 30


@dataclass(frozen=True)
class Requests:
    """What each piece of a job asks of the cluster."""

    capacity: Capacity
    extractions: dict[str, Request]
    trials: dict[str, Request]
    """By key, as are `extractions`."""

    def can_overlap(self) -> bool:
        """Whether trials can run while features are still being extracted."""
        for extraction in self.extractions.values():
            for trial in set(self.trials.values()):
                if not self.capacity.has_room_for_both(extraction, trial):
                    return False
        return True


def size_workers(work: MissingWork, resources: Resources) -> Requests:
    """Size the job's workers and print their sizes. Raises BadInput if no node can hold one."""
    deadline = time.monotonic() + min(JOINING_SECONDS, patience())
    while True:
        capacity = cluster_capacity()
        if capacity.growth is Growth.UNKNOWN and not capacity.nodes:
            _start_one_worker()
            continue
        try:
            requests = _size_for(capacity, work, resources)
        except NoSuchNode:
            if capacity.growth is not Growth.BY_HAND or time.monotonic() > deadline:
                raise
            time.sleep(2)
            continue
        _announce(requests, work, resources)
        return requests


def _size_for(capacity: Capacity, work: MissingWork, resources: Resources) -> Requests:
    if not capacity.nodes:
        raise NoSuchNode("no node of the cluster has a CPU for us, and it can start none that has.")
    extractions = {}
    for extraction in work.extractions:
        extractions[extraction.key] = capacity.for_extraction(extraction.encoder, resources.extract)
    trials = {trial.key: capacity.for_trial(trial, resources.trial) for trial in work.trials}
    return Requests(capacity, _with_common_memory(extractions), trials)


def _with_common_memory(requests: dict[str, Request]) -> dict[str, Request]:
    """Give requests that differ only in memory the largest, so that one pool can serve them all."""
    largest: dict[Request, Request] = {}
    for request in sorted(requests.values(), key=lambda request: request.memory):
        largest[replace(request, memory=0)] = request
    return {key: largest[replace(request, memory=0)] for key, request in requests.items()}


def _start_one_worker() -> None:
    """Start one worker to learn its resources, when the autoscaler lists no node types."""
    say("Waiting for a node with 1 CPU.")
    task = ray.remote(num_cpus=1)(lambda: None).remote()
    try:
        ray.get(task, timeout=patience())
    except ray.exceptions.GetTimeoutError:
        raise never_came(Request(1)) from None
    finally:
        ray.cancel(task)


def _announce(requests: Requests, work: MissingWork, resources: Resources) -> None:
    for stage, sizes in (("Extraction", requests.extractions), ("Trials", requests.trials)):
        for request in dict.fromkeys(sizes.values()):
            say(f"{stage}: up to {count(request.workers, 'worker')}, each with {request}.")

    capacity = requests.capacity
    if capacity.growth is not Growth.UNKNOWN or capacity.gpu_nodes:
        return
    unset = []
    if resources.extract.gpus is None and any(e.encoder.is_neural for e in work.extractions):
        unset.append("resources.extract.gpus=1")
    if resources.trial.gpus is None and any(trial.uses_gpu for trial in work.trials):
        unset.append("resources.trial.gpus=1")
    if unset:
        options = " ".join(f"--set {setting}" for setting in unset)
        warn(
            "no GPU will be used: none is up, and the cluster does not show which nodes it can "
            f"start. If it can start GPU nodes, stop and run again with {options}"
        )
