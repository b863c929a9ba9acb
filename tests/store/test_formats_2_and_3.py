"""Runs and stores as releases f2618de and 332699f wrote them. They are never written again.

The page, the figures and the LaTeX tables are left out, and a table's path is made relative.
"""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import soundfile
import yaml

import depool_ray
from tests.store.released_study import (
    MERGED_TABLES,
    controlled_study,
    defaults_study,
    sawtooth,
    severity_study,
    visits_study,
)
from tests.tiny import invoke

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
STUDIES = {
    "2-visits": visits_study,
    "2-severity": severity_study,
    "3-defaults": defaults_study,
    "3-controls": controlled_study,
}
# The verdict's own tables may change with its method. These hold only what the trials scored.
TABLES = ["trials", "predictions", "splits", "summary/collapse"]
REPORTED_TABLES = ["summary/by-head", "summary/by-backbone", "summary/by-model"]


@pytest.fixture(params=STUDIES)
def released(request, tmp_path):
    study = STUDIES[request.param](tmp_path)
    study.kept = Path(__file__).with_name(f"format-{request.param}")
    shutil.copytree(study.kept, tmp_path, dirs_exist_ok=True)
    return with_the_changelogs_lines(study)


def with_the_changelogs_lines(study):
    """The study, with the lines that keep an older grid's results where it has none of its own."""
    lines = yaml.safe_load(CHANGELOG.read_text().split("```yaml")[1].split("```")[0])
    training = lines["training"] | study.keys["training"]
    return study.set(**lines | study.keys | {"training": training})


def assert_same_tables(study, names):
    for name in names:
        before = pd.read_csv(study.kept / f"run/{name}.csv")
        after = pd.read_csv(study.out / f"{name}.csv")
        pd.testing.assert_frame_equal(after[before.columns], before, obj=name)


def test_the_run_opens_whole_and_its_report_keeps_every_table_and_column(released):
    run = depool_ray.open_run(released.out)
    assert set(run.trials.status) == {"done"}
    assert len(run.recording_statistics) == len(run.speakers)
    for table in released.out.glob("*.csv"):
        table.unlink()
    assert invoke("report", released.out).exit_code == 0
    assert_same_tables(released, TABLES + REPORTED_TABLES)
    for table in (released.kept / "run").rglob("*.csv"):
        if table.name in MERGED_TABLES:
            continue
        after = pd.read_csv(released.out / table.relative_to(released.kept / "run"))
        lost = set(pd.read_csv(table).columns) - set(after.columns)
        assert lost <= {"covariates_auc", "covariates_and_model_auc"}, table.name
    assert not list(released.out.glob("summary/*.depool-ray.*"))


def test_grid_extracts_and_trains_nothing(released):
    def computed():
        files = [*released.out.glob("[tm]*s/*"), *released.store.rglob("*.npy")]
        return {path: path.read_bytes() for path in files}

    if released.keys["controls"] == ["other-voice"]:
        # That control hears `acoustic`, whose pitch has a new revision. Nothing else is redone.
        plan, stored = released.plan(), depool_ray.open_run(released.out).trials
        assert {trial.key for trial in plan.model_trials.values()} == set(stored.key)
        assert [one.encoder.name for one in released.work().extractions] == ["acoustic"]
        return
    before = computed()
    assert not released.work()
    result = invoke(*released.arguments(), "--no-report")
    assert "Computed 0 feature" in result.stderr
    assert "and 0 trials" in result.stderr
    assert computed() == before
    assert not (released.out / "earlier").exists()
    assert_same_tables(released, TABLES)
    assert not released.set(heads=["netvlad"]).work().extractions


def test_predict_gives_the_released_numbers_and_notes_another_sample_rate(released, monkeypatch):
    monkeypatch.chdir(released.folder)
    before = pd.read_csv(released.kept / "scores.csv")
    after = pd.read_csv(io.StringIO(invoke("predict", released.out, *before.audio).stdout))
    # Another CPU may round MFCCs differently.
    pd.testing.assert_frame_equal(after[before.columns], before, atol=1e-3)

    soundfile.write("telephone.wav", sawtooth(800), 8000)
    scored = invoke("predict", released.out, "telephone.wav", "--score-unfamiliar").stdout
    assert "8 kHz (training: 16 kHz)" in pd.read_csv(io.StringIO(scored)).note[0]
