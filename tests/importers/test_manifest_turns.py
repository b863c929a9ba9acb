import pytest

from depool_ray.errors import BadInput
from tests.importers.manifests import listed, spans

ONE = "speaker,label\np1,1\n"
TWO = ONE + "p2,0\n"


def rttm(*turns, recording="x"):
    line = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n"
    return "".join(line.format(recording, start, end - start, who) for who, start, end in turns)


def interview(start, recording="x"):
    return rttm(("INV", 0, start), ("PAR", start, start + 4), recording=recording)


def srt(*cues):
    return "".join(
        f"{n}\n00:00:{n}0,000 --> 00:00:{n}5,000\n{cue}\n\n" for n, cue in enumerate(cues, 1)
    )


def test_only_the_participants_turns_are_used(shelf):
    shelf.touch("p1.wav", "p2.wav")
    shelf.write("p1.rttm", interview(1))
    shelf.write("p2.rttm", interview(2))
    options = {"audio": "{speaker}.wav", "turns": "{speaker}.rttm"}
    corpus = shelf.read(TWO, voice="par", **options)
    assert spans(corpus) == {"p1": [(1, 5)], "p2": [(2, 6)]}
    assert corpus.problems == []
    with pytest.raises(BadInput, match="INV, PAR") as raised:
        shelf.read(TWO, **options)
    assert len(raised.value.causes) == 1
    with pytest.raises(BadInput, match=r"voice CHI.*INV, PAR.*`voice`"):
        shelf.read(TWO, voice="CHI", **options)


def test_a_file_that_lacks_the_voice_is_skipped_with_its_voices_listed(shelf):
    shelf.touch("p1.wav", "p2.wav")
    shelf.write("p1.rttm", interview(1))
    shelf.write("p2.rttm", interview(2).replace("PAR", "PAT"))
    corpus = shelf.read(TWO, audio="{speaker}.wav", turns="{speaker}.rttm", voice="PAR")
    assert (spans(corpus)["p2"], listed(corpus)) == ([], [("p2.rttm", "skipped")])
    assert "INV, PAT" in corpus.problems[0].what


def test_turn_files_and_voices_may_be_columns(shelf):
    shelf.touch("a.wav", "b.wav")
    shelf.write("one.rttm", rttm(("0", 0, 4), ("1", 4, 8), ("2", 10, 14)))
    text = "speaker,label,audio,Turns,Voice\np1,1,a.wav,ONE.rttm,1.0\np2,0,b.wav,one.rttm,0; 2"
    corpus = shelf.read(text)
    assert spans(corpus) == {"p1": [(4, 8)], "p2": [(0, 4), (10, 14)]}
    assert corpus.examples[0].attributes == {}
    with pytest.raises(BadInput, match=r"row 2: .*gone\.rttm"):
        shelf.read(text.replace("ONE", "gone"))


@pytest.mark.parametrize(
    ("audio", "turns", "audio_name", "turns_name"),
    [
        ("wav/{speaker}_*.wav", "who/{speaker}_*.rttm", "wav/p1_{}.wav", "who/p1_{}.rttm"),
        ("{speaker}*.wav", "{speaker}*.rttm", "p1_take{}.wav", "p1-{}-diarized.rttm"),
        ("{speaker}/*/rec.wav", "{speaker}/*/rec.rttm", "p1/s{}/rec.wav", "p1/s{}/rec.rttm"),
        ("wav/{speaker}_*", "who/*", "wav/p1_{}.mp3", "who/p1_{}.mp3.rttm"),
    ],
)
@pytest.mark.parametrize("timed", [[10], [1, 10]])
def test_each_recording_gets_its_own_turn_file_or_is_left_out(
    shelf, audio, turns, audio_name, turns_name, timed
):
    shelf.touch(*(audio_name.format(number) for number in (1, 2, 10)))
    for number in timed:
        shelf.write(turns_name.format(number), interview(number))
    corpus = shelf.read(ONE, audio=audio, turns=turns, voice="PAR")
    assert shelf.files(corpus) == {"p1": [audio_name.format(number) for number in timed]}
    assert spans(corpus) == {"p1": [(number, number + 4) for number in timed]}
    assert listed(corpus) == [(audio_name.format(n), "skipped") for n in (1, 2) if n not in timed]


def test_one_file_may_time_many_recordings_only_if_it_names_them(shelf):
    shelf.touch("p1.wav", "p2.wav")
    options = {"audio": "{speaker}.wav", "turns": "all.rttm", "voice": "PAR"}
    shelf.write("all.rttm", interview(1, "p1") + interview(2, "p2"))
    assert spans(shelf.read(TWO, **options)) == {"p1": [(1, 5)], "p2": [(2, 6)]}
    shelf.write("all.rttm", interview(1))
    with pytest.raises(BadInput, match=r"p1\.wav and p2\.wav.*`turns`"):
        shelf.read(TWO, **options)


