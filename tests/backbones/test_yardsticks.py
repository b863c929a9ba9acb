import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from depool_ray.audio import decode, speech_detector
from depool_ray.backbones import extraction
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.extraction import load_extractor
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.backbones.yardsticks import OF_CONTROLS, YARDSTICKS, acoustic, pitch
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick
from depool_ray.problems import ProblemKind
from tests.audio.files import encoded, planned
from tests.audio.sounds import noise, sine, speech
from tests.test_predict import predicted
from tests.tiny import voice


def acoustic_of(*turns):
    values = acoustic.compute([HeardTurn(None, iter([turn])) for turn in turns], "")
    return dict(zip(acoustic.COLUMNS, values, strict=True))


def vowel(hertz, seconds=0.5, vibrato=0.0):
    time = np.arange(int(16_000 * seconds)) / 16_000
    phase = 2 * np.pi * np.cumsum(hertz * 2 ** (vibrato * np.sin(2 * np.pi * 4 * time) / 12))
    harmonics = sum(np.sin(n * phase / 16_000) / n for n in range(1, 12))
    return 0.1 * harmonics + np.random.default_rng(0).normal(0, 0.002, len(time))


@pytest.mark.parametrize("hertz", [75, 110, 220, 410])
def test_pitch_and_its_spread_are_those_of_the_vowel(hertz):
    steady, wavering = acoustic_of(vowel(hertz)), acoustic_of(vowel(hertz, vibrato=1))
    assert steady["pitch median"] == pytest.approx(12 * np.log2(hertz / 100), abs=0.1)
    assert steady["pitch spread"] < 0.1
    assert wavering["pitch spread"] == pytest.approx(np.sqrt(2), abs=0.3)  # a sine's quartiles


@pytest.mark.parametrize("mains", [50, 60])
@pytest.mark.parametrize("harmonics", [(1, 0.5, 0.3, 0.2), (0.3, 1, 0.3, 0.5)], ids=str)
def test_pitch_does_not_follow_mains_hum_through_the_pauses(mains, harmonics):
    words = np.concatenate([np.pad(vowel(hertz), 6000) for hertz in (170, 190, 215, 240, 270)])
    hum = sum(gain * sine(n * mains, len(words) / 16_000) for n, gain in enumerate(harmonics, 1))
    hum = 0.015 * hum / hum.std() + noise(0, len(words) / 16_000) / 2000  # 15 dB under the voice
    found = acoustic_of(words + hum, hum[:32_000])  # in the second turn nobody speaks
    assert found["pitch median"] == pytest.approx(12 * np.log2(2.15), abs=0.1)
    assert found["pitch spread"] == pytest.approx(12 * np.log2(240 / 190), abs=0.2)
    assert found["voiced share"] == pytest.approx(2.5 / 8.25, abs=0.04)


def test_pitch_does_not_take_a_soft_word_for_the_hum_beneath_it():
    words = np.concatenate([vowel(170), np.zeros(8000), 0.4 * vowel(230)])
    hum = 0.025 * (sine(100, 1.5) + sine(200, 1.5) / 2)
    frames = np.lib.stride_tricks.sliding_window_view(words + hum, 640)[::160]
    soft = pitch.track(acoustic.measure_frames(frames).power)[-40:]
    assert soft == pytest.approx(12 * np.log2(2.3), abs=0.2)


def test_pitch_does_not_jump_an_octave_for_a_few_frames():
    samples = vowel(220, 1)
    samples[8000:8800] += 0.25 * vowel(110, 0.05)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 640)[::160]
    found = pitch.track(acoustic.measure_frames(frames).power)
    assert found == pytest.approx(12 * np.log2(2.2), abs=0.2)


@pytest.mark.parametrize("name", ["acoustic", "timing", "silence"])
def test_a_long_turn_is_never_held_whole_and_gives_the_same_values(tmp_path, monkeypatch, name):
    yardstick = (YARDSTICKS | OF_CONTROLS)[name]
    spec = FeatureSpec(Encoder(name, name, revision=yardstick.revision))
    monkeypatch.setattr(decode, "SAMPLES_PER_READ", 32_000)

    def features_and_peak(times):
        samples = np.tile(np.concatenate([speech(0, seconds=3), noise(0, 2) / 2000]), times)
        spans, _ = planned(tmp_path / f"{times}.wav", encoded(samples))
        extractor = load_extractor(spec)
        monkeypatch.setattr(speech_detector, "_heard", {})  # or it would only recall its answer
        with extractor.guard.unchanged(spans[0].audio, spans[0].digest):  # hashing takes a buffer
            tracemalloc.start()
        (result,) = extractor.extract([spec.source(spans)])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result.features, peak

    held, _ = features_and_peak(2)
    monkeypatch.setattr(extraction, "LONGEST_HELD_SECONDS", 5)
    streamed, short_peak = features_and_peak(2)
    np.testing.assert_array_equal(streamed, held)
    _, long_peak = features_and_peak(8)
    assert long_peak - short_peak < 0.1 * 30 * 16_000 * 4  # a tenth of the added samples


