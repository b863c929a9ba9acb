"""Faults planted in generated audio, each of which must get the right finding."""

import shutil

import numpy as np
import pytest
import soundfile
from scipy import signal

from depool_ray.report.run_view import RunView as Report
from tests.tiny import Study

RATE = 16_000
SPEAKERS = 40
CLAIMS = {"win", "signal", "difference"}
ALWAYS_YES = """
import torch

class Constant(torch.nn.Module):
    def forward(self, z, mask):
        return 0 * z[:, 0]
"""


def speech(person, take=0, seconds=3.2, pitch=1.0, throat=1.0):
    """Syllables and pauses in a quiet room. A person has their own pitch and resonances."""
    voice, random = np.random.default_rng([person, 0]), np.random.default_rng([person, take, 1])
    time = np.arange(int(seconds * RATE)) / RATE
    melody = pitch * voice.uniform(110, 150) * (1 + 0.05 * np.sin(random.uniform(3, 6) * time))
    sound = signal.sawtooth(2 * np.pi * np.cumsum(melody) / RATE)
    for low, high in ((450, 650), (1200, 1700), (2300, 2900), (3300, 4200)):
        centre = throat * voice.uniform(low, high)
        sound += 4 * signal.lfilter(*signal.iirpeak(centre, 8, fs=RATE), sound)
    sound *= np.sin(2 * np.pi * random.uniform(1.5, 2) * time + random.uniform(0, 6)).clip(0)
    sound *= voice.uniform(0.15, 0.3) / np.abs(sound).max()
    return sound + random.normal(0, voice.uniform(3e-4, 6e-4), len(time))


def planted(folder, sound_of, columns_of=lambda person, label: {}, speakers=SPEAKERS):
    """A study whose `person`, with the label `person % 2`, says `sound_of(person, label)`."""
    study = Study(folder, speakers=0)
    for person in range(speakers):
        label, audio = person % 2, f"audio/{person}.wav"
        sound = sound_of(person, label)
        soundfile.write(folder / audio, *(sound if isinstance(sound, tuple) else (sound, RATE)))
        row = {"speaker": f"s{person}", "label": label, "audio": audio}
        study.rows.append(row | columns_of(person, label))
    study.save_manifest()
    return study.set(heads=["linear"], folds=5, seeds=[0])


def findings(study):
    table = Report(study.run_serially()).findings
    return table.groupby("finding", sort=False)["text"].agg(" ".join).to_dict()


def noisy(sound, random):
    return sound + random.normal(0, 0.004, len(sound))


def at_8_khz(sound, random):
    return signal.resample_poly(sound, 1, 2), RATE // 2


def through_a_telephone(sound, random):
    return signal.sosfilt(signal.butter(8, (300, 3400), "bandpass", fs=RATE, output="sos"), sound)


def with_hum(sound, random):
    return sound + 0.01 * np.sin(2 * np.pi * 50 * np.arange(len(sound)) / RATE)


def clipped(sound, random):
    return (10 * sound).clip(-0.9, 0.9)


