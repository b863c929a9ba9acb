"""Our choice of precision neither trips over a calling program's settings nor changes them."""

from contextlib import suppress

import pytest
import torch

from depool_ray.backbones.precision import computing_in

BACKENDS = torch.backends
SWITCHES = [
    BACKENDS,
    BACKENDS.cudnn,
    BACKENDS.cuda.matmul,
    BACKENDS.cudnn.conv,
    BACKENDS.cudnn.rnn,
    BACKENDS.mkldnn.matmul,
]
CALLERS = {
    "nothing": lambda: None,
    "all": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
    "matmul": lambda: setattr(BACKENDS.cuda.matmul, "fp32_precision", "tf32"),
    "conv": lambda: setattr(BACKENDS.cudnn.conv, "fp32_precision", "ieee"),
    "allow_tf32": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", True),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
}


def settings():
    """All that a program can read. The old switches raise once the new ones contradict them."""
    found = [switch.fp32_precision for switch in SWITCHES]
    for backend in (BACKENDS.cuda.matmul, BACKENDS.cudnn):
        with suppress(RuntimeError):
            found.append((type(backend), backend.allow_tf32))
    return found


@pytest.fixture(autouse=True)
def _restore_settings():
    before = [switch.fp32_precision for switch in SWITCHES]
    yield
    torch.set_float32_matmul_precision("highest")
    for switch, setting in zip(SWITCHES, before, strict=True):
        switch.fp32_precision = setting


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize(("precision", "inside"), [("fp32", "ieee"), ("tf32", "tf32")])
def test_a_callers_settings_are_overruled_and_then_restored(caller, precision, inside):
    CALLERS[caller]()
    before = settings()
    with computing_in(precision, torch.device("cpu")):
        assert BACKENDS.cuda.matmul.fp32_precision == inside
        assert BACKENDS.cudnn.conv.fp32_precision == inside
        assert BACKENDS.cudnn.rnn.fp32_precision == inside
    assert settings() == before
