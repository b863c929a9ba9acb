import random

import numpy as np
import pytest

from depool_ray.importers.turn_files.participant import SeveralVoices, listed, voices_in
from depool_ray.importers.turn_files.segments import Segment
from tests.importers.turn_files import conftest
from tests.importers.turn_files.writers import WRITERS, random_interview, textgrid_of


def segments_of(*rows):
    return [Segment(start, end, voice, f"w{start}", "file") for voice, start, end in rows]


def spans(rows, voices=("PAR",), problems=None):
    return conftest.spans(segments_of(*rows), *voices, problems=problems)


@pytest.mark.parametrize("name", WRITERS)
def test_several_voices_without_a_choice_are_refused_and_listed(read, name):
    segments = read(name, WRITERS[name](random_interview(random.Random(0))))
    with pytest.raises(SeveralVoices, match=r"INV.*PAR.*`voice"):
        conftest.spans(segments)


def test_a_lone_voice_needs_no_choice_unless_it_is_an_interviewers():
    assert spans([("Ana", 0, 2)], voices=[]) == [(0, 2)]
    with pytest.raises(SeveralVoices, match="Interviewer"):
        spans([("Interviewer", 0, 2)], voices=[])


def test_any_of_several_names_picks_the_participant_in_any_letter_case():
    assert spans([("Pat", 0, 2), ("INV", 2, 3), ("PAR", 3, 4)], ["par", "PAT"]) == [(0, 2), (3, 4)]


def test_short_pauses_are_bridged_only_where_the_file_marks_the_others():
    own = [("PAR", 0, 2), ("PAR", 2.05, 3), ("PAR", 3.8, 5), ("PAR", 6.5, 7)]
    assert spans(own) == [(0, 3), (3.8, 5), (6.5, 7)]
    assert spans([*own, ("INV", 8, 9)]) == [(0, 5), (6.5, 7)]
    assert spans([*own, ("INV", 3.2, 3.4)]) == [(0, 3), (3.8, 5), (6.5, 7)]


def test_overlap_is_cut_from_the_audio_but_not_from_the_words():
    rows, problems = [("PAR", 0, 10), ("INV", 4, 5), ("INV", 11, 15), ("PAR", 12, 13)], []
    assert spans(rows, problems=problems) == [(0, 4), (5, 10)]
    assert "18.2%" in problems[0].what
    assert conftest.words(segments_of(*rows), "PAR") == "w0 w12"


def test_turns_hold_all_that_the_participant_says_alone_and_nothing_of_the_others():
    generator = random.Random(0)
    for _ in range(300):
        rows = []
        heard = {voice: np.zeros(400, bool) for voice in ("PAR", "INV", None, "turns")}
        for voice in ["PAR", *generator.choices(["PAR", "PAR", "INV", None], k=14)]:
            start = generator.randrange(350)
            end = start + generator.randrange(40)
            rows.append((voice, start / 10, end / 10))
            heard[voice][start:end] = True
        previous_end = 0
        for start, end in spans(rows):
            assert previous_end <= start < end
            previous_end = end
            heard["turns"][round(start * 10) : round(end * 10)] = True
        others = heard["INV"] | heard[None]
        assert not (heard["turns"] & others).any()
        assert heard["turns"][heard["PAR"] & ~others].all()
        pauses = "".join("x" if bridged else " " for bridged in heard["turns"] & ~heard["PAR"])
        assert "x" * 11 not in pauses


def tier_of(name, *labels):
    return textgrid_of({name: [(n, n + 1, label) for n, label in enumerate(labels)]})


def cues_of(*texts):
    return "".join(f"00:00:0{n},000 --> 00:00:0{n + 1},000\n{t}\n\n" for n, t in enumerate(texts))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.TextGrid", tier_of("speaker", "Hopeless", "Yes", "Hopeless", "Yes")),
        ("a.TextGrid", tier_of("words", "HOPELESS", "I", "HOPELESS", "I")),
        ("a.TextGrid", tier_of("turns", "INV", "PAR", "INV", "hopeless")),
        ("a.txt", "0\t1\thopeless\n1\t2\tyes\n2\t3\thopeless\n3\t4\tyes\n"),
        ("a.tsv", "start\tend\tspeaker\ttext\n0\t1\tINV\thow\n1\t2\thopeless\n"),
        ("a.srt", cues_of("INV: how", "PAR: in a word", "Hopeless: that is it")),
        ("a.srt", cues_of("INV: how", "PAR: so", "feeling hopeless: yes")),
        ("a.srt", cues_of("Hopeless: yes", "so", "Hopeless: yes", "so", "Sad: no")),
    ],
)
def test_labels_that_may_be_speech_are_never_shown(read, name, text):
    segments = read(name, text)
    with pytest.raises(SeveralVoices) as refusal:
        conftest.spans(segments)
    assert "hopeless" not in f"{refusal.value} {listed(voices_in(segments))}".casefold()
