"""RUN: the plan that was run, and each trial's record and model under the trial's key."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from typing import Any

import xxhash

from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.location import Location, Stamp
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

RUN_FORMAT = 1
Record = dict[str, Any]
OUTPUTS = ("trials.csv", "predictions.csv", "splits.csv", "problems.csv", "report.html")


@dataclass(frozen=True)
class RunFolder:
    location: Location

    @classmethod
    def at(cls, where: str | PathLike[str]) -> "RunFolder":
        location = Location.parse(where)
        location.check_reachable()
        if location.stamp():
            raise BadInput(
                f"{location} is a file. A run is the folder that `grid` writes: runs/<name>, "
                "unless --out named another."
            )
        return cls(location)

    def begin(self, plan: Record) -> bool:
        """Make `plan` the current one, and say whether it is new here.

        Another plan's outputs move to earlier/. Its trials stay where they are, under their keys.
        """
        plan = {"format": RUN_FORMAT, **plan}
        previous = None
        with suppress(Damaged):
            previous = key_of(self._checked(read_record(self.location / "plan.json")))
        if previous == key_of(plan):
            return False
        if previous and (self.location / "trials.csv").stamp():
            self._archive(self.location / f"earlier/{previous[:12]}")
        write_record(self.location / "plan.json", plan)
        return True

    def describe(self, about: Record) -> None:
        about = {"format_version": RUN_FORMAT, **about}
        (self.location / "run.json").write(json.dumps(about, indent=2).encode())

    def about(self) -> Record:
        """run.json, or nothing if it is missing or damaged: `grid` then writes it again."""
        try:
            return json.loads((self.location / "run.json").read())
        except (FileNotFoundError, ValueError):
            return {}

    def plan(self) -> Record:
        location = self.location / "plan.json"
        if not location.stamp():
            raise BadInput(f"{self.location} holds no run. Name the folder that `grid` wrote.")
        try:
            return self._checked(read_record(location))
        except Damaged as error:
            fix = "Run the same grid again: it keeps the finished trials."
            raise BadInput(f"{location} is damaged. {fix}") from error

    def save(self, key: str, record: Record, model: bytes | None = None) -> None:
        """The record goes last: a trial is done only once everything it made is stored."""
        if model is not None:
            self.model_file(key).write(model)
            seal = {
                "digest": xxhash.xxh3_128_hexdigest(model),
                "stamp": self.model_file(key).stamp(),
            }
            record = {**record, "model": seal}
        write_record(self.location / f"trials/{key}.json", {**record, "key": key})

    def records(self, keys: Iterable[str]) -> dict[str, Record]:
        """The sound records among `keys`. A damaged record or model counts as missing."""
        present = {location.name for location in (self.location / "trials").files()}
        models = (self.location / "models").files()
        wanted = [key for key in dict.fromkeys(keys) if f"{key}.json" in present]
        with ThreadPoolExecutor(16 if self.location.bucket else 1) as pool:
            found = pool.map(lambda key: self._sound_record(key, models), wanted)
            return {record["key"]: record for record in found if record}

    def done(self, keys: Iterable[str]) -> set[str]:
        return {key for key, record in self.records(keys).items() if record["status"] == "done"}

    def model_file(self, key: str) -> Location:
        return self.location / f"models/{key}.safetensors"

    def model(self, record: Record) -> bytes:
        location = self.model_file(record["key"])
        content = location.read()
        if xxhash.xxh3_128_hexdigest(content) != record["model"]["digest"]:
            raise BadInput(f"{location} is damaged. Delete it and run the grid again.")
        return content

    def _sound_record(self, key: str, models: dict[Location, Stamp]) -> Record | None:
        try:
            record = read_record(self.location / f"trials/{key}.json")
        except Damaged:
            return None
        if seal := record.get("model"):
            stamp = models.get(self.model_file(key))
            if stamp is None:
                return None
            # A bucket's clock is too coarse to show a quick change, but it keeps checksums itself.
            if list(stamp) != seal["stamp"] and file_digest(self.model_file(key)) != seal["digest"]:
                return None
        return record if record["key"] == key else None

    def _checked(self, plan: Record) -> Record:
        if plan["format"] > RUN_FORMAT:
            raise BadInput(
                f"{self.location} has format {plan['format']}, and this release reads up to "
                f"{RUN_FORMAT}. Upgrade depool-ray."
            )
        return plan

    def _archive(self, folder: Location) -> None:
        outputs = [self.location / name for name in (*OUTPUTS, "run.json")]
        for location in (*outputs, *(self.location / "summary").files(recursive=True)):
            if location.stamp():
                (folder / location.relative_to(self.location)).write(location.read())
                location.delete()
        (folder / "plan.json").write((self.location / "plan.json").read())
