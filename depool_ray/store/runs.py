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
from depool_ray.store.place import Place, Stamp
from depool_ray.store.sealed import Damaged, file_digest, read_record, write_record

RUN_FORMAT = 1
Record = dict[str, Any]
OUTPUTS = ("trials.csv", "predictions.csv", "splits.csv", "problems.csv", "report.html")


@dataclass(frozen=True)
class RunFolder:
    place: Place

    @classmethod
    def at(cls, where: str | PathLike[str]) -> "RunFolder":
        place = Place.parse(where)
        place.check_reachable()
        if place.stamp():
            raise BadInput(
                f"{place} is a file. A run is the folder that `grid` writes: runs/<name>, unless "
                "--out named another."
            )
        return cls(place)

    def begin(self, plan: Record) -> bool:
        """Make `plan` the current one, and say whether it is new here.

        Another plan's outputs move to earlier/. Its trials stay where they are, under their keys.
        """
        plan = {"format": RUN_FORMAT, **plan}
        previous = None
        with suppress(Damaged):
            previous = key_of(self._checked(read_record(self.place / "plan.json")))
        if previous == key_of(plan):
            return False
        if previous and (self.place / "trials.csv").stamp():
            self._archive(self.place / f"earlier/{previous[:12]}")
        write_record(self.place / "plan.json", plan)
        return True

    def describe(self, about: Record) -> None:
        about = {"format_version": RUN_FORMAT, **about}
        (self.place / "run.json").write(json.dumps(about, indent=2).encode())

    def about(self) -> Record:
        """run.json, or nothing if it is missing or damaged: `grid` then writes it again."""
        try:
            return json.loads((self.place / "run.json").read())
        except (FileNotFoundError, ValueError):
            return {}

    def plan(self) -> Record:
        place = self.place / "plan.json"
        if not place.stamp():
            raise BadInput(f"{self.place} holds no run. Name the folder that `grid` wrote.")
        try:
            return self._checked(read_record(place))
        except Damaged as error:
            fix = "Run the same grid again: it keeps the finished trials."
            raise BadInput(f"{place} is damaged. {fix}") from error

    def save(self, key: str, record: Record, model: bytes | None = None) -> None:
        """The record goes last: a trial is done only once everything it made is stored."""
        if model is not None:
            self.model_file(key).write(model)
            seal = {
                "digest": xxhash.xxh3_128_hexdigest(model),
                "stamp": self.model_file(key).stamp(),
            }
            record = {**record, "model": seal}
        write_record(self.place / f"trials/{key}.json", {**record, "key": key})

    def records(self, keys: Iterable[str]) -> dict[str, Record]:
        """The sound records among `keys`. A damaged record or model counts as missing."""
        present = {place.name for place in (self.place / "trials").files()}
        models = (self.place / "models").files()
        wanted = [key for key in dict.fromkeys(keys) if f"{key}.json" in present]
        with ThreadPoolExecutor(16 if self.place.bucket else 1) as pool:
            found = pool.map(lambda key: self._sound_record(key, models), wanted)
            return {record["key"]: record for record in found if record}

    def done(self, keys: Iterable[str]) -> set[str]:
        return {key for key, record in self.records(keys).items() if record["status"] == "done"}

    def model_file(self, key: str) -> Place:
        return self.place / f"models/{key}.safetensors"

    def model(self, record: Record) -> bytes:
        place = self.model_file(record["key"])
        content = place.read()
        if xxhash.xxh3_128_hexdigest(content) != record["model"]["digest"]:
            raise BadInput(f"{place} is damaged. Delete it and run the grid again.")
        return content

    def _sound_record(self, key: str, models: dict[Place, Stamp]) -> Record | None:
        try:
            record = read_record(self.place / f"trials/{key}.json")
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
                f"{self.place} has format {plan['format']}, and this release reads up to "
                f"{RUN_FORMAT}. Upgrade depool-ray."
            )
        return plan

    def _archive(self, folder: Place) -> None:
        outputs = [self.place / name for name in (*OUTPUTS, "run.json")]
        for place in (*outputs, *(self.place / "summary").files(recursive=True)):
            if place.stamp():
                (folder / place.relative_to(self.place)).write(place.read())
                place.delete()
        (folder / "plan.json").write((self.place / "plan.json").read())
