"""A run's folder: nobody else's files are overwritten, and one command writes there at a time."""

import subprocess
import sys

import pytest

from depool_ray import BadInput
from depool_ray.store import runs
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from tests.tiny import invoke

THEIRS = {
    "predictions.csv": "speaker,guess\np01,1\n",
    "splits.csv": "corpus,fold,speaker,role\nclinic,0,p01,test\n",
    "trials.csv": "",
    "problems.csv": "what went wrong\n",
    "plan.json": '{"format": 1, "steps": ["record", "label"]}',
    "run.json": '{"distance_km": 5}',
    "recordings.json": "[]",
    "report.html": "<h1>My report</h1>",
}
HOLD_THE_LOCK = """
import sys, time
from depool_ray.store.runs import locked
from depool_ray.store.runs import RunFolder
with locked(RunFolder.at(sys.argv[1])):
    print("held", flush=True)
    time.sleep(600)
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", THEIRS)
def test_a_folder_with_someone_elses_file_is_refused_before_a_byte_is_written(study, name):
    study.out.mkdir()
    (study.out / name).write_text(THEIRS[name])
    before = contents(study.folder)
    result = invoke(*study.arguments())
    assert result.exit_code == 2
    assert f"holds {name}," in result.stderr
    assert contents(study.folder) == before


def test_a_file_that_someone_put_into_our_run_is_kept_too(study):
    study.run_serially()
    for name in ("predictions.csv", "splits.csv", "run.json", "report.html"):
        (study.out / name).write_text(THEIRS[name])
        for command in (study.arguments(), ["report", study.out]):
            assert invoke(*command).exit_code == 2
        assert (study.out / name).read_text() == THEIRS[name]
        (study.out / name).unlink()


def test_other_files_in_the_folder_stay_where_they_are_when_the_grid_changes(study):
    theirs = [study.out / name for name in ("notes.txt", "models/mine.pt", "summary/notes.csv")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    for epochs in (1, 2):
        study.set(training={"epochs": epochs}).run_serially()
        assert invoke(*study.arguments(), "--no-report").exit_code == 0
    assert list(study.out.glob("earlier/*/summary/collapse.csv"))
    assert [path.read_text() for path in theirs] == ["mine"] * 3


def test_a_second_grid_is_refused_while_the_first_lives_and_not_once_it_is_killed(study):
    study.run_serially()
    command = [sys.executable, "-c", HOLD_THE_LOCK, study.out]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline() == b"held\n"
            before = contents(study.out)
            result = invoke(*study.arguments(), "--set", "seeds=5")
            assert (result.exit_code, contents(study.out)) == (2, before)
            assert "is running" in result.stderr
        finally:
            first.kill()
    assert invoke(*study.arguments(), "--no-report").exit_code == 0


def test_a_lease_is_refused_while_it_is_renewed_and_taken_over_once_it_is_not(
    tmp_path, monkeypatch
):
    """The lease is what a bucket gets. It needs only reads and writes, so a folder can test it."""
    monkeypatch.setattr(runs, "HEARTBEAT_SECONDS", 0.2)
    monkeypatch.setattr(runs, "SILENT_FOR_SECONDS", 2)
    lock = RunFolder.at(tmp_path).location / runs.LOCK_FILE
    with runs.bucket_lease(lock):
        abandoned = lock.read()
        with pytest.raises(BadInput, match="is running"), runs.bucket_lease(lock):
            pass
    assert lock.stamp() is None
    Location(lock.path).write(abandoned)
    with runs.bucket_lease(lock):
        assert lock.read() != abandoned
