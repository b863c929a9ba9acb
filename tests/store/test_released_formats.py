"""Runs and stores as the first release wrote them. They are never written again."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import soundfile

import depool_ray
from tests.store.released_study import MERGED_TABLES, one_trial_study, reported_study
from tests.tiny import invoke

ONE_TRIAL = Path(__file__).with_name("format-1")
REPORTED = Path(__file__).with_name("format-1-reported")
# The verdict's own tables may change with its method. These hold only what the trials scored.
SAME_NUMBERS = [
    *["trials", "predictions", "splits"],
    *[f"summary/{name}" for name in ("by-head", "by-backbone", "by-model", "collapse")],
    *[f"summary/{name}" for name in ("robustness", "permutations", "optimism-gap", "variance")],
]


@pytest.fixture
def released(tmp_path):
    study = reported_study(tmp_path)
    shutil.copytree(REPORTED, tmp_path, dirs_exist_ok=True)
    return study


def assert_same_tables(run):
    for name in SAME_NUMBERS:
        before = pd.read_csv(REPORTED / f"run/{name}.csv")
        after = pd.read_csv(run / f"{name}.csv")
        pd.testing.assert_frame_equal(after[before.columns], before, obj=name)
    for table in (REPORTED / "run").rglob("*.csv"):
        if table.name in MERGED_TABLES:
            continue
        after = pd.read_csv(run / table.relative_to(REPORTED / "run"))
        assert set(after.columns) >= set(pd.read_csv(table).columns), table.name


def test_a_run_and_a_store_of_format_1_open_whole_and_keep_their_keys(tmp_path):
    study = one_trial_study(tmp_path)
    shutil.copytree(ONE_TRIAL, tmp_path, dirs_exist_ok=True)
    assert not study.work()
    assert not study.set(seeds=[1]).work().extractions
    run = depool_ray.open_run(study.out)
    assert (run.trials.status.tolist(), len(run.history)) == (["done"], 2)
    assert run.plan["backbones"]["mfcc"]["kind"] == "speech"
    assert run.records[run.trials.key[0]]["test"]["speakers"] == ["0002", "0007"]
    assert run.info.grid["heads"] == ["transformer"]
    features = depool_ray.read_features(study.path, "clinic", "mfcc", study.store)
    assert features["0003"].shape == (1, 1, 40)
    stored = run.predictions.iloc[0]
    scored = invoke("predict", study.out, tmp_path / f"audio/{stored.speaker}.wav").stdout
    assert pd.read_csv(io.StringIO(scored)).probability[0] == pytest.approx(
        stored.probability, abs=1e-3
    )


def test_report_gives_the_released_numbers_and_knows_the_old_problems(released):
    for table in released.out.glob("*.csv"):
        table.unlink()
    assert invoke("report", released.out).exit_code == 0
    assert_same_tables(released.out)
    run = depool_ray.open_run(released.out)
    assert run.leaks.speakers.tolist() == [("0021", "0023")]
    flow = run.flow.iloc[0]
    assert (flow["in_table"], flow["no-label"], flow["too-short"]) == (24, 1, 1)
    assert run.recording_statistics.empty


def test_grid_trains_nothing_adds_the_measurements_and_then_reads_no_audio(released, monkeypatch):
    trained = {path: path.read_bytes() for path in released.out.glob("[tm]*s/*")}
    result = invoke(*released.arguments())
    assert "Computed 0 feature" in result.stderr
    assert "and 0 trials" in result.stderr
    assert trained == {path: path.read_bytes() for path in released.out.glob("[tm]*s/*")}
    assert not (released.out / "earlier").exists()
    assert_same_tables(released.out)
    assert len(depool_ray.open_run(released.out).recording_statistics) == 22

    shutil.rmtree(released.store / "v1/measurements")
    monkeypatch.setattr(soundfile, "SoundFile", lambda *_, **__: pytest.fail("audio was read"))
    assert invoke(*released.arguments(), "--no-report").exit_code == 0


def test_predict_gives_the_released_numbers(released, monkeypatch):
    monkeypatch.chdir(released.folder)
    before = pd.read_csv(REPORTED / "scores.csv")
    after = pd.read_csv(io.StringIO(invoke("predict", released.out, *before.audio).stdout))
    # Another CPU may round MFCCs differently.
    pd.testing.assert_frame_equal(after.iloc[:, : before.shape[1]], before, atol=1e-3)
