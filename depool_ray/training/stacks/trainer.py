"""The training loop of a stack. Each trial keeps its own batches, loss and choice of epoch.

Steps run directly on a CPU, and as replayed CUDA graphs on a GPU.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from depool_ray.errors import describe
from depool_ray.store.records import TrialResult
from depool_ray.training.estimator import Features, Finished
from depool_ray.training.loop import AdamW, Progress
from depool_ray.training.network import conclude
from depool_ray.training.speech_network import SpeechEstimator, SpeechLearner
from depool_ray.training.stacks.batch import EMPTY, FeatureBank, Masks, into_batches
from depool_ray.training.stacks.model import StackedModel
from depool_ray.training.trial import Trial
from depool_ray.usercode import seeded

# The most fp32 values that one CPU instruction handles.
VECTOR = 16
Step = Callable[[int], None]
"""Takes a number of rows. It reads and writes only tensors that outlive it, in place."""
FEWEST_GRAPH_ROWS = 128


class StackedTrial(NamedTuple):
    """A trial of a stack, with its model as it was built on the CPU."""

    trial: Trial
    learner: SpeechLearner
    generator_state: Tensor
    """torch's generator once the model was built, which is where dropout starts to draw."""


def build_members(
    trials: Sequence[Trial], features: Features, on_cpu: SpeechEstimator
) -> list[StackedTrial]:
    """Build each trial's model from its own seed, just as if it were to train alone."""
    members = []
    for trial in trials:
        with seeded(trial.seed):
            learner = on_cpu.make_learner(trial, features)
            members.append(StackedTrial(trial, learner, torch.get_rng_state()))
    return members


