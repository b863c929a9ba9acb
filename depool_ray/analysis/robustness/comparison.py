"""Two runs side by side: paired where they tested the same people, and unpaired where not."""

from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import product

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import ALPHA, holm
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.answers import restricted, tested_examples, trial_answers
from depool_ray.analysis.scores.paired import FEWEST_SHARED_SPEAKERS, PairedTest, paired_test
from depool_ray.analysis.scores.summaries import MODEL
from depool_ray.analysis.scores.winner import choose_winner
from depool_ray.grid.schema import Kind
from depool_ray.study.same_people import MOST, Identity, People, identity
from depool_ray.tasks import Task

BEST = "best model"
ALL_MODELS = "mean of all models"


class Basis(StrEnum):
    """How two corpora's scores are compared."""

    PAIRED = "paired"
    NO_SHARED_IDS = "no-shared-ids"
    OTHER_PEOPLE = "other-people"
    UNCONFIRMED = "unconfirmed"
    TESTED_APART = "tested-apart"
    """The same people, but too few examples were tested in both runs."""
    OTHER_TARGETS = "other-targets"
    """The same people, with other labels or scores."""


OF_THE_SAME_PEOPLE = (Basis.PAIRED, Basis.TESTED_APART, Basis.OTHER_TARGETS)


@dataclass(frozen=True)
class Side:
    """One run's finished trials on one corpus, for speech or for text."""

    results: Results
    corpus: str
    kind: Kind
    answers: pd.DataFrame

    @property
    def size(self) -> int:
        """The speakers of every role."""
        return self.results.corpus_size(self.corpus, self.kind)

    @property
    def tested(self) -> int:
        """The speakers whom some trial tested."""
        return len(set(np.concatenate(self.answers["speakers"].to_numpy())))

    @property
    def is_test_selected(self) -> bool:
        """Whether its epochs were picked on the test speakers."""
        return bool((self.answers["selection"] == "test-selected").any())

    @property
    def has_leak(self) -> bool:
        """Whether one person may be under two ids."""
        return bool((self.results.leaks["corpus"] == self.corpus).any())

    @property
    def people(self) -> People:
        """What could show that its speakers are another run's."""
        corpus = self.results.stored_plan.corpora[self.corpus]
        measured = self.results.measured.get(self.corpus)
        statistics = measured.statistics if measured else {}
        return People(corpus.format, corpus.examples, corpus.audio_key, statistics)

    def targets(self) -> dict[str, float]:
        """Return the label or score of each example."""
        examples = self.results.examples[self.results.examples["corpus"] == self.corpus]
        return dict(zip(examples["example"], examples["target"], strict=True))


@dataclass(frozen=True)
class Comparison:
    """One corpus of the first run beside one of the second."""

    first: Side
    second: Side
    basis: Basis
    task: Task | None
    """Whose main metric is compared. None where the two tasks have no score in common."""
    planned: dict[str, PairedTest]
    """The best models and the means of all models. Only these can show a difference."""
    cells: dict[str, PairedTest]
    """Each cell that both runs have."""
    differing: tuple[str, ...] = ()
    """Those of `planned` that differ, at one error rate over the whole comparison."""

    @property
    def is_paired_by_ids_alone(self) -> bool:
        """Whether nothing but ids and targets says that the two sides have the same people."""
        found = identity(self.first.people, self.second.people)
        return self.basis is Basis.PAIRED and found is not Identity.SAME_PEOPLE


def compare(first: Results, second: Results) -> list[Comparison]:
    """Compare the corpora that two runs have in common, or all of them if they have none."""
    comparisons = [_compare(*sides) for sides in _matched(_sides(first), _sides(second))]
    tests = []
    for number, comparison in enumerate(comparisons):
        # A test-selected score is too high by an unknown amount.
        if not (comparison.first.is_test_selected or comparison.second.is_test_selected):
            tests += [(number, name, test.p) for name, test in comparison.planned.items()]
    corrected = holm([p for _, _, p in tests])
    for (number, name, _), p in zip(tests, corrected, strict=True):
        if p <= ALPHA:
            found = comparisons[number]
            comparisons[number] = replace(found, differing=(*found.differing, name))
    return comparisons


def _sides(results: Results) -> list[Side]:
    groups = trial_answers(results).groupby(["corpus", "kind"], sort=False)
    return [Side(results, corpus, kind, answers) for (corpus, kind), answers in groups]


