"""The lock that lets one command at a time write to a run, in a folder or a bucket."""

import fcntl
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from pydantic import ValidationError

from depool_ray.errors import BadInput, StorageUnavailable
from depool_ray.store.location import Location
from depool_ray.store.records import StoredRecord
from depool_ray.store.runs import RunFolder

LOCK_FILE = ".depool-ray.lock"
HEARTBEAT_SECONDS = 5
# A bucket cannot tell that a process on another machine has died. Its silence does.
SILENT_FOR_SECONDS = 30


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    """Hold the run's lock. Raises BadInput while another live command holds it."""
    lock = run.location / LOCK_FILE
    with bucket_lease(lock) if lock.bucket else _file_lock(lock):
        yield


def _in_use(lock: Location) -> BadInput:
    return BadInput(
        f"another depool-ray command is running in {lock.parent}. Wait for it to end, or choose "
        "another --out."
    )


@contextmanager
def _file_lock(lock: Location) -> Iterator[None]:
    """The kernel frees this lock when its process ends, however that happens."""
    os.makedirs(lock.parent.path, exist_ok=True)
    # The file stays: were it deleted, two commands could each lock a different one.
    with open(lock.path, "ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _in_use(lock) from None
        except OSError:
            pass  # some cluster file systems have no locks, and the grid must run there too
        yield


class Lease(StoredRecord):
    """Who holds a run in a bucket. Its holder writes it again every few seconds."""

    token: str
    host: str
    pid: int
    renewed: float


@contextmanager
def bucket_lease(lock: Location) -> Iterator[None]:
    """A bucket has no locks, so the holder keeps rewriting an object to show that it lives."""
    _wait_until_free(lock)
    token = uuid.uuid4().hex
    stopped = threading.Event()

    def renew() -> None:
        lease = Lease(token=token, host=platform.node(), pid=os.getpid(), renewed=time.time())
        lock.write(lease.model_dump_json().encode())

    def keep_renewing() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, StorageUnavailable, BadInput):  # the job itself reports these
                renew()

    renew()
    time.sleep(1)  # of two commands that start together, the one that wrote last goes on
    holder = _read_lease(lock)
    if holder is not None and holder.token != token:
        raise _in_use(lock)
    renewing = threading.Thread(target=keep_renewing, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        stopped.set()
        releasing = threading.Thread(target=_release, args=(lock, renewing), daemon=True)
        releasing.start()
        releasing.join(HEARTBEAT_SECONDS)  # a bucket that is down must not hold up the exit


def _release(lock: Location, renewing: threading.Thread) -> None:
    renewing.join()
    with suppress(OSError, StorageUnavailable, BadInput):
        lock.delete()


def _wait_until_free(lock: Location) -> None:
    """Return once the lease's holder is known to be gone. Raise if it shows that it lives."""
    holder = _read_lease(lock)
    if holder is None or (holder.host == platform.node() and not psutil.pid_exists(holder.pid)):
        return
    # Two machines' clocks may differ, so we watch for a renewal and compare no times.
    for _ in range(SILENT_FOR_SECONDS):
        time.sleep(1)
        now = _read_lease(lock)
        if now is None:
            return
        if now != holder:
            raise _in_use(lock)


def _read_lease(lock: Location) -> Lease | None:
    try:
        return Lease.model_validate_json(lock.read())
    except (FileNotFoundError, ValidationError):
        return None