class StackTrainer:
    """Trains members that have the same head and recipe, and as many batches in an epoch."""

    def __init__(
        self,
        members: Sequence[StackedTrial],
        bank: FeatureBank,
        masks: Masks,
    ) -> None:
        self.members = members
        self.bank = bank
        self.launch = launcher_for(bank.values.device)
        first = members[0]
        self.recipe = first.trial.recipe
        self.device = device = str(bank.values.device)
        models = [member.learner.model for member in members]
        self.model = StackedModel(models, str(first.trial.head.builtin), masks, device)
        self.optimizer = StackAdamW(
            list(self.model.trained.values()),
            self.recipe.weight_decay,
            first.learner.schedule.adam_epsilon,
        )
        self.progress = [Progress(member.trial) for member in members]
        self.failures: dict[int, str] = {}
        self.best = {name: weight.detach().clone() for name, weight in self.model.trained.items()}
        self.clip_orders = self._clip_orders() if self.recipe.shuffle_clips else None
        encoded, weights = [], []
        for progress in self.progress:
            encoded.append(progress.objective.encode(progress.targets))
            weights.append(progress.objective.example_weights(encoded[-1]))
        self.encoded = torch.stack(encoded).to(device)  # [trials, examples]
        self.example_weights = torch.stack(weights).to(device)
        # What the steps read and write. A CUDA graph holds on to these very tensors.
        trials = len(members)
        self.slots = slots = bank.slots(self.recipe.batch_size)
        classifier = self.model.template.classifier
        self.positions = torch.zeros(trials, slots, dtype=torch.int64, device=device)
        self.totals = torch.zeros(trials, 2, device=device)  # of the loss and the gradient norm
        self.outputs = torch.zeros(trials, slots, classifier[3].out_features, device=device)
        self.pooled = torch.zeros(trials, slots, classifier[1].in_features, device=device)

    def run(self) -> list[Finished]:
        """Train for all the epochs, and return every member's result."""
        started = time.perf_counter()
        generators = [np.random.default_rng(member.trial.seed) for member in self.members]
        examples = [np.array(member.trial.train_examples) for member in self.members]
        for _ in range(self.recipe.epochs):
            orders = []
            for generator, train in zip(generators, examples, strict=True):
                orders.append(generator.permutation(train).tolist())
            self._judge_epoch(self._train_epoch(orders))
            if len(self.failures) == len(self.members):
                break
        seconds = (time.perf_counter() - started) / len(self.members)
        return [self._finish(number, seconds) for number in range(len(self.members))]

    def train_step(self, rows: int) -> None:
        """Take one AdamW step in every trial, on the examples in `self.positions`."""
        self.model.training = True
        batch = self.bank.batch(self.positions, rows, self.clip_orders)
        outputs, _ = self.model(self.bank, batch)
        positions = self.positions.clamp_min(0)
        weights = self.example_weights.gather(1, positions) * (self.positions != EMPTY)
        example_losses = self.progress[0].objective.example_losses(
            outputs.flatten(0, 1), self.encoded.gather(1, positions).flatten()
        )
        losses = (example_losses.view_as(weights) * weights).sum(1) / weights.sum(1)
        # Trials share no weights, so the sum gives each the gradient of its own loss.
        gradients = torch.autograd.grad(losses.sum(), self.optimizer.weights)
        norms = [gradient.flatten(1).norm(dim=1) for gradient in gradients]
        self.totals += torch.stack([losses.detach(), torch.stack(norms, 1).norm(dim=1)], 1)
        self.optimizer.step(gradients, self.recipe.learning_rate)

    @torch.no_grad()
    def score_step(self, rows: int) -> None:
        """Fill `self.outputs` and `self.pooled` for the examples in `self.positions`."""
        self.model.training = False
        batch = self.bank.batch(self.positions, rows, self.clip_orders)
        outputs, pooled = self.model(self.bank, batch)
        self.outputs.copy_(outputs)
        self.pooled.copy_(pooled)

    def _train_epoch(self, orders: Sequence[Sequence[int]]) -> Tensor:
        """Return each trial's mean loss and gradient norm."""
        plan = into_batches(orders, self.slots)
        self.totals.zero_()
        for on_host, on_device in zip(plan, torch.from_numpy(plan).to(self.device), strict=True):
            self.positions.copy_(on_device)
            self.launch(self.train_step, self.bank.rows_needed(on_host))
        return self.totals / len(plan)

    def _score(self, role: str) -> tuple[Tensor, Tensor]:
        """Return the outputs and pooled vectors of each trial's examples of a role, on the CPU."""
        orders = [progress.scored_examples[role] for progress in self.progress]
        plan = into_batches(orders, self.slots)
        outputs, pooled = [], []
        for on_host, on_device in zip(plan, torch.from_numpy(plan).to(self.device), strict=True):
            self.positions.copy_(on_device)
            self.launch(self.score_step, self.bank.rows_needed(on_host))
            outputs.append(self.outputs.clone())
            pooled.append(self.pooled.clone())
        return torch.cat(outputs, 1).cpu(), torch.cat(pooled, 1).cpu()

    @torch.no_grad()
    def _judge_epoch(self, measured: Tensor) -> None:
        """Score the epoch in every trial, and keep the weights of those where it is the best."""
        outputs, pooled = {}, {}
        for role in self.progress[0].scored_examples:
            outputs[role], pooled[role] = self._score(role)
        improved = []
        for number, (loss, gradient_norm) in enumerate(measured.tolist()):
            if number in self.failures:
                continue
            progress = self.progress[number]
            own_outputs = {}
            for role, positions in progress.scored_examples.items():
                own_outputs[role] = outputs[role][number, : len(positions)]
            test_pooled = pooled["test"][number, : len(own_outputs["test"])]
            try:
                is_best = progress.add_epoch(loss, gradient_norm, own_outputs, test_pooled)
            except FloatingPointError as error:
                self.failures[number] = describe(error)
                continue
            if is_best:
                improved.append(number)
        if improved:
            index = torch.tensor(improved, device=self.device)
            for name, weight in self.model.trained.items():
                self.best[name][index] = weight[index]

    def _finish(self, number: int, seconds: float) -> Finished:
        trial, learner, _ = self.members[number]
        if number in self.failures:
            return Finished(trial, TrialResult.failure(self.failures[number]))
        chosen = {name: weight[number] for name, weight in self.best.items()}
        learner.model.load_state_dict(chosen, strict=False)
        return conclude(trial, learner, self.progress[number], seconds)

    def _clip_orders(self) -> Tensor:
        """Return `[trials, clips]`: for each clip of the bank, the one that takes its place."""
        orders = []
        for member in self.members:
            within_examples = np.concatenate(member.learner.clip_orders)
            orders.append(within_examples + self.bank.host_starts.repeat(self.bank.host_lengths))
        return torch.from_numpy(np.stack(orders)).to(self.device)


class StackAdamW:
    """Pads each tensor of weights to whole vectors, and steps them with AdamW.

    torch's CPU kernel rounds the values after the last whole vector differently. Unpadded, the
    last trial of a stack would differ in its final bits from the same trial in another place.
    """

    def __init__(self, weights: list[Tensor], weight_decay: float, epsilon: float) -> None:
        self.weights = weights
        self.padded = [_whole_vectors(weight.detach()) for weight in weights]
        for weight, padded in zip(weights, self.padded, strict=True):
            weight.data = padded[: weight.numel()].view_as(weight)  # the two now share memory
        self.adamw = AdamW(self.padded, weight_decay, epsilon)

    def step(self, gradients: tuple[Tensor, ...], learning_rate: float) -> None:
        """Move the weights, given a gradient for each."""
        for padded, gradient in zip(self.padded, gradients, strict=True):
            padded.grad = _whole_vectors(gradient)
        self.adamw.step(learning_rate)


def _whole_vectors(values: Tensor) -> Tensor:
    flat = values.contiguous().view(-1)
    missing = -len(flat) % VECTOR
    return F.pad(flat, (0, missing)) if missing else flat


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
