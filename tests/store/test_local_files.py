"""Files as users really have them: links, odd names, read-only disks, and changes under way."""

import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
import soundfile

from depool_ray.errors import BadInput
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import NodeCache

LATIN_1_NAME = os.fsdecode(b"Jos\xe9.wav")
REF = FeatureRef("a" * 32, "b" * 32)


@dataclass(frozen=True)
class Content:
    text: str
    passing: bool = False


def examine(location):
    return Content(location.read().decode())


def test_any_path_names_the_file_that_the_system_would_open(tmp_path):
    for folder in ("a/b", "c/a/b"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "c/a")
    (tmp_path / "a/link").symlink_to("../link/b")
    generator, tried = random.Random(0), 0
    for _ in range(2000):
        typed = "/".join(generator.choices(["a", "b", "c", "link", "..", "."], k=4))
        if os.path.exists(f"{tmp_path}/{typed}"):
            tried += 1
            relative = Location.parse(typed, Location.parse(tmp_path))
            assert relative == Location.parse(f"{tmp_path}/{typed}")
            assert os.path.samefile(relative.path, f"{tmp_path}/{typed}"), typed
    assert tried > 100


def test_a_name_that_is_not_utf8_is_listed_read_and_decoded(tmp_path):
    path = tmp_path / os.fsdecode(b"donn\xe9es") / LATIN_1_NAME
    path.parent.mkdir()
    soundfile.write(os.fsencode(path), np.zeros(160), 16_000)
    (location,) = Location.parse(tmp_path).files(recursive=True)
    assert location.parent.children() == [location] == [Location.parse(path)]
    assert location.read() == path.read_bytes()
    assert soundfile.info(location.for_decoder()).frames == 160


def test_a_listing_survives_links_that_loop_or_dangle(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/file").touch()
    for name, target in {"a/up": "..", "self": "self", "gone": "nowhere"}.items():
        (tmp_path / name).symlink_to(target)
    assert list(Location.parse(tmp_path).files(recursive=True)) == [Location(f"{tmp_path}/a/file")]


def test_a_listing_does_not_enter_the_folders_that_it_skips(tmp_path):
    for name in ("a/kept", "a/env/deep/file", "env/file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    asked = []
    files = Location.parse(tmp_path).files(True, lambda f: asked.append(f.name) or f.name == "env")
    assert ([file.name for file in files], asked) == (["kept"], ["a", "env", "env"])


def test_files_of_equal_size_and_time_that_swap_names_are_noticed(study):
    first, second = study.folder / "audio/0000.wav", study.folder / "audio/0003.wav"
    assert first.stat().st_size == second.stat().st_size
    for path in (first, second):
        os.utime(path, (1e9, 1e9))

    def keys():
        (extraction,) = study.plan().extractions.values()
        return [ref.source for ref in extraction.sources]

    before = keys()
    spare = first.rename(study.folder / "spare")
    second.rename(first)
    spare.rename(second)
    before[0], before[3] = before[3], before[0]
    assert keys() == before


def test_a_file_is_examined_again_only_when_it_changes_even_with_its_time_put_back(tmp_path):
    store, path, examined = FeatureStore.at(tmp_path / "store"), tmp_path / "file", []

    def counted(location):
        examined.append(examine(location))
        return examined[-1]

    for text in ("one", "two"):
        path.write_text(text)
        os.utime(path, (1e9, 1e9))
        files = [Location(str(path)), Location(f"{tmp_path}/missing")]
        for _ in range(2):
            assert store.remembered(files, counted, Content) == {files[0]: Content(text)}
    assert examined == [Content("one"), Content("two")]


def test_a_file_that_changes_while_it_is_examined_is_examined_again_or_refused(tmp_path):
    store, file = FeatureStore.at(tmp_path / "store"), Location.parse(tmp_path / "file")
    file.write(b"")
    writes = [b"whole"]

    def interrupted(location):
        content = examine(location)
        if writes:
            location.write(writes.pop())
        return content

    assert store.remembered([file], interrupted, Content) == {file: Content("whole")}
    file.write(b"")
    writes += [b"more"] * 9
    with pytest.raises(BadInput, match="keeps changing"):
        store.remembered([file], interrupted, Content)


def test_a_read_only_store_and_cache_serve_the_features_they_have(
    study, make_read_only, monkeypatch
):
    study.run_serially()
    expected = study.features(next(iter(study.plan().trials.values())))
    (study.folder / "home").mkdir()
    monkeypatch.setenv("DEPOOL_RAY_CACHE", str(study.folder / "home/cache"))
    os.utime(study.folder / "audio/0000.wav")  # so that there is something to remember
    make_read_only(study.store)
    make_read_only(study.folder / "home")
    work = study.set(seeds=[1]).work()
    assert not work.extractions
    FeatureStore.at(study.store).mark_used(REF.model, "mfcc")
    np.testing.assert_equal(study.features(work.trials[0]), expected)


def test_writing_to_a_read_only_store_is_refused_with_the_cause(tmp_path, make_read_only):
    store = FeatureStore.at(tmp_path)
    store.write(REF, np.zeros((1, 1, 1), np.float32))
    make_read_only(tmp_path)
    assert NodeCache(store, "run").open([REF])
    for change in (store.location.check_writable, lambda: store.prune([], everything=True)):
        with pytest.raises(BadInput, match="permission denied"):
            change()
