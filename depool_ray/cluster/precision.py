"""`precision: auto` for a new run: trying each model in bf16 on one of the cluster's GPUs."""

from collections.abc import Iterable

import ray

from depool_ray.backbones.checkpoints import local_folder
from depool_ray.backbones.extraction import works_in_bf16
from depool_ray.backbones.spec import Extraction, FeatureSpec, Source
from depool_ray.cluster.nodes import patience, size_workers
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import TRIES, free_memory
from depool_ray.grid.schema import Precision, Resources
from depool_ray.plan.work import MissingWork
from depool_ray.screen import say

TRIED_EXAMPLES = 3


def choose_precision(extractions: Iterable[Extraction], resources: Resources) -> Precision:
    """bf16 if every model works in it on a GPU of the connected cluster, and otherwise fp32."""
    neural = [each for each in extractions if each.encoder.is_neural]
    requests = size_workers(MissingWork(neural, []), resources).extractions
    if not all(request.gpus for request in requests.values()):
        say("Precision: fp32, since extraction uses no GPU.")
        return "fp32"
    say("Precision: trying bf16 on a GPU.")
    failed = _first_to_fail(neural, max(requests.values(), key=lambda request: request.memory))
    if failed:
        say(f"Precision: fp32, since {failed} was not shown to work in bf16 on this GPU.")
        return "fp32"
    say("Precision: bf16, which agrees with fp32 on each model's first examples.")
    return "bf16"


def _first_to_fail(extractions: list[Extraction], request: Request) -> str | None:
    """Name the first model that does not work in bf16. One call tries all, to start only once."""
    samples = []
    for extraction in extractions:
        encoder = extraction.encoder
        if encoder.location:
            local_folder(encoder.location, encoder.revision)  # a refusal is the user's to see
        samples.append((extraction.spec, list(extraction.sources.values())[:TRIED_EXAMPLES]))
    on_gpu = ray.remote(num_cpus=request.cpus, num_gpus=request.gpus, max_retries=TRIES - 1)
    answer = on_gpu(_try_on_this_node).remote(samples)
    try:
        return ray.get(answer, timeout=patience())
    except ray.exceptions.RayError:
        return "a model"  # whatever else is wrong, extraction in fp32 will meet it and explain it
    finally:
        ray.cancel(answer)


def _try_on_this_node(samples: list[tuple[FeatureSpec, list[Source]]]) -> str | None:
    import torch

    for spec, sources in samples:
        if not (torch.cuda.is_available() and works_in_bf16(spec, sources, "cuda")):
            return f"'{spec.encoder.name}'"
        free_memory()
    return None
