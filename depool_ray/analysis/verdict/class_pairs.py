"""The verdict on three or more classes: each pair is a yes/no question, judged as any other is.

A pair has its own speakers alone, and a model's answer to it is the ratio of the two probabilities.
So a model that only hears who is ill gains nothing between two illnesses. One class against the
rest would not do for that: depression stands out from a rest that holds the healthy.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from depool_ray.analysis.scores.answers import ARRAYS
from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.scores.winner import CellName
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import (
    ChangeFinding,
    ConfoundFinding,
    FindingKind,
    Obstacle,
    Outcome,
)
from depool_ray.analysis.verdict.intervals import in_agreement
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.model_tests import ModelTest
from depool_ray.analysis.verdict.rivals import Rival
from depool_ray.tasks import BINARY
from depool_ray.tasks.classes import between


class ClassJudgement(Judgement):
    """The tests of a dataset with many classes. Every claim of a signal is one of a pair's.

    The headline score, the winner and the comparisons of models are of all classes together.
    """

    @cached_property
    def questions(self) -> list[Judgement]:
        """A judgement for each pair of classes. They share this one's error rates equally."""
        pairs = list(combinations(range(len(self.dataset.task.classes)), 2))
        judgements = []
        for pair in pairs:
            judgement = Judgement(pair_of(self.dataset, *pair), self.datasets * len(pairs))
            judgement.signal_level = self.signal_level / len(pairs)
            judgements.append(judgement)
        return judgements

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """For each condition, the best of the pairs' outcomes, with the score of all classes."""
        dataset, order, outcomes = self.dataset, list(FindingKind), []
        for of_pairs in zip(*[pair.outcomes for pair in self.questions], strict=True):
            best = min(of_pairs, key=lambda one: (order.index(one.kind), not one.speakers))
            # Shuffled labels can show that there is a signal, but not between which classes.
            beats_shuffles = self._shuffle_p.get(best.condition, 1) <= self._shuffle_level
            if best.kind is FindingKind.NOTHING and beats_shuffles and not dataset.leaks:
                best = replace(best, kind=FindingKind.SIGNAL, obstacle=Obstacle.TEST_SELECTED)
            trials = dataset.answers[dataset.answers["condition"] == best.condition]
            speakers = len(set().union(*trials["speakers"]))
            score = float(trials[dataset.task.main_metric].mean())
            outcomes.append(replace(best, score=score, speakers=speakers))
        return outcomes

    @cached_property
    def confounds(self) -> list[ConfoundFinding]:
        """Each rival that parts any pair, as it shows in the pair that it parts best."""
        found = []
        for pair in self.questions:
            found += [replace(one, class_pairs=(pair.dataset.pair,)) for one in pair.confounds]
        found.sort(key=lambda one: -np.nanmax([one.score, one.overall_score, 0]))
        by_rivals: dict[tuple[str, ...], ConfoundFinding] = {}
        for confound in found:
            if best := by_rivals.get(confound.rivals):
                confound = replace(best, class_pairs=best.class_pairs + confound.class_pairs)
            by_rivals[confound.rivals] = confound
        return list(by_rivals.values())

    @property
    def confounded(self) -> set[str]:
        """The rivals that are part of a confound in any pair."""
        return {name for pair in self.questions for name in pair.confounded}

    @cached_property
    def rivals(self) -> list[Rival]:
        """Each rival of any pair, once. Its values are those of that pair's examples."""
        return list({one.name: one for pair in self.questions for one in pair.rivals}.values())

    @cached_property
    def model_tests(self) -> list[ModelTest]:
        """Those of all pairs."""
        return [test for pair in self.questions for test in pair.model_tests]

    @cached_property
    def adding_cells(self) -> set[CellName]:
        """The cells that add to the rivals in the most pairs."""
        pairs = Counter(cell for pair in self.questions for cell in pair.adding_cells)
        return {cell for cell in pairs if pairs[cell] == max(pairs.values())}

    @cached_property
    def baselines(self) -> Baselines:
        """What the rivals predict by themselves, of all classes together."""
        return ClassBaselines(self.dataset)

    @cached_property
    def change(self) -> ChangeFinding | None:
        """None: classes have no order, so there is no rise or fall to follow."""
        return None

    def agreeing_with_signal(self, estimate: Estimate) -> Estimate:
        """The least that a pair's signal implies: its lowest score, with the others at chance."""
        chance, lowest = self.dataset.task.chance, []
        for pair in self.questions:
            if pair.with_signal:
                lowest.append(chance + (pair.answer.score.low - chance) / len(self.questions))
        if lowest:
            return in_agreement(estimate, lowest, chance)
        return super().agreeing_with_signal(estimate)


