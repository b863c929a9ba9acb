"""A run's folder: each trial's result and model under the trial's key, and the lock that lets one
command at a time write there."""

import fcntl
import json
import os
import platform
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike

import psutil
import xxhash
from pydantic import ValidationError

from depool_ray.errors import BadInput, Unavailable
from depool_ray.store.location import Location, Stamp
from depool_ray.store.records import ModelSeal, RunInfo, Status, StoredRecord, TrialResult
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

BUCKET_READERS = 16
LOCK_FILE = ".depool-ray.lock"
HEARTBEAT_SECONDS = 5
# A bucket cannot tell that a process on another machine has died. Its silence does.
SILENT_FOR_SECONDS = 30


@dataclass(frozen=True)
class RunFolder:
    """The folder or bucket prefix that `grid` writes its results to."""

    location: Location

    @classmethod
    def at(cls, where: str | PathLike[str]) -> "RunFolder":
        """The run at this path or URI, which need not exist yet."""
        location = Location.parse(where)
        location.check_reachable()
        if location.stamp():
            raise BadInput(
                f"{location} is a file. A run is the folder that `grid` writes: runs/<name>, "
                "unless --out named another."
            )
        return cls(location)

    def write_info(self, info: RunInfo) -> None:
        """Write run.json."""
        (self.location / "run.json").write(json.dumps(info.model_dump(), indent=2).encode())

    def read_info(self) -> RunInfo | None:
        """Read run.json. None if it is missing or damaged, and then `grid` writes it again."""
        try:
            return RunInfo.model_validate_json((self.location / "run.json").read())
        except (FileNotFoundError, ValidationError):
            return None

    def save(self, key: str, result: TrialResult, model: bytes | None = None) -> None:
        """Store a trial. Its result goes last, so it counts as done only once all is stored."""
        seal = result.model
        if model is not None:
            self.model_file(key).write(model)
            stamp = self.model_file(key).stamp()
            assert stamp is not None
            seal = ModelSeal(
                digest=xxhash.xxh3_128_hexdigest(model), stamp=(stamp.size, stamp.modified_ns)
            )
        result = result.model_copy(update={"key": key, "model": seal})
        write_record(self._result_file(key), result.model_dump(exclude_none=True))

    def results(self, keys: Iterable[str]) -> dict[str, TrialResult]:
        """The stored results of these trials. One whose result or model is damaged is left out."""
        stored = {location.name for location in (self.location / "trials").files()}
        models = (self.location / "models").files()
        wanted = [key for key in dict.fromkeys(keys) if f"{key}.json" in stored]
        with ThreadPoolExecutor(BUCKET_READERS if self.location.bucket else 1) as pool:
            found = pool.map(lambda key: self._intact_result(key, models), wanted)
            return {result.key: result for result in found if result is not None}

    def done(self, keys: Iterable[str]) -> set[str]:
        """Those of `keys` whose trials have finished."""
        return {key for key, result in self.results(keys).items() if result.status is Status.DONE}

    def model_file(self, key: str) -> Location:
        """Where a trial's weights are kept."""
        return self.location / f"models/{key}.safetensors"

    def load_model(self, key: str) -> bytes:
        """A finished trial's weights, checked against the digest in its result."""
        result = self._read_result(key)
        location = self.model_file(key)
        content = location.read()
        seal = result.model if result else None
        if seal is None or xxhash.xxh3_128_hexdigest(content) != seal.digest:
            raise BadInput(f"{location} is damaged. Delete it and run the grid again.")
        return content

    def _result_file(self, key: str) -> Location:
        return self.location / f"trials/{key}.json"

    def _read_result(self, key: str) -> TrialResult | None:
        try:
            result = TrialResult.model_validate(read_record(self._result_file(key)))
        except (Damaged, ValidationError):
            return None
        return result if result.key == key else None

    def _intact_result(self, key: str, models: dict[Location, Stamp]) -> TrialResult | None:
        result = self._read_result(key)
        if result is None or result.model is None:
            return result
        stamp = models.get(self.model_file(key))
        if stamp is None:
            return None
        # A bucket's clock is too coarse to show a quick change, but it keeps checksums itself.
        if (stamp.size, stamp.modified_ns) == result.model.stamp:
            return result
        return result if file_digest(self.model_file(key)) == result.model.digest else None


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
            with suppress(OSError, Unavailable, BadInput):  # the job itself reports these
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
    with suppress(OSError, Unavailable, BadInput):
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
