"""The clinical readers' miniatures, carried through planning."""

import json

import pytest
import yaml

from depool_ray.scaffold import shipped_grid
from tests import miniatures
from tests.tiny import invoke

BUILDERS = {
    "e-daic": miniatures.build_edaic,
    "daic-woz": miniatures.build_daic_woz,
    "androids": miniatures.build_androids,
    "eatd": miniatures.build_eatd,
}


@pytest.mark.parametrize("name", BUILDERS)
def test_check_counts_each_speakers_clips_and_takes_official_splits(study, name):
    expected = BUILDERS[name](study.folder / name)
    study.set(corpora={name: {"format": name, "path": name}})
    (corpus,) = json.loads(invoke(*study.arguments("check"), "--json").stdout)["corpora"].values()
    assert {s["id"]: (s["label"], s["clips"]) for s in corpus["speakers"]} == expected
    (cohort,) = (
        study.set(corpora={name: {"format": name, "path": name, "splits": "official"}})
        .plan()
        .cohorts
    )
    assert cohort.folds.splitter.name == "official"
    assert set(cohort.folds.roles[0].values()) == {"train", "validation", "test"}


def test_the_second_papers_grid_runs_on_themes_with_no_audio(study, checkpoints):
    miniatures.build_daic_woz(study.folder / "daic")
    for audio in (study.folder / "daic").rglob("*.wav"):
        audio.unlink()
    grid = yaml.safe_load(shipped_grid("bert-ensembles").read_text())
    grid["corpora"]["daic-woz"] |= {
        "path": "daic",
        "themes": ["doing-today", "diagnosed-depression"],
    }
    grid |= {"backbones": [{"name": "bert", "class": checkpoints("bert")}], "seeds": [0, 1]}
    checked = invoke(*study.set(**grid).arguments("check")).stdout
    assert "(the paper: 105, 28.6%)" in checked
    assert "(the paper: 94, 21.3%)" in checked
    results = study.run_serially()
    assert results.trials.status.tolist() == ["done"] * 12
    assert results.splits.groupby("speaker").role.nunique().max() == 1
    assert invoke("report", study.out).exit_code == 0
    assert {"senn-table-3.csv", "text-models.csv"} <= {p.name for p in study.out.glob("summary/*")}
    assert not any(b"tired and low" in p.read_bytes() for p in study.out.rglob("*") if p.is_file())
