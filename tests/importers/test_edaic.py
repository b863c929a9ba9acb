import pytest

from depool_ray.errors import BadInput
from tests.importers.reading import by_id, edit, noted, read, times
from tests.miniatures import EDAIC_HEADER, write_lines

TRAIN = "labels/train_split.csv"
TRANSCRIPT = "data/600_P/600_Transcript.csv"
ROW_600 = "600,female, 0,3,"


def test_the_score_decides_and_each_disagreement_is_listed(built):
    corpus = read("e-daic", built("e-daic")[0])
    assert by_id(corpus)["601"].label == 1
    assert by_id(corpus)["601"].attributes == {"gender": "male", "score": 10}
    assert [p.where for p in noted(corpus, "binary")] == [f"{TRAIN}, row 3"]


def test_the_shipped_label_or_another_threshold_can_be_chosen(built):
    folder = built("e-daic")[0]
    shipped = by_id(read("e-daic", folder, labels="shipped"))
    assert (shipped["601"].label, shipped["603"].label) == (0, 1)
    strict = by_id(read("e-daic", folder, threshold=16))
    assert (strict["605"].label, strict["603"].label) == (0, 1)  # scores 14 and 16
    with pytest.raises(BadInput, match="threshold"):
        read("e-daic", folder, labels="shipped", threshold=5)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ([(1, 4), (5, 8), (1, 12)], [(1, 4), (5, 8)]),
        ([(1, 4), (0, 9), (5, 8), (10, 12)], [(1, 4), (5, 8), (10, 12)]),
        ([(1, 200), (201, 204), (205, 209)], [(1, 200), (201, 204), (205, 209)]),
        ([(1, 9), (3, 4), (8, 12)], [(1, 9), (3, 4), (8, 12)]),
        ([(1, 4), (1, 4), (1, 4)], [(1, 4)]),
        ([(5, 8), (1, 4)], [(1, 4), (5, 8)]),
        ([(1, 4), (8, 5), (6, 6), ("", 9), ("soon", 9)], [(1, 4)]),
    ],
    ids=["last", "middle", "long", "one within", "repeated", "unordered", "bad times"],
)
def test_only_faulty_rows_are_dropped_and_each_is_listed(copied, rows, kept):
    folder = copied("e-daic")
    write_lines(folder / TRANSCRIPT, [EDAIC_HEADER, *(f"{a},{b},word,0.9" for a, b in rows)])
    corpus = read("e-daic", folder)
    assert times(by_id(corpus)["600"]) == kept
    assert by_id(corpus)["600"].text.split() == ["word"] * len(kept)
    assert len(noted(corpus, TRANSCRIPT)) == len(rows) - len(kept)


@pytest.mark.parametrize(
    "lines", [[], ["my secret,0.9"], [EDAIC_HEADER, "my secret,5,a,0.9"], [EDAIC_HEADER]]
)
def test_an_unreadable_transcript_costs_one_speaker_and_is_never_quoted(copied, lines):
    folder = copied("e-daic")
    write_lines(folder / TRANSCRIPT, lines)
    corpus = read("e-daic", folder)
    assert [s.id for s in corpus.examples if not s.turns] == ["600", "618"]
    assert noted(corpus, TRANSCRIPT)
    assert not noted(corpus, "secret")


def test_a_speaker_without_audio_keeps_label_and_text(copied):
    folder = copied("e-daic")
    (folder / "data/601_P/601_AUDIO.wav").unlink()
    corpus = read("e-daic", folder)
    speaker = by_id(corpus)["601"]
    assert (speaker.label, speaker.turns, speaker.text[:11]) == (1, (), "well, tired")
    assert noted(corpus, "601", "no recording")


@pytest.mark.parametrize("score", ["", "NA", "-1", "999", "three"])
def test_a_missing_score_is_never_healthy(copied, score):
    folder = copied("e-daic")
    edit(folder / TRAIN, ROW_600, f"600,female,0,{score},")
    corpus = read("e-daic", folder)
    assert "600" not in by_id(corpus)
    assert [problem.kind for problem in noted(corpus, "600", "no score in range")] == ["skipped"]
    assert corpus.excluded == {"600": "no-label"}


def test_a_missing_shipped_label_is_never_healthy(copied):
    folder = copied("e-daic")
    edit(folder / TRAIN, ROW_600, "600,female,,3,")
    assert "600" not in by_id(read("e-daic", folder, labels="shipped"))


def test_a_speaker_with_two_labels_is_refused_and_one_with_no_row_is_listed(copied):
    folder = copied("e-daic")
    edit(folder / "labels/dev_split.csv", "606,", "699,")
    assert noted(read("e-daic", folder), "606", "files but no label")
    edit(folder / "labels/dev_split.csv", "699,", "601,")
    with pytest.raises(BadInput, match=r"dev_split.csv, row 2: speaker 601 has another label"):
        read("e-daic", folder)


def test_the_official_partition_follows_the_three_tables(copied):
    folder = copied("e-daic")
    (roles,) = read("e-daic", folder, splits="official").given_folds
    assert [roles[s] for s in ("600", "606", "608")] == ["train", "validation", "test"]
    edit(folder / "labels/test_split.csv", "608,", "600,")
    with pytest.raises(BadInput, match=r"600 .* train table"):
        read("e-daic", folder, splits="official")


def test_an_absent_label_table_stops_only_the_official_partition(copied):
    folder = copied("e-daic")
    (folder / "labels/test_split.csv").unlink()
    assert noted(read("e-daic", folder), "test_split.csv", "absent")
    with pytest.raises(BadInput, match=r"needs test_split\.csv"):
        read("e-daic", folder, splits="official")


def test_a_daic_woz_transcript_is_not_taken_for_participant_speech(copied):
    folder = copied("e-daic")
    write_lines(folder / TRANSCRIPT, ["start_time\tstop_time\tspeaker\tvalue", "1\t9\tEllie\thi"])
    corpus = read("e-daic", folder)
    assert not by_id(corpus)["600"].turns
    assert noted(corpus, TRANSCRIPT, "names its speakers")
