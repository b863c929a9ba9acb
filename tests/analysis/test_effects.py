import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from depool_ray.analysis.effects import feature_effects
from depool_ray.backbones.yardsticks import acoustic
from tests.tiny import Study, invoke


def test_effects_are_cohens_d_and_pearsons_r_among_those_who_have_the_feature():
    generator = np.random.default_rng(0)
    labels = (np.arange(40) % 3 == 0).astype(float)
    features = generator.normal(size=(40, 4)) + labels[:, None]
    features[:7, 1], features[:, 2], features[10:, 3] = np.nan, 5, np.nan
    found = feature_effects(features, labels, np.empty((40, 0)), are_labels=True)
    one, other = features[7:][labels[7:] == 1, 1], features[7:][labels[7:] == 0, 1]
    d = stats.ttest_ind(one, other).statistic * np.sqrt(1 / len(one) + 1 / len(other))
    assert (found.effect[1], found.adjusted_effect[1]) == pytest.approx((d, d))
    assert found.effect[2:].isna().all()  # one never varies, and one has a group of four

    scores = generator.normal(size=40) + features[:, 0]
    found = feature_effects(features, scores, np.empty((40, 0)), are_labels=False).iloc[0]
    r = stats.pearsonr(features[:, 0], scores)
    assert found[:3].tolist() == pytest.approx([r.statistic, *r.confidence_interval()])


@pytest.mark.parametrize("are_labels", [True, False])
def test_what_a_confound_explains_is_adjusted_away_at_the_stated_rate(are_labels):
    generator = np.random.default_rng(1)
    age = generator.normal(size=(60, 1))
    targets = age[:, 0] + generator.normal(size=60)
    targets = (targets > 0.5).astype(float) if are_labels else targets
    features = 2 * age + generator.normal(size=(60, 4000))
    found = feature_effects(features, targets, age, are_labels)
    assert (found.effect_low > 0).mean() > 0.95
    misses = (found.adjusted_effect_low > 0) | (found.adjusted_effect_high < 0)
    assert 0.025 < misses.mean() < 0.065
    assert (
        feature_effects(features, targets, targets[:, None], are_labels)
        .adjusted_effect.isna()
        .all()
    )


def test_the_run_alone_says_what_was_heard_of_speakers_and_shows_no_rare_word(tmp_path):
    study = Study(tmp_path, speakers=40)
    for number, row in enumerate(study.rows):
        row["site"] = "ab"[row["label"] ^ (number < 4)]
        row["text"] += " zanzibar" * (number < 4) + " tired" * (number < 5)
    study.rows = [row | {"visit": visit} for row in study.rows for visit in (1, 2)]
    study.save_manifest()
    table = pd.DataFrame(study.rows)
    table["hum"] = (table.site == "b") + table.index / 10_000
    table[["speaker", "visit", "hum"]].to_csv(tmp_path / "table.csv", index=False)
    backbones = ["acoustic", "tfidf", {"name": "mine", "table": "table.csv"}]
    study.set(backbones=backbones, heads=["linear"], training={}).run_serially()
    shutil.rmtree(study.store)
    shutil.rmtree(tmp_path / "audio")
    assert invoke("report", study.out).exit_code == 0

    found = pd.read_csv(study.out / "summary/effects.csv").set_index(["backbone", "feature"])
    assert set(found.loc["acoustic"].index) == set(acoustic.COLUMNS)
    assert found.speakers.max() == 40
    assert found.loc["acoustic", "pitch median"].effect_low > 1
    assert (
        found.loc["tfidf", "bad"].adjusted_effect_low > 0 > found.loc["tfidf", "good"].effect_high
    )
    hum = found.loc["mine", "hum"]
    assert hum.effect > 2
    assert abs(hum.adjusted_effect) < 0.1
    assert ("tfidf", "tired") in found.index
    assert (study.out / "summary/effects.png").exists()
    files = [file for file in study.out.rglob("*") if file.is_file()]
    assert not any(b"zanzibar" in file.read_bytes() for file in files)
