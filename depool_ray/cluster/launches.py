"""Telling the user why the autoscaler could not start a node.

The reason is read from the autoscaler's log on the head. In the status that Ray's newer autoscaler
publishes, a failed launch has lost the cloud's words.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
    on_head = ray.remote(num_cpus=0, resources={HEAD_RESOURCE: 0.001})(read_log)
    position = None
    shown = set()
    while not closed.wait(POLL_SECONDS):
        with suppress(ray.exceptions.RayError):
            question = on_head.remote(position)
            while not ray.wait([question], timeout=1)[0]:
                if closed.is_set():
                    ray.cancel(question)
                    return
            log, failures, position = ray.get(question)
            for node_type, reason in failures:
                # AWS puts ids of its own after the first sentence, which differ each time.
                gist = node_type, reason.partition(". ")[0]
                if gist not in shown:
                    shown.add(gist)
                    warn(
                        f"the autoscaler could not start a node of type '{node_type}', and keeps "
                        f"trying: {reason or f'see {log} on the head'}"
                    )


def read_log(position: int | None) -> tuple[Path, list[tuple[str, str]], int]:
    """On the head: return the log's path, its failures after `position`, and where it now ends.

    The first call finds none, since they may be an earlier job's. Those that last will recur.
    """
    context = ray.get_runtime_context()
    log = Path(context.get_temp_dir(), context.get_session_name(), "logs", "monitor.log")
    if not log.exists():
        return log, [], 0
    size = log.stat().st_size
    if position is None:
        return log, [], size
    with log.open("rb") as file:
        file.seek(position if position <= size else 0)  # a full log is replaced by a new one
        return log, failures_in(file.read().decode(errors="replace")), file.tell()


def failures_in(log: str) -> list[tuple[str, str]]:
    """Return the node type and the reason, if one is given, of each failure in this text."""
    failures = []
    for line in log.splitlines():
        for pattern in FAILURES:
            found = pattern.search(line)
            if found:
                failures.append((found["type"], (found["reason"] or "")[:LONGEST_REASON]))
    return failures
