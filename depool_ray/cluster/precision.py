"""`precision: auto` and `bf16`: trying each new network in bf16, on a node that would extract."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import ray

from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.spec import (
    FP32,
    UNTRIED,
    Arithmetic,
    Extraction,
    FeatureSpec,
    Finding,
    Source,
)
from depool_ray.cluster.cards import why_card_is_unusable
from depool_ray.cluster.monitor import ClusterMonitor
from depool_ray.cluster.nodes import cluster_capacity, size_workers
from depool_ray.cluster.process import HeldSignal
from depool_ray.cluster.sizing import Capacity, Request
from depool_ray.cluster.worker import TRIES, free_memory, use_threads
from depool_ray.errors import describe
from depool_ray.plan.precision import remember, remembered
from depool_ray.plan.trials import Plan
from depool_ray.plan.work import MissingWork
from depool_ray.screen import say, warn
from depool_ray.store.features import FeatureStore

CPU_EXAMPLES = 6
GPU_EXAMPLES = 48
CPU_INFO = Path("/proc/cpuinfo")


class Sample(NamedTuple):
    """A network and the examples to try it on, unless its arithmetic is `known` already."""

    spec: FeatureSpec
    sources: list[Source]
    known: Arithmetic | None = None


def choose_arithmetic(
    networks: Mapping[str, list[Extraction]], plan: Plan, store: FeatureStore
) -> dict[str, Arithmetic]:
    """Decide for each network by itself, on the connected cluster, and say what was decided."""
    grid, known = plan.grid, remembered(plan, store)
    only_if_fast = grid.precision == "auto"
    capacity = cluster_capacity()
    if only_if_fast and capacity.private:
        wants_card = bool(capacity.gpu_nodes) and grid.resources.extract.gpus != 0
        has_card = wants_card and why_card_is_unusable() is None
        if not has_card and not computes_in_bf16("cpu"):
            say("Precision: fp32, since this processor has no bf16.")
            return dict.fromkeys(networks, FP32)
        only_if_fast = has_card
    if not only_if_fast and networks.keys() <= known.keys():
        return {model: known[model] for model in networks}

    firsts = {model: extractions[0] for model, extractions in networks.items()}
    requests = size_workers(MissingWork(list(firsts.values()), []), grid.resources)
    request = max(requests.extractions.values(), key=lambda request: request.memory)
    if capacity.private:  # no other worker is at work yet
        request = replace(request, cpus=request.cpus * request.workers)
    samples = []
    for model, extraction in firsts.items():
        encoder = extraction.encoder
        if encoder.location:
            local_folder(encoder.location, encoder.revision)  # a refusal is the user's to see
        most = GPU_EXAMPLES if request.gpus else CPU_EXAMPLES
        sources = spread_over(list(extraction.sources.values()), most)
        samples.append(Sample(extraction.spec, sources, known.get(model)))

    say("Precision: deciding for each backbone.")
    findings = _try_on_a_worker(samples, request, only_if_fast, requests.capacity)
    chosen = {}
    for model, sample, (arithmetic, reason) in zip(firsts, samples, findings, strict=True):
        chosen[model] = arithmetic
        name = sample.spec.encoder.name
        if arithmetic == UNTRIED:
            warn(f"'{name}' runs in fp32, since bf16 could not be tried: {reason}")
            continue
        say(f"Precision of '{name}': {arithmetic}; {reason}.")
        if arithmetic not in (FP32, sample.known):
            remember(model, arithmetic, sample.sources, store)
    return chosen


def spread_over(sources: list[Source], most: int) -> list[Source]:
    """Sources at even steps through the list, and so from all its corpora and many speakers."""
    taken = min(most, len(sources))
    return [sources[step * len(sources) // taken] for step in range(taken)]


def _try_on_a_worker(
    samples: list[Sample], request: Request, only_if_fast: bool, capacity: Capacity
) -> list[Finding]:
    """Wait for a node as extraction would, and then for as long as the node takes."""
    task = ray.remote(
        num_cpus=request.cpus,
        num_gpus=request.gpus,
        memory=request.memory or None,
        max_retries=TRIES - 1,
    )(try_on_this_node)
    answer = task.remote(samples, request, only_if_fast)  # one call for all, to start only once
    try:
        if not capacity.private:
            monitor = ClusterMonitor(capacity, HeldSignal())
            with closing(monitor), monitor.wanting(request):
                while not ray.wait([answer], timeout=1)[0]:
                    if monitor.error:
                        raise monitor.error
        return ray.get(answer)
    except ray.exceptions.RayError as error:
        return [Finding(UNTRIED, describe(error))] * len(samples)
    except BaseException:
        # Not in a `finally`: to cancel a task as its answer arrives can abort Ray's driver.
        ray.cancel(answer)
        raise


def try_on_this_node(samples: list[Sample], request: Request, only_if_fast: bool) -> list[Finding]:
    """Find each network's arithmetic. With `only_if_fast`, a device that lacks bf16 gets fp32."""
    use_threads(math.ceil(request.cpus))
    from depool_ray.backbones.sensitivity import try_bf16  # imports torch

    device = "cuda" if request.gpus else "cpu"
    if request.gpus and (cause := why_card_is_unusable()):
        return [Finding(UNTRIED, cause)] * len(samples)
    if only_if_fast and not computes_in_bf16(device):
        return [Finding(FP32, "the worker has no bf16")] * len(samples)
    findings = []
    for spec, sources, known in samples:
        if known:
            findings.append(Finding(known, "as found before"))
            continue
        try:
            findings.append(try_bf16(spec, sources, device))
        except Exception as error:  # unless bf16 is the cause, extraction will meet and explain it
            findings.append(Finding(UNTRIED, describe(error)))
        free_memory()
    return findings


def computes_in_bf16(device: str) -> bool:
    """Whether the device has instructions for bf16. Elsewhere torch emulates it, slowly."""
    if device == "cuda":
        import torch

        return torch.cuda.is_bf16_supported(including_emulation=False)
    # ARM's bf16, and so a Mac's, is left out: whether torch gains from it has not been measured.
    flags = CPU_INFO.read_text().split() if CPU_INFO.exists() else []
    return "avx512_bf16" in flags or "amx_bf16" in flags
