import json

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from depool_ray.backbones.encoder import Encoder
from depool_ray.plan.work import transformer_flop
from tests.tiny import invoke


def estimate_of(study):
    return json.loads(invoke(*study.arguments("check"), "--json").stdout)["estimate"]


def test_the_arithmetic_of_a_transformer_is_what_torch_counts():
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=3, attn_implementation="eager", **sizes)
    with FlopCounterMode(display=False) as counter:
        transformers.BertModel(config, add_pooling_layer=False)(torch.ones(1, 50, dtype=int))
    encoder = Encoder("three blocks", "text", layers=4, dim=64)
    assert transformer_flop(encoder, 50) == counter.get_total_flops()


def test_check_estimates_only_what_is_missing_and_says_what_that_rests_on(study):
    one = estimate_of(study.set(backbones=["xls-r-1b"]))
    assert one["extraction_core_hours"] == pytest.approx(24 * 300e9 / 75e9 / 3600, rel=0.03)
    three = estimate_of(study.set(seeds=[0, 1, 2]))
    assert three["training_core_hours"] == pytest.approx(3 * one["training_core_hours"])
    assert estimate_of(study.set(precision="auto"))["gpu_hours"] < three["gpu_hours"]
    assert "never been measured" in invoke(*study.arguments("check")).stdout

    study.set(backbones=["mfcc"]).run_serially()
    assert "Estimated time" not in invoke(*study.arguments("check")).stdout
