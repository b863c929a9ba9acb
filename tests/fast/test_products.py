"""Each library's products against torch's own modules, and the way back from oneDNN's."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from depool_ray import products
from depool_ray.backbones.fast import packed
from depool_ray.backbones.fast.packed import BySpectra, PackedConvolution, PackedLinear

OPERATORS = [
    "_reorder_linear_weight",
    "_linear_pointwise",
    "_reorder_convolution_weight",
    "_convolution_pointwise",
]
needs_onednn = pytest.mark.skipif(
    not torch.cpu.get_capabilities().get("avx2"), reason="oneDNN is used on x86 only"
)


@pytest.fixture(autouse=True)
def _afresh():
    torch.manual_seed(0)
    packed.onednn_works.cache_clear()
    yield
    packed.onednn_works.cache_clear()


def assert_layers_agree(dtype=torch.float32, frames=21, taps=3, bias=True):
    linear, conv = nn.Linear(48, 80, bias), nn.Conv1d(48, 80, taps, 2, bias=bias)
    rows = torch.randn(frames, 48)
    batch = torch.randn(4, 3, 48).transpose(0, 1)
    tolerance = 1e-5 if dtype == torch.float32 else 0.03
    for layer, given, exact in [
        (PackedLinear(linear.weight, linear.bias), batch, linear(batch)),
        (PackedConvolution(conv), rows, conv(rows.T).T),
    ]:
        with torch.inference_mode(), torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            for gelu, expected in (False, exact), (True, F.gelu(exact)):
                output = layer(given, gelu)
                assert output.dtype == dtype
                torch.testing.assert_close(output.float(), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("taps", [2, 3])
@pytest.mark.parametrize("bias", [True, False])
def test_packed_layers_give_what_torchs_own_do(processor, dtype, taps, bias):
    for frames in (3, 4, 5, 6, 7, 200):
        assert_layers_agree(dtype, frames, taps, bias)


@needs_onednn
def test_the_private_operators_pass_their_check_in_this_torch():
    assert packed.onednn_works(torch.float32)
    if torch.cpu.get_capabilities().get("avx512_bf16"):
        assert packed.onednn_works(torch.bfloat16)


@needs_onednn
@pytest.mark.parametrize("fault", ["missing", "raises", "differs"])
@pytest.mark.parametrize("broken", OPERATORS)
def test_the_plain_path_takes_over_from_a_private_operator(monkeypatch, broken, fault):
    operators = {name: getattr(torch.ops.mkldnn, name) for name in OPERATORS}
    real = operators.pop(broken)
    if fault == "raises":
        operators[broken] = lambda *arguments: real(*arguments, "one too many", "and another")
    elif fault == "differs":
        operators[broken] = lambda values, *arguments: real(values * 1.01, *arguments)
    monkeypatch.setattr(torch.ops, "mkldnn", type("Namespace", (), operators))
    monkeypatch.setattr(products, "prefers_onednn", lambda: True)
    assert_layers_agree()
    assert not packed.onednn_works(torch.float32)


@pytest.mark.parametrize("taps", [19, 128])
@pytest.mark.parametrize("frames", [1, 149, 192, 193, 700])
def test_a_convolution_by_spectra_is_the_convolution(taps, frames):
    conv, given = nn.Conv1d(12, 12, taps, padding=taps // 2, groups=3), torch.randn(2, 12, frames)
    torch.testing.assert_close(BySpectra(conv)(given), conv(given))


@pytest.mark.parametrize("shape", [(70, 30), (2, 35, 30), (30,)])
def test_a_product_and_its_gradients_are_torchs(processor, shape):
    ours, rows = nn.Linear(30, 20), torch.randn(shape, requires_grad=True)
    theirs, their_rows = copy.deepcopy(ours).double(), rows.detach().double().requires_grad_()
    output, expected = products.linear(rows, ours.weight, ours.bias), theirs(their_rows)
    output.sin().sum().backward()
    expected.sin().sum().backward()
    for one, other in [
        (output, expected),
        (rows.grad, their_rows.grad),
        (ours.weight.grad, theirs.weight.grad),
        (ours.bias.grad, theirs.bias.grad),
    ]:
        torch.testing.assert_close(one, other.float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("features", "onednn", "openblas"),
    [
        (["avx2", "sse4a"], False, False),
        (["avx2", "avx512_f"], True, False),
        (["avx2", "avx512_f", "sse4a"], True, True),
        (["neon"], False, False),
    ],
)
def test_the_processors_features_choose_the_libraries(monkeypatch, features, onednn, openblas):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    monkeypatch.setattr(products, "_openblas", lambda: ["numpy's"])
    assert (products.prefers_onednn(), products.prefers_openblas()) == (onednn, openblas)
