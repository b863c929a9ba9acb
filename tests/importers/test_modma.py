import shutil

import openpyxl
import pytest

from depool_ray.errors import BadInput
from tests.importers.reading import by_id, noted, read


def set_cell(folder, cell, value):
    (path,) = folder.rglob("*.xlsx")
    workbook = openpyxl.load_workbook(path)
    workbook.active[cell] = value
    workbook.save(path)


def test_ids_regain_their_zero_and_notes_are_ignored(built):
    corpus = read("modma", built("modma")[0])
    attributes = {"gender": "female", "age": 20, "education": 12, "score": 17}
    assert by_id(corpus)["02010002"].attributes == attributes
    assert not corpus.problems


@pytest.mark.parametrize(
    ("tasks", "numbers"),
    [
        (None, range(1, 30)),
        (["Interview"], range(1, 19)),
        (["pictures", "passage"], [19, 26, 27, 28, 29]),
        (["words", 3], [3, *range(20, 26)]),
        ([10, "09"], [9, 10]),
    ],
)
def test_tasks_choose_recordings_in_order(built, tasks, numbers):
    speaker = read("modma", built("modma")[0], tasks=tasks).examples[0]
    assert [turn.audio.name for turn in speaker.turns] == [f"{n:02}.wav" for n in numbers]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["picture"]}, "Did you mean 'pictures'"),
        ({"tasks": [30]}, "'30' is unknown"),
        ({"tasks": []}, "is empty"),
        ({"splits": "official"}, "no official partition"),
    ],
)
def test_impossible_options_are_refused(built, options, message):
    with pytest.raises(BadInput, match=message):
        read("modma", built("modma")[0], **options)


def test_the_label_is_the_type_and_is_never_guessed(copied):
    folder = copied("modma")
    set_cell(folder, "F2", 1)
    set_cell(folder, "C2", "twenty")
    set_cell(folder, "B3", None)
    corpus = read("modma", folder)
    assert by_id(corpus)["02010002"].label == 1
    assert "age" not in by_id(corpus)["02010002"].attributes
    assert "02010003" not in by_id(corpus)
    assert noted(corpus, "02010003", "no label")
    set_cell(folder, "B3", "MMD")
    with pytest.raises(BadInput, match="row 3: type 'MMD'"):
        read("modma", folder)


def test_absent_recordings_are_listed(copied):
    folder = copied("modma")
    (folder / "audio_lanzhou_2015/02010002/07.wav").unlink()
    shutil.rmtree(folder / "audio_lanzhou_2015/02010003")
    corpus = read("modma", folder)
    assert [len(speaker.turns) for speaker in corpus.examples[:3]] == [28, 0, 29]
    assert noted(corpus, "02010002", "07.wav")
    assert noted(corpus, "02010003", "no 01.wav, 02.wav")


def test_a_speaker_without_a_score_is_left_out_of_severity_alone(copied):
    folder = copied("modma")
    set_cell(folder, "F2", 999)
    assert by_id(read("modma", folder))["02010002"].score is None
    assert read("modma", folder, task="severity").excluded == {"02010002": "no-label"}


def test_each_task_is_a_theme(built):
    folder = built("modma")[0]
    themes = read("modma", folder, themes="all").themes
    assert list(themes) == ["interview", "passage", "words", "pictures"]
    for theme, examples in themes.items():
        assert examples == read("modma", folder, tasks=[theme]).examples
    with pytest.raises(ValueError, match="not both"):
        read("modma", folder, themes="all", tasks=["words"])
