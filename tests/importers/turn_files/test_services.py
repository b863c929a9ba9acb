"""Turn files from transcription services and annotators, whose times or words could mislead."""

import json

import pytest

from depool_ray.errors import BadInput
from depool_ray.problems import ProblemKind
from tests.importers.manifests import spans


def said(segments):
    return [(one.start, one.end, one.voice, one.text) for one in segments]


def word(start, content, **more):
    times = {"start_time": f"{start}.0", "end_time": f"{start + 1}.0"}
    return times | {"alternatives": [{"content": content}]} | more


def test_amazon_transcribe_gives_each_speaker_their_words(read):
    items = [word(0, "Well"), {"alternatives": [{"content": "?"}]}, word(2, "Not"), word(3, "bad")]
    segments = [
        {"start_time": "0.0", "end_time": "1.0", "speaker_label": "spk_0"},
        {"start_time": "2.0", "end_time": "4.0", "speaker_label": "spk_1"},
    ]
    results = {"items": items, "speaker_labels": {"segments": segments}}
    assert said(read("a.json", json.dumps({"results": results}))) == [
        (0, 1, "spk_0", "Well?"),
        (2, 4, "spk_1", "Not bad"),
    ]
    channels = [{"channel_label": f"ch_{n}", "items": [word(n, "Hi")]} for n in range(2)]
    results = {"items": items, "channel_labels": {"channels": channels}}
    assert [one.voice for one in read("a.json", json.dumps({"results": results}))] == [
        "ch_0",
        "ch_1",
    ]
    with pytest.raises(BadInput, match="Amazon"):
        read("a.json", json.dumps({"results": {"items": [3]}}))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Doctor: How are you?\n\nPatient: Tired, mostly.\n"),
        ("a.txt", "[00:00:01] I: How are you?\n[00:00:04] P: Tired.\n"),
        ("a.txt", "Speaker 1  0:01\nHow are you?\n\nSpeaker 2  0:04\nTired.\n"),
        ("a.docx", "PK"),
    ],
)
def test_a_typed_transcript_is_refused_as_one(read, name, content):
    with pytest.raises(BadInput, match="typed transcript") as refusal:
        read(name, content)
    assert "Tired" not in str(refusal.value)


def cues(*bodies):
    timed = [
        f"00:00:{n:02}.000 --> 00:00:{n + 1:02}.000\n{body}\n" for n, body in enumerate(bodies)
    ]
    return "WEBVTT\n\n" + "\n".join(timed)


@pytest.mark.parametrize(
    ("bodies", "words"),
    [
        (
            ["<u>so</u> tired", "so tired", "so <u>tired</u>", "<u>no</u>", "<u>no</u>"],
            "so tired no no",
        ),
        (['<font color="red">so</font> tired', 'so <font color="red">tired</font>'], "so tired"),
        (
            ["so<c> tired</c>", "so tired", "so tired\nall<c> day</c>", "all day"],
            "so tired all day",
        ),
        (["no", "no"], "no no"),
    ],
)
def test_highlighted_words_are_read_once(read, bodies, words):
    segments = read("a.vtt", cues(*bodies))
    assert " ".join(segment.text for segment in segments) == words
    assert sum(segment.end - segment.start for segment in segments) == len(bodies)


@pytest.mark.parametrize(
    ("rows", "row"),
    [
        ("0,9,PAR\n9,20,INV\n1,8,PAR\n", 4),
        ("0,9,PAR\n12,9,INV\n", 3),
        ("9,12,PAR\n0,8,PAR\n", None),
    ],
)
def test_times_that_run_backwards_are_listed_and_mere_disorder_is_not(read, rows, row):
    problems = []
    read("a.csv", "start,end,speaker\n" + rows, problems=problems)
    expected = [(f"a.csv, row {row}", ProblemKind.SKIPPED)] if row else []
    assert [(problem.where, problem.kind) for problem in problems] == expected


def read_with_tier(shelf, end, **options):
    shelf.touch("a.wav")
    shelf.write("a.csv", f"tier,start,end\nINV,0,2\nPAR,2,12\ncoded part,0,{end}\n")
    return shelf.read("speaker,label,audio,turns\na,1,a.wav,a.csv\n", voice="PAR", **options)


def test_a_tier_that_covers_the_speech_is_named_and_can_be_ignored(shelf):
    with pytest.raises(BadInput, match="'coded part'"):
        read_with_tier(shelf, 12)
    (problem,) = read_with_tier(shelf, 4).problems
    assert problem.what.endswith(": coded part")
    assert spans(read_with_tier(shelf, 12, ignore=["Coded part"])) == {"a": [(2, 12)]}
    with pytest.raises(BadInput, match="'coded'"):
        read_with_tier(shelf, 4, ignore=["coded"])


def test_a_wildcard_never_takes_in_the_interviewers_own_recording(shelf):
    shelf.touch("a_doctor.wav", "a_patient.wav")
    with pytest.raises(BadInput, match=r"a_doctor\.wav"):
        shelf.read("speaker,label\na,1\n", audio="{speaker}_*.wav")


def test_a_time_may_have_a_thousands_mark(read):
    assert read("a.csv", 'start,end\n5,"1,020.5"\n')[0].end == 1020.5
