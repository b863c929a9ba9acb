"""What each worker asks Ray for: the grid's `resources`, or else what suits nodes and work."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from depool_ray.backbones.registry import Encoder
from depool_ray.errors import BadInput
from depool_ray.grid.schema import StageResources
from depool_ray.training.trial import Trial

GB = 10**9
PROCESS_BYTES = 1 * GB
DECODER_BYTES = 0.1 * GB
# A cluster may grow, so its present size is no limit. These are, unless the grid sets its own.
MAX_EXTRACTORS = 8
MAX_TRIAL_WORKERS = 32
# Fine-tuning holds weights, gradients, Adam's two moments, the best epoch's copy and activations.
FINE_TUNING_COPIES = 7


class Growth(Enum):
    """How a cluster gets more nodes."""

    NONE = auto()
    """It is a private Ray on this machine."""
    BY_HAND = auto()
    """It has no autoscaler, as on Slurm. Nodes that were just started may yet join."""
    AUTOSCALED = auto()
    """Its autoscaler starts nodes of types that we know."""
    UNKNOWN = auto()
    """It may have an autoscaler, whose node types we cannot see."""


@dataclass(frozen=True)
class Request:
    """What one worker of a stage needs, and how many such workers may run at once."""

    cpus: float
    gpus: float = 0
    memory: int = 0
    workers: int = 1

    def __str__(self) -> str:
        return _describe(self.cpus, self.gpus, self.memory)


@dataclass(frozen=True)
class Node:
    """What a node offers."""

    cpus: float
    gpus: float = 0
    memory: float = 0
    """0 where an autoscaler's node type does not say."""

    def __str__(self) -> str:
        return _describe(self.cpus, self.gpus, self.memory)

    def room_for(self, request: Request) -> int:
        """Return how many workers with this request fit on the node."""
        room = self.cpus / request.cpus
        if request.gpus:
            room = min(room, self.gpus / request.gpus)
        if request.memory:
            room = min(room, self.memory / request.memory)
        return math.floor(room + 1e-9)


def memory_for(encoders: Iterable[Encoder]) -> int:
    """Return the bytes that a worker needs to hold these frozen models at once."""
    return PROCESS_BYTES + 2 * sum(encoder.weight_bytes for encoder in encoders)


def _describe(cpus: float, gpus: float, memory: float) -> str:
    parts = [f"{cpus:g} CPU", f"{gpus:g} GPU" if gpus else "no GPU"]
    if memory:
        parts.append(f"{memory / GB:.1f} GB")
    return ", ".join(parts)


