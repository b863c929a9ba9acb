"""Which nodes a cluster has, and which its autoscaler can start.

Ray has no call that lists node types. They are read from the autoscaler's configuration file, which
its command line on the head names.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml

from depool_ray.cluster.sizing import Capacity, Growth, Node

HEAD_RESOURCE = "node:__internal_head__"
HEAD_ANSWER_SECONDS = 30
# Ray counts these as "GPU" too: AMD's, Intel's, MetaX's and Apple's. We need CUDA.
OTHER_ACCELERATOR = re.compile(r"accelerator_type:(AMD|Intel|MX|Apple|M\d(-|$))")


def cluster_capacity() -> Capacity:
    """Return the nodes that are up, how the cluster can grow, and by which node types."""
    session = ray.get_runtime_context().get_session_name()
    autoscaler = _find_autoscaler(session)
    if autoscaler is None:
        growth, launchable = _ask_the_head(session)
    else:
        growth, launchable = _read_autoscaler(autoscaler)
        started_by_us = os.getpid() in [parent.pid for parent in autoscaler.parents()[:2]]
        if growth is Growth.BY_HAND and started_by_us and len(alive_nodes()) == 1:
            growth = Growth.NONE
    return Capacity(alive_nodes(), launchable, growth)


def alive_nodes() -> list[Node]:
    """Return the nodes that are up now."""
    return [as_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def as_node(resources: Mapping[str, float]) -> Node:
    """Turn Ray's resources of one node into a Node. Only NVIDIA's cards count as GPUs."""
    gpus = resources.get("GPU", 0)
    if any(OTHER_ACCELERATOR.match(name) for name in resources):
        gpus = 0
    return Node(resources.get("CPU", 0), gpus, resources.get("memory", 0))


def launchable_nodes(config: Mapping[str, Any]) -> list[Node]:
    """Return one node of each worker type that an autoscaler's configuration allows."""
    if config.get("max_workers") == 0:
        return []
    nodes = []
    for name, node_type in config["available_node_types"].items():
        usual_limit = 0 if name == config.get("head_node_type") else 1
        if node_type.get("max_workers", usual_limit) > 0:
            nodes.append(as_node(node_type.get("resources") or {}))
    return nodes


def _find_autoscaler(session: str) -> psutil.Process | None:
    """Return this Ray session's autoscaler, if it runs on this machine."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_autoscaler = any(re.search(r"autoscaler/\w+/monitor\.py$", word) for word in words)
        if is_autoscaler and any(session in word for word in words):
            return process
    return None


def _read_autoscaler(process: psutil.Process) -> tuple[Growth, list[Node]]:
    with suppress(psutil.Error, OSError, yaml.YAMLError, KeyError):
        for word in process.cmdline():
            option, _, value = word.partition("=")
            if option == "--autoscaling-config":
                path = Path(process.cwd(), os.path.expanduser(value))
                return Growth.AUTOSCALED, launchable_nodes(yaml.safe_load(path.read_text()))
        return Growth.BY_HAND, []
    return Growth.UNKNOWN, []


def _read_local_autoscaler(session: str) -> tuple[Growth, list[Node]]:
    autoscaler = _find_autoscaler(session)
    if autoscaler is None:  # KubeRay runs it in another container
        return Growth.UNKNOWN, []
    return _read_autoscaler(autoscaler)


def _ask_the_head(session: str) -> tuple[Growth, list[Node]]:
    on_head = ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001})(_read_local_autoscaler)
    try:
        return ray.get(on_head.remote(session), timeout=HEAD_ANSWER_SECONDS)
    except ray.exceptions.RayError:
        return Growth.UNKNOWN, []
