import io
import json
import random
import re

import openpyxl
import pympi
import pytest

from depool_ray.errors import BadInput
from depool_ray.importers.turn_files import reading
from depool_ray.importers.turn_files.participant import SeveralVoices, shown_voices, split_by_voice
from tests.importers.turn_files import fuzz
from tests.importers.turn_files.conftest import spans, words
from tests.importers.turn_files.writers import (
    SECRET,
    WITHOUT_WORDS,
    WRITERS,
    eaf,
    random_interview,
    saved_text,
    textgrid_of,
)

WAYS_OF_SAVING = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
}


def rows_of(segments):
    return [(s.voice, round(s.start, 3), round(s.end, 3), s.text) for s in segments]


@pytest.mark.parametrize("name", WRITERS)
def test_any_interview_is_read_back_as_it_was_written(read, name):
    for seed in range(8):
        rows = random_interview(random.Random(seed))
        expected = [(*row[:3], "") for row in rows] if name in WITHOUT_WORDS else rows
        own, others = split_by_voice(read(name, WRITERS[name](rows)), ["PAR"], name)
        assert rows_of(sorted(own + others, key=lambda segment: segment.start)) == expected


@pytest.mark.parametrize("name", WRITERS)
def test_the_way_of_saving_changes_nothing(read, name):
    text = WRITERS[name](random_interview(random.Random(1)))
    clean = rows_of(read(name, text))
    for way, save in WAYS_OF_SAVING.items():
        assert rows_of(read(name.upper(), save(text))) == clean, way


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_are_read_or_refused_without_quoting_speech(tmp_path, name):
    generator = random.Random(2)
    text = WRITERS[name](random_interview(generator, 5))
    for number in range(15):
        path = tmp_path / f"{number}-{name}"
        path.write_text(fuzz.damaged(text, generator, 500), encoding="utf-8")
        fuzz.examine(path)


def test_a_named_encoding_is_used(read):
    text = "start,end,speaker,text\n0,1,PAR,привет\n"
    assert read("a.csv", text.encode("cp1251"), encoding="cp1251")[0].text == "привет"


def test_an_unknown_suffix_and_an_oversized_file_are_refused(read, monkeypatch):
    with pytest.raises(BadInput, match=r"\.rttm"):
        read("a.trs", "x")
    monkeypatch.setattr(reading, "MAX_TURN_FILE_BYTES", 10)
    with pytest.raises(BadInput, match="limit"):
        read("a.rttm", " " * 11)


def test_one_rttm_file_serves_many_recordings(read):
    text = (
        "SPEAKER p01 1 1 2 <NA> <NA> A <NA> <NA>\n"
        "speaker my P02.wav 1 3 2 <NA> <NA> Speaker 1 <NA> <NA>\n"
        "SPEAKER p03/talk 1 5 2 <NA> <NA> A <NA>\n"
        "SPEAKER p04/talk 1 7 2 <NA> <NA> A <NA>\n"
    )
    assert rows_of(read("a.rttm", text, recording="/d/P01.WAV")) == [("A", 1, 3, "")]
    assert rows_of(read("a.rttm", text, recording="my p02")) == [("Speaker 1", 3, 5, "")]
    assert rows_of(read("a.rttm", text, recording="/d/p04/talk.flac")) == [("A", 7, 9, "")]
    assert read("a.rttm", text, recording="/d/p05/talk.flac") == []
    with pytest.raises(BadInput, match="4 recordings"):
        read("a.rttm", text)


def test_a_folder_without_rows_does_not_borrow_those_of_a_file_with_its_name(read):
    text = "file,start,end\np01/talk.wav,0,1\np02/other.wav,2,3\n"
    assert read("a.csv", text, recording="/d/p09/talk.wav") == []
    assert spans(read("a.csv", text, recording="/d/p01/talk.wav")) == [(0, 1)]


def test_textgrid_silences_and_an_aligners_phones_are_no_voices(read):
    tiers = {
        "PAR - words": [(0, 1, "sil"), (1, 2, 'that item [sic] "x"'), (2, 3, "<p:>"), (3, 4, "#")],
        "PAR - phones": [(1, 2, "DH")],
        "INV - words": [(4, 5, "ok")],
    }
    expected = [("PAR", 1, 2, 'that item [sic] "x"'), ("INV", 4, 5, "ok")]
    assert rows_of(read("a.TextGrid", textgrid_of(tiers))) == expected