@dataclass(frozen=True)
class Capacity:
    """What a cluster offers now, and what it may offer later."""

    alive: list[Node]
    """The head comes first."""
    launchable: list[Node]
    """As many of each type as the autoscaler may run at once."""
    growth: Growth
    most_launched: int | None = None
    """Its limit on all types together."""
    gpus_work: bool = True
    """False where Ray counts GPUs that torch is known not to use."""

    @property
    def private(self) -> bool:
        """Whether the cluster is this one machine, for good."""
        return self.growth is Growth.NONE

    @property
    def nodes(self) -> list[Node]:
        """One of each kind of node that can compute, whether it is up or not."""
        return [node for node in dict.fromkeys((*self.alive, *self.launchable)) if node.cpus]

    @property
    def gpu_nodes(self) -> list[Node]:
        """Those of `nodes` that have a GPU."""
        return [node for node in self.nodes if node.gpus]

    def room_for(self, request: Request) -> int:
        """Return how many workers with this request fit on the nodes that are up."""
        return sum(node.room_for(request) for node in self.alive)

    def room_when_grown(self, request: Request) -> int:
        """Return how many such workers fit once the autoscaler has started all that it may."""
        launched = sorted((node.room_for(request) for node in self.launchable), reverse=True)
        grown = self.alive[0].room_for(request) + sum(launched[: self.most_launched])
        return max(grown, self.room_for(request))

    def for_extraction(self, encoder: Encoder, wishes: StageResources) -> Request:
        """Size the workers that run a frozen encoder. Raises BadInput if no node can hold one."""
        gpus = self._gpus(wishes, useful=encoder.is_neural)
        memory = memory_for([encoder])
        if gpus:
            # Decoding audio fast enough for a card takes that card's whole share of the CPUs.
            cpus = min((node.cpus * gpus // node.gpus for node in self.gpu_nodes), default=1)
            memory += int(cpus * DECODER_BYTES)
        else:
            # One thread a model is the most efficient. Where memory allows few copies of the
            # model, more threads take up the CPUs that are left.
            largest = max(self.nodes, key=lambda node: node.cpus)
            copies = min(MAX_EXTRACTORS, largest.memory // memory or 1)
            fewest = min(node.cpus for node in self.nodes)
            cpus = min(math.ceil(largest.cpus / copies), fewest)
        estimate = Request(max(1, cpus), gpus, memory, MAX_EXTRACTORS)
        return self._settle("extract", estimate, wishes)

    def for_trial(self, trial: Trial, wishes: StageResources) -> Request:
        """Size the workers that run a trial. Raises BadInput if no node can hold one.

        A worker takes a whole card, since processes that share one only take turns on it.
        """
        memory = PROCESS_BYTES
        if trial.recipe.finetune:
            weights = sum(encoder.weight_bytes for encoder in trial.inputs.backbone.encoders)
            memory += FINE_TUNING_COPIES * weights
        gpus = self._gpus(wishes, useful=trial.uses_gpu)
        estimate = Request(1, gpus, memory, MAX_TRIAL_WORKERS)
        return self._settle("trial", estimate, wishes)

    def has_room_for_both(self, extraction: Request, trial: Request) -> bool:
        """Whether a trial can run beside the whole pool of extractors."""
        if self.growth is Growth.AUTOSCALED and extraction.gpus and trial.gpus:
            card = Request(min(extraction.cpus, trial.cpus), extraction.gpus)
            return self.room_when_grown(card) > extraction.workers
        if not self.private:
            return True
        (machine,) = self.alive
        left = Node(
            machine.cpus - extraction.workers * extraction.cpus,
            machine.gpus - extraction.workers * extraction.gpus,
            machine.memory - extraction.workers * extraction.memory,
        )
        return left.room_for(trial) > 0

    def _gpus(self, wishes: StageResources, useful: bool) -> float:
        if wishes.gpus is not None:
            return wishes.gpus
        return 1 if useful and self.gpu_nodes and self.gpus_work else 0

    def _settle(self, stage: str, estimate: Request, wishes: StageResources) -> Request:
        """Put the grid's wishes over our estimate, and check that some node can meet the result."""
        request = Request(wishes.cpus or estimate.cpus, estimate.gpus)
        if wishes.memory_gb:
            request = replace(request, memory=int(wishes.memory_gb * GB))
        else:
            # An estimate asks for no more than a node has. It asks for nothing where a node type
            # leaves its memory unsaid, since the autoscaler would then never start that type.
            offered = [node.memory for node in self.nodes if node.room_for(request)]
            if offered and all(offered):
                request = replace(request, memory=int(min(estimate.memory, max(offered))))

        if self.growth is not Growth.UNKNOWN and not any(n.room_for(request) for n in self.nodes):
            raise NoSuchNode(self._refusal(stage, request))

        room = self.room_for(request)
        if self.private:
            return replace(request, workers=min(room, wishes.max_workers or room))
        workers = wishes.max_workers or max(room, estimate.workers)
        if self.growth is Growth.AUTOSCALED:
            workers = min(workers, self.room_when_grown(request))
        return replace(request, workers=workers)

    def _refusal(self, stage: str, request: Request) -> str:
        if self.private:
            offer = f"this machine has {self.alive[0]}"
        else:
            kinds = dict.fromkeys(str(node) for node in self.nodes)
            offer = f"the cluster's nodes, running or not, have: {'; '.join(kinds)}"
        return (
            f"resources.{stage} asks for {request} per worker, and {offer}. Lower it, or leave "
            "it out."
        )


class NoSuchNode(BadInput):
    """No node of the cluster can hold a worker."""
