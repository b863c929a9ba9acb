import numpy as np
import pytest
import soundfile
from sklearn.metrics import roc_auc_score

from depool_ray.grid.corpus_options import Synthetic
from depool_ray.importers.named.synthetic import read
from depool_ray.importers.reading import Reading
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location


def generate(folder, **options):
    reading = Reading(Location.parse(folder), frozenset({"speech"}), FeatureStore.at(folder))
    return read(Synthetic(format="synthetic", **options), reading).examples


def syllables_a_second(speaker):
    samples = np.concatenate([soundfile.read(turn.audio.path)[0] for turn in speaker.turns])
    loud = np.abs(samples[: len(samples) // 400 * 400]).reshape(-1, 400).max(1) > 0.15
    return (np.diff(loud.astype(int)) == 1).sum() / (len(samples) / 16_000)


@pytest.mark.parametrize(("effect", "low", "high"), [(0, 0.35, 0.65), (3, 0.9, 1)])
def test_the_planted_effect_slows_speech_and_zero_plants_nothing(tmp_path, effect, low, high):
    speakers = generate(tmp_path, speakers=100, seconds=6, effect=effect)
    slowness = [-syllables_a_second(speaker) for speaker in speakers]
    assert low <= roc_auc_score([speaker.label for speaker in speakers], slowness) <= high
    scores = [speaker.score for speaker in speakers]
    assert [score >= 10 for score in scores] == [speaker.label for speaker in speakers]
    correlation = np.corrcoef(scores, slowness)[0, 1]
    assert correlation > 0.7 if effect else abs(correlation) < 0.3


def test_the_same_options_give_the_same_varied_audio(tmp_path):
    first, second = (
        [t.audio.read() for s in generate(tmp_path / name, speakers=6) for t in s.turns]
        for name in "ab"
    )
    assert first == second
    assert len(set(map(len, first))) > len(first) / 2
