"""Extraction with Ray Data: blocks of examples stream through a pool of actors."""

import pickle
from collections.abc import Generator

import ray.data

from depool_ray.backbones.spec import Extraction, Source
from depool_ray.cluster.extractor import Block, BlockReport, Extractor
from depool_ray.cluster.ray_internals import stop_dataset
from depool_ray.cluster.sizing import Request
from depool_ray.cluster.worker import WorkerContext

# A block is a few batches' worth of clips, unless that leaves too few to keep every actor busy.
CPU_BLOCK_UNITS = 32
CPU_BLOCKS_PER_WORKER = 8
# A card stands idle at the start of each block, until its first clips are decoded.
GPU_BLOCK_UNITS = 32_768
GPU_BLOCKS_PER_WORKER = 2
# Ray Data's default policy asks for one worker more than it has, whatever its limits. This one
# keeps to them.
BOUNDED_AUTOSCALING = {"RAY_DATA_CLUSTER_AUTOSCALER": "V2"}


class Pool:
    """The actors that extract these models' features, one model after another.

    Only descriptions of work pass through Ray. Actors read audio and write features themselves.
    The pool starts with `start_with` actors, and grows to `request.workers`.
    """

    def __init__(
        self,
        context: WorkerContext,
        extractions: list[Extraction],
        request: Request,
        start_with: int,
    ) -> None:
        blocks = []
        for extraction in extractions:
            for sources in into_blocks(list(extraction.sources.values()), request):
                blocks.append(Block(extraction.spec, sources))
        workers = min(request.workers, len(blocks))
        rows = [{"block": pickle.dumps(block)} for block in blocks]
        source = ray.data.from_items(rows, override_num_blocks=len(rows))

        settings = source.context
        settings.enable_progress_bars = False
        settings.enable_operator_progress_bars = False
        settings.print_on_execution_start = False
        settings.execution_no_progress_timeout_s = -1  # a spot node may be long in coming
        settings.op_resource_reservation_enabled = False  # with one stage, none needs shielding
        settings.actor_init_retry_on_errors = True
        # The pool's size does not bound the nodes that Ray Data asks the autoscaler for. This does.
        settings.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            cpu=workers * request.cpus, gpu=workers * request.gpus
        )

        self.dataset = source.map_batches(
            Extractor,
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                max_size=workers,
                initial_size=max(1, min(workers, start_with)),
                max_tasks_in_flight_per_actor=2,
            ),
            fn_constructor_args=(context, request),
            num_cpus=request.cpus,
            num_gpus=request.gpus,
            memory=request.memory or None,
        )

    def reports(self) -> Generator[BlockReport, None, None]:
        """Run the pool, and yield each block's report as the block ends."""
        for batch in self.dataset.iter_batches(batch_size=None, prefetch_batches=0):
            for report in batch["report"]:
                yield pickle.loads(report)

    def stop(self) -> None:
        """End the pool, from another thread than the one that reads the reports."""
        stop_dataset(self.dataset)


def into_blocks(sources: list[Source], request: Request) -> list[list[Source]]:
    """Divide examples into blocks of similar work. The longest go first, so actors end together."""
    units_per_worker = sum(source.units for source in sources) / request.workers
    if request.gpus:
        block_units = min(GPU_BLOCK_UNITS, units_per_worker / GPU_BLOCKS_PER_WORKER)
    else:
        block_units = min(CPU_BLOCK_UNITS, units_per_worker / CPU_BLOCKS_PER_WORKER)
    blocks: list[list[Source]] = []
    filled = 0
    for source in sorted(sources, key=lambda source: source.units, reverse=True):
        if not blocks or filled >= block_units:
            blocks.append([])
            filled = 0
        blocks[-1].append(source)
        filled += source.units
    return blocks
