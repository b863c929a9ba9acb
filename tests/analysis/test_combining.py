from dataclasses import replace

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from depool_ray.analysis.robustness import published
from depool_ray.analysis.robustness.contrasts import (
    ensemble_members,
    over_themes,
    sign_test,
    steadiness,
)
from depool_ray.analysis.robustness.fusion import late_fusion, representative
from depool_ray.analysis.scores.answers import trial_answers
from depool_ray.tasks import BINARY
from tests.fake_runs import fake_corpus, fake_run


def mean_auc(predictions, keys):
    averaged = predictions.groupby([*keys, "speaker"])[["label", "probability"]].mean()
    trials = averaged.groupby(keys)
    return trials.apply(lambda one: roc_auc_score(one["label"], one["probability"])).mean()


def themes(*names):
    return {f"daic/{name}": fake_corpus(f"daic/{name}", folds=1) for name in names}


def test_fusion_averages_the_speakers_that_two_corpora_share(tmp_path):
    audio, words = fake_corpus("audio"), fake_corpus("daic/sleep")
    for spoken, written in zip(audio["speakers"], words["speakers"], strict=True):
        spoken["words"] = written["clips"] = 0
    del audio["speakers"][0], words["speakers"][-1]
    corpora = {"audio": audio, "daic/sleep": words}
    results = fake_run(tmp_path, corpora, ["mfcc", "bert"], ["mean", "b"], effect=lambda t: 1)
    fused = late_fusion(results, trial_answers(results)).set_index("input").loc["fused"]
    shared = results.predictions.query("speaker not in ('person000', 'person048')")
    assert fused["speakers"] == 47
    assert fused["auc"] == pytest.approx(mean_auc(shared, ["seed", "fold"]))

    results.stored_plan.corpora["daic/sleep"].roles.reverse()
    assert late_fusion(results, trial_answers(results)).empty


def test_fusion_needs_the_same_people_and_five_of_them_tested(tmp_path):
    def fused(change):
        audio, words = fake_corpus("audio", folds=1), fake_corpus("words", folds=1)
        for spoken, written in zip(audio["speakers"], words["speakers"], strict=True):
            spoken["words"] = written["clips"] = 0
        change(words, [s for s in words["speakers"] if words["roles"][0][s["id"]] == "test"])
        corpora = {"audio": audio, "words": words}
        results = fake_run(tmp_path, corpora, ["mfcc", "bert"], ["mean", "b"])
        return not late_fusion(results, trial_answers(results)).empty

    def keep(number):
        return lambda corpus, tested: [corpus["speakers"].remove(s) for s in tested[number:]]

    def other_people(corpus, tested):
        for number, example in enumerate(corpus["speakers"]):
            example |= {"score": None, "seconds": 0, "attributes": {"age": 90 + number}}

    assert (fused(keep(5)), fused(keep(4))) == (True, False)
    assert not fused(other_people)


def test_fusion_chooses_on_each_rotations_validation_speakers(tmp_path):
    answers = trial_answers(fake_run(tmp_path, backbones=["mfcc"], seeds=[0]))
    favourite = (answers["head"] == "mean") == (answers["fold"] < 2)
    chosen = representative(
        answers.assign(validation_auc=favourite * 1.0, auc=~favourite * 1.0), BINARY
    )
    assert list(chosen.sort_values("fold")["head"]) == ["mean"] * 2 + ["statistical"] * 3


def test_table_3_shows_all_runs_the_best_five_and_the_diagnosis_apart(tmp_path):
    results = fake_run(
        tmp_path,
        themes("sleep", "diagnosed-depression"),
        ["bert"],
        ["b"],
        seeds=range(10),
        protocol="paper",
        effect=lambda trial: 9 if "diagnosed" in trial["corpus"] else 0.5,
    )
    row = over_themes(results, trial_answers(results)).iloc[0]
    f1 = results.trials.groupby("corpus")["f1"]
    assert row["f1"] == pytest.approx(f1.mean().mean())
    assert row["f1_best_five"] == pytest.approx(f1.nlargest(5).mean())
    assert row["f1_without_diagnosis"] == pytest.approx(f1.mean()["daic/sleep"])


def test_members_are_matched_by_checkpoint(tmp_path):
    plan = fake_run(tmp_path, themes("a"), ["bert", "roberta", "ens1", "ens3"], ["b"]).stored_plan
    plan.backbones["mine"] = plan.backbones.pop("bert")
    assert ensemble_members(plan) == {"ens1": ["mine", "roberta"]}
    revised = replace(plan.backbones["mine"].encoders[0], revision="another")
    plan.backbones["mine"] = replace(plan.backbones["mine"], encoders=(revised,))
    assert ensemble_members(plan) == {}


def test_a_steadier_ensemble_is_found(tmp_path):
    results = fake_run(
        tmp_path,
        themes(*"abcdefgh"),
        ["bert", "roberta", "ens2"],
        ["b"],
        effect=lambda trial: 5,
        bias=lambda trial: -20 * (trial["backbone"] != "ens2") * trial["seed"],
    )
    row = steadiness(results, trial_answers(results)).iloc[0]
    assert (row["steadier"], row["collapse_rate"], row["members_collapse_rate"]) == (8, 0, 0.5)
    assert row["p_holm"] < 0.05


def test_sign_test_leaves_ties_out():
    gaps = pd.Series([-1] * 9 + [0, 2, 3])
    assert sign_test(gaps) == pytest.approx(2 * (1 + 11 + 55) / 2**11)


def test_the_published_tables_agree_with_each_other():
    by_head, by_backbone = (
        table.groupby("format")[published.PAPER_METRICS].mean().to_numpy()
        for table in (published.DEPOOL_HEADS, published.DEPOOL_BACKBONES)
    )
    assert by_head == pytest.approx(by_backbone, abs=0.001)
    collapsed = published.DEPOOL_COLLAPSE["collapsed"].sum()
    assert collapsed == published.DEPOOL_BACKBONES["collapsed"].sum() == 24
