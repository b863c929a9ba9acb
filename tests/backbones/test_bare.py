"""Checkpoints of the wav2vec2 family, loaded without transformers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

from benchmarks.reference import stock_features
from depool_ray.backbones.bare import load_bare
from depool_ray.backbones.wav2vec import PooledWav2Vec
from tests import tiny

# Long enough for frames beyond WavLM's farthest bucket.
CLIPS = torch.randn(1, 17 * 16_000, generator=torch.Generator().manual_seed(0))
USUAL = [name for name in tiny.MODELS if name.startswith(("wav2vec2", "wavlm", "hubert"))]
IN_A_FRESH_PYTHON = """
import sys
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.encoder import Encoder
import numpy as np

SpeechEmbedder(Encoder("tiny", "wavlm", sys.argv[1]))(np.ones((1, 8000), np.float32))
assert "transformers" not in sys.modules
"""


def assert_as_stock(folder):
    expected = stock_features(transformers.AutoModel.from_pretrained(folder).float().eval(), CLIPS)
    with torch.no_grad():
        ours = PooledWav2Vec(load_bare(Path(folder)))(CLIPS)
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", USUAL)
def test_the_features_are_those_of_transformers(checkpoints, name):
    assert_as_stock(checkpoints(name))


def test_an_old_pickled_checkpoint_with_a_head_and_half_precision(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("wav2vec2"), tmp_path / "old")
    weights = {"lm_head.weight": torch.ones(32, 16)}
    for name, weight in safetensors.torch.load_file(folder / "model.safetensors").items():
        name = name.replace("parametrizations.weight.original0", "weight_g")
        name = name.replace("parametrizations.weight.original1", "weight_v")
        weights[f"wav2vec2.{name}"] = weight.half()
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert_as_stock(folder)


@pytest.mark.parametrize(
    ("family", "setting"),
    [
        ("wav2vec2", {"hidden_act": "relu"}),
        ("wav2vec2", {"feat_extract_activation": "gelu_new"}),
        ("wav2vec2", tiny.STABLE | {"adapter_attn_dim": 4}),
        ("hubert", {"feat_proj_layer_norm": False}),
        ("hubert", {"conv_pos_batch_norm": True}),
    ],
)
def test_an_unusual_model_is_left_to_transformers(tmp_path, family, setting):
    config = transformers.AutoConfig.for_model(family, **tiny.SPEECH | setting)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    assert load_bare(tmp_path) is None


@pytest.mark.parametrize("setting", ["do_stable_layer_norm", "layer_norm_eps"])
def test_so_is_a_setting_that_only_transformers_has_a_default_for(checkpoints, tmp_path, setting):
    folder = shutil.copytree(checkpoints("wavlm"), tmp_path / "terse")
    config = json.loads((folder / "config.json").read_text())
    del config[setting]
    (folder / "config.json").write_text(json.dumps(config))
    assert load_bare(folder) is None


def test_a_cpu_extracts_without_importing_transformers(checkpoints):
    subprocess.run([sys.executable, "-c", IN_A_FRESH_PYTHON, checkpoints("wavlm")], check=True)
