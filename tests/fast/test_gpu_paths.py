"""The passes meant for a GPU are plain torch, so their sums and fallbacks are tested on a CPU."""

import numpy as np
import pytest
import torch
import transformers

from benchmarks.reference import stock_features
from depool_ray.backbones import precision, wav2vec
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.fast import extraction
from depool_ray.backbones.fast.extraction import SelfChecking
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.store.location import Location

FAMILIES = ["wav2vec2", "wavlm", "wavlm-stable", "hubert-stable", "data2vec"]
CLIPS = torch.randn(3, 9000, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


def load(folder):
    model = transformers.AutoModel.from_pretrained(folder).eval()
    expected, lines = stock_features(model, CLIPS), []
    return SelfChecking(PooledWav2Vec(model).eval(), lines.append), expected, lines


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=1e-4)


def fail(*_):
    raise RuntimeError("no kernel for this card")


@pytest.mark.parametrize("name", FAMILIES)
def test_the_batched_pass_matches_stock_transformers(checkpoints, name):
    model, expected, lines = load(checkpoints(name))
    assert_close(model(CLIPS), expected)
    with precision.computing_in("bf16", CLIPS.device):
        assert precision.layer_errors(model.model.forward_batched(CLIPS), expected).max() < 0.05
    assert not lines


@pytest.mark.parametrize("broken", [fail, lambda _, state, __: state, lambda _, s, __: s / 0])
def test_a_pass_that_fails_or_disagrees_is_dropped_with_one_line(checkpoints, monkeypatch, broken):
    model, expected, lines = load(checkpoints("wavlm"))
    monkeypatch.setattr(wav2vec, "_attend", broken)
    for _ in range(2):
        assert_close(model(CLIPS), expected)
    assert len(lines) == 1


def test_a_full_card_is_no_reason_to_drop_a_pass(checkpoints, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError

    model, _, lines = load(checkpoints("wavlm"))
    monkeypatch.setattr(wav2vec, "_attend", run_out)
    with pytest.raises(torch.OutOfMemoryError):
        model(CLIPS)
    assert not lines


@pytest.mark.parametrize("error", [0, 0.2, None])
def test_the_fused_pass_serves_only_bf16_and_only_if_it_agrees(checkpoints, monkeypatch, error):
    model, expected, lines = load(checkpoints("wavlm-stable"))
    batches = []

    def fused(clips):
        batches.append(len(clips))
        return fail() if error is None else expected[: len(clips)] * (1 + error)

    monkeypatch.setattr(extraction, "fuse", lambda _: fused)
    assert_close(model(CLIPS), expected)
    assert not batches
    with precision.computing_in("bf16", CLIPS.device):
        for _ in range(2):
            assert precision.layer_errors(model(CLIPS), expected).max() < 0.05
    assert (batches, len(lines)) == (([2, 3, 3], 0) if error == 0 else ([2], 1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("arithmetic", "tolerance"), [("fp32", 1e-4), ("bf16", 0.03)])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_real_card_matches_stock_transformers(checkpoints, name, arithmetic, tolerance):
    _, expected, lines = load(checkpoints(name))
    encoder = Resolver(Location.parse("."), None, online=False).encoder(checkpoints(name), {})
    embedder = SpeechEmbedder(encoder, arithmetic, "cuda", notify=lines.append)
    features = embedder(embedder.prepare([CLIPS[:1].numpy(), CLIPS[1:].numpy()]))
    assert precision.layer_errors(torch.from_numpy(features), expected).max() < tolerance
    assert not lines
    assert (embedder.model.fused is not None) == (arithmetic == "bf16")


@pytest.mark.parametrize("name", ["wav2vec2", "wavlm-stable"])
def test_the_first_convolution_is_never_rounded(checkpoints, name):
    conv = load(checkpoints(name))[0].model.model.feature_extractor.conv_layers[0].conv
    expected = torch.nn.functional.conv1d(CLIPS[:, None], conv.weight, conv.bias, conv.stride)
    with precision.computing_in("bf16", CLIPS.device):
        assert_close(wav2vec.convolve_channels_last(conv, CLIPS[..., None], conv.bias).mT, expected)
        assert_close(conv(CLIPS[:, None]), expected)


@pytest.mark.parametrize("way", ["forward", "forward_batched", "forward_stock"])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_pass_keeps_the_chosen_stages_in_fp32(checkpoints, name, way):
    checking, expected, _ = load(checkpoints(name))
    model = checking.model
    for stage in range(len(model.stages)):
        for last_is_kept in (False, True):
            if last_is_kept:
                model.stages.keep_in_fp32(stage)
            with precision.computing_in("bf16", CLIPS.device):
                errors = precision.layer_errors(getattr(model, way)(CLIPS), expected)
            assert (errors[stage] < 1e-5) == last_is_kept
