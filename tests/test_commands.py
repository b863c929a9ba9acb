import json
import os
import subprocess
import sys
from importlib import metadata

import pytest

from depool_ray.plan import trials as planning
from depool_ray.plan.work import find_work
from depool_ray.scaffold import shipped_grid
from depool_ray.store.features import FeatureStore
from depool_ray.store.records import TrialResult
from tests.tiny import invoke


def modules_used_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "depool_ray", *map(str, arguments)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in imports.splitlines()}


def test_commands_import_only_what_they_need(study):
    study.run_serially()
    assert not modules_used_by("--help") & {"numpy", "pandas", "pydantic"}
    for command in (
        study.arguments("check"),
        [*study.arguments(), "--no-report"],
        ["report", study.out],
    ):
        used = modules_used_by(*command)
        assert "pandas" in used
        assert not used & {"ray", "torch", "transformers"}
    assert "ray" not in modules_used_by("predict", study.out, study.folder / "audio/0000.wav")


def test_init_writes_a_grid_that_works_once_its_manifest_is_filled(study):
    folder = study.folder / "new study"
    assert invoke("init", folder).exit_code == 0
    check = ["check", folder / "grid.yaml", "--store", study.store, "--out", study.out]
    assert "has no rows yet" in invoke(*check).stderr
    with (folder / "manifest.csv").open("a") as manifest:
        manifest.writelines(
            f"{r['speaker']},{r['label']},../{r['audio']},,,,\n" for r in study.rows
        )
    assert "\n10 trials" in invoke(*check).stdout
    assert invoke("init", folder).exit_code == 2


def test_without_its_corpora_a_shipped_grid_says_where_to_apply(tmp_path):
    assert invoke("init", tmp_path, "--grid", "full").exit_code == 0
    result = invoke("check", tmp_path / "grid.yaml", "--store", tmp_path / "store")
    assert result.exit_code == 2
    assert result.stderr.count("https://") == 2
    for name in ("e-daic", "modma"):
        assert f"{tmp_path}/data/{name} does not exist" in result.stderr
        assert f"--set corpora.{name}.path=" in result.stderr


@pytest.mark.parametrize(
    ("grid", "trials"), [("full", 1800), ("paper", 72), ("seeds", 24), ("collapse", 3240)]
)
def test_the_shipped_grids_have_the_stated_sizes(study, grid, trials):
    corpus = f"{{format: manifest, path: '{study.folder}/manifest.csv'}}"
    corpora = [f"--set=corpora.{name}={corpus}" for name in ("e-daic", "modma")]
    result = invoke(
        "check", shipped_grid(grid), "--store", study.store, "--out", study.out, *corpora
    )
    assert f"\n{trials:,} trials" in result.stdout


def test_status_counts_done_failed_and_missing(study):
    results = study.set(seeds=[0, 1, 2, 3]).run_serially()
    failed, missing, *_ = results.trials.key
    results.folder.save(failed, TrialResult.failure("[bold]ran out of luck"))
    (study.out / f"trials/{missing}.json").unlink()
    result = invoke("status", study.out)
    assert "2 done, 1 failed, 1 missing" in result.stdout
    assert "seed 0, fold 0: [bold]ran out of luck" in result.stderr
    assert "holds no run" in invoke("status", study.folder).stderr


def test_list_and_version():
    assert all(
        name in invoke("list").stdout for name in ("androids", "xls-r-1b", "ens4", "netvlad")
    )
    assert invoke("--version").stdout == f"depool-ray {metadata.version('depool-ray')}\n"


def test_fetched_models_load_offline_and_an_unreachable_one_stops_early(study):
    name = "facebook/wav2vec2-base-960h"
    assert name in invoke("fetch", study.set(backbones=[name, "mfcc"]).path).stdout
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    fetch = [sys.executable, "-m", "depool_ray", "fetch", study.path]
    assert subprocess.run(fetch, env=offline, capture_output=True).returncode == 0
    log = study.finish(study.set(backbones=["nobody/nothing"]).start(env=offline), status=2)
    assert "the model 'nobody/nothing' cannot be fetched" in log
    assert "Traceback" not in log


def test_check_sizes_every_permutation_from_the_first(study, monkeypatch):
    study.set(heads=["linear"], training={}, permutations=4)
    whole = find_work(study.plan(), FeatureStore.at(study.store))
    shuffles, shuffle = [], planning.permuted_folds
    monkeypatch.setattr(planning, "permuted_folds", lambda *a: shuffles.append(a[2]) or shuffle(*a))
    figures = json.loads(invoke(*study.arguments("check"), "--json").stdout)
    assert shuffles == [1]
    assert figures["trials"] + figures["permutation_trials"] == len(whole.trials)
    assert figures["bytes_needed"]["run"] == whole.result_bytes

    study.set(permutations=2).run_serially()
    figures = json.loads(invoke(*study.set(permutations=4).arguments("check"), "--json").stdout)
    assert figures["stored"]["trials"] == 3 * figures["trials"]
    assert figures["permutation_trials"] == 4 * figures["trials"]
