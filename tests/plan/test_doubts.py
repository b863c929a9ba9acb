"""Warnings of settings that cannot do what the user meant."""

import pandas as pd
import pytest
import transformers
import yaml

from depool_ray.backbones import suitability
from depool_ray.problems import ProblemKind
from depool_ray.report.announce import note_doubtful_settings
from depool_ray.scaffold import shipped_grid
from depool_ray.store.features import FeatureStore
from tests.tiny import invoke

SHIPPED = sorted(path.stem for path in shipped_grid("starter").parent.glob("*.yaml"))
SPEECH = {"backbones": ["wavlm"], "heads": ["bigru-attention"]}
TEXT = {"backbones": ["bert"], "heads": ["b"]}
LINEAR = {"backbones": ["mfcc"], "heads": ["linear"]}
BOTH = {"backbones": ["mfcc", "bert"], "heads": ["linear", "b"]}


def doubts(study):
    plan = study.plan()
    note_doubtful_settings(plan, FeatureStore.at(study.store), online=True)
    return [problem for problem in plan.cohorts[0].problems if problem.kind is ProblemKind.SETTING]


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        (SPEECH | {"training": {"finetune": True, "epochs": 2}}, ["training.finetune"]),
        (SPEECH | {"training": {"layers": "each", "shuffle_clips": True}, "precision": "bf16"}, []),
        (
            SPEECH | {"heads": ["mean"], "training": {"shuffle_clips": True}},
            ["training.shuffle_clips"],
        ),
        (
            LINEAR | {"training": {"epochs": [2, 3], "layers": 0}},
            ["training.epochs", "training.layers"],
        ),
        (
            LINEAR | {"precision": "bf16", "seeds": [0, 1], "clips": {"seconds": 2}},
            ["precision", "seeds"],
        ),
        (LINEAR | {"heads": ["linear", "b"], "training": {"epochs": 2}}, ["training.epochs"]),
        (BOTH | {"training": {"epochs": 2, "standardize": True}}, ["training.standardize"]),
        (TEXT | {"clips": {"seconds": 2}, "precision": "bf16"}, ["clips", "precision"]),
        (TEXT | {"training": {"select": "auc"}, "protocol": "paper"}, ["training.select"]),
        (TEXT | {"training": {"keep_encoders": True, "finetune": [True, False]}}, []),
        (
            TEXT
            | {
                "conditions": {
                    "a": {"keep_encoders": True},
                    "b": {"keep_encoders": True, "finetune": False},
                }
            },
            ["conditions.b.keep_encoders"],
        ),
        (
            TEXT | {"training": {"epochs": 2}, "conditions": {"a": {"epochs": 3}}},
            ["training.epochs"],
        ),
    ],
)
def test_an_option_that_no_trial_uses_is_named(study, checkpoints, keys, idle):
    backbones = [name if name == "mfcc" else checkpoints(name) for name in keys["backbones"]]
    study.set(**{"training": {}} | keys | {"backbones": backbones})
    assert sorted(problem.where for problem in doubts(study)) == idle


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_grids_have_no_idle_option(study, checkpoints, name):
    keys = yaml.safe_load(shipped_grid(name).read_text())
    stand_in = checkpoints("bert" if "b" in keys["heads"] else "wavlm")
    for of_its_corpora in ("corpora", "transfer", "task"):
        keys.pop(of_its_corpora, None)
    assert doubts(study.set(**{"training": {}} | keys | {"backbones": [stand_in]})) == []


@pytest.fixture
def gpt2(tmp_path):
    """A decoder whose tokenizer reads bytes, and so has no unknown token."""
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {token: n for n, token in enumerate(sorted(ByteLevel.alphabet()))}
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=257)
    transformers.GPT2Model(config).save_pretrained(tmp_path / "gpt2")
    transformers.GPT2Tokenizer(vocabulary, []).save_pretrained(tmp_path / "gpt2")
    return "./gpt2"


def test_a_decoder_is_doubted_only_with_the_head_that_reads_its_first_token(study, gpt2):
    assert doubts(study.set(backbones=[gpt2], heads=["ba"])) == []
    assert [problem.where for problem in doubts(study.set(heads=["b"]))] == ["backbone ./gpt2"]


def test_text_that_a_tokenizer_does_not_know_is_measured_once(
    study, checkpoints, gpt2, monkeypatch
):
    for row in study.rows:
        row["text"] = "good 我很累"
    study.save_manifest()
    study.set(backbones=[checkpoints("bert"), gpt2], heads=["ba"])
    found = doubts(study)
    # Three characters beside one word; and their nine bytes beside five others.
    assert [problem.what.split()[0] for problem in found] == ["75%", "64%"]
    monkeypatch.setattr(suitability, "_unknown_share", lambda *_: pytest.fail("measured again"))
    assert doubts(study) == found


def test_check_and_grid_warn_and_problems_csv_keeps_it(study):
    study.set(heads=["linear"], training={"finetune": True}).run_serially()
    for arguments in (study.arguments("check"), [*study.arguments(), "--no-report"]):
        assert "Warning: `training.finetune`" in invoke(*arguments).stderr
    problems = pd.read_csv(study.out / "problems.csv")
    assert problems.query("kind == 'setting'")["where"].tolist() == ["training.finetune"]
