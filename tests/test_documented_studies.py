"""Every grid in docs/studies.md runs, and gives a verdict."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

from tests.tiny import Study, invoke, voice

PAGE = (Path(__file__).parents[1] / "docs/studies.md").read_text()
RECIPES = {}
for section in PAGE.split("\n## ")[1:]:
    for grid in re.findall(r"```yaml\n(.*?)```", section, re.DOTALL):
        RECIPES[section.split("\n")[0]] = grid


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("studies"), speakers=16)
    folder, table = study.folder, pd.DataFrame(study.rows)
    later = table.assign(audio=table.audio.str.replace(".wav", "-later.wav"))
    for row in later.itertuples():
        soundfile.write(folder / row.audio, voice(100 + row.Index, 3, row.label), 16_000)
    random = np.random.default_rng(0)
    tables = {
        "visits": pd.concat([table.assign(week=0), later.assign(week=8)]),
        "tasks": pd.concat([table.assign(task="reading"), later.assign(task="story")]),
        "scores": table.assign(PHQ8=10 * table.label + table.index // 2).drop(columns="label"),
        "diagnoses": table.assign(diagnosis=np.resize(["HC", "MDD", "BD"], 16)).drop(
            columns="label"
        ),
        "other": later.assign(speaker="other-" + later.speaker),
        "features": table[["speaker"]].assign(jitter=random.random(16), f0=random.random(16)),
    }
    for name, content in tables.items():
        content.to_csv(folder / f"{name}.csv", index=False)
    return study


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_runs_to_one_verdict_per_corpus_condition_and_kind(study, title, tmp_path):
    grid = yaml.safe_load(RECIPES[title])
    if "egemaps" in grid["backbones"]:
        pytest.importorskip("opensmile")
    study.keys, study.out = grid, tmp_path / "run"
    trials = study.set().run_serially().trials
    assert set(trials.status) == {"done"}
    assert invoke(*study.arguments("check")).exit_code == 0
    assert invoke(*study.arguments(), "--no-report").exit_code == 0
    findings = pd.read_csv(study.out / "summary/findings.csv")
    verdicts = findings[findings.finding.isin(["win", "signal", "nothing"])]
    assert len(verdicts) == len(trials.groupby(["corpus", "condition", "kind"]))
