"""The driver's view of the cluster: its nodes, and word from workers that is worth showing."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray

from depool_ray.cluster.sizing import Capacity, Node, Request
from depool_ray.screen import say, warn


class Ledger:
    """Outlives workers, so it can count how often a piece of work has killed one."""

    def __init__(self) -> None:
        self.attempts: Counter[str] = Counter()
        self.notices: list[str] = []

    def attempt(self, name: str) -> int:
        self.attempts[name] += 1
        return self.attempts[name]

    def survived(self, name: str) -> None:
        del self.attempts[name]

    def notify(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)

    def take_notices(self) -> list[str]:
        notices, self.notices = self.notices, []
        return notices


class ClusterMonitor:
    def __init__(self) -> None:
        # A Ray that this process started, for us or for our caller, is this one machine for good.
        self.private = ray._private.worker._global_node.is_head()
        beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self.ledger: Any = (
            ray.remote(Ledger)
            .options(num_cpus=0, label_selector=beside_driver, max_restarts=-1, max_task_retries=-1)
            .remote()
        )
        self.wanted: list[Request] = []
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self._report, daemon=True)
        self.thread.start()

    def close(self) -> None:
        self.stopped.set()
        self.thread.join(2)
        ray.kill(self.ledger)

    def capacity(self) -> Capacity:
        """A cluster with no worker that does not say what it can start is asked for one."""
        config = ray._private.state.state.get_cluster_config()
        types = [
            _node(group.resources)
            for group in (config.node_group_configs if config else ())
            if group.max_count
        ]
        if not any(node.cpus for node in (*alive_nodes(), *types)):
            with self.wanting(Request(1)):
                ray.get(ray.remote(num_cpus=1)(lambda: None).remote())
        return Capacity(alive_nodes(), types, self.private)

    @contextmanager
    def wanting(self, request: Request) -> Iterator[None]:
        self.wanted.append(request)
        try:
            yield
        finally:
            self.wanted.remove(request)

    def _report(self) -> None:
        unmet: set[Request] = set()
        while not self.stopped.wait(1):
            with suppress(ray.exceptions.RayError):
                for notice in ray.get(self.ledger.take_notices.remote(), timeout=1)[:3]:
                    warn(notice)
            if not self.private and not self.stopped.is_set():
                nodes, known = alive_nodes(), unmet
                unmet = {r for r in tuple(self.wanted) if not any(n.room_for(r) for n in nodes)}
                for request in unmet - known:
                    say(f"Waiting for a node with {request}.")


def alive_nodes() -> list[Node]:
    return [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _node(resources: Any) -> Node:
    return Node(*(resources.get(name, 0) for name in ("CPU", "GPU", "memory")))
