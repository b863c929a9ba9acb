"""Finding the stages that must stay in fp32."""

import pytest
import torch
from torch import nn

from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.precision import Stages
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.sensitivity import find_arithmetic
from depool_ray.backbones.spec import IMPRECISE, Arithmetic
from depool_ray.store.location import Location
from tests.spoken import needs_espeak, recording

WIDTH = 32


class Stage(nn.Module):
    """The identity. A fragile one adds and removes an offset, which bf16 cannot hold."""

    def __init__(self, fragile):
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)
        nn.init.eye_(self.linear.weight)
        self.fragile = fragile

    def forward(self, state):
        offset = 200 * self.fragile * (state[0] > 0)
        return self.linear(state + offset).float() - offset


class Network(nn.Module):
    def __init__(self, fragile):
        super().__init__()
        self.front_end = Stage(0 in fragile)
        self.blocks = nn.ModuleList(Stage(stage in fragile) for stage in range(1, 7))

    def forward(self, state):
        states = [self.front_end(state)]
        for block in self.blocks:
            states.append(block(states[-1]))
        return torch.stack(states)


def examples():
    """Only the last of twenty meets the fragile stages' offset."""
    values = torch.randn(20, WIDTH, generator=torch.Generator().manual_seed(0))
    values[:, 0] = -1
    values[-1, 0] = 2
    return list(values)


@pytest.mark.parametrize("fragile", [(), (0,), (6,), (3,), (0, 2, 5)])
def test_exactly_the_fragile_stages_stay_in_fp32_though_one_example_shows_it(fragile):
    network = Network(fragile)
    found = find_arithmetic(network, Stages(network), examples())
    assert found.arithmetic == Arithmetic("bf16", fragile)


@pytest.mark.parametrize(("tried", "precision"), [(6, "fp32"), (48, "bf16")])
def test_few_examples_leave_a_wider_margin(tried, precision):
    def forward(one):
        return one[None] * (1.012 if torch.is_autocast_enabled("cpu") else 1)

    found = find_arithmetic(forward, Stages(nn.Identity()), [torch.ones(WIDTH)] * tried)
    assert found.arithmetic.precision == precision


def test_the_search_takes_few_passes():
    network, passes = Network((0, 2, 5)), []
    network.register_forward_hook(lambda *_: passes.append(torch.is_autocast_enabled("cpu")))
    find_arithmetic(network, Stages(network), examples())
    assert passes.count(False) == 20
    assert passes.count(True) <= 2 * 20 + 2  # at worst, the example that fails comes last


def test_a_network_that_gives_only_its_last_layer_is_searched_from_the_end():
    network = Network([5])
    found = find_arithmetic(lambda one: network(one)[-1:], Stages(network), examples())
    assert found.arithmetic == Arithmetic("bf16", (5, 6))


@pytest.mark.parametrize(
    "spoil",
    [lambda out: out * 1.1, lambda out: out / 0 * 0],
)
def test_a_network_that_no_stage_mends_is_rejected(spoil):
    network = Network(())

    def forward(one):
        return spoil(network(one)) if torch.is_autocast_enabled("cpu") else network(one)

    assert find_arithmetic(forward, Stages(network), examples()).arithmetic == IMPRECISE


@needs_espeak
def test_wav2vec2_bases_trained_weights_need_their_last_block_in_fp32():
    name = "facebook/wav2vec2-base-960h"
    encoder = Resolver(Location.parse("."), None, online=True).encoder(name, {})
    clip, _ = recording("the weather is very good today")
    clip = torch.tensor((clip - clip.mean()) / clip.std(), dtype=torch.float32)
    embedder = SpeechEmbedder(encoder, "bf16", fp32_stages=())
    found = find_arithmetic(lambda one: embedder.model(one[None])[0], embedder.stages, [clip])
    assert found.arithmetic.precision == "bf16"
    assert 12 in found.arithmetic.fp32_stages
