import shutil

import pytest

from depool_ray.errors import BadInput
from tests.importers.reading import by_id, edit, noted, read


def with_role(roles, role):
    return sorted(speaker for speaker in roles if roles[speaker] == role)


def test_the_reading_comes_first_and_turn_ten_follows_nine(built):
    speaker = by_id(read("androids", built("androids")[0]))["01_P"]
    names = ["01_PM31_2.wav", *(f"01_PM31_2_{turn}.wav" for turn in range(1, 11))]
    assert [turn.audio.name for turn in speaker.turns] == names
    assert "Reading-Task" in speaker.turns[0].audio.path


def test_attributes_come_from_the_file_name(built):
    speakers = by_id(read("androids", built("androids")[0]))
    assert speakers["01_P"].attributes == {"gender": "male", "age": 31, "education": "2"}
    assert speakers["04_C"].attributes == {"gender": "female", "age": 34}


def test_one_task_keeps_every_speaker_for_the_folds(built):
    corpus = read("androids", built("androids")[0], tasks="reading")
    assert {s.id: len(s.turns) for s in corpus.examples if len(s.turns) != 1} == {"09_P": 0}
    assert noted(corpus, "09_P", "no reading")


def test_names_that_disagree_are_still_one_speaker(copied):
    folder = copied("androids")
    (path,) = folder.glob("*/Reading-Task/audio/PT/01_*")
    path.rename(path.with_name("01_PM32_2.wav"))
    corpus = read("androids", folder)
    assert len(by_id(corpus)["01_P"].turns) == 11
    assert len(noted(corpus, "01_P", "another gender, age")) == 1


def test_whole_interviews_never_stand_in_for_absent_turns(copied):
    folder = copied("androids")
    shutil.rmtree(folder / "Androids-Corpus/Interview-Task/audio_clip")
    assert max(len(speaker.turns) for speaker in read("androids", folder).examples) == 1
    with pytest.raises(BadInput, match="audio_clip"):
        read("androids", folder, tasks="interview")


@pytest.mark.parametrize(
    ("tasks", "test", "validation"),
    [
        ("reading", ["05_C", "05_P", "10_C", "10_P"], ["01_C", "01_P", "06_C", "06_P"]),
        ("interview", ["01_C", "01_P", "02_C", "02_P"], ["03_C", "03_P", "04_C", "04_P"]),
        (None, ["01_C", "01_P", "02_C", "02_P", "10_C"], ["03_C", "03_P", "04_C", "04_P"]),
    ],
)
def test_official_folds_follow_the_tasks_lists(built, tasks, test, validation):
    first = read("androids", built("androids")[0], tasks=tasks, splits="official").given_folds[0]
    assert (with_role(first, "test"), with_role(first, "validation")) == (test, validation)


def test_faulty_or_absent_fold_lists_are_refused(copied):
    folder = copied("androids")
    edit(folder / "Androids-Corpus/fold-lists.csv", "02_CF32_3", "01_CM31_2")
    with pytest.raises(BadInput, match="reading task, with nobody in two"):
        read("androids", folder, splits="official")
    (folder / "Androids-Corpus/fold-lists.csv").unlink()
    with pytest.raises(BadInput, match=r"fold-lists\.csv"):
        read("androids", folder, splits="official")


def test_each_task_is_a_theme(built):
    folder = built("androids")[0]
    corpus = read("androids", folder, themes="all")
    assert list(corpus.themes) == ["reading", "interview"]
    for theme, examples in corpus.themes.items():
        assert examples == read("androids", folder, tasks=theme).examples
    assert len(noted(corpus, "09_P", "no reading")) == 1
