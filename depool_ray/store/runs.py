"""A run's folder: each trial's result and model, stored under the trial's key."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike

import xxhash
from pydantic import ValidationError

from depool_ray.errors import BadInput
from depool_ray.store.location import Location, Stamp
from depool_ray.store.records import ModelSeal, RunInfo, Status, TrialResult
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

BUCKET_READERS = 16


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