class ClassBaselines(Baselines):
    """Each baseline is the yes/no baselines of each class against the rest, side by side."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset, [], [])
        self._by_class = []
        for label in range(len(dataset.task.classes)):
            self._by_class.append(Judgement(against_the_rest(dataset, label), 1).baselines)
        for name in self._by_class[0].names[1:]:
            if all(name in baselines.names for baselines in self._by_class):
                self.names.append(name)

    def predictions(self, name: str) -> np.ndarray:
        """Return a baseline's answers, `[folds, examples, classes]`, which add up to 1."""
        if name == self._dataset.task.trivial_baseline:
            name = BINARY.trivial_baseline
        each = np.stack([baselines.predictions(name) for baselines in self._by_class], axis=-1)
        return each / each.sum(axis=-1, keepdims=True)


def pair_of(dataset: Dataset, first: int, second: int) -> Dataset:
    """Return the yes/no dataset of two classes' examples, in which `second` is positive."""
    paired = _yes_or_no(dataset, [first], second, lambda each: between(each, first, second))
    return replace(paired, pair=(first, second))


def against_the_rest(dataset: Dataset, label: int) -> Dataset:
    """Return the yes/no dataset of all examples, in which this class is positive."""
    others = [other for other in range(len(dataset.task.classes)) if other != label]
    return _yes_or_no(dataset, others, label, lambda each: each[:, label])


def _yes_or_no(
    dataset: Dataset,
    negative: list[int],
    positive: int,
    probability: Callable[[np.ndarray], np.ndarray],
) -> Dataset:
    """Cut a dataset to these classes. `probability` turns a trial's predictions into one column."""
    classes = [*negative, positive]

    def cut_examples(examples: pd.DataFrame) -> pd.DataFrame:
        own = examples[examples["target"].isin(classes)]
        return own.assign(target=(own["target"] == positive).astype(int))

    def cut_answers(answers: pd.DataFrame) -> pd.DataFrame:
        """Whether a trial collapsed, and how it did on validation, stay those of all classes."""
        rows = []
        for trial in answers.to_dict("records"):
            own = np.isin(trial["targets"], classes)
            if own.any():
                trial |= {name: trial[name][own] for name in ARRAYS}
                trial["targets"] = (trial["targets"] == positive).astype(int)
                trial["predictions"] = probability(trial["predictions"])
                rows.append(trial | BINARY.score(trial["targets"], trial["predictions"]))
        if not rows:
            return answers[:0].assign(**dict.fromkeys(BINARY.metrics, np.nan))
        return pd.DataFrame(rows)

    kept, examples = np.isin(dataset.targets, classes), cut_examples(dataset.examples)
    others = dataset.other_training
    return replace(
        dataset,
        task=BINARY,
        examples=examples,
        roles=dataset.roles[:, kept],
        answers=cut_answers(dataset.answers),
        controls={name: cut_answers(answers) for name, answers in dataset.controls.items()},
        features=None if dataset.features is None else dataset.features[kept],
        recording=dataset.recording.reindex(examples.index),
        other_training=cut_examples(others) if len(others) else others,
        second_voices=dataset.second_voices & set(examples["speaker"]),
    )
