"""Half precision on a checkpoint's trained weights and a corpus's own examples.

The errors hold on any processor, since one without bf16 emulates it. Its speed there means nothing.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
import transformers
import yaml
from torch import Tensor

from benchmarks.extraction import CORES, DEFAULT_ENCODER, Stock
from benchmarks.reference import stock_features
from benchmarks.timing import alternately
from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.encoder import WAV2VEC_FAMILIES
from depool_ray.backbones.precision import computing_in
from depool_ray.backbones.sensitivity import Forward, find_arithmetic, load_for_trying
from depool_ray.backbones.spec import FP32, FeatureSpec, Source
from depool_ray.cluster.precision import CPU_EXAMPLES, GPU_EXAMPLES, computes_in_bf16, spread_over
from depool_ray.grid.load import load_grid
from depool_ray.plan.expand import make_plan
from depool_ray.store.features import FeatureStore

HELD_OUT = 24
TIMED_CLIPS = 8


@torch.no_grad()
def compare(manifest: str, encoder: str | None, device: str, rounds: int) -> None:
    """Search as the product does, then print the errors on other speakers, and the speed."""
    spec, tried, held_out = _examples(manifest, encoder or DEFAULT_ENCODER, device)
    forward, stages, examples = load_for_trying(spec, [*tried, *held_out], device)
    searched, unseen = examples[: len(tried)], examples[len(tried) :]
    stock = None
    reference = forward  # for other families, ours is transformers' own pass
    if spec.encoder.family in WAV2VEC_FAMILIES:
        folder = local_folder(spec.encoder.location, spec.encoder.revision)
        stock = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).to(device)
        reference = partial(_stock_clip, stock)
    with computing_in("fp32", torch.device(device)):
        exact = [reference(example) for example in unseen]

    print(f"{spec.encoder.name} against fp32, on {len(unseen)} speakers that the search never met:")
    _print_errors("before the search", forward, unseen, exact)
    arithmetic, reason = find_arithmetic(forward, stages, searched)
    print(f"  The search chose {arithmetic}; {reason}.")
    if arithmetic.precision == "bf16":
        _print_errors("after it", forward, unseen, exact)
    if stock is None:
        return

    if not computes_in_bf16(device):
        print("This device has no bf16. So `auto` is fp32, and the speed of bf16 is NOT measured.")
        arithmetic = FP32
    torch.set_num_threads(CORES)
    theirs = Stock(stock, device, "fp32")
    size = TIMED_CLIPS if device == "cpu" else len(theirs.clips)
    theirs.clips = torch.stack([unseen[number % len(unseen)].cpu() for number in range(size)])
    embedder = SpeechEmbedder(
        spec.encoder, arithmetic.precision, device, fp32_stages=arithmetic.fp32_stages
    )
    ours = partial(embedder, theirs.clips.numpy())
    ours()  # warms up
    stock_seconds, our_seconds = alternately(theirs.embed, ours, rounds=rounds)
    print(
        f"Stock in fp32 {size / stock_seconds:.2f} clips/s. Ours under `auto` ({arithmetic}) "
        f"{size / our_seconds:.2f}: {stock_seconds / our_seconds:.2f}x"
    )


def _examples(
    manifest: str, encoder: str, device: str
) -> tuple[FeatureSpec, list[Source], list[Source]]:
    """The examples that the product would try, and one each of other speakers."""
    with tempfile.TemporaryDirectory() as scratch:
        corpus = {"format": "manifest", "path": str(Path(manifest).resolve())}
        grid = {"corpora": {"corpus": corpus}, "backbones": [encoder], "heads": ["linear"]}
        grid["controls"] = []
        path = Path(scratch, "grid.yaml")
        path.write_text(yaml.safe_dump(grid))
        plan = make_plan(load_grid(path), FeatureStore.at(Path(scratch, "store")), online=True)
    (extraction,) = plan.extractions.values()
    speaker_of = {}
    for trial in plan.trials.values():
        speaker_of |= dict(zip(trial.inputs.features[0], trial.inputs.people, strict=True))
    sources = list(extraction.sources.values())
    tried = spread_over(sources, CPU_EXAMPLES if device == "cpu" else GPU_EXAMPLES)
    others = {speaker_of[source.ref]: source for source in sources}
    for source in tried:
        others.pop(speaker_of[source.ref], None)
    if not others:
        raise SystemExit("The search would meet every speaker. Name a larger manifest.")
    return extraction.spec, tried, spread_over(list(others.values()), HELD_OUT)


def _stock_clip(model: torch.nn.Module, clip: Tensor) -> Tensor:
    return stock_features(model, clip[None])[0]


def _print_errors(
    title: str, forward: Forward, examples: Sequence[Tensor], exact: Sequence[Tensor]
) -> None:
    errors = []  # [examples][layers]
    for example, right in zip(examples, exact, strict=True):
        with computing_in("bf16", example.device):
            features = forward(example).float()
        errors.append((features - right).norm(dim=1) / right.norm(dim=1))
    worst, layer = torch.stack(errors).amax(0).max(0)
    median = torch.stack(errors).amax(1).median()
    print(
        f"  bf16 {title}: the worst example is {worst:.2%} off (layer {layer}), "
        f"the median one {median:.2%}",
        flush=True,
    )
