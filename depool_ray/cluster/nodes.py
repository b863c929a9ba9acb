"""Which nodes a cluster has or can start, and sizing every worker for them before the job starts.

An impossible request then stops the job at once. Ray has no call that lists node types, so they are
read from the autoscaler's configuration file, which its command line on the head names.
"""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import yaml

from depool_ray.cluster.cards import why_card_is_unusable
from depool_ray.cluster.launches import HEAD_RESOURCE
from depool_ray.cluster.private_head import PRIVATE_RESOURCE
from depool_ray.cluster.sizing import Capacity, Growth, Node, NoSuchNode, Request, memory_for
from depool_ray.grid.schema import Resources
from depool_ray.plan.work import MissingWork
from depool_ray.screen import count, say, warn

# Nodes that a batch script starts together with the command take a while to join.
JOINING_SECONDS = 30
HEAD_ANSWER_SECONDS = 30
MOST_NODES_OF_A_TYPE = 256
# Ray counts these as "GPU" too: AMD's, Intel's, MetaX's and Apple's. We need CUDA.
OTHER_ACCELERATOR = re.compile(r"accelerator_type:(AMD|Intel|MX|Apple|M\d(-|$))")


class Autoscaler(NamedTuple):
    """How a cluster grows, in the terms of `Capacity`."""

    growth: Growth
    launchable: tuple[Node, ...] = ()
    most_launched: int | None = None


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
        if capacity.private and capacity.gpu_nodes:
            capacity = replace(capacity, gpus_work=_own_gpus_work())
        try:
            requests = _size_for(capacity, work, resources)
        except NoSuchNode:
            if capacity.growth is not Growth.BY_HAND or time.monotonic() > deadline:
                raise
            time.sleep(2)
            continue
        _announce(requests, work, resources)
        return requests


@cache
def _own_gpus_work() -> bool:
    """Whether torch can use this machine's GPUs. If not, workers must be sized for its CPUs."""
    cause = why_card_is_unusable()
    if cause:
        warn(f"only CPUs will be used, since {cause}.")
    return cause is None


def _size_for(capacity: Capacity, work: MissingWork, resources: Resources) -> Requests:
    if not capacity.nodes:
        raise NoSuchNode("no node of the cluster has a CPU for us, and it can start none that has.")
    extractions = {}
    for_all = memory_for(one.encoder for one in work.extractions if one.encoder.reads == "audio")
    for extraction in work.extractions:
        request = capacity.for_extraction(extraction.encoder, resources.extract)
        # Where it costs no worker, each holds all the models that hear audio, to decode it once.
        if capacity.private and not request.gpus and not resources.extract.memory_gb:
            larger = replace(request, memory=max(request.memory, for_all))
            request = larger if capacity.room_for(larger) >= request.workers else request
        extractions[extraction.key] = request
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
    answer = ray.remote(num_cpus=1)(lambda: None).remote()
    try:
        ray.get(answer, timeout=patience())
    except ray.exceptions.GetTimeoutError:
        ray.cancel(answer)
        raise never_came(Request(1)) from None
    except KeyboardInterrupt:
        ray.cancel(answer)
        raise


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


def patience() -> float:
    """Return the seconds to wait for a node that no autoscaler is known to start."""
    return float(os.getenv("DEPOOL_RAY_PATIENCE", "600"))


def never_came(request: Request) -> NoSuchNode:
    """Return the error for a node that was awaited in vain."""
    return NoSuchNode(
        f"no node with {request} has joined the cluster in {patience():g} s. Add one, lower the "
        "grid's `resources`, or set DEPOOL_RAY_PATIENCE to wait longer."
    )


def cluster_capacity() -> Capacity:
    """Return the nodes that are up, how the cluster can grow, and by which node types."""
    if any(PRIVATE_RESOURCE in node["Resources"] for node in ray.nodes()):
        return Capacity(alive_nodes(), [], Growth.NONE)
    session = ray.get_runtime_context().get_session_name()
    autoscaler = _find_autoscaler(session)
    if autoscaler is None:
        growth, launchable, most_launched = _ask_the_head(session)
    else:
        growth, launchable, most_launched = _read_autoscaler(autoscaler)
        started_by_us = os.getpid() in [parent.pid for parent in autoscaler.parents()[:2]]
        if growth is Growth.BY_HAND and started_by_us and len(alive_nodes()) == 1:
            growth = Growth.NONE
    return Capacity(alive_nodes(), list(launchable), growth, most_launched)


def alive_nodes() -> list[Node]:
    """Return the nodes that are up now, the head first."""
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    alive.sort(key=lambda resources: HEAD_RESOURCE not in resources)
    return [as_node(resources) for resources in alive]


def as_node(resources: Mapping[str, float]) -> Node:
    """Turn Ray's resources of one node into a Node. Only NVIDIA's cards count as GPUs."""
    gpus = resources.get("GPU", 0)
    if any(OTHER_ACCELERATOR.match(name) for name in resources):
        gpus = 0
    return Node(resources.get("CPU", 0), gpus, resources.get("memory", 0))


def launchable_nodes(config: Mapping[str, Any]) -> list[Node]:
    """Return as many nodes of each worker type as an autoscaler's configuration allows."""
    most = min(config.get("max_workers", MOST_NODES_OF_A_TYPE), MOST_NODES_OF_A_TYPE)
    nodes = []
    for name, node_type in config["available_node_types"].items():
        usual_limit = 0 if name == config.get("head_node_type") else most
        number = min(node_type.get("max_workers", usual_limit), most)
        nodes += [as_node(node_type.get("resources") or {})] * number
    return nodes


def _find_autoscaler(session: str) -> psutil.Process | None:
    """Return this Ray session's autoscaler, if it runs on this machine."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_autoscaler = any(re.search(r"autoscaler/\w+/monitor\.py$", word) for word in words)
        if is_autoscaler and any(session in word for word in words):
            return process
    return None


def _read_autoscaler(process: psutil.Process) -> Autoscaler:
    with suppress(psutil.Error, OSError, yaml.YAMLError, KeyError):
        for word in process.cmdline():
            option, _, value = word.partition("=")
            if option == "--autoscaling-config":
                path = Path(process.cwd(), os.path.expanduser(value))
                config = yaml.safe_load(path.read_text())
                nodes = tuple(launchable_nodes(config))
                return Autoscaler(Growth.AUTOSCALED, nodes, config.get("max_workers"))
        return Autoscaler(Growth.BY_HAND)
    return Autoscaler(Growth.UNKNOWN)


def _read_local_autoscaler(session: str) -> Autoscaler:
    autoscaler = _find_autoscaler(session)
    if autoscaler is None:  # KubeRay runs it in another container
        return Autoscaler(Growth.UNKNOWN)
    return _read_autoscaler(autoscaler)


def _ask_the_head(session: str) -> Autoscaler:
    on_head = ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001})(_read_local_autoscaler)
    try:
        return ray.get(on_head.remote(session), timeout=HEAD_ANSWER_SECONDS)
    except ray.exceptions.RayError:
        return Autoscaler(Growth.UNKNOWN)