@pytest.mark.parametrize("name", ["Patient (phone)", "comments", "transcript", "speaker", "task"])
def test_no_word_in_a_tiers_name_decides_whose_voice_is_used(read, name):
    tiers = {"Dr Roy": [(0, 4, "how so?")], name: [(4, 9, "well.")]}
    segments = read("a.TextGrid", textgrid_of(tiers))
    with pytest.raises(SeveralVoices, match=re.escape(name)):
        spans(segments)
    assert (spans(segments, name), spans(segments, "Dr Roy")) == ([(4, 9)], [(0, 4)])


def test_a_tier_of_speakers_takes_its_words_from_the_transcript_whatever_their_names(read):
    tiers = {
        "a": [(0, 1, "cough")],
        "b": [(0, 2, "INV"), (2, 4, "PAR")],
        "c": [(0, 2, "how so?"), (2, 3, "well,"), (3, 4, "badly.")],
    }
    segments = read("a.TextGrid", textgrid_of(tiers))
    assert set(shown_voices(segments)) == {"a", "b", "c", "INV", "PAR"}
    assert words(segments, "PAR") == "well, badly."


def test_elan_tiers_that_take_turns_below_one_parent_are_the_voices(read):
    document = pympi.Eaf()
    document.add_linguistic_type("below", "Symbolic_Association", timealignable=False)
    for second, voice in enumerate(["Roy", "Ana", "Ana"]):
        if voice not in document.tiers:
            document.add_tier(voice, ling="below", parent="default")
        document.add_annotation("default", 1000 * second, 1000 * second + 1000, f"u{second}")
        document.add_ref_annotation(voice, "default", 1000 * second + 1, "so")
    text = saved_text(document.to_file).replace("<HEADER", "<LICENSE>ours</LICENSE><HEADER")
    assert spans(read("a.eaf", text), "Ana") == [(1, 3)]
    with pytest.raises(SeveralVoices, match="Ana, Roy"):
        spans(read("a.eaf", text))


def test_praats_silence_detector_gives_speech_without_words(read):
    text = textgrid_of({"silences": [(0, 1, "silent"), (1, 2, "sounding")]})
    assert rows_of(read("a.TextGrid", text)) == [("silences", 1, 2, "")]


@pytest.mark.parametrize("tier", ["speaker", "Mary", "turns"])
@pytest.mark.parametrize("labels", [("INV", "PAR"), ("Dr Roy", "Ana"), ("INV: how", "PAR: well")])
def test_the_labels_of_a_lone_tier_may_name_the_voices(read, tier, labels):
    intervals = [(2 * n, 2 * n + 2, labels[n % 2]) for n in range(4)]
    segments = read("a.TextGrid", textgrid_of({tier: intervals}))
    assert spans(segments, labels[1].split(":")[0]) == [(2, 4), (6, 8)]


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_was_cut_short_is_refused(read, form):
    text = textgrid_of({"PAR": [(0, 9, "a")], "INV": [(2, 3, "b")]}, form)
    with pytest.raises(BadInput, match="not a whole TextGrid"):
        read("a.TextGrid", text[: text.index('"b"')])


@pytest.mark.parametrize(("written", "start"), [("-0.5", 0), ("5e-05", 0.00005)])
def test_textgrid_times_keep_their_sign_and_exponent(read, written, start):
    text = textgrid_of({"PAR": [(0.5, 9, "a")]}, "long_textgrid")
    segments = read("a.TextGrid", text.replace("xmin = 0.5", f"xmin = {written}"))
    assert [(segment.start, segment.end) for segment in segments] == [(start, 9)]


@pytest.mark.parametrize("voice", ["PAR", "person par", "tx@PAR"])
def test_an_elan_voice_goes_by_its_tier_its_participant_or_a_dependent_tier(read, voice):
    segments = read("a.eaf", eaf([("INV", 0, 1, "a"), ("PAR", 1, 2, "b")]))
    assert spans(segments, voice) == [(1, 2)]


def test_a_participant_on_both_elan_tiers_does_not_pick_the_interviewer(read):
    text = eaf([("INV", 0, 1, "a"), ("PAR", 1, 2, "b")]).replace("person INV", "person PAR")
    assert spans(read("a.eaf", text), "person PAR") == []


