"""Trying a network in bf16 on a corpus's own examples, to find the stages that need fp32.

Which stages are sensitive depends on the trained weights, and how much on the voice.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.backbones.embedder import SpeechEmbedder, TextEmbedder
from depool_ray.backbones.precision import Stages, computing_in, layer_errors
from depool_ray.backbones.spec import IMPRECISE, Arithmetic, FeatureSpec, Finding, Source
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Precision
from depool_ray.screen import count

# Features should be within 2%. The margin is for the examples that were not tried: with trained
# weights, the worst of two dozen voices was twice as far off as the worst of six.
ALLOWED_ERROR = 0.015
ALLOWED_ERROR_OF_FEW = 0.01
FEW_EXAMPLES = 24
Forward = Callable[[Tensor], Tensor]


def try_bf16(spec: FeatureSpec, sources: Sequence[Source], device: str) -> Finding:
    """Load the spec's model, and find its arithmetic on one clip or text of each source."""
    return find_arithmetic(*load_for_trying(spec, sources, device))


def load_for_trying(
    spec: FeatureSpec, sources: Sequence[Source], device: str
) -> tuple[Forward, Stages, list[Tensor]]:
    """The pass that extraction would use, its stages, and an example for it from each source."""
    if spec.encoder.reads == "text":
        text = TextEmbedder(spec.encoder, spec.max_tokens, "bf16", device, fp32_stages=())
        texts = [text.model.tokenize(source.text).ids.to(text.device) for source in sources]
        return lambda ids: text.model([ids])[0].flatten(1), text.stages, texts
    speech = SpeechEmbedder(spec.encoder, "bf16", device, fp32_stages=())
    clips = [clip.to(speech.device) for clip in _one_clip_each(sources, spec.encoder.normalize)]
    if not clips:
        raise BadInput("none of the recordings that were tried could be decoded")
    return lambda clip: speech.model(clip[None])[0], speech.stages, clips


@torch.inference_mode()
def find_arithmetic(forward: Forward, stages: Stages, examples: Sequence[Tensor]) -> Finding:
    """Move one stage after another to fp32, until every example's features agree with fp32's.

    `forward` gives an example's `[layers, dim]`. With over half of the stages in fp32 there would
    be little left to gain, so the whole network then runs in fp32.
    """

    def features(example: Tensor, precision: Precision) -> Tensor:
        with computing_in(precision, example.device):
            return forward(example).float()

    allowed = ALLOWED_ERROR_OF_FEW if len(examples) < FEW_EXAMPLES else ALLOWED_ERROR
    pairs = [(example, features(example, "fp32")) for example in examples]
    passed: list[float] = []
    while len(passed) < len(pairs):
        example, exact = pairs[len(passed)]
        errors = layer_errors(features(example, "bf16")[None], exact[None]).nan_to_num(1, 1)
        if errors.max() <= allowed:
            passed.append(float(errors.max()))
            continue
        stage = _most_sensitive(errors, allowed, stages)
        if stage is None or len(stages.in_fp32) >= len(stages) // 2:
            return Finding(IMPRECISE, f"bf16 is {errors.max():.1%} off")
        stages.keep_in_fp32(stage)
        # All are tried again, and this one first, since it is the likeliest to fail.
        pairs.insert(0, pairs.pop(len(passed)))
        passed = []
    arithmetic = Arithmetic("bf16", tuple(sorted(stages.in_fp32)))
    return Finding(arithmetic, f"at most {max(passed):.1%} off on {count(len(pairs), 'example')}")


def _most_sensitive(errors: Tensor, allowed: float, stages: Stages) -> int | None:
    """The stage in bf16 that adds most to the error, up to the first layer that is too far off."""
    if len(errors) != len(stages):  # its layers are not its stages' outputs: go from the last back
        return max(set(range(len(stages))) - stages.in_fp32, default=None)
    added = errors.square().diff(prepend=errors.new_zeros(1)).tolist()
    first_too_far = int((errors > allowed).nonzero()[0])
    candidates = [stage for stage in range(first_too_far + 1) if stage not in stages.in_fp32]
    return max(candidates, key=lambda stage: added[stage], default=None)


def _one_clip_each(sources: Sequence[Source], normalize: bool) -> list[Tensor]:
    """One of each source's shortest clips, since fewer frames average less of the error away.

    A recording that does not decode is left for extraction to report.
    """
    clips = []
    for source in sources:
        turn = min(source.spans, key=lambda span: (span.clip_samples, -span.clips))
        with suppress(Undecodable):
            block = next(read_clips([turn], normalize))
            clips.append(torch.tensor(block[len(block) // 2]))
    return clips
