import pytest

from tests.importers.reading import by_id, noted, read, read_interview, share_of_other_voices, times

P, E = "Participant", "Ellie"
HELLO = (0, 1, E, "hi")


@pytest.mark.parametrize(
    "words",
    [
        ("318", "34.32"),
        ("321", "3.838"),
        ("341", "6.189"),
        ("362", "16.858"),
        ("373", "third person"),
        ("409", "score 10"),
        ("319", "empty PHQ-8 item"),
        ("440", "no transcript"),
        ("451", "Ellie has no rows"),
        ("301", "scrubbed"),
        ("300", "researcher"),
    ],
)
def test_each_known_defect_is_listed(built, words):
    assert noted(read("daic-woz", built("daic-woz")[0]), *words)


def test_a_speaker_whose_archive_is_damaged_keeps_a_place_in_the_folds(built):
    speaker = by_id(read("daic-woz", built("daic-woz")[0]))["440"]
    assert (speaker.turns, speaker.text, speaker.attributes["gender"]) == ((), "", "1")


def test_without_corrections_other_voices_do_reach_the_clips(built):
    speakers = by_id(read("daic-woz", built("daic-woz")[0], corrections=False))
    for name in ("318", "321", "341", "362", "373"):
        assert share_of_other_voices(speakers[name]) > 0.1


@pytest.mark.parametrize(
    ("rows", "turns", "text"),
    [
        ([HELLO, (1, 2, P, "a"), (9, 10, P, ""), (11, 12, P, "b")], [(1, 12)], "a b"),
        ([HELLO, (1, 2, P, "a"), (3, 4, E, ""), (5, 6, P, "b")], [(1, 2), (5, 6)], "a b"),
        ([HELLO, (1, 2, P, "a"), ("", "", E, "mm"), (5, 6, P, "b")], [(1, 2), (5, 6)], "a b"),
        ([HELLO, (1, 2, P, "a"), (3, 4, "Aide", "x"), (5, 6, P, "b")], [(1, 2), (5, 6)], "a b"),
        ([HELLO, (1, 2, P, "a"), (3, 4, P, "x <scrubbed_entry>")], [(1, 2)], "a"),
        ([HELLO, (1, 9, P, "a"), (4, 5, E, "mhm")], [(1, 4), (5, 9)], "a"),
        ([(0, 3, E, "hi"), (2, 9, P, "a"), (8, 10, E, "so")], [(3, 8)], "a"),
        ([(0, 1, E, "<sync>"), (1, 2, P, "x"), (3, 4, E, "hi"), (5, 6, P, "a")], [(5, 6)], "a"),
        ([(1, 2, P, "a"), (5, 6, P, "b")], [(1, 2), (5, 6)], "a b"),
        ([HELLO, (3, 4, E, "so"), (1, 2, P, "a"), (5, 6, P, "b")], [(1, 2), (5, 6)], "a b"),
        ([HELLO, (1, 2, P, '"a'), (3, 4, E, "so"), (5, 6, P, 'b"')], [(1, 2), (5, 6)], '"a b"'),
        ([HELLO, (1, 2, P, '"a\nb"'), (5, 6, P, "c")], [(1, 6)], "a b c"),
        ([("1,100", "2,200", E, "hi"), ("36,588", "39,668", P, "a")], [(36.588, 39.668)], "a"),
    ],
    ids=[
        "pauses",
        "empty prompt",
        "untimed prompt",
        "unknown speaker",
        "scrubbed",
        "overlap within",
        "overlap at both ends",
        "sync is no first prompt",
        "no Ellie",
        "unordered",
        "stray quotes",
        "line break in a cell",
        "decimal commas",
    ],
)
def test_turns_and_text_hold_the_participant_alone(tmp_path, rows, turns, text):
    (speaker,) = read_interview(tmp_path, rows).examples
    assert (times(speaker), speaker.text) == (turns, text)


@pytest.mark.parametrize("sync", ["<sync>", "[synching]", "<sync.", "<SYNCH>", "[syncing]"])
def test_sync_rows_are_dropped_in_every_spelling(tmp_path, sync):
    (speaker,) = read_interview(tmp_path, [(0, 4, P, sync), (5, 9, P, "out of sync")]).examples
    assert (times(speaker), speaker.text) == ([(5, 9)], "out of sync")


def test_markers_leave_the_text(tmp_path):
    words = "<deep breath> in l_a [laughter] xxx with p_t_s_d <sigh and exxxtra"
    (speaker,) = read_interview(tmp_path, [HELLO, (1, 2, P, words)]).examples
    assert speaker.text == "in la with ptsd and exxxtra"


@pytest.mark.parametrize(
    "within", [[], [(284, 290, P, "x"), (300, 310, P, "x"), (385, 389, P, "x")]]
)
def test_no_turn_touches_or_bridges_an_interruption(tmp_path, within):
    rows = [HELLO, (270, 280, P, "a"), *within, (390, 399, P, "b")]
    (speaker,) = read_interview(tmp_path, rows, speaker=444).examples
    assert (times(speaker), speaker.text) == ([(270, 280), (390, 399)], "a b")
