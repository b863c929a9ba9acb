"""The driver's watch over a running job: word from workers, missing nodes, and when to stop."""

import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray

from depool_ray.cluster.ledger import Ledger
from depool_ray.cluster.nodes import alive_nodes, never_came, patience
from depool_ray.cluster.process import HeldSignal
from depool_ray.cluster.sizing import Capacity, Growth, Request
from depool_ray.screen import say, warn

SHOWN_NOTICES = 3
CLOSING_SECONDS = 5


class ClusterMonitor:
    """Prints workers' warnings and which node is awaited, and knows when the job must stop."""

    def __init__(self, capacity: Capacity, signal: HeldSignal) -> None:
        self.capacity = capacity
        self.signal = signal
        self.error: BaseException | None = None
        beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        self.ledger: Any = (
            ray.remote(Ledger)
            .options(num_cpus=0, label_selector=beside_driver, max_restarts=-1, max_task_retries=-1)
            .remote()
        )
        self._question: Any = None
        self._wanted: list[Request] = []
        self._unmet_since: dict[Request, float] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    @property
    def stopping(self) -> bool:
        """Whether a signal or an error has ended the job, so that all work should stop."""
        return self.signal.arrived or self.error is not None

    def fail(self, error: BaseException) -> None:
        """End the job with this error, unless another came first. Any thread may call it."""
        self.error = self.error or error

    def kill_trial_workers(self) -> None:
        """End the trial workers now. Tune would wait for the trials that they are running."""
        with suppress(ray.exceptions.RayError):
            for handle in ray.get(self.ledger.take_trial_workers.remote(), timeout=CLOSING_SECONDS):
                with suppress(ValueError):  # Ray has already forgotten this worker
                    ray.kill(pickle.loads(handle))

    def close(self) -> None:
        """Stop watching, and end the ledger."""
        self._closed.set()
        self._thread.join(5)
        # Ray complains on the terminal of any call that is open when the ledger is killed. The
        # ledger answers in order, so once a fresh question is answered, no call is open.
        if self._question is not None:
            self._show_notices(CLOSING_SECONDS)
        self._show_notices(CLOSING_SECONDS)
        ray.kill(self.ledger)

    @contextmanager
    def wanting(self, request: Request) -> Iterator[None]:
        """Say that the block needs a node for this request, so that a wait for one is reported."""
        self._wanted.append(request)
        try:
            yield
        finally:
            self._wanted.remove(request)

    def _watch(self) -> None:
        while not self._closed.wait(1):
            self._show_notices(wait_seconds=0.5)
            if not self.capacity.private:
                with suppress(ray.exceptions.RayError):
                    self._look_for_missing_nodes()

    def _show_notices(self, wait_seconds: float) -> None:
        """Print workers' warnings if the ledger answers in time. Else the question stays open."""
        if self._question is None:
            self._question = self.ledger.take_notices.remote()
        answered, _ = ray.wait([self._question], timeout=wait_seconds)
        if answered:
            self._question = None
            with suppress(ray.exceptions.RayError):
                for notice in ray.get(answered[0])[:SHOWN_NOTICES]:
                    warn(notice)

    def _look_for_missing_nodes(self) -> None:
        nodes = alive_nodes()
        now = time.monotonic()
        unmet_since = {}
        for request in set(self._wanted):
            if any(node.room_for(request) for node in nodes):
                continue
            if request not in self._unmet_since:
                say(f"Waiting for a node with {request}.")
            unmet_since[request] = self._unmet_since.get(request, now)
            # A spot node of a known type may be long in coming. Any other may never come.
            may_come = self.capacity.growth is Growth.AUTOSCALED
            if not may_come and now - unmet_since[request] > patience():
                self.fail(never_came(request))
        self._unmet_since = unmet_since