def _matched(firsts: list[Side], seconds: list[Side]) -> list[tuple[Side, Side]]:
    """Match by name and kind, and what is left over by its people."""
    pairs = []
    for a, b in product(firsts, seconds):
        if (a.corpus, a.kind) == (b.corpus, b.kind):
            pairs.append((a, b))
    matched = {(a.corpus, a.kind) for a, _ in pairs}
    for a, b in product(firsts, seconds):
        is_free = not matched & {(a.corpus, a.kind), (b.corpus, b.kind)}
        if is_free and _basis(a, b)[0] in OF_THE_SAME_PEOPLE:
            pairs.append((a, b))
    return pairs or list(product(firsts, seconds))


def _compare(first: Side, second: Side) -> Comparison:
    basis, shared = _basis(first, second)
    task = first.results.task
    labels = None
    if task != second.results.task:
        with_classes = [side for side in (first, second) if side.results.task.classes]
        is_yes_or_no = len(with_classes) == 1 and with_classes[0].results.task.has_threshold
        if basis is not Basis.PAIRED or not is_yes_or_no:
            return Comparison(first, second, basis, None, {}, {})
        # A predicted score ranks speakers as a probability does, so both have an AUC.
        labels, task = with_classes[0].targets(), with_classes[0].results.task

    tests = {}
    size = min(first.size, second.size)
    for name, (left, right) in _contenders(first, second).items():
        if basis is not Basis.PAIRED:
            tests[name] = paired_test(left, _as_strangers(right), task)
        # An unfinished cell may have tested too few of the shared examples.
        elif _speakers_in_both(left, right, shared) >= FEWEST_SHARED_SPEAKERS:
            left, right = restricted(left, shared), restricted(right, shared)
            if labels:
                left, right = _with_targets(left, labels), _with_targets(right, labels)
            tests[name] = paired_test(left, right, task, corpus_size=size)
    planned = {name: tests.pop(name) for name in (BEST, ALL_MODELS) if name in tests}
    return Comparison(first, second, basis, task, planned, cells=tests)


def _contenders(first: Side, second: Side) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """By name, the answers of each run that are set side by side."""
    contenders = {ALL_MODELS: (first.answers, second.answers)}
    ours, theirs = _cells_of(first), _cells_of(second)
    if len(ours) == len(theirs) == 1:
        return contenders
    our_best = choose_winner(first.answers, first.results.task, first.size)
    their_best = choose_winner(second.answers, second.results.task, second.size)
    if our_best and their_best:
        contenders[BEST] = (our_best.answers, their_best.answers)
    for name in ours:
        if name in theirs:
            contenders[name] = (ours[name], theirs[name])
    return contenders


def _basis(first: Side, second: Side) -> tuple[Basis, set[str]]:
    """How to compare, and for a paired comparison the examples that it is made on."""
    found = identity(first.people, second.people)
    same_task = first.results.task == second.results.task
    # Two tasks of one person may have nothing in common but the id and the target. That will do:
    # strangers' errors are unrelated, so pairing them by mistake does not narrow an interval.
    is_proven = found is Identity.SAME_PEOPLE
    if not (is_proven or (found is Identity.UNCONFIRMED and same_task)):
        return Basis(found.value), set()
    shared = tested_examples(first.answers) & tested_examples(second.answers)
    if same_task:
        ours, theirs = first.targets(), second.targets()
        agreeing = {example for example in shared if ours[example] == theirs[example]}
        if len(agreeing) < MOST * len(shared):
            return Basis.OTHER_TARGETS if is_proven else Basis.UNCONFIRMED, set()
        shared = agreeing
    if _speakers_in_both(first.answers, second.answers, shared) < FEWEST_SHARED_SPEAKERS:
        return Basis.TESTED_APART if is_proven else Basis.UNCONFIRMED, set()
    return Basis.PAIRED, shared


def _speakers_in_both(left: pd.DataFrame, right: pd.DataFrame, among: set[str]) -> int:
    speakers = set()
    for tested in restricted(left, among & tested_examples(right))["speakers"]:
        speakers.update(tested)
    return len(speakers)


def _cells_of(side: Side) -> dict[str, pd.DataFrame]:
    cells = {}
    groups = side.answers.groupby(["condition", *MODEL], sort=False)
    for (condition, backbone, head), answers in groups:
        name = f"{backbone} x {head}"
        cells[name if condition == "default" else f"{name}, {condition}"] = answers
    return cells


def _as_strangers(answers: pd.DataFrame) -> pd.DataFrame:
    """The same answers under ids that the other run cannot have."""
    return answers.assign(examples=answers["examples"].map(lambda ids: np.char.add("\n", ids)))


def _with_targets(answers: pd.DataFrame, targets: dict[str, float]) -> pd.DataFrame:
    def targets_of(examples: np.ndarray) -> np.ndarray:
        return np.array([targets[example] for example in examples])

    return answers.assign(targets=answers["examples"].map(targets_of))
