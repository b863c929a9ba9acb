"""What each worker asks Ray for: the grid's wishes, or else what the nodes and the work suggest."""

import math
from dataclasses import dataclass

from depool_ray.backbones.registry import Encoder
from depool_ray.errors import BadInput
from depool_ray.grid.schema import StageResources
from depool_ray.training.trial import RESIDENT_SHARE, Trial

GB = 10**9
# A cluster may grow, so its present size is no limit. These are, unless the grid sets its own.
MAX_EXTRACTORS, MAX_TRIALS_AT_ONCE = 8, 32
DECODERS_PER_GPU = 4
PROCESS_BYTES = 1 * GB
# The driver cannot see a worker's card, so shares are cut for a modest one.
CARD_BYTES = 24 * GB
GPU_SHARES = (0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Request:
    cpus: float
    gpus: float = 0
    memory: int = 0
    workers: int = 1

    def __str__(self) -> str:
        gpus = f", {self.gpus:g} GPU" * bool(self.gpus)
        return f"{self.cpus:g} CPU{gpus}" + f", {self.memory / GB:.1f} GB" * bool(self.memory)


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float = 0
    memory: float = 0
    """0 where an autoscaler's node type does not say."""

    def room_for(self, request: Request) -> int:
        offers = [(self.cpus, request.cpus), (self.gpus, request.gpus)]
        offers += [(self.memory, request.memory)] * bool(self.memory)
        return min(math.floor(has / wants + 1e-9) for has, wants in offers if wants)


@dataclass(frozen=True)
class Capacity:
    alive: list[Node]
    launchable: list[Node]
    """One of each type that the autoscaler may start."""
    private: bool

    @property
    def nodes(self) -> list[Node]:
        return [node for node in (*self.alive, *self.launchable) if node.cpus]

    def room_for(self, request: Request) -> int:
        return sum(node.room_for(request) for node in self.alive)

    def for_extraction(self, encoder: Encoder, wishes: StageResources) -> Request:
        node = max(self.nodes, key=lambda node: (node.gpus, node.cpus))
        gpus = (
            float(node.gpus > 0 and encoder.family != "mfcc")
            if wishes.gpus is None
            else wishes.gpus
        )
        memory = PROCESS_BYTES + 2 * encoder.weight_bytes
        if gpus:
            cpus = min(DECODERS_PER_GPU, node.cpus * gpus // max(node.gpus, 1))
        else:
            # One thread a model is the most efficient; threads take up what memory leaves over.
            copies = min(MAX_EXTRACTORS, node.memory // memory or 1)
            cpus = min(math.ceil(node.cpus / copies), *(other.cpus for other in self.nodes))
        return self._request("extract", wishes, max(1, cpus), gpus, memory, MAX_EXTRACTORS)

    def for_trial(self, trial: Trial, wishes: StageResources) -> Request:
        memory = PROCESS_BYTES
        on_card = trial.inputs.size / RESIDENT_SHARE
        if trial.recipe.finetune:
            # Weights, gradients, two moments of Adam, the best epoch's copy, and activations.
            on_card = 7 * sum(encoder.weight_bytes for encoder in trial.inputs.backbone.encoders)
            memory += int(on_card)
        gpus = wishes.gpus
        if gpus is None:
            share = next((share for share in GPU_SHARES if on_card <= share * CARD_BYTES), 1)
            gpus = share if any(node.gpus for node in self.nodes) else 0
        return self._request("trial", wishes, 1, gpus, memory, MAX_TRIALS_AT_ONCE)

    def _request(
        self, stage: str, wishes: StageResources, cpus: float, gpus: float, memory: int, usual: int
    ) -> Request:
        # An estimate never asks for more than a node has, nor for what a node type leaves unsaid.
        offered = [node.memory for node in self.nodes]
        memory = int(
            wishes.memory_gb * GB if wishes.memory_gb else min(memory, max(offered)) * all(offered)
        )
        request = Request(wishes.cpus or cpus, gpus, memory)
        if (self.private or self.launchable) and not any(n.room_for(request) for n in self.nodes):
            best = max(self.nodes, key=lambda node: (node.gpus, node.cpus))
            raise BadInput(
                f"resources.{stage} asks for {request} per worker, and "
                f"{'this machine' if self.private else 'the largest node'} has {best.cpus:g} CPU, "
                f"{best.gpus:g} GPU and {best.memory / GB:.1f} GB. Lower it, or leave it out."
            )
        room = self.room_for(request)
        if self.private:
            workers = min(room, wishes.max_workers or room)
        else:
            workers = wishes.max_workers or max(room, usual)
        return Request(request.cpus, gpus, memory, workers)

    def has_room_for_both(self, extraction: Request, trial: Request) -> bool:
        """Whether a trial can run beside the whole pool of extractors."""
        if not self.private:
            return True
        (node,) = self.alive
        left = Node(
            node.cpus - extraction.workers * extraction.cpus,
            node.gpus - extraction.workers * extraction.gpus,
        )
        return left.room_for(trial) > 0
