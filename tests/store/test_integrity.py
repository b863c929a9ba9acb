import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from depool_ray import BadInput, open_run
from depool_ray.store import node_cache
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import DamagedFeatures, NodeCache
from depool_ray.store.records import TrialResult
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import write_record
from tests.tiny import invoke, probabilities

REF = FeatureRef("model", "ab12")
ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def damaged_copies(content):
    for position in range(len(content)):
        yield content[:position]
        yield content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


def test_any_truncation_or_flipped_bit_in_features_is_noticed(tmp_path):
    store = FeatureStore.at(tmp_path)
    store.write(REF, ARRAY, cut=True)
    file = store.file(REF)
    ((array, note),) = NodeCache(store, "sound").open([REF])
    np.testing.assert_array_equal(array, ARRAY)
    np.testing.assert_array_equal(np.load(file.path), ARRAY)
    assert (note["format"], note["cut"]) == (1, True)
    cache = NodeCache(store, "damaged")
    for content in damaged_copies(file.read()):
        file.write(content)
        with pytest.raises(DamagedFeatures):
            cache.open([REF])
        assert not store.stored("model")


def test_any_truncation_or_flipped_bit_in_a_result_makes_it_missing(tmp_path):
    run = RunFolder.at(tmp_path)
    run.save("key", TrialResult.model_validate({"status": "done", "f1": 0.25}), b"weights")
    for file in (run.location / "trials/key.json", run.model_file("key")):
        sound = file.read()
        for content in damaged_copies(sound):
            file.write(content)
            os.utime(file.path, (0, 0))  # the clock may not have ticked since the save
            assert not run.done(["key"])
        file.write(sound)
        assert run.done(["key"]) == {"key"}


def test_a_node_verifies_a_file_once_per_run(tmp_path, monkeypatch):
    store, verified = FeatureStore.at(tmp_path), []
    store.write(REF, ARRAY)
    monkeypatch.setattr(node_cache, "verify_array", verified.append)
    for run in ("first", "first", "second"):
        NodeCache(store, f"{tmp_path.name}-{run}").open([REF])
    assert len(verified) == 2


def test_a_corpus_may_have_more_speakers_than_a_shell_allows_open_files(tmp_path):
    store, limits = FeatureStore.at(tmp_path), resource.getrlimit(resource.RLIMIT_NOFILE)
    refs = [FeatureRef("model", f"{number:04x}") for number in range(300)]
    for ref in refs:
        store.write(ref, ARRAY)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        np.testing.assert_array_equal(NodeCache(store, "run").open(refs)[-1][0], ARRAY)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_reader_never_sees_half_a_write(tmp_path):
    location, versions = Location.parse(tmp_path / "file"), [bytes([n]) * 500_000 for n in range(4)]
    location.write(versions[0])

    def write_then_read(content):
        location.write(content[:1000], content[1000:])
        return location.read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, versions * 25)) <= set(versions)
    assert os.listdir(tmp_path) == ["file"]


def test_a_changed_grid_neither_mixes_with_nor_destroys_earlier_results(study):
    first = probabilities(study.run_serially())
    assert invoke("report", study.out).exit_code == 0
    table = (study.out / "trials.csv").read_text()
    changed = study.set(training={"epochs": 1, "learning_rate": 0.1}).run_serially()
    assert len(changed.trials) == 1
    assert probabilities(changed) != first
    assert not (study.out / "report.html").exists()
    assert [path.read_text() for path in study.out.glob("earlier/*/trials.csv")] == [table]
    assert not study.set(training={"epochs": 3}).work()
    assert probabilities(study.run_serially()) == first


def test_a_run_opens_when_moved_and_a_newer_format_is_refused(study):
    expected = probabilities(study.run_serially())
    moved = shutil.copytree(study.out, study.folder / "moved", copy_function=shutil.copy)
    assert probabilities(open_run(moved)) == expected
    write_record(Location.parse(moved / "plan.json"), {"format": 99})
    with pytest.raises(BadInput, match="Upgrade depool-ray"):
        open_run(moved)


def test_the_store_is_listed_and_pruned(tmp_path):
    store = FeatureStore.at(tmp_path)
    for name in ("old", "new", "named"):
        store.write(FeatureRef(name, "ab"), np.zeros((1, 500, 500), np.float32))
        store.mark_used(name, f"[{name}]")
    for path in tmp_path.glob("v1/features/old/*"):
        os.utime(path, (0, 0))
    listed = invoke("store", "list", "--store", tmp_path).stdout
    assert "[named]" in listed
    assert "3.0 MB in all" in listed
    assert invoke("store", "prune", "--store", tmp_path).exit_code == 2
    assert (
        "Freed 2.0 MB"
        in invoke("store", "prune", "[named]", "--unused-days", 30, "--store", tmp_path).stderr
    )
    assert [model.key for model in store.contents()] == ["new"]
    invoke("store", "prune", "--all", "--store", tmp_path)
    assert not store.contents()
