"""One person, or one stretch of audio, under two ids."""

import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import soundfile

from depool_ray.audio.windows import Span
from depool_ray.problems import LEAK_KINDS, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.ids import id_as_meant
from depool_ray.study.leaks import overlaps
from tests.audio.test_copies import noisy, utterance
from tests.tiny import invoke, voice


def problems_of(study):
    study.save_manifest()
    return study.plan().cohorts[0].problems


def leaks_of(study):
    return [(p.kind, p.speakers) for p in problems_of(study) if p.kind in LEAK_KINDS]


def share_a_recording(study, first, second):
    soundfile.write(study.folder / "long.wav", voice(50, 20), 16_000)
    for row, (start, end) in zip(study.rows[::2], (first, second), strict=False):
        row |= {"audio": "long.wav", "start": start, "end": end}


def test_a_clean_corpus_and_speakers_who_take_turns_have_no_leak(study):
    assert leaks_of(study) == []
    share_a_recording(study, (0, 10.02), (10, 20))
    assert leaks_of(study) == []


@pytest.mark.parametrize("second", [(9, 20), (0, 10), (2, 6)])
def test_any_overlap_between_two_speakers_is_a_leak(study, second):
    share_a_recording(study, (0, 10), second)
    assert leaks_of(study) == [(ProblemKind.SHARED_AUDIO, ("0000", "0002"))]
    assert "identical audio" in invoke(*study.arguments("check")).stderr


def test_a_copy_of_a_file_is_the_same_audio(study):
    shutil.copy(study.folder / "audio/0002.wav", study.folder / "audio/0004.wav")
    assert leaks_of(study) == [(ProblemKind.SHARED_AUDIO, ("0002", "0004"))]


def test_the_same_audio_under_opposite_labels_is_a_labelling_error(study):
    shutil.copy(study.folder / "audio/0002.wav", study.folder / "audio/0005.wav")
    (problem,) = [one for one in problems_of(study) if one.kind in LEAK_KINDS]
    assert (problem.kind, problem.speakers) == (ProblemKind.CONFLICTING_LABELS, ("0002", "0005"))
    assert "same" not in problem.action
    del study.rows[5]
    assert leaks_of(study) == []


def test_a_noisy_copy_of_a_recording_is_a_leak_until_it_is_called_distinct(study):
    for name, sound in (("0002", utterance(0)), ("0004", noisy(utterance(0), 0.3))):
        soundfile.write(study.folder / f"audio/{name}.wav", sound / 20, 16_000)
    leaks = study.set(heads=["linear"]).run_serially().leaks
    assert leaks[["kind", "speakers"]].values.tolist() == [["made-from-others", ("0002", "0004")]]
    study.set_corpus(distinct=[["0002", "0004"]])
    assert study.run_serially().leaks.empty


def test_the_same_samples_in_another_file_format_are_found_once_they_are_decoded(study):
    samples, rate = soundfile.read(study.folder / "audio/0002.wav", dtype="int16")
    soundfile.write(study.folder / "copy.flac", samples, rate)
    study.rows[5]["audio"] = "copy.flac"
    assert leaks_of(study) == []
    leaks = study.set(heads=["linear"]).run_serially().leaks
    assert leaks[["kind", "speakers"]].values.tolist() == [["conflicting-labels", ("0002", "0005")]]


def test_a_row_of_features_between_two_others_is_a_leak_until_it_is_called_distinct(study):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 20))).add_prefix("band_")
    table.loc[4] = 0.7 * table.loc[0] + 0.3 * table.loc[2]
    study.rows = [{"speaker": f"p{number}", "label": number % 2} for number in range(40)]
    table.assign(speaker=[row["speaker"] for row in study.rows]).to_csv(study.folder / "f.csv")
    study.set(backbones=[{"name": "own", "table": "f.csv"}], heads=["linear"])
    assert leaks_of(study) == [(ProblemKind.MADE_FROM_OTHERS, ("p0", "p2", "p4"))]
    assert leaks_of(study.set_corpus(distinct=[["p0", "p2", "p4"]])) == []


def test_overlapping_turns_of_one_speaker_are_listed_but_are_no_leak(study):
    share_a_recording(study, (0, 10), (5, 15))
    study.rows.append(study.rows[2] | {"speaker": "0000"})
    study.rows[2] |= {"audio": "audio/0002.wav", "start": None, "end": None}
    assert leaks_of(study) == []
    assert [p for p in problems_of(study) if "turns of speaker 0000 overlap" in p.what]


@pytest.mark.parametrize("twin", ["3", "3.0", "3,00", "00\u200b03", "\ufeff003", "\uff13"])
def test_ids_that_a_spreadsheet_or_a_paste_changed_are_listed(study, twin):
    study.rows[5]["speaker"] = twin
    ((kind, speakers),) = leaks_of(study)
    assert kind is ProblemKind.LOOK_ALIKE_IDS
    assert "0003" in speakers


def test_ids_of_different_people_do_not_look_alike():
    ids = ["1", "10", "100", "1.1", "1.10", "11", "1_12", "11_2", "P1", "C1", "01_P", "0", "-", "_"]
    assert len({id_as_meant(name) for name in ids}) == len(ids)
    assert id_as_meant("P_001") == id_as_meant("p1")


def test_a_long_text_under_two_ids_is_a_leak_and_a_read_passage_is_not(study, checkpoints):
    study.set(backbones=[checkpoints("bert")], heads=["b"])
    for row in study.rows[:2]:
        row["text"] = "very good day " * 5
    assert leaks_of(study) == [(ProblemKind.SHARED_TEXT, ("0000", "0001"))]
    for row in study.rows:
        row["text"] = "very good day " * 5
    assert leaks_of(study) == []


@pytest.mark.parametrize("seed", range(30))
def test_the_sweep_finds_an_overlap_exactly_where_comparing_all_pairs_does(seed):
    random = np.random.default_rng(seed)
    spans = []
    for _ in range(8):
        first, frames = 16_000 * random.integers(0, 60), 16_000 * random.integers(3, 9)
        channel = [None, 0, 1][random.integers(3)]
        digest, owner = random.choice(["a", "b"]), random.choice(["p", "q"])
        spans.append((owner, Span(Location("/x"), digest, 16_000, first, frames, channel)))
    expected = set()
    for (one, a), (other, b) in combinations(spans, 2):
        same_sound = a.digest == b.digest and {a.channel, b.channel} != {0, 1}
        if same_sound and max(a.first, b.first) < min(a.first + a.frames, b.first + b.frames):
            expected.add(frozenset((one, other)))
    assert {frozenset(found[:2]) for found in overlaps(spans)} == expected
