import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import yaml

import depool_ray
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid
from depool_ray.plan.describe import run_info
from depool_ray.plan.stored import write_plan
from depool_ray.publishing.grid import PublicGrid
from depool_ray.publishing.names import PublicNames
from depool_ray.store.records import TrialResult
from tests import tiny

HEAD = """
import torch


class Largest(torch.nn.Module):
    def __init__(self, notes, scale):
        super().__init__()

    def forward(self, z, mask):
        return z.masked_fill(~mask[..., None], -1e9).amax(1)
"""
IDS = [f"Zoq{number}x" for number in range(16)]
PLACES = ["ward-seven", "my_pooling", "by-hand", "own-folds", "notes.txt", "manifest.csv", ".wav"]


def finished(study):
    results = study.run_serially()
    results.folder.write_info(run_info(study.plan(), [{"node": "clinic-host-3"}]))
    return depool_ray.open_run(study.out)


@pytest.fixture(scope="module")
def private(tmp_path_factory, checkpoints):
    """A run whose grid names speakers and places in every way."""
    study = tiny.Study(tmp_path_factory.mktemp("export") / "ward-seven", speakers=16)
    for row, speaker in zip(study.rows, IDS, strict=True):
        row["source"] = f"/mnt/ward-seven/{IDS.index(speaker) // 7 > 0}"
        row |= {"speaker": speaker, "task": "read"}
    study.save_manifest()
    shutil.copytree(checkpoints("wav2vec2"), study.folder / "ward-seven/tuned")
    (study.folder / "my_pooling.py").write_text(HEAD)
    pd.DataFrame({"speaker": IDS, "jitter": range(16)}).to_csv(study.folder / "by-hand.csv")
    roles = ["train", "train", "validation", "validation", "test", "test"] * 3
    pd.DataFrame({"speaker": IDS[:14], "role": roles[:14]}).to_csv(study.folder / "own-folds.csv")
    study.set_corpus(
        speakers=IDS[:14],
        same=[[IDS[13], IDS[15]]],
        distinct=[IDS[:2]],
        keep={"speaker": IDS[:14] + IDS[15:], "task": "read"},
        splits="own-folds.csv",
    )
    own = {"class": "./my_pooling.py:Largest", "args": {"notes": "notes.txt", "scale": 2}}
    study.set(
        backbones=[
            "mfcc",
            "ward-seven/tuned",
            {"name": "voice", "table": "by-hand.csv"},
            {"name": "both", "join": ["voice", "ward-seven/tuned"]},
        ],
        heads=["linear", own],
        training={"epochs": 1},
        precision="auto",
    )
    results = finished(study)
    cause = f"OSError: {study.folder}/audio of {IDS[0]} on clinic-host-3"
    results.folder.save(results.trials["key"].iloc[-1], TrialResult.failure(cause), None)
    (study.out / "summary").mkdir()
    (study.out / "summary/mine.txt").write_text(IDS[0])
    return study, depool_ray.export(study.out, study.folder.parent / "public")


def test_the_folder_holds_no_id_and_no_path(private):
    study, exported = private
    folder = study.folder.parent / "public"
    files = {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}
    assert files.keys() == set(exported.files)
    assert {"report.html", "summary/findings.csv", "grid.yaml", "README.md"} < files.keys()
    for name, file in files.items():
        text = re.sub(r"base64,[^\"]*", "", file.read_text("latin-1")).replace("\\_", "_")
        for secret in (*IDS, *PLACES, str(folder.parent), "clinic-host"):
            assert secret not in text, name
    assert "backbone-1" in files["report.html"].read_text()
    assert "torch" in json.loads(files["versions.json"].read_text())["software"]


