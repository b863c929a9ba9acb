"""The passes meant for a GPU are plain torch, so their sums and fallbacks are tested on a CPU."""

import numpy as np
import pytest
import torch
import transformers

from benchmarks.reference import stock_features
from depool_ray.backbones import gpu, precision, wav2vec
from depool_ray.backbones.extraction import works_in_bf16
from depool_ray.backbones.gpu import SelfChecking
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.backbones.wav2vec import PooledWav2Vec
from depool_ray.store.location import Location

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


@pytest.mark.parametrize("name", ["wav2vec2", "wavlm", "wavlm-stable", "hubert-stable", "data2vec"])
def test_the_batched_pass_matches_stock_transformers(checkpoints, name):
    model, expected, lines = load(checkpoints(name))
    assert_close(model(CLIPS), expected)
    with precision.computing_in("bf16", CLIPS.device):
        assert precision.layer_errors(model(CLIPS), expected).max() < 0.05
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


@pytest.mark.parametrize("error", [0, 1])
def test_only_a_long_job_compiles_and_only_its_full_batches(checkpoints, monkeypatch, error):
    model, expected, lines = load(checkpoints("wavlm-stable"))
    batches = []

    def compile_block(run_block, **_):
        def compiled(block, state, bias):
            batches.append(len(state))
            return run_block(block, state, bias) + error

        return compiled

    monkeypatch.setattr(torch, "compile", compile_block)
    for _ in range(2):
        model(CLIPS)
    assert not batches
    monkeypatch.setattr(gpu, "COMPILE_AFTER_SECONDS", 0)
    for size in (3, 2, 3):
        assert_close(model(CLIPS[:size]), expected[:size])
    assert (batches, len(lines)) == (([3, 3], 1) if error else ([3, 3, 3, 3], 0))


def test_bf16_is_chosen_only_where_the_device_has_it_and_features_agree(checkpoints, monkeypatch):
    encoder = Resolver(Location.parse("."), None, online=False).encoder(checkpoints("bert"), {})
    spec = FeatureSpec(encoder)
    sources = [spec.source(text="good day")]
    assert not works_in_bf16(spec, sources, "cpu")
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: True)
    assert works_in_bf16(spec, sources, "cpu")
    monkeypatch.setitem(precision.TOLERANCE, "bf16", 1e-9)
    assert not works_in_bf16(spec, sources, "cpu")
