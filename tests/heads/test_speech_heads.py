"""Every shortcut, against the plain reference: outputs and gradients, with dropout off."""

import numpy as np
import pytest
import torch
from torch import nn

from benchmarks import reference
from depool_ray import make_head
from depool_ray.heads.registry import Head
from depool_ray.training.speech_network import SpeechFeatures, SpeechLearner
from depool_ray.training.trial import Recipe

SPEECH_HEADS = list(reference.HEADS)


def random_features(seed, lengths, layers=4, dim=300):
    generator = np.random.default_rng(seed)
    centre, spread = (
        generator.normal(size=(layers, 1, dim)),
        generator.uniform(0.2, 3, (layers, 1, dim)),
    )
    return [
        (centre + spread * generator.normal(size=(layers, n, dim))).astype(np.float32)
        for n in lengths
    ]


def learner_for(head, features, **options):
    torch.manual_seed(0)
    learner = SpeechLearner(
        SpeechFeatures(features),
        list(map(str, range(len(features)))),
        Head(head, head),
        Recipe(**options),
        0,
    )
    if options.get("standardize"):
        learner.model.mixer.standardize_by(*learner.features.moments([0, 1, 2]))
    learner.model.eval()
    return learner


def relative(ours, theirs):
    return ((ours - theirs).norm() / theirs.norm().clamp_min(1e-4)).item()


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("lengths", [[5, 1, 9, 9, 2], [150, 40, 3, 170], [1, 1, 1]], ids=str)
@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_outputs_and_gradients_match_the_reference(processor, head, lengths, standardize):
    features = random_features(len(lengths), lengths)
    learner = learner_for(head, features, standardize=standardize)
    nn.init.normal_(learner.model.mixer.logits)
    oracle = reference.Model(head, 4, 300).double().eval()
    assert not oracle.load_state_dict(learner.model.state_dict(), strict=False).missing_keys
    plain = [torch.from_numpy(array).double().transpose(0, 1) for array in features]
    if standardize:
        deviation, mean = torch.std_mean(torch.cat(plain[:3]), 0, correction=0)
        plain = [(speaker - mean) / deviation for speaker in plain]
    ours, theirs = learner(range(len(lengths)))[0], oracle(plain)
    assert relative(ours, theirs) < 1e-4
    direction = torch.randn_like(ours)
    for logits in (ours, theirs):
        (logits * direction).sum().backward()
    for name, weight in learner.model.named_parameters():
        assert relative(weight.grad, oracle.get_parameter(name).grad) < 2e-3, name


@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_a_head_ignores_padding_and_batch_company(head):
    torch.manual_seed(1)
    module, oracle = make_head(head).eval(), reference.HEADS[head]().eval()
    oracle.load_state_dict(module.state_dict())
    lengths = [6, 1, 11]
    z, mask = torch.randn(3, 14, 256), torch.arange(14) < torch.tensor(lengths)[:, None]
    together = module(z.masked_fill(~mask[..., None], 1e6), mask)
    assert together.shape == (3, oracle.width)
    for row, length in enumerate(lengths):
        alone = (z[row : row + 1, :length], mask[row : row + 1, :length])
        assert relative(together[row], module(*alone)[0]) < 1e-5
        assert relative(together[row], oracle(*alone)[0]) < 1e-5


@pytest.mark.parametrize(
    ("layers", "weights"), [("uniform", [0.25] * 4), (2, [0, 0, 1, 0]), (-1, [0, 0, 0, 1])]
)
def test_fixed_layer_weights_are_used_and_not_trained(layers, weights):
    features = random_features(0, [3, 4, 5])
    learner = learner_for("statistical", features, layers=layers)
    mixed = np.einsum("l,ltd->td", weights, np.concatenate(features, 1))
    np.testing.assert_allclose(learner.model.mixer(learner.inputs), mixed, atol=1e-5)
    assert learner.describe([0])["layer_weights"] == weights
    assert not learner.model.mixer.logits.requires_grad


@pytest.mark.parametrize("head", SPEECH_HEADS)
def test_shuffling_clips_matters_only_to_the_head_that_reads_order(head):
    features = random_features(0, [7, 9, 8])
    ordered, shuffled = (
        learner_for(head, features, shuffle_clips=s)([2, 0])[1] for s in (False, True)
    )
    assert (relative(shuffled, ordered) > 1e-3) == (head == "bigru-attention")


def test_a_constant_dimension_survives_standardization():
    features = random_features(0, [3, 4, 5])
    for array in features:
        array[:, :, 0], array[:, :, 1] = 0, 0.1
    learner = learner_for("statistical", features, standardize=True)
    assert learner.model.mixer(learner.inputs)[:, :2].abs().max() < 1e-5