def test_elan_times_follow_the_audios_time_origin(read):
    medium = '<MEDIA_DESCRIPTOR MIME_TYPE="audio/x-wav" TIME_ORIGIN="500"/><PROPERTY'
    text = eaf([("PAR", 1, 2, "b")]).replace("<PROPERTY", medium, 1)
    assert spans(read("a.eaf", text)) == [(1.5, 2.5)]


def test_an_elan_file_with_entities_is_refused(read):
    text = '<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;</ANNOTATION_DOCUMENT>'
    with pytest.raises(BadInput, match="document type"):
        read("a.eaf", text)


def cues(*texts):
    blocks = [
        f"{n + 1}\n00:0{2 * n}.000 --> 00:0{2 * n + 2}.000\n{t}\n" for n, t in enumerate(texts)
    ]
    return "WEBVTT\n\n" + "\n".join(blocks)


@pytest.mark.parametrize(
    ("texts", "voices"),
    [
        (["Dr. Roy: hi", "ana b: hi", "ana b: so"], ["Dr. Roy", "ana b", "ana b"]),
        (["INV: how", "are you", "PAR: fine", "thanks"], ["INV", "INV", "PAR", "PAR"]),
        (["PAR: fine", ">> and you", "PAR: yes"], ["PAR", None, "PAR"]),
        (["Honestly: no", "at 10:30 I slept", "[laughs] yes"], [None, None, None]),
        (["[INV] how", "[Music]", "[PAR] well", "[Laughter] yes"], ["INV", "PAR", "PAR"]),
        (["- INV: how\n- PAR: well"], ["INV", "PAR"]),
        (["<v.loud Roy, A &amp; E>hi</v> <v Ana>so"], ["Roy, A & E", "Ana"]),
        (["医生：你好", "患者：还行", "医生：嗯"], ["医生", "患者", "医生"]),  # noqa: RUF001
    ],
)  # fmt: skip
def test_subtitles_name_their_voices_in_many_ways(read, texts, voices):
    assert [segment.voice for segment in read("a.vtt", cues(*texts))] == voices


def test_a_cue_keeps_words_that_look_like_a_number_or_like_a_time(read):
    texts = ["42", "until 00:01:00.000", "7"]
    assert [segment.text for segment in read("a.vtt", cues(*texts))] == texts
    with pytest.raises(BadInput, match="two times"):
        read("a.vtt", cues("from 00:01:00.000 to 00:02:00.000"))


def test_older_teams_times_have_no_padding(read):
    assert spans(read("a.vtt", "WEBVTT\n\n0:0:1.5 --> 0:1:3.250\n<v Ana>hi</v>")) == [(1.5, 63.25)]


def test_a_cue_with_damaged_times_is_refused_rather_than_given_to_the_voice_before(read):
    with pytest.raises(BadInput, match="line 8"):
        read(
            "a.vtt", cues("PAR: a", "INV: b").replace("00:02.000 --> 00:04", "00:02.000 --> 0x:04")
        )


def test_a_whisperx_segment_is_split_where_its_words_change_speaker(read):
    words = [
        {"word": "how", "start": 0, "end": 1, "speaker": "SPEAKER_00"},
        {"word": "about", "start": 1, "end": 2, "speaker": "SPEAKER_01"},
        {"word": "12"},
        {"word": "hours", "start": 3, "end": 4, "speaker": "SPEAKER_01"},
    ]
    segment = {"start": 0, "end": 4, "text": "x", "speaker": "SPEAKER_01", "words": words}
    assert rows_of(read("a.json", json.dumps({"segments": [segment]}))) == [
        ("SPEAKER_00", 0, 1, "how"),
        ("SPEAKER_01", 1, 4, "about 12 hours"),
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"segments": [{"id": 0, "start": 1, "end": 2.5, "text": " hi", "tokens": [1]}]},
        {"transcription": [{"offsets": {"from": 1000, "to": 2500}, "text": " hi"}]},
        {"chunks": [{"timestamp": [1, 2.5], "text": "hi"}]},
        [{"offset": 1, "duration": 1.5, "text": "hi"}],
    ],
)  # fmt: skip
def test_the_json_of_whisper_and_its_kin(read, document):
    assert rows_of(read("a.json", json.dumps(document))) == [(None, 1, 2.5, "hi")]


