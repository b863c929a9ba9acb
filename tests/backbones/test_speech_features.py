import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from benchmarks.reference import stock_features
from depool_ray.backbones import precision
from depool_ray.backbones.embedder import SpeechEmbedder, batch_for
from depool_ray.backbones.registry import Resolver
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from tests.tiny import voice

FAMILIES = [
    "wav2vec2",
    "wav2vec2-stable",
    "wavlm",
    "wavlm-stable",
    "hubert",
    "hubert-stable",
    "data2vec",
]


def encoder(name):
    return Resolver(Location.parse("."), None, online=True).encoder(str(name), {})


def some_clips(count=3):
    clips = np.array([voice(seed, 3) for seed in range(count)], np.float32)
    return (clips - clips.mean(1, keepdims=True)) / clips.std(1, keepdims=True)


def worst_layer_error(ours, stock):
    return (np.linalg.norm(ours - stock, axis=2) / np.linalg.norm(stock, axis=2)).max()


@pytest.mark.parametrize("name", [*FAMILIES, "facebook/wav2vec2-base-960h"])
def test_features_match_stock_transformers(checkpoints, processor, name):
    source = name if "/" in name else checkpoints(name)
    clips = some_clips()
    clips[2] = 0  # digital silence
    resolved = encoder(source)
    ours = SpeechEmbedder(resolved)(clips)
    model = transformers.AutoModel.from_pretrained(source).eval()
    assert ours.shape == (3, resolved.layers, resolved.dim)
    assert worst_layer_error(ours, stock_features(model, torch.from_numpy(clips)).numpy()) < 1e-4


@pytest.mark.parametrize("name", ["wav2vec2", "wavlm-stable", "data2vec"])
def test_clips_of_other_lengths_match_too(checkpoints, processor, name):
    embed = SpeechEmbedder(encoder(checkpoints(name)))
    model = transformers.AutoModel.from_pretrained(checkpoints(name)).eval()
    for samples in (720, 16_005, 120_000):
        clips = torch.tensor(voice(0, 8)[None, :samples], dtype=torch.float32)
        assert worst_layer_error(embed(clips), stock_features(model, clips).numpy()) < 1e-4


@pytest.mark.parametrize("name", [*FAMILIES, "whisper", "mfcc"])
def test_features_do_not_depend_on_the_other_clips_in_the_batch(checkpoints, name):
    embed = SpeechEmbedder(encoder(name if name == "mfcc" else checkpoints(name)))
    clips = some_clips()
    clips[0, 20_000:] = 0  # quiet frames, which a shared decibel floor would lift
    clips[1] *= 1000
    assert worst_layer_error(embed(clips)[:1], embed(clips[:1])) < 1e-5


def test_bin_weights_load_and_a_missing_weight_is_refused(checkpoints, tmp_path):
    weights = safetensors.torch.load_file(f"{checkpoints('wavlm')}/model.safetensors")
    shutil.copy(f"{checkpoints('wavlm')}/config.json", tmp_path)
    del weights["masked_spec_embed"]
    torch.save(weights, tmp_path / "pytorch_model.bin")
    expected = SpeechEmbedder(encoder(checkpoints("wavlm")))(some_clips())
    np.testing.assert_allclose(SpeechEmbedder(encoder(tmp_path))(some_clips()), expected, atol=1e-5)
    del weights["encoder.layer_norm.weight"]
    torch.save(weights, tmp_path / "pytorch_model.bin")
    with pytest.raises(BadInput, match=r"lacks the weights encoder\.layer_norm\.weight"):
        SpeechEmbedder(encoder(tmp_path))


def test_another_speech_family_is_refused_by_name(tmp_path):
    config = {"model_type": "sew", "vocab_size": 32, "conv_dim": [8]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(BadInput, match="is a sew"):
        encoder(tmp_path)


@pytest.mark.parametrize("stages", [None, ()])
@pytest.mark.parametrize("name", ["wavlm-stable", "wav2vec2"])
def test_reduced_precision_is_compared_with_fp32_at_first(
    checkpoints, processor, monkeypatch, name, stages
):
    model, clips = encoder(checkpoints(name)), some_clips()
    reduced = SpeechEmbedder(model, "bf16", fp32_stages=stages)(clips)
    assert 1e-5 < worst_layer_error(reduced, SpeechEmbedder(model)(clips)) < 0.05
    monkeypatch.setitem(precision.TOLERANCE, "bf16", 1e-6)
    with pytest.raises(precision.TooImprecise, match=r"bf16.*layer \d"):
        SpeechEmbedder(model, "bf16", fp32_stages=stages)(clips)


def test_features_that_are_not_finite_are_refused(checkpoints):
    embed = SpeechEmbedder(encoder(checkpoints("wavlm")), "bf16")
    embed.model.register_forward_hook(
        lambda _, __, out: out / (not torch.is_autocast_enabled("cpu"))
    )
    with pytest.raises(BadInput, match="Set precision: fp32"):
        embed(some_clips())


def test_a_full_card_halves_the_batch_and_changes_nothing(checkpoints):
    embed, clips = SpeechEmbedder(encoder(checkpoints("hubert"))), some_clips(9)
    expected = embed(clips)

    def run_out(_, inputs):
        if len(inputs[0]) > 3:
            raise torch.OutOfMemoryError

    embed.model.register_forward_pre_hook(run_out)
    assert worst_layer_error(embed(clips), expected) < 1e-5
    assert embed.batch == 2


def test_the_batch_grows_with_free_memory():
    assert [batch_for(gigabytes * 1e9) for gigabytes in (0, 6, 22, 78)] == [1, 32, 128, 256]
