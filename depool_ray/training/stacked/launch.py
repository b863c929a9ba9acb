"""How a stack's steps are run: directly on a CPU, and as replayed CUDA graphs on a GPU."""

import math
from collections.abc import Callable

import torch

Step = Callable[[int], None]
"""Takes a number of rows. It reads and writes only tensors that outlive it, in place."""

FEWEST_GRAPH_ROWS = 128


def launcher_for(device: torch.device) -> Callable[[Step, int], None]:
    """Return a function that takes a step and the rows that it needs, and runs it."""
    return GraphLauncher() if device.type == "cuda" else run_directly


def run_directly(step: Step, rows: int) -> None:
    """Run a step with just the rows that it needs."""
    step(rows)


def graph_rows(needed: int) -> int:
    """Round up to 128, 192, 256, 384, 512, 768 and so on, so that few graphs serve all batches."""
    power = max(FEWEST_GRAPH_ROWS, 2 ** math.ceil(math.log2(needed)))
    if power > FEWEST_GRAPH_ROWS and needed <= power * 3 // 4:
        return power * 3 // 4
    return power


class GraphLauncher:
    """Records each step once for each size, and from then on replays it with one launch."""

    def __init__(self) -> None:
        self.graphs: dict[tuple[str, int], torch.cuda.CUDAGraph] = {}
        self.stream = torch.cuda.Stream()
        # The graphs may share memory, as nothing that a step allocates outlives it.
        self.pool = torch.cuda.graph_pool_handle()

    def __call__(self, step: Step, rows: int) -> None:
        rows = graph_rows(rows)
        key = (step.__name__, rows)
        if key in self.graphs:
            self.graphs[key].replay()
            return
        # The first time, the step really runs and loads its kernels. Recording it runs nothing.
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step(rows)
        torch.cuda.current_stream().wait_stream(self.stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool, stream=self.stream):
            step(rows)
        self.graphs[key] = graph
