"""What a grid gets when it states nothing but its corpora, backbones and heads."""

import re
import stat
from pathlib import Path

import pytest
import yaml

from depool_ray import pipeline
from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid
from depool_ray.plan.expand import make_plan
from depool_ray.scaffold import shipped_grid
from depool_ray.store.features import FeatureStore
from depool_ray.training.trial import FINE_TUNED_TEXT, Recipe, resolve_recipe
from tests.spoken import interviews, needs_espeak
from tests.tiny import Study, invoke

GRID_PAGE = Path(__file__).parents[1] / "docs/grid.md"


def bare(study, **keys):
    study.keys = {key: study.keys[key] for key in ("corpora", "backbones", "heads")}
    return study.set(**keys)


def mode(folder):
    return stat.S_IMODE(folder.stat().st_mode)


def test_every_speaker_is_tested_on_standardized_features_beside_the_controls(study):
    plan = bare(study).plan()
    assert len(plan.model_trials) == 5
    assert all(trial.recipe.standardize for trial in plan.model_trials.values())
    assert {extraction.encoder.name for extraction in plan.awaited} == {"silence", "voice-prints"}
    assert not bare(study, controls=[]).plan().awaited


def test_each_default_that_the_manual_gives_may_be_typed(study):
    default = load_grid(bare(study).path).grid
    table = GRID_PAGE.read_text().split("## Training options")[0]
    stated = dict(re.findall(r"^\| `(\w+)` \| (`[^`]+`|[\d.]+) \|", table, re.MULTILINE))
    assert {"folds", "controls", "operating_point"} <= stated.keys()
    keys = {key: yaml.safe_load(value.strip("`")) for key, value in stated.items()}
    assert load_grid(bare(study, **keys).path).grid == default
    with pytest.raises(BadInput, match="sensitivity"):
        load_grid(bare(study, operating_point=0.8).path)


@pytest.mark.parametrize(
    ("name", "folds"), [("paper", 1), ("seeds", 1), ("full", 5), ("bert-ensembles", 1)]
)
def test_the_papers_grids_state_the_papers_values(name, folds):
    grid = load_grid(shipped_grid(name)).grid
    kind, published = ("text", FINE_TUNED_TEXT) if "bert" in name else ("speech", Recipe())
    recipe = resolve_recipe(kind, grid.protocol, grid.training, grid.conditions["default"])
    # `bound` does not reach a network on a neural backbone.
    assert vars(recipe) == vars(published) | {"protocol": grid.protocol, "bound": True}
    assert grid.folds == folds
    assert grid.precision == ("auto" if name == "full" else "fp32")


@needs_espeak
def test_a_site_with_no_internet_gets_a_private_report_with_the_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    study = bare(interviews(Study(tmp_path, 12)))
    run = pipeline.run_folder(load_grid(study.path).grid, tmp_path / "runs/new")
    results, summary = pipeline.run_grid(load_grid(study.path), FeatureStore.at(study.store), run)
    assert not summary.failed_models
    assert set(results.controls.control) == {"silence"}
    assert results.stored_plan.corpora["clinic"].screened == 12
    assert (tmp_path / "runs/new/report.html").exists()
    assert mode(tmp_path / "runs/new") == mode(study.store) == 0o700


def test_a_control_that_cannot_be_extracted_is_skipped_with_its_reason(study):
    source, store = load_grid(bare(study, controls=["silence"]).path), FeatureStore.at(study.store)
    plan = make_plan(source, store, online=True, failed_controls={"silence"})
    assert (plan.awaited, plan.trials) == ([], plan.model_trials)
    assert "could not be extracted" in plan.controls["clinic"].skipped["silence"]


def test_new_folders_are_private_and_the_users_own_keep_their_mode(study):
    own = study.folder / "shared"
    own.mkdir()
    own.chmod(0o775)
    assert invoke("check", study.path, "--store", own, "--listen", own).exit_code == 0
    new = [study.folder / "a/store", study.folder / "a/excerpts"]
    assert invoke("check", study.path, "--store", new[0], "--listen", new[1]).exit_code == 0
    assert [mode(folder) for folder in (own, *new)] == [0o775, 0o700, 0o700]


def test_a_ray_that_does_not_start_is_no_bad_input(study, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(study.path))  # a file, where Ray needs a folder
    result = invoke(*study.arguments())
    assert result.exit_code == 1
    assert "Ray did not start" in result.stderr
