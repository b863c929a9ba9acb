from collections import Counter

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from depool_ray import make_head
from depool_ray.backbones.registry import ENSEMBLES
from depool_ray.training.loop import Stepper
from depool_ray.training.text_network import TextLearner
from tests.tiny import Study
from tests.training.small_trials import run

SINGLES = ["bert", "roberta", "distilbert"]
MODES = {"tuned": {"finetune": True}, "frozen": {"finetune": False}}


@pytest.fixture(scope="module")
def text_study(checkpoints, tmp_path_factory):
    """The paper's 21 combinations, in both modes, with an uneven class balance."""
    study = Study(tmp_path_factory.mktemp("text"), speakers=20)
    for row in study.rows[1:10:2]:
        row["label"] = 0
    study.save_manifest()
    backbones = [{"name": name, "class": checkpoints(name)} for name in SINGLES] + [
        {"name": name, "strategy": strategy, "encoders": list(map(checkpoints, members))}
        for name, (strategy, members) in ENSEMBLES.items()
    ]
    study.set(
        backbones=backbones,
        heads=["b", "ba", "bla"],
        conditions=MODES,
        training={"epochs": 2, "max_tokens": 7},
    )
    study.results = study.run_serially()
    study.trials = {(a.backbone, a.head, a.condition): t for a, t in study.plan().trials.items()}
    return study


def test_all_21_combinations_train_in_both_modes(text_study):
    trials = text_study.results.trials
    assert trials.groupby("condition").status.apply(lambda s: (s == "done").sum()).tolist() == [
        21,
        21,
    ]
    assert (text_study.results.history.gradient_norm > 0).all()


def test_token_states_are_stored_once_per_encoder_and_equal_stock(text_study, checkpoints):
    texts = [row["text"] for row in text_study.rows]
    assert len(list(text_study.store.rglob("*.npy"))) == 3 * len(set(texts))
    for name, stored in zip(
        SINGLES, text_study.features(text_study.trials["ens4", "b", "frozen"]), strict=True
    ):
        tokens = transformers.AutoTokenizer.from_pretrained(checkpoints(name))(
            texts[4], truncation=True, max_length=7, return_tensors="pt"
        )
        with torch.no_grad():
            stock = transformers.AutoModel.from_pretrained(checkpoints(name))(tokens.input_ids)
        np.testing.assert_allclose(stored[4][0], stock.last_hidden_state, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_texts_past_the_token_limit_are_counted(text_study, mode):
    long = sum(len(row["text"].split()) + 2 > 7 for row in text_study.rows)
    record = text_study.results.trial_results[text_study.trials["ens3", "b", mode].key]
    assert list(record.texts_cut.values()) == [long, long] == [4, 4]


@pytest.mark.parametrize("head", ["b", "ba", "bla"])
@pytest.mark.parametrize("backbone", [*SINGLES, *ENSEMBLES])
def test_gradients_padding_and_agreement_between_modes(text_study, backbone, head):
    def learner(mode):
        trial = text_study.trials[backbone, head, mode]
        torch.manual_seed(0)
        made = TextLearner(trial.setup, text_study.features(trial))
        made.model.eval()
        return made

    tuned, frozen = learner("tuned"), learner("frozen")
    batch = [0, 4, 2, 5]
    for each in (tuned, frozen):
        together = each(batch)[0]
        torch.testing.assert_close(
            together, torch.cat([each([i])[0] for i in batch]), atol=1e-5, rtol=1e-4
        )
        together[:, 0].sum().backward()
    torch.testing.assert_close(tuned(batch)[0], frozen(batch)[0], atol=1e-5, rtol=1e-4)
    assert len(tuned.model.encoders) == len(ENSEMBLES.get(backbone, (0, [0]))[1])
    for encoder in tuned.model.encoders:
        assert encoder.model.get_input_embeddings().weight.grad.abs().sum() > 0
    assert {name.split(".")[0] for name, _ in frozen.model.named_parameters()} <= {
        "heads",
        "classifiers",
    }
    assert not any(states.requires_grad for part in frozen.inputs for states in part)


def test_upsampling_evens_the_classes_from_training_speakers_alone(text_study, monkeypatch):
    trained, scored, call = Counter(), Counter(), TextLearner.__call__

    def spy(learner, batch):
        (trained if learner.model.training else scored).update(batch)
        return call(learner, batch)

    monkeypatch.setattr(TextLearner, "__call__", spy)
    trial = text_study.trials["bert", "b", "frozen"]
    run(trial, text_study.features(trial))
    assert sorted(trained) == trial.split.having("train")
    by_class = Counter(trial.split.targets[i] for i in trained.elements())
    assert by_class[0] == by_class[1] == 2 * 9
    assert scored == dict.fromkeys(trial.split.having("validation", "test"), 2)


def test_encoder_weights_are_kept_only_on_request_and_paper_means_the_last_epoch(
    study, checkpoints
):
    conditions = {"usual": {}, "kept": {"keep_encoders": True}}
    results = study.set(
        backbones=[checkpoints("bert")], heads=["b"], conditions=conditions, protocol="paper"
    ).run_serially()
    usual, kept = (
        safetensors.torch.load(results.folder.load_model(key)) for key in results.trials.key
    )
    assert set(usual) == {"classifiers.0.bias", "classifiers.0.weight"}
    assert any(name.startswith("encoders.") for name in kept)
    assert results.trials[["epoch", "selection"]].values.tolist() == [[3, "last-epoch"]] * 2


def test_bla_is_an_lstm_and_hops_of_attention_over_the_encoders_tokens_end_to_end():
    torch.manual_seed(0)
    head = make_head("bla", dims=[6, 6], hops=3, hidden=10)
    first, second = torch.randn(1, 5, 6), torch.randn(1, 4, 6)
    states = head.lstm(torch.cat([first[0, :2], second[0, :3]]))[0]
    expected = head.hidden((head.score(states).softmax(0).T @ states).flatten())
    pooled = head([(first, torch.arange(5)[None] < 2), (second, torch.arange(4)[None] < 3)])
    torch.testing.assert_close(pooled[0], expected)


def test_text_steps_are_stock_adamw_with_linear_decay_and_clipping(text_study):
    trial = text_study.trials["ens2", "b", "frozen"]
    ours, stock = (TextLearner(trial.setup, text_study.features(trial)) for _ in range(2))
    stock.model.load_state_dict(ours.model.state_dict())
    labels, order = np.arange(20) % 2, np.arange(16)
    stepper = Stepper(ours, labels, order, trial.recipe)
    optimizer = torch.optim.AdamW(stock.model.parameters(), 1e-3, eps=2e-8, weight_decay=0.01)
    decay = transformers.get_linear_schedule_with_warmup(optimizer, 0, 4)
    for _ in range(2):
        stepper.run_epoch(order)
        for batch in order.reshape(2, 8):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                stock(batch)[0], torch.tensor(labels[batch])
            ).backward()
            torch.nn.utils.clip_grad_norm_(stock.model.parameters(), 1)
            optimizer.step()
            decay.step()
    torch.testing.assert_close(ours.model.state_dict(), stock.model.state_dict(), atol=1e-6, rtol=0)
