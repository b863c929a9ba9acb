"""Telling the user why the autoscaler could not start a node.

The reason is read from the autoscaler's log on the head. In the status that Ray's newer autoscaler
publishes, a failed launch has lost the cloud's words.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from depool_ray.screen import warn

HEAD_RESOURCE = "node:__internal_head__"
POLL_SECONDS = 5
LONGEST_REASON = 400
FAILURES = (
    # Autoscaler v2: "... 8 nodes of type gpu: REASON". v1: "... {} node(s) of type gpu. REASON".
    re.compile(r"Failed to launch \S+ node\S* of type (?P<type>\S+?)[:.](?: (?P<reason>.*))?$"),
    # v2, of a node that came up and failed its setup commands.
    re.compile(r"->RAY_INSTALL_FAILED \(.*?type=(?P<type>[^,]+),.*?\): (?P<reason>.*)$"),
)


@contextmanager
def showing_failed_launches() -> Iterator[None]:
    """While the block runs, warn once of each reason for which a node fails to start."""
    closed = threading.Event()
    watcher = threading.Thread(target=_watch, args=(closed,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        closed.set()
        watcher.join(POLL_SECONDS)


def _watch(closed: threading.Event) -> None:
    # An actor, since a head with no CPUs keeps no idle worker, and would start one for each task.
    on_head = ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001}, max_restarts=-1)
    log: Any = on_head(AutoscalerLog).remote()
    shown = set()
    while not closed.wait(POLL_SECONDS):
        with suppress(ray.exceptions.RayError):
            question = log.new_failures.remote()
            while not ray.wait([question], timeout=1)[0]:
                if closed.is_set():
                    return
            for node_type, reason in ray.get(question):
                # AWS puts ids of its own after the first sentence, which differ each time.
                gist = node_type, reason.partition(". ")[0]
                if gist not in shown:
                    shown.add(gist)
                    warn(
                        f"the autoscaler could not start a node of type '{node_type}', and keeps "
                        f"trying: {reason}"
                    )


class AutoscalerLog:
    """The log on the head, from where it ends now. Earlier failures may be an earlier job's."""

    def __init__(self) -> None:
        context = ray.get_runtime_context()
        self.path = Path(context.get_temp_dir(), context.get_session_name(), "logs", "monitor.log")
        self.position = self.path.stat().st_size if self.path.exists() else 0

    def new_failures(self) -> list[tuple[str, str]]:
        """Return the node type and the reason of each failure since the last call."""
        if not self.path.exists():
            return []
        if self.path.stat().st_size < self.position:  # a full log is replaced by a new one
            self.position = 0
        with self.path.open("rb") as file:
            file.seek(self.position)
            failures = failures_in(file.read().decode(errors="replace"))
            self.position = file.tell()
        return [(kind, reason or f"see {self.path} on the head") for kind, reason in failures]


def failures_in(log: str) -> list[tuple[str, str]]:
    """Return the node type and the reason, if one is given, of each failure in this text."""
    failures = []
    for line in log.splitlines():
        for pattern in FAILURES:
            found = pattern.search(line)
            if found:
                failures.append((found["type"], (found["reason"] or "")[:LONGEST_REASON]))
    return failures
