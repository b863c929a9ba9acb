"""recordings.json: what was measured of each corpus's audio, so that a report needs no audio."""

from typing import Any

from pydantic import Field, ValidationError

from depool_ray.problems import Problem
from depool_ray.store.records import StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record


class MeasuredCorpus(StoredRecord):
    """One corpus's recordings in figures. It holds no speaker's voice print."""

    statistics: dict[str, dict[str, float]]
    """By example: the recording channel's noise floor, level, bandwidth and so on."""
    same_voices: list[Problem] = Field(default_factory=list)
    """As the screen found them. A transfer's pair is a tested speaker and a trained one."""
    profile: dict[str, Any] | None = None
    """What the corpus sounds like as a whole, for `predict` to compare new audio with."""


def read_recordings(run: RunFolder) -> dict[str, MeasuredCorpus]:
    """The run's measurements, by the `audio_key` of their corpus. Empty if it has none."""
    try:
        content = read_record(run.location / "recordings.json")
        return {key: MeasuredCorpus.model_validate(corpus) for key, corpus in content.items()}
    except (Damaged, ValidationError):
        return {}


def write_recordings(run: RunFolder, measured: dict[str, MeasuredCorpus]) -> None:
    """Replace the run's measurements."""
    content = {key: corpus.model_dump(mode="json") for key, corpus in measured.items()}
    write_record(run.location / "recordings.json", content)