def test_chat_codes_are_no_words_and_an_untimed_interviewer_ends_a_turn(read):
    text = (
        "*PAR:\t&-um <the boy> [//] (be)cause &=laughs (.) xxx ice_cream . \x150_2000\x15\n"
        "*INV:\tmhm .\n"
        "*PAR:\tyes +... \x152050_4000\x15\n"
        "*PAR:\tno .\n"
    )
    segments = read("a.cha", text)
    problems = []
    assert spans(segments, "par", problems=problems) == [(0, 2), (2.05, 4)]
    assert words(segments, "PAR") == "um the boy because ice cream . yes no ."
    assert problems[0].kind == "skipped"
    assert re.findall(r"\d+", problems[0].what) == ["1", "3"]


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("Start;End;Speaker\n0;1,5;INV\n1,5;62,25;PAR\n", "s"),
        ("speaker,role,start,end\np1,INV,0,1500\np1,PAR,1500,62250\n", "ms"),
        ("start,end,speaker\n0:00,0:01.5,INV\n0:01.5,1:02.25,PAR\n", "ms"),
        ("Begin Time - ss.msec\tEnd Time - ss.msec\tINV\tPAR\n0\t1.5\ta\t\n1.5\t62.25\t\tb\n", "s"),
        ("start\tend\tDr Roy\tPAR\tNurse\n0\t1.5\ta\t\t\n1.5\t62.25\t\tb\t\n", "s"),
        ("0,000\t1,500\tINV\n1,500\t62,250\tPAR\n", "s"),
        ("0\t1.5\tINV: how so\n1.5\t62.25\tPAR: well\n", "s"),
        ("INV\t0\t1500\ta\nPAR\t1500\t62250\tb\n", "ms"),
    ],
)
def test_tables_as_tools_and_people_write_them(read, text, unit):
    assert spans(read("a.txt", text, time_unit=unit), "PAR") == [(1.5, 62.25)]


def test_only_audacitys_and_elans_exports_need_no_header(read):
    assert rows_of(read("a.txt", "1.5\t1500\t4.0\t4000\tso\n")) == [(None, 1.5, 4, "so")]
    with pytest.raises(BadInput, match="no header row"):
        read("a.csv", "0,1.5,INV,how so\n1.5,62.25,PAR,well\n")


def test_numbered_speakers_under_another_title_are_voices_and_numbered_rows_are_not(read):
    with pytest.raises(SeveralVoices, match="1, 2"):
        spans(read("a.csv", "start,end,speaker_tag\n0,1,1\n1,2,2\n"))
    assert spans(read("a.csv", "start,end,id\n0,1,1\n1,2,2\n")) == [(0, 2)]


def test_samples_are_left_for_the_recordings_rate(read):
    (segment,) = read("a.csv", "start,end\n16000,48000\n", time_unit="samples")
    assert (segment.start, segment.end, segment.in_samples) == (16000, 48000, True)


def test_a_workbook_is_a_table_too(read):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for row in [("Start", "End", "Speaker"), (0, 1.5, "INV"), (1.5, 4, "PAR")]:
        workbook.active.append(row)
    workbook.save(content)
    assert spans(read("a.xlsx", content.getvalue()), "PAR") == [(1.5, 4)]


def test_a_time_that_is_a_word_is_refused_by_its_row_alone(read):
    with pytest.raises(BadInput, match="row 3") as refusal:
        read("a.csv", f"start,end,text\n0,1,a\n2,{SECRET},b\n")
    assert SECRET not in str(refusal.value)


def test_a_persons_tier_is_not_mistaken_for_a_list_of_voices(read):
    tiers = {"Anna": [(0, 1, "q1"), (4, 5, "q2")], "Ben": [(2, 4, "I")]}
    assert spans(read("a.TextGrid", textgrid_of(tiers)), "Ben") == [(2, 4)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.TextGrid", textgrid_of({"speaker": [(0, 2, "Anna"), (2, 4, "Ben")]})),
        ("a.txt", "0\t2\tAnna\n2\t4\tBen\n"),
        ("a.csv", "start,end,name,text\n0,2,Anna,so\n2,4,Ben,yes\n"),
        ("a.csv", "start,end,Sprecher,text\n0,2,Anna,so\n2,4,Ben,ja\n4,5,Anna,gut\n"),
    ],
    ids=["tier", "audacity", "name", "unknown title"],
)
def test_peoples_names_are_voices_too(read, name, text):
    assert spans(read(name, text), "Ben") == [(2, 4)]


def test_short_answers_in_a_transcript_are_no_voices(read):
    segments = read("a.csv", "start,end,text\n0,1,Yes\n1,2,No\n2,3,Yes\n3,4,No\n")
    assert words(segments) == "Yes No Yes No"