def in_a_hall(sound, random):
    echo = random.normal(size=RATE // 2) * np.exp(-np.arange(RATE // 2) / 1800)
    return signal.fftconvolve(sound, echo / np.linalg.norm(echo))[: len(sound)]


@pytest.mark.parametrize(
    "fault", [noisy, at_8_khz, through_a_telephone, with_hum, clipped, in_a_hall]
)
def test_a_channel_fault_in_most_patients_is_named_and_does_not_win(tmp_path, fault):
    def sound_of(person, label):
        is_faulty = label ^ (person < 4)
        return fault(speech(person), np.random.default_rng(person)) if is_faulty else speech(person)

    found = findings(planted(tmp_path, sound_of))
    assert "recording conditions (" in found["confound"]
    assert "signal" in found
    assert "win" not in found


def test_a_difference_in_the_voices_themselves_wins(tmp_path):
    found = findings(planted(tmp_path, lambda person, label: speech(person, pitch=1 + label / 2)))
    assert list(found) == ["assumed", "win", "power"]  # the grid has no controls


def test_a_site_that_gives_the_label_away_is_named(tmp_path):
    study = planted(
        tmp_path,
        lambda person, label: speech(person, pitch=1 + label / 2),
        lambda person, label: {"site": ["north", "south", "east", "west"][person % 4]},
    )
    found = findings(study)
    assert all(part in found["confound"] for part in ("site", "AUC 1.00"))
    assert "win" not in found


def test_labels_that_follow_gender_and_age_together_do_not_win(tmp_path):
    random = np.random.default_rng(0)
    female, age = random.integers(2, size=60), random.integers(20, 70, 60)
    risk = female + (age - 45) / 25 + random.normal(0, 0.3, 60)
    ranked = np.argsort(risk)

    def who(person):
        """Odd numbers, which are the patients, go to the upper half by risk."""
        return ranked[person // 2 + 30 * (person % 2)]

    def sound_of(person, label):
        return speech(
            person, pitch=1 + 0.7 * female[who(person)], throat=1.45 - age[who(person)] / 100
        )

    def columns_of(person, label):
        return {"gender": "mf"[female[who(person)]], "age": age[who(person)]}

    found = findings(planted(tmp_path, sound_of, columns_of, speakers=60))
    assert "gender" in found["confound"]
    assert "from age alone" in found["confound"]
    assert "signal" in found
    assert "win" not in found


@pytest.mark.parametrize("is_copy", [True, False], ids=["the same files", "other recordings"])
def test_each_person_under_two_ids_is_the_first_finding(tmp_path, is_copy):
    study = planted(tmp_path, lambda person, label: speech(person % 20, take=person))
    if is_copy:
        for person in range(20):
            shutil.copy(tmp_path / f"audio/{person}.wav", tmp_path / f"audio/{person + 20}.wav")
    found = findings(study)
    assert next(iter(found)) == "leak"
    assert not found.keys() & CLAIMS


@pytest.mark.parametrize(
    "keys",
    [{"folds": 25}, {"folds": 1, "heads": ["linear", "mean", "statistical"], "seeds": [0, 1, 2]}],
    ids=["25 folds", "many models on one fold"],
)
def test_voices_unrelated_to_the_label_give_no_claim(tmp_path, keys):
    found = findings(planted(tmp_path, lambda person, label: speech(100 + person)).set(**keys))
    assert "nothing" in found
    assert not found.keys() & {*CLAIMS, "confound", "leak"}


def test_a_head_that_gives_one_answer_is_blamed_and_never_first(tmp_path):
    study = planted(tmp_path, lambda person, label: speech(person), speakers=20)
    (tmp_path / "mine.py").write_text(ALWAYS_YES)
    heads = ["linear", {"name": "constant", "class": "./mine.py:Constant"}]
    report = Report(study.set(heads=heads, seeds=[0, 1, 2], training={"epochs": 1}).run_serially())
    assert report.verdict.winners[0].cell.head == "linear"
    assert report.evidence.scores.set_index("name").loc["constant", "f1_first"] == 0
    assert any("with constant (100%)" in sentence.text for sentence in report.opening)


def test_collapse_in_every_head_blames_none(tmp_path):
    study = planted(tmp_path, lambda person, label: speech(person), speakers=20)
    (tmp_path / "mine.py").write_text(ALWAYS_YES)
    heads = [{"name": name, "class": "./mine.py:Constant"} for name in ("first", "second")]
    found = findings(study.set(heads=heads, training={"epochs": 1}))
    assert "more common" not in found["collapse"]


def test_speakers_who_are_too_short_are_counted(tmp_path):
    def sound_of(person, label):
        return speech(person, seconds=1 if person < 37 else 3.2)

    found = findings(planted(tmp_path, sound_of, speakers=81))
    assert all(part in found["excluded"] for part in ("37 of 81", "too short"))
