from importlib.resources import files

import numpy as np
import pytest
import soundfile
import torch

from depool_ray.audio import speech_detector
from depool_ray.backbones.extraction import load_extractor
from depool_ray.backbones.yardsticks import timing
from tests.spoken import needs_espeak, recording

pytestmark = needs_espeak
FIRST, SECOND, THIRD = "I wake early in the morning", "we were away all year", "now I am alone"


def timing_of(study, samples, rows=(), rate=16_000, **options):
    """The first speaker's columns, from a manifest in which they have this audio and these rows."""
    first, *others = study.rows
    soundfile.write(study.folder / first["audio"], samples, rate, subtype="FLOAT")
    own = [first | row for row in rows or [{"text": ""}]]
    study.rows = [*own, *(row | {"role": "patient"} for row in others)]
    study.save_manifest()
    study.rows = [first, *others]
    plan = study.set(backbones=["timing"], heads=["linear"]).set_corpus(**options).plan()
    (extraction,) = plan.extractions.values()
    source = next(iter(extraction.sources.values()))
    (result,) = load_extractor(extraction.spec).extract([source])
    return dict(zip(timing.COLUMNS, result.features[0, 0], strict=True)) | {"key": source.ref}


@pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_detector_gives_what_sileros_own_model_gives():
    samples, _ = recording(0.5, FIRST, 1, SECOND, 0.3)
    ours = speech_detector.speech_probabilities(np.split(samples, [100, 1024, 30_001]))
    own = torch.jit.load(str(files("silero_vad") / "data/silero_vad.jit"))
    assert ours == pytest.approx(own.audio_forward(torch.tensor(samples), 16_000)[0], abs=1e-4)


def test_noise_hum_and_digital_silence_are_no_speech():
    noise = np.random.default_rng(0).normal(0, 0.1, 80_000)
    hum = np.sin(2 * np.pi * 50 * np.arange(80_000) / 16_000) + noise / 10
    for samples in (noise, hum, np.zeros(80_000), np.ones(1)):
        assert speech_detector.speech_in([samples], len(samples)) == []


@pytest.mark.parametrize("length", [2, 700, 20_001, 50_000])
def test_blocks_are_brought_to_the_level_that_the_whole_turn_would_be(length):
    samples = recording(FIRST, 2)[0][:length] * np.linspace(0.1, 1, length) + 0.05
    centred = samples - samples.mean()
    whole = speech_detector.speech_probabilities([centred / 2 / np.quantile(abs(centred), 0.999)])
    found = speech_detector.speech_at_any_level(np.array_split(samples, 7), length)
    assert found == pytest.approx(whole, abs=1e-5)


@pytest.mark.parametrize(("gain", "rate"), [(1, 16_000), (0.002, 16_000), (1, 48_000)])
def test_planted_pauses_are_found_at_any_level_and_the_ends_are_no_pauses(study, gain, rate):
    samples, times = recording(3, FIRST, 0.5, SECOND, 2.5, THIRD, 0.9, FIRST, 4)
    samples = gain * np.repeat(samples, rate // 16_000)
    found = timing_of(study, samples, [{"text": " ".join([FIRST, SECOND, THIRD, FIRST])}], rate)
    lengths, whole = np.diff(times)[:, 0], times[-1][1] - times[0][0]
    expected = {
        "pause mean": 1.3,
        "pause median": 0.9,
        "pause deviation": np.std([0.5, 2.5, 0.9], ddof=1),
        "utterance mean": lengths.mean(),
        "pause share": 3.9 / whole,
        "pauses per minute": 3 * 60 / whole,
        "speech rate": 21 / whole,
        "articulation rate": 21 / lengths.sum(),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.1)
    assert np.isnan(found["answer delay mean"])


def test_what_is_unknown_is_missing(study):
    found = timing_of(study, recording(1, FIRST, 1)[0])
    assert found["pause share"] == found["pauses per minute"] == 0
    assert np.isnan([found[name] for name in ("pause mean", "speech rate")]).all()
    found = timing_of(study, recording(4)[0])
    assert np.isnan([found[name] for name in timing.COLUMNS]).all()


def test_a_gap_between_turns_is_a_delay_a_pause_or_unknown_by_who_else_is_marked(study):
    samples, times = recording(THIRD, 0.6, FIRST, 2, SECOND, 0.5, THIRD, 1.8, FIRST, 1)
    roles = ["interviewer", "patient", "patient", "interviewer", "patient"]
    rows = []
    for role, (start, end) in zip(roles, times, strict=True):
        early = 0.4 if role == "patient" else 0  # the delay ends with speech, not with a mark
        rows.append({"role": role, "start": start - early, "end": end})
    marked = timing_of(study, samples, rows, keep={"role": "patient"})
    assert marked["answer delay mean"] == pytest.approx(1.2, abs=0.1)
    assert marked["answer delay deviation"] == pytest.approx(np.std([0.6, 1.8], ddof=1), abs=0.1)
    assert marked["pause mean"] == pytest.approx(2, abs=0.1)

    unmarked = timing_of(study, samples, [row for row in rows if row["role"] == "patient"])
    assert np.isnan([unmarked["answer delay mean"], unmarked["pause mean"]]).all()
    assert unmarked["utterance mean"] == marked["utterance mean"]
    assert unmarked["key"] != marked["key"]
