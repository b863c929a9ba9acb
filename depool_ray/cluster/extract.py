"""Extraction with Ray Data: blocks of speakers stream through a pool of actors."""

import pickle
from collections.abc import Generator
from dataclasses import replace

import ray.data

from depool_ray.cluster.extractor import BlockReport, Extractor
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import WorkerContext
from depool_ray.plan.expand import Extraction, Source

# A block is a few batches' worth, unless that would leave too few to keep every actor busy.
BLOCK_UNITS = {"cpu": 32, "gpu": 2048}
BLOCKS_PER_WORKER = 8


class Pool:
    """Only descriptions pass through Ray. Actors read audio and write features themselves."""

    def __init__(
        self, site: WorkerContext, extraction: Extraction, request: Request, start_with: int
    ) -> None:
        blocks = into_blocks(list(extraction.sources.values()), request)
        workers = min(request.workers, len(blocks))
        rows = [{"block": pickle.dumps(block)} for block in blocks]
        source = ray.data.from_items(rows, override_num_blocks=len(rows))
        context = source.context
        context.enable_progress_bars = context.enable_operator_progress_bars = False
        context.print_on_execution_start = False
        context.execution_no_progress_timeout_s = -1  # a spot node may be long in coming
        context.op_resource_reservation_enabled = False  # with one stage, none needs shielding
        context.actor_init_retry_on_errors = True
        self.dataset = source.map_batches(
            Extractor,
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                max_size=workers,
                initial_size=max(1, min(workers, start_with)),
                max_tasks_in_flight_per_actor=2,
            ),
            fn_constructor_args=(site, replace(extraction, sources={}), request),
            num_cpus=request.cpus,
            num_gpus=request.gpus,
            memory=request.memory or None,
        )

    def reports(self) -> Generator[BlockReport, None, None]:
        for batch in self.dataset.iter_batches(batch_size=None, prefetch_batches=0):
            yield from map(pickle.loads, batch["report"])

    def stop(self) -> None:
        """From another thread than the one that reads the reports. Ray has no public way."""
        if executor := self.dataset._current_executor:
            executor.shutdown(force=True)


def into_blocks(sources: list[Source], request: Request) -> list[list[Source]]:
    """Longest first, so that the pool ends together."""
    share = sum(source.units for source in sources) / (BLOCKS_PER_WORKER * request.workers)
    target = min(BLOCK_UNITS["gpu" if request.gpus else "cpu"], share)
    blocks: list[list[Source]] = []
    filled = target
    for source in sorted(sources, key=lambda source: -source.units):
        if filled >= target:
            blocks.append([])
            filled = 0
        blocks[-1].append(source)
        filled += source.units
    return blocks
