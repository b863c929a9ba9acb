from tests.importers.manifests import spans
from tests.importers.reading import read_interview
from tests.importers.test_manifest_turns import rttm


def others(example):
    return [(turn.audio.name, turn.start, turn.end) for turn in example.other_turns]


def test_a_turn_file_gives_the_other_voices_within_the_rows_span(shelf):
    shelf.touch("a.wav")
    shelf.write("a.rttm", rttm(("INV", 0, 2), ("PAR", 3, 8), ("INV", 9, 12), ("INV", 20, 21)))
    table = "speaker,label,audio,turns,start,end\np1,1,a.wav,a.rttm,1,10\n"
    (example,) = shelf.read(table, voice="PAR").examples
    assert others(example) == [("a.wav", 1, 2), ("a.wav", 9, 10)]


def test_rows_of_another_voice_are_other_turns_and_rows_of_another_task_are_not(shelf):
    shelf.touch("a.wav", "b.wav")
    table = (
        "speaker,label,audio,start,end,role,task\n"
        "p1,1,a.wav,0,2,Interviewer,talk\n"
        "p1,1,a.wav,3,8,Patient,talk\n"
        "p1,1,a.wav,soon,9,Interviewer,talk\n"
        "p1,1,a.wav,10,14,patient,reading\n"
        "p1,1,b.wav,0,1,Interviewer,reading\n"
    )
    corpus = shelf.read(table, keep={"role": "patient", "task": "talk"})
    assert spans(corpus) == {"p1": [(3, 8)]}
    assert others(corpus.examples[0]) == [("a.wav", 0, 2)]


def test_ellies_timed_rows_are_other_turns(tmp_path):
    rows = [(0, 1, "Ellie", "hi"), (2, 6, "Participant", "a"), ("", "", "Ellie", "mm")]
    (example,) = read_interview(tmp_path / "daic", rows).examples
    assert others(example) == [("300_AUDIO.wav", 0, 1)]