def test_the_grid_gives_the_same_trials_once_its_places_are_filled_in(private, tmp_path):
    study, exported = private
    path = study.folder.parent / "public/grid.yaml"
    with pytest.raises(BadInput) as refusal:
        depool_ray.check(path)
    assert len(refusal.value.causes) == len(exported.withheld) == 10

    grid, original = yaml.safe_load(path.read_text()), study.keys["corpora"]["clinic"]
    corpus = grid["corpora"]["clinic"]
    assert (grid["precision"], corpus["keep"]["task"]) == ("fp32", ["read"])
    corpus |= {key: original[key] for key, value in corpus.items() if value == "???"}
    corpus["keep"]["speaker"] = original["keep"]["speaker"]
    grid["backbones"][1]["class"] = "ward-seven/tuned"
    grid["backbones"][2]["table"] = "by-hand.csv"
    grid["heads"][1]["class"] = "my_pooling.py:Largest"
    grid["heads"][1]["args"]["notes"] = "notes.txt"
    reader = tiny.Study(tmp_path / "elsewhere", speakers=1)
    shutil.copytree(study.folder, reader.folder, dirs_exist_ok=True)
    reader.keys = {}
    keys = [trial.key for trial in reader.set(**grid).plan().trials.values()]
    assert keys == list(depool_ray.open_run(study.out).trials["key"])


def test_hub_models_are_pinned_and_a_range_is_kept(study):
    for number, row in enumerate(study.rows):
        row["age"] = 20 + number
    study.save_manifest()
    results = finished(study.set_corpus(keep={"age": ">= 18"}).set(heads=["linear"]))
    plan = results.stored_plan.model_dump(mode="json")
    plan["backbones"]["mfcc"]["encoders"][0] |= {"location": "owner/model", "revision": "c0ffee"}
    write_plan(results.folder, results.stored_plan.model_validate(plan))
    results = depool_ray.open_run(study.out)
    content = PublicGrid(results, PublicNames(results.stored_plan)).content
    assert content["backbones"] == [{"name": "mfcc", "class": "mfcc@c0ffee"}]
    assert content["corpora"]["clinic"]["keep"] == {"age": [">= 18"]}


def test_what_a_killed_export_left_is_cleared_and_a_users_partial_file_stays(private, tmp_path):
    study, _ = private
    code = (
        "import os, pathlib, sys, depool_ray, depool_ray.publishing.folder as folder;"
        "folder.make_report = lambda _: ('page', {'last.csv': b''});"
        "replace = pathlib.Path.replace;"
        "pathlib.Path.replace = lambda a, b: os._exit(9) if 'last' in b else replace(a, b);"
        "depool_ray.export(*sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", code, study.out, tmp_path]).returncode == 9
    assert list(tmp_path.glob("summary/*.partial"))
    (tmp_path / "draft.partial").write_text("mine")
    with mock.patch("depool_ray.publishing.folder.make_report", return_value=("page", {})):
        depool_ray.export(study.out, tmp_path)
    assert [file.name for file in tmp_path.rglob("*.partial")] == ["draft.partial"]


def test_only_an_earlier_exports_files_are_replaced(private, tmp_path, monkeypatch):
    study, _ = private
    folder = shutil.copytree(study.folder.parent / "public", tmp_path / "public")
    (folder / "summary/mine.csv").write_text("mine")
    monkeypatch.setattr("depool_ray.publishing.folder.make_report", lambda _: ("page", {}))
    assert tiny.invoke("export", study.out, folder).exit_code == 0
    assert [file.name for file in (folder / "summary").iterdir()] == ["mine.csv"]

    (folder / "README.md").write_text("edited")
    for taken in (folder, study.folder, study.out):
        before = {file: file.read_bytes() for file in taken.iterdir() if file.is_file()}
        with pytest.raises(BadInput):
            depool_ray.export(study.out, taken)
        assert before == {file: file.read_bytes() for file in taken.iterdir() if file.is_file()}


@pytest.mark.parametrize("release", ["format-1", "format-2-visits"])
def test_a_released_runs_grid_can_be_published(release):
    results = depool_ray.open_run(Path(__file__).parent / "store" / release / "run")
    grid = PublicGrid(results, PublicNames(results.stored_plan))
    published = Grid.model_validate(yaml.safe_load(grid.text()))
    assert published.head_specs == grid.grid.head_specs
    assert {getattr(one, "path", "???") for one in published.corpora.values()} == {"???"}
