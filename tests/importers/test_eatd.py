import pytest

from tests.importers.reading import by_id, noted, read


def test_answers_are_in_order_and_not_denoised(built):
    speaker = by_id(read("eatd", built("eatd")[0]))["t_2"]
    names = [turn.audio.name for turn in speaker.turns]
    assert names == ["positive.wav", "neutral.wav", "negative.wav"]
    assert speaker.text == "我喜欢散步 我住在1楼 最近总是睡不着"
    assert speaker.attributes == {"score": 53.75}


@pytest.mark.parametrize(
    ("written", "threshold", "label"),
    [("53", None, 1), ("52.5\n", None, 0), ("\ufeff53,75 ", None, 1), ("60", 63, 0)],
)
def test_the_index_decides_the_label(copied, written, threshold, label):
    folder = copied("eatd")
    (folder / "EATD-Corpus/t_1/new_label.txt").write_bytes(written.encode())
    assert by_id(read("eatd", folder, threshold=threshold))["t_1"].label == label


@pytest.mark.parametrize("written", [None, "", "nan", "0", "530"])
def test_a_missing_index_is_never_healthy(copied, written):
    folder = copied("eatd")
    index = folder / "EATD-Corpus/t_1/new_label.txt"
    index.unlink()
    if written is not None:
        index.write_text(written)
    corpus = read("eatd", folder)
    assert "t_1" not in by_id(corpus)
    assert noted(corpus, "t_1", "left out")
    assert corpus.excluded == {"t_1": "no-label"}


def test_an_absent_answer_is_listed_and_the_others_are_used(copied):
    folder = copied("eatd")
    (folder / "EATD-Corpus/t_2/neutral.wav").unlink()
    (folder / "EATD-Corpus/t_2/neutral.txt").unlink()
    (folder / "EATD-Corpus/t_2/negative.txt").write_bytes("最近总是睡不着".encode("gbk"))
    corpus = read("eatd", folder)
    speaker = by_id(corpus)["t_2"]
    assert (len(speaker.turns), speaker.text) == (2, "我喜欢散步 最近总是睡不着")
    assert len(noted(corpus, "t_2", "neutral")) == 2


def test_the_shipped_validation_speakers_are_only_ever_tested(built):
    (roles,) = read("eatd", built("eatd")[0], splits="official").given_folds
    assert {s for s in roles if roles[s] == "test"} == {f"v_{n}" for n in range(1, 7)}
    assert {s for s in roles if roles[s] == "validation"} == {"t_1", "t_2", "t_11", "t_12"}


def test_each_answer_is_a_theme_for_speech_and_for_text(copied):
    folder = copied("eatd")
    (folder / "EATD-Corpus/t_2/negative.wav").unlink()
    themes = read("eatd", folder, themes="all").themes
    said = {}
    for theme, examples in themes.items():
        [own] = [example for example in examples if example.id == "t_2"]
        said[theme] = [turn.audio.name for turn in own.turns], own.text
    assert said == {
        "positive": (["positive.wav"], "我喜欢散步"),
        "neutral": (["neutral.wav"], "我住在1楼"),
        "negative": ([], "最近总是睡不着"),
    }
    one = read("eatd", folder, themes=["Neutral"])
    assert (list(one.themes), noted(one, "negative")) == (["neutral"], [])
