"""A run under public names. A model that was named by its path is named so in every table."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from depool_ray.analysis.privacy import PLAIN_PATH
from depool_ray.analysis.results import Results
from depool_ray.backbones.encoder import Encoder
from depool_ray.plan.stored import StoredPlan
from depool_ray.store.records import StoredRecord

Record = TypeVar("Record", bound=StoredRecord)


def is_local(encoder: Encoder) -> bool:
    """Whether the model is a folder, a table or a class in a file of the user's."""
    in_file = encoder.code is not None and encoder.code.module.endswith(".py")
    return in_file or bool(encoder.table) or encoder.location.startswith("/")


def encoders_of(plan: StoredPlan) -> list[Encoder]:
    """Every model that the run loaded, apart from its heads."""
    encoders = [encoder for backbone in plan.backbones.values() for encoder in backbone.encoders]
    for corpus in plan.corpora.values():
        encoders += [
            one for one in (corpus.transcriber, corpus.voice_model) if one and one.location
        ]
    return encoders


class PublicNames:
    """Replaces each name that is a path, by such as `backbone-1`."""

    def __init__(self, plan: StoredPlan) -> None:
        encoders = encoders_of(plan)
        names_by_kind = {
            "backbone": [*plan.backbones, *(encoder.name for encoder in encoders)],
            "head": list(plan.heads),
            "name": [
                plan.name,
                *(corpus.source for corpus in plan.corpora.values()),
                *plan.recipes,
            ],
        }
        taken = {name for names in names_by_kind.values() for name in names}
        # A table's name is its user's choice. Any other local encoder is named as it was typed.
        relative = {one.name for one in encoders if is_local(one) and not one.table}
        relative |= {one.name for one in encoders if one.table.endswith(one.name)}
        relative = {name for name in relative if "/" in name}
        self.of: dict[str, str] = {}
        for kind, names in names_by_kind.items():
            number = 0
            for name in names:
                if name not in self.of and (name in relative or PLAIN_PATH.search(name)):
                    number += 1
                    while f"{kind}-{number}" in taken:
                        number += 1
                    self.of[name] = f"{kind}-{number}"
        longest_first = sorted(self.of, key=len, reverse=True)
        self._private = re.compile("|".join(map(re.escape, longest_first)))

    def results(self, results: Results) -> Results:
        """The same results, with every private name replaced wherever it stands."""
        if not self.of:
            return results
        stored = results.folder.results(results.stored_plan.trial_keys())
        public = Results(results.folder, self._record(results.stored_plan), self._records(stored))
        public.info = self._record(results.info)
        public.measured = self._records(results.measured)
        return public

    def within(self, value: Any) -> Any:
        """A text, or plain values of any depth, with every private name replaced."""
        if isinstance(value, str) and self.of:
            return self._private.sub(lambda found: self.of[found[0]], value)
        if isinstance(value, dict):
            return {self.within(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return value

    def _record(self, record: Record) -> Record:
        return record.model_validate(self.within(record.model_dump()))

    def _records(self, records: Mapping[str, Record]) -> dict[str, Record]:
        return {self.within(key): self._record(record) for key, record in records.items()}
