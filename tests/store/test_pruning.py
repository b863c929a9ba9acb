"""Pruning a store, or making room in a node's cache, deletes only files that we wrote."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from depool_ray.audio.measure import Measurement, save_measurement
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import NodeCache
from depool_ray.store.sealed import write_array
from tests.tiny import invoke

MODEL, SOURCE, OTHER = "a" * 32, "b" * 32, "c" * 32
ARRAY = np.zeros((1, 2, 3), np.float32)
MODES = [["--all"], ["--unused-days", 0], ["mine"]]
USERS_FILES = [
    "notes.txt",
    "v1/interview.wav",
    "v1/download.partial",
    "v1/features/notes.txt",
    "v1/features/mine/about.json",
    "v1/features/mine/0001.npy",
    f"v1/features/{MODEL}/notes.txt",
    f"v1/features/{MODEL}/{OTHER}.npy",
    f"v1/features/{MODEL}/{SOURCE}.npy.partial",
    f"v1/recordings/{MODEL}/0001.wav",
    f"v1/facts/{OTHER}.json",
    f"v1/measurements/1/{OTHER}.json",
    f"v1/undecodable/{OTHER}",
    f"v1/synthetic/{OTHER}/synthetic-0000-0.wav",
    os.fsdecode(b"v1/features/caf\xe9.npy"),
]


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def store_with_features(folder):
    store = FeatureStore.at(folder)
    store.write(FeatureRef(MODEL, SOURCE), ARRAY)
    store.mark_used(MODEL, "mine")
    return store


@pytest.mark.parametrize("mode", MODES)
def test_a_users_files_survive_even_under_names_like_ours(tmp_path, mode):
    ours = Path(store_with_features(tmp_path).file(FeatureRef(MODEL, SOURCE)).path)
    theirs = {Path(shutil.copy(ours, ours.with_name("kept-for-the-paper.npy")))}
    for name in USERS_FILES:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.save(file, ARRAY) if name.endswith(".npy") else file.write(b'{"name": "mine"}')
        os.utime(path, (0, 0))
        theirs.add(path)
    assert invoke("store", "list", "--store", tmp_path).exit_code == 0
    assert invoke("store", "prune", *mode, "--store", tmp_path).exit_code == 0
    assert files_under(tmp_path) == theirs


@pytest.mark.parametrize("linked", ["v1", "v1/features", f"v1/features/{MODEL}"])
def test_no_link_is_followed_out_of_the_store(tmp_path, linked):
    store_with_features(tmp_path / "colleague")
    before = files_under(tmp_path / "colleague")
    link = tmp_path / "store" / linked
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "colleague" / linked)
    for mode in MODES:
        invoke("store", "prune", *mode, "--store", tmp_path / "store")
    assert files_under(tmp_path / "colleague") == before
    assert link.is_symlink()


def test_every_kind_of_file_that_we_write_is_pruned(study):
    corpus = {"format": "synthetic", "speakers": 10, "seconds": 4}
    study.set(corpora={"generated": corpus}).plan()
    store = store_with_features(study.store)
    store.mark_undecodable(SOURCE, "it is damaged")
    save_measurement(store, SOURCE, Measurement({"level": -20.0}))
    Path(f"{store.file(FeatureRef(MODEL, OTHER))}.{OTHER}.partial").write_bytes(b"\x93NU")
    folders = {path.name for path in (study.store / "v1").iterdir()}
    assert folders == {"features", "facts", "undecodable", "measurements", "synthetic"}
    size = sum(path.stat().st_size for path in files_under(study.store))
    assert store.prune([], everything=True) == size
    assert not files_under(study.store)


def test_a_store_of_the_first_release_is_pruned(tmp_path):
    shutil.copytree(Path(__file__).with_name("format-1") / "store", tmp_path / "store")
    assert [model.speakers for model in FeatureStore.at(tmp_path / "store").contents()] == [10]
    invoke("store", "prune", "--all", "--store", tmp_path / "store")
    assert not files_under(tmp_path)


def test_a_write_in_progress_is_left_and_an_abandoned_one_goes(tmp_path):
    store = store_with_features(tmp_path)
    target = store.file(FeatureRef(MODEL, OTHER))
    running, abandoned = Path(f"{target}.{MODEL}.partial"), Path(f"{target}.{OTHER}.partial")
    running.touch()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    store.prune([], unused_days=30)
    assert (running.exists(), abandoned.exists()) == (True, False)


def test_a_nodes_cache_makes_room_without_a_users_files(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPOOL_RAY_CACHE", str(tmp_path / "scratch"))
    monkeypatch.setenv("DEPOOL_RAY_CACHE_GB", "0")
    theirs = [tmp_path / "scratch/study/features/p-1.npy", tmp_path / "scratch/study/verified/a/b"]
    for path in theirs:
        path.parent.mkdir(parents=True)
        path.write_bytes(b"a user's work")
        os.utime(path.parent, (0, 0))
    copy = tmp_path / f"scratch/earlier-node/features/{MODEL}-{SOURCE}.npy"
    write_array(Location.parse(copy), ARRAY, {"model": MODEL, "source": SOURCE})
    NodeCache(FeatureStore.at(tmp_path / "store"), "run")._make_room(1)
    assert files_under(tmp_path / "scratch") == set(theirs)
