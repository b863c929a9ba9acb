from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve

from depool_ray.analysis.robustness.contrasts import clip_order, pooled_over_themes
from depool_ray.analysis.robustness.spread import by_asr_fine_tuning
from depool_ray.analysis.scores.answers import trial_answers
from depool_ray.analysis.scores.operating import binned, mean_roc
from tests.fake_runs import fake_corpus, fake_run


def test_fine_tuning_is_known_from_the_record_or_else_the_checkpoint(tmp_path):
    backbones = fake_run(
        tmp_path, backbones=["old", "new", "mystery", "mfcc"]
    ).stored_plan.backbones
    changes = {"old": {"location": "microsoft/wavlm-large"}, "new": {"asr_finetuned": True}}
    for name, change in changes.items():
        encoder = replace(backbones[name].encoders[0], **change)
        backbones[name] = replace(backbones[name], encoders=(encoder,))
    assert by_asr_fine_tuning(backbones) == (["new"], ["old"])


def test_shuffled_clips_are_judged_on_the_head_that_sees_order(tmp_path):
    results = fake_run(
        tmp_path,
        backbones=["mfcc"],
        heads=["mean", "transformer", "bigru-attention"],
        conditions={"raw": {}, "shuffled": {"shuffle_clips": True}, "other": {"standardize": True}},
        effect=lambda t: 3 * ((t["head"], t["condition"]) != ("bigru-attention", "shuffled")),
    )
    (row,) = clip_order(results, trial_answers(results)).to_dict("records")
    aucs = results.trials.query("head == 'bigru-attention'").groupby("condition")["auc"].mean()
    assert (row["head"], row["condition"]) == ("bigru-attention", "raw")
    assert row["difference"] == pytest.approx(aucs["raw"] - aucs["shuffled"])
    assert row["low"] > 0


def test_an_ensemble_is_set_beside_its_members_over_all_themes(tmp_path):
    themes = {f"daic/{name}": fake_corpus(f"daic/{name}") for name in "abc"}
    backbones = ["bert", "roberta", "distilbert", "ens2"]
    results = fake_run(
        tmp_path, themes, backbones, ["b"], effect=lambda trial: 2 * (trial["backbone"] == "ens2")
    )
    row = pooled_over_themes(results, trial_answers(results)).query("metric == 'auc'").iloc[0]
    aucs = results.trials.groupby("backbone")["auc"].mean()
    assert row["difference"] == pytest.approx(aucs["ens2"] - aucs[["bert", "roberta"]].mean())
    assert (row["themes_higher"], row["themes"], row["low"] > 0) == (3, 3, True)


def test_the_area_under_the_mean_roc_curve_is_the_mean_auc(tmp_path):
    results = fake_run(
        tmp_path, {"c": fake_corpus("c", 400)}, ["mfcc"], ["mean"], effect=lambda t: 1
    )
    curve = mean_roc(trial_answers(results))
    area = np.trapezoid(curve["sensitivity"], curve["false_positive_rate"])
    assert area == pytest.approx(results.trials["auc"].mean(), abs=0.02)


def test_calibration_is_scikit_learns_on_equal_groups(tmp_path):
    results = fake_run(tmp_path, {"c": fake_corpus("c", 80)}, ["mfcc"], ["mean"], seeds=[0])
    truth, probabilities = results.predictions["label"], results.predictions["probability"]
    observed, predicted = calibration_curve(truth, probabilities, n_bins=8, strategy="quantile")
    groups = binned(trial_answers(results), by="prediction")
    assert list(groups["target"]) == pytest.approx(observed)
    assert list(groups["prediction"]) == pytest.approx(predicted)


@pytest.mark.parametrize(("speakers", "points"), [(4, 0), (9, 1), (10, 2), (39, 3)])
def test_a_point_stands_for_five_speakers_however_many_visits_they_have(speakers, points):
    people = np.repeat(np.arange(speakers), 6)
    answers = pd.DataFrame([{"speakers": people, "targets": people, "predictions": people / 2}])
    assert len(binned(answers, by="target")) == points
