import pytest
from sklearn.metrics import roc_auc_score

from depool_ray.analysis.robustness.fusion import late_fusion
from depool_ray.analysis.scores.answers import trial_answers
from tests.tiny import Study

EACH = {"layers": "each"}


@pytest.mark.parametrize(
    ("conditions", "prefix"),
    [
        ({"swept": EACH, "plain": {}}, ""),
        ({"swept": EACH, "longer": EACH | {"epochs": 2}}, "swept/"),
    ],
)
def test_text_is_fused_with_the_layer_that_validation_picks(
    tmp_path, checkpoints, conditions, prefix
):
    study = Study(tmp_path, speakers=26).set(
        backbones=[checkpoints("wavlm"), checkpoints("bert")],
        heads=["linear", "b"],
        training={"epochs": 1, "finetune": False},
        conditions=conditions,
    )
    results = study.run_serially()
    answers = trial_answers(results)
    # Validation prefers layer 1, whose test answers are made the worst there can be.
    is_picked = answers["condition"] == f"{prefix}layer-1"
    answers["validation_auc"] = is_picked * 1.0
    answers["predictions"] = answers["predictions"].mask(is_picked, 1.0 - answers["targets"])
    table = late_fusion(results, answers).set_index(["condition", "input"])
    assert set(table.index.get_level_values("condition")) == set(conditions)
    speech, text = answers[is_picked].iloc[0], answers.query("condition == 'swept'").iloc[0]
    fused = roc_auc_score(text["targets"], speech["predictions"] + text["predictions"])
    assert table.loc["swept", "auc"][["speech", "fused"]].tolist() == pytest.approx([0, fused])
