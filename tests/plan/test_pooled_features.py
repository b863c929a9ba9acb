"""The features that a run keeps for its verdict."""

import shutil

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from depool_ray.analysis.results import Results
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.feature_groups import groups_that_stand_out
from depool_ray.plan.pooled_features import (
    keep_pooled_features,
    leading_components,
    read_pooled_features,
)
from depool_ray.store.features import FeatureStore
from depool_ray.store.ownership import POOLED_FEATURES
from depool_ray.store.runs import RunFolder
from tests.tiny import Study


def lacks_features(study):
    return [answer.lacks_features for answer in judge(Results.open(study.out)).answers]


def test_a_run_keeps_its_features_once_and_an_older_one_gains_them(tmp_path):
    study = Study(tmp_path).set(backbones=["mfcc", "tfidf"], heads=["linear"])
    study.run_serially()
    plan, store, run = study.plan(), FeatureStore.at(study.store), RunFolder.at(study.out)
    kept = read_pooled_features(run)
    trial = next(trial for axes, trial in plan.trials.items() if axes.backbone == "mfcc")
    means = np.stack([array[0].mean(axis=0) for array, _ in study.features(trial)[0]])
    scaled = (means - means.mean(axis=0)) / means.std(axis=0) / np.sqrt(means.shape[1])
    np.testing.assert_allclose(pdist(kept[0].table()), pdist(scaled), atol=0.005)

    (study.out / POOLED_FEATURES).unlink()
    assert lacks_features(study) == [True, True]
    keep_pooled_features(plan, store, run)
    shutil.rmtree(store.root.path)
    keep_pooled_features(plan, store, run)
    assert read_pooled_features(run) == kept
    assert lacks_features(study) == [False, False]


def test_wide_features_keep_their_main_directions_and_each_block_weighs_the_same():
    random = np.random.default_rng(0)
    wide, narrow = random.normal(size=(2, 300, 1))
    blocks = [wide * random.normal(size=900) + random.normal(size=(300, 900)), 1000 * narrow]
    components = leading_components(blocks)
    assert components.shape == (300, 256)
    assert 0.45 < components[:, 0].var() < 0.6
    assert abs(np.corrcoef(components[:, 0], narrow[:, 0])[0, 1]) > 0.95
    assert abs(np.corrcoef(components[:, 1], wide[:, 0])[0, 1]) > 0.95


@pytest.mark.filterwarnings("error")
def test_speakers_with_the_same_features_form_one_group():
    kinds = np.arange(60) % 3
    features = leading_components([np.eye(3)[kinds]])
    groups = groups_that_stand_out(features, np.arange(60), np.arange(60) % 2)
    assert len(set(groups)) == len(set(zip(groups, kinds, strict=True))) == 3
