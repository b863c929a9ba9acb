"""What holds for every clinical reader."""

import shutil
import subprocess
from collections import Counter

import pytest

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.named.tree import clinical_format
from depool_ray.importers.registry import read_corpus
from depool_ray.store.location import Location
from tests.importers.reading import (
    FORMATS,
    by_id,
    noted,
    read,
    reading_in,
    share_of_other_voices,
    usable,
)

every_format = pytest.mark.parametrize("format", FORMATS)


@every_format
def test_labels_and_clips_match_those_worked_out_for_the_miniature(built, format):
    folder, expected = built(format)
    assert usable(read(format, folder)) == expected
    assert min(Counter(label for label, _ in expected.values()).values()) >= 8


@pytest.mark.parametrize("format", ["e-daic", "daic-woz", "androids"])
def test_no_other_voice_reaches_a_clip(built, format):
    folder, expected = built(format)
    speakers = by_id(read(format, folder))
    assert max(share_of_other_voices(speakers[name]) for name in expected) < 0.001


@every_format
def test_files_are_found_at_any_depth_in_any_case_among_clutter(built, copied, format):
    folder = copied(format)
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        moved = folder / "my data" / "v2" / str(path.relative_to(folder)).swapcase()
        moved.parent.mkdir(parents=True, exist_ok=True)
        path.rename(moved)
        if moved.suffix != ".WAV":
            moved.with_name(f"._{moved.name}").write_bytes(b"\0\5")
            fork = folder / "__MACOSX" / moved.relative_to(folder)
            fork.parent.mkdir(parents=True, exist_ok=True)
            fork.write_bytes(b"\0\5")
    corpus = read(format, folder)
    assert usable(corpus) == built(format)[1]
    assert not noted(corpus, "copy")


@every_format
def test_a_second_copy_of_everything_is_listed_and_not_used(built, copied, format):
    folder = copied(format)
    (folder / "backup").symlink_to(built(format)[0])
    corpus = read(format, folder)
    assert usable(corpus) == built(format)[1]
    assert noted(corpus, "backup/", "second copy")
    assert not any("backup" in turn.audio.path for s in corpus.examples for turn in s.turns)


def test_copies_that_differ_are_refused(copied):
    folder = copied("e-daic")
    (folder / "600_AUDIO.wav").write_bytes(b"RIFF")
    with pytest.raises(BadInput, match=r"600_AUDIO.wav and .*600_P/600_AUDIO.wav are different"):
        read("e-daic", folder)


@pytest.mark.parametrize("format", ["e-daic", "daic-woz", "eatd"])
def test_text_needs_no_audio_and_is_the_same_without_it(copied, format):
    folder = copied(format)
    texts = {speaker.id: speaker.text for speaker in read(format, folder).examples}
    assert sum(map(bool, texts.values())) == 18
    for recording in folder.rglob("*.wav"):
        recording.unlink()
    corpus = read(format, folder, ["text"])
    assert {speaker.id: speaker.text for speaker in corpus.examples} == texts
    assert not noted(corpus, "recording")
    with pytest.raises(BadInput, match=r"\.wav"):
        read(format, folder, ["speech"])


@pytest.mark.parametrize(
    ("format", "name"),
    [("e-daic", "600_T*.csv"), ("daic-woz", "300_T*.csv"), ("eatd", "t_1/neutral.txt")],
)
def test_a_damaged_transcript_is_listed_by_its_relative_path(copied, format, name):
    folder = copied(format)
    (path,) = folder.rglob(name)
    path.write_bytes(bytes(range(256)))
    corpus = read(format, folder)
    assert str(path.relative_to(folder)) in [problem.where for problem in corpus.problems]
    assert not noted(corpus, str(folder))


@every_format
def test_an_absent_folder_says_where_to_get_the_corpus(tmp_path, format):
    with pytest.raises(BadInput, match=r"(?s)absent does not exist.*https://.*--set corpora"):
        read(format, tmp_path / "absent")


@every_format
def test_a_wrong_folder_says_what_was_sought_and_found(tmp_path, format):
    (tmp_path / "holiday.jpg").write_bytes(b"")
    with pytest.raises(BadInput, match=r"holds holiday.jpg. Sought .*\.wav"):
        read(format, tmp_path)


def test_the_command_given_for_packed_archives_unpacks_them(built, copied, tmp_path):
    folder = copied("e-daic").rename(tmp_path / "it's $my data")
    for home in sorted((folder / "data").iterdir()):
        if home.name < "602":
            shutil.make_archive(home, "gztar", home.parent, home.name)
        shutil.rmtree(home)
    with pytest.raises(BadInput, match="still packed") as raised:
        read("e-daic", folder)
    subprocess.run(str(raised.value).splitlines()[-1], shell=True, check=True)
    assert usable(read("e-daic", folder)) == {s: built("e-daic")[1][s] for s in ("600", "601")}


def test_an_archive_given_as_the_path_gets_its_command(tmp_path):
    (tmp_path / "EATD Corpus.zip").write_bytes(b"PK")
    with pytest.raises(BadInput, match=r"(?s)is a file.*EATD Corpus\.zip' .* unzip -n"):
        read("eatd", tmp_path / "EATD Corpus.zip")


@pytest.mark.parametrize("format", ["e-daic", "daic-woz", "androids", "eatd"])
def test_official_folds_place_everyone_and_put_both_classes_in_each_role(built, format):
    corpus = read(format, built(format)[0], splits="official")
    assert len(corpus.given_folds) == (5 if format == "androids" else 1)
    for roles in corpus.given_folds:
        assert len({(roles[speaker.id], speaker.label) for speaker in corpus.examples}) == 6
    assert not read(format, built(format)[0]).given_folds


@every_format
def test_a_wrong_format_name_says_which_it_looks_like(built, shelf, format):
    folder = built(format)[0]
    assert clinical_format(Location.parse(folder)) == format
    for other in FORMATS.keys() - {format}:
        with pytest.raises(BadInput, match=f"It looks like {format}: write `format: {format}`"):
            read(other, folder)
    with pytest.raises(BadInput, match=f"It looks like {format}"):
        read_corpus(Manifest(format="manifest", path=str(folder)), reading_in(shelf.folder))


def test_a_users_own_split_tables_are_no_clinical_layout(shelf):
    shelf.touch("train_split.csv", "wav/300.wav")
    assert clinical_format(Location.parse(shelf.folder)) is None


@pytest.mark.parametrize(
    ("format", "speaker", "score"),
    [
        ("e-daic", "601", 10),
        ("daic-woz", "301", 13),
        ("modma", "02010002", 17),
        ("eatd", "t_2", 53.75),
    ],
)
def test_scores_are_supplied_even_with_nothing_to_hear_or_read(built, format, speaker, score):
    corpus = read(format, built(format)[0], kinds=[], task="severity")
    assert by_id(corpus)[speaker].score == score
    assert all(example.score == example.attributes["score"] for example in corpus.examples)


def test_severity_is_refused_where_there_are_no_scores(built):
    with pytest.raises(BadInput, match="Androids has only diagnoses"):
        read("androids", built("androids")[0], task="severity")
    with pytest.raises(BadInput, match="Remove `labels: shipped`"):
        read("e-daic", built("e-daic")[0], task="severity", labels="shipped")