def test_mfccs_are_those_of_torchaudio_over_all_the_frames_of_all_turns():
    import torch
    import torchaudio

    turns = [vowel(120), 0.2 * voice(1, 2)]
    frames = {"n_fft": 1024, "win_length": 640, "hop_length": 160, "n_mels": 64, "center": False}
    transform = torchaudio.transforms.MFCC(16_000, 20, melkwargs=frames)
    # torchaudio centres the window in the longer transform.
    each = [transform(torch.tensor(np.pad(turn, 192)).float()).numpy() for turn in turns]
    expected = np.hstack(each)
    found = list(acoustic_of(*turns).values())
    assert found[:40] == pytest.approx([*expected.mean(1), *expected.std(1)], abs=0.2)


def test_digital_silence_changes_nothing_and_noise_has_no_pitch():
    padded = acoustic_of(np.pad(vowel(150, 2), 16_000))
    assert padded == pytest.approx(acoustic_of(vowel(150, 2)), abs=0.15)
    hiss = acoustic_of(np.random.default_rng(0).normal(0, 1e9, 8000).astype(np.float32))
    assert np.isnan(hiss["pitch median"])
    assert hiss["energy mean"] == pytest.approx(180, abs=0.1)
    assert np.isnan(list(acoustic_of(np.zeros(8000), np.ones(10)).values())).all()


def test_a_new_yardstick_hears_whole_turns_with_their_times_and_the_text(study, monkeypatch):
    heard = []

    def compute(turns, text):
        heard.extend((t.span.start, np.concatenate(list(t.blocks)), text) for t in turns)
        return np.zeros(1)

    new = Yardstick("new", "1", "audio", ("zero",), compute, "", "", also_reads_text=True)
    monkeypatch.setitem(YARDSTICKS, "new", new)
    samples = voice(0, 52, rate=8000).astype(np.float32)
    soundfile.write(study.folder / "long.wav", samples, 8000, "FLOAT")
    turn = study.rows.pop(0) | {"audio": "long.wav"}
    study.rows += [turn | {"start": 0.25, "end": 0.5}, turn | {"start": 1, "end": 52, "text": ""}]
    study.save_manifest()
    extractions = study.set(backbones=["acoustic", "new"]).plan().extractions.values()
    (own,) = [one for one in extractions if one.encoder.name == "new"]
    list(load_extractor(own.spec).extract(list(own.sources.values())[:1]))
    assert [(start, text) for start, _, text in heard] == [(0.25, turn["text"]), (1, turn["text"])]
    for (_, found, _), recorded in zip(heard, [samples[2000:4000], samples[8000:]], strict=True):
        np.testing.assert_allclose(found, resample_poly(recorded, 2, 1), atol=1e-6)


def test_vowels_shorter_than_a_clip_are_trained_on_measured_and_scored(study):
    for number, row in enumerate(study.rows):
        seconds = 0.5 if number else 0.01
        soundfile.write(study.folder / row["audio"], voice(number, seconds, row["label"]), 16_000)
    results = study.set(backbones=["acoustic"], heads=["linear", "statistical"], folds=5)
    results = results.run_serially()
    assert set(results.trials.status) == {"done"}
    assert results.corpus_size("clinic", "speech") == len(results.recording_statistics) == 12
    row = results.predictions.query("head == 'linear' and speaker == '0003'").iloc[0]
    audio = study.folder / "audio/0003.wav"
    found = predicted(study, audio, "--head", "linear", "--fold", row.fold)
    assert found.probability.tolist() == pytest.approx([row.probability], abs=1e-6)

    study.rows[3]["audio"] = study.rows[1]["audio"]
    study.save_manifest()
    assert ProblemKind.SHARED_AUDIO in {one.kind for one in study.plan().cohorts[0].problems}