def test_a_damaged_or_stray_turn_file_is_listed_and_its_recording_never_used_whole(shelf):
    shelf.touch("p1.wav", "p2.wav")
    shelf.write("p1.rttm", interview(1))
    shelf.write("p2.rttm", "SPEAKER x 1 soon later <NA> <NA> PAR")
    shelf.write("p3.rttm", interview(1))
    options = {"audio": "{speaker}.wav", "turns": "{speaker}.rttm", "voice": "PAR"}
    corpus = shelf.read(TWO, **options)
    assert spans(corpus) == {"p1": [(1, 5)], "p2": []}
    assert listed(corpus) == [("p2.rttm", "skipped"), ("p3.rttm", "skipped")]
    with pytest.raises(BadInput, match="None of"):
        shelf.read("speaker,label\np2,1", **options)


@pytest.mark.parametrize("kinds", [["text"], ["speech", "text"]])
def test_the_participants_words_are_the_text_with_or_without_audio(shelf, kinds):
    if "speech" in kinds:
        shelf.touch("p1.wav")
    for speaker in ("p1", "p2"):
        shelf.write(
            f"{speaker}.srt", srt("INV: how are you", f"PAR: fine {speaker}", "PAR: thanks")
        )
    corpus = shelf.read(TWO, kinds, audio="{speaker}.wav", turns="{speaker}.srt", voice="PAR")
    assert [example.text for example in corpus.examples] == ["fine p1 thanks", "fine p2 thanks"]


def test_a_rows_own_times_cut_its_turn_file(shelf):
    shelf.touch("p1.wav")
    shelf.write("p1.srt", srt("PAR: one", "PAR: two", "PAR: three"))
    text = "speaker,label,start,end\np1,1,12,24"
    corpus = shelf.read(text, ["speech", "text"], audio="p1.wav", turns="p1.srt", voice="PAR")
    assert (spans(corpus), corpus.examples[0].text) == ({"p1": [(12, 15), (20, 24)]}, "one two")


def test_rows_of_both_voices_need_keep(shelf):
    shelf.touch("a.wav")
    text = "ID,label,audio,speaker,start,end\np,1,a.wav,Interviewer,0,4\np,1,a.wav,Patient,4,8"
    columns = {"speaker": "ID"}
    with pytest.raises(BadInput, match=r"`keep: \{speaker: Patient\}`"):
        shelf.read(text, columns=columns)
    with pytest.raises(BadInput, match="`keep"):
        shelf.read(text, columns=columns, voice="Patient")
    assert spans(shelf.read(text, columns=columns, keep={"speaker": "Patient"})) == {"p": [(4, 8)]}


@pytest.mark.parametrize(
    ("cells", "options", "channels"),
    [
        (["left", "Right", ""], {}, [0, 1, None]),
        (["B", "a", "mix"], {"channel": 1}, [1, 0, "mix"]),
        (["0", "1.0", "2"], {}, [0, 1, 2]),
        (["phone", "studio", "B"], {}, [None, None, None]),
    ],
)
def test_a_channel_column_is_honoured_where_it_can_be_one(shelf, cells, options, channels):
    shelf.touch("a.wav")
    rows = "".join(f"p{number},1,a.wav,{cell}\n" for number, cell in enumerate(cells))
    corpus = shelf.read("speaker,label,audio,Channel\n" + rows, **options)
    assert [example.turns[0].channel for example in corpus.examples] == channels


def test_a_slip_among_channels_is_refused(shelf):
    shelf.touch("a.wav")
    with pytest.raises(BadInput, match=r"row 3: 'rigth'.*left, right"):
        shelf.read("speaker,label,audio,channel\na,1,a.wav,left\nb,0,a.wav,rigth")


def test_attributes_titled_like_our_columns_stay_attributes(shelf):
    shelf.touch("a.wav")
    rows = "".join(f"{speaker},1,a.wav,36,phone,hoarse,12,2\n" for speaker in "ab")
    corpus = shelf.read("speaker,label,audio,duration,channel,voice,turns,visit\n" + rows)
    example = corpus.examples[0]
    assert (example.id, spans(corpus)["a"], example.turns[0].channel) == ("a", [(0, None)], None)
    assert example.attributes == {
        "duration": 36,
        "channel": "phone",
        "voice": "hoarse",
        "turns": 12,
        "visit": 2,
    }


def test_a_channel_column_is_an_attribute_too_and_can_be_ignored(shelf):
    shelf.touch("a.wav")
    text = "speaker,label,audio,channel,start,duration\na,1,a.wav,1,0,36"
    (example,) = shelf.read(text).examples
    assert (example.turns[0].channel, example.attributes) == (1, {"channel": 1})
    (example,) = shelf.read(text, ignore=["channel", "duration"]).examples
    assert (example.turns[0].channel, example.turns[0].end, example.attributes) == (None, None, {})


def test_the_table_is_not_listed_as_a_turn_file_without_a_row(shelf):
    shelf.touch("p1.wav")
    for name in ("p1.csv", "p9.csv"):
        shelf.write(name, "start,end\n1,5\n")
    corpus = shelf.read(ONE, audio="{speaker}.wav", turns="{speaker}.csv")
    assert [problem.where for problem in corpus.problems] == ["turn files", "p9.csv"]
