"""All the tests of one dataset, each at its share of the report's error rate."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from depool_ray.analysis import budget
from depool_ray.analysis.bootstrap import Bootstrap
from depool_ray.analysis.power import Power, power_from_counts
from depool_ray.analysis.verdict.association import RELIABILITY, STRICT_RELIABILITY, Association
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.confounds import Confound, find_confounds
from depool_ray.analysis.verdict.culprits import find_culprits
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.differences import Row, compare_pairs
from depool_ray.analysis.verdict.findings import ConfoundFinding, Culprit, FindingKind, Outcome
from depool_ray.analysis.verdict.outcomes import ModelTest, decide, run_model_tests
from depool_ray.analysis.winner import Winner, choose_winner

# A baseline that scores this much leaves a model nothing to add.
PERFECT = 0.99
# A confound that comes this close to the highest cell, whose score is flattered, matches it.
CLOSE = 0.05


class Judgement:
    """The tests of one dataset. Each runs when its result is first asked for."""

    def __init__(
        self, dataset: Dataset, datasets: int, shuffle_p: Mapping[str, float] | None = None
    ) -> None:
        """`datasets` counts the report's, which share its error rate equally.

        `shuffle_p` is the permutation test's p-value for the main metric, by condition.
        """
        self.dataset = dataset
        self.datasets = datasets
        self.baselines = Baselines(dataset)
        # Shuffled labels are needed only for test-selected scores, and then take half the share.
        is_selected = len(dataset.fair_answers) < len(dataset.answers)
        self._shuffle_p = (shuffle_p or {}) if is_selected else {}
        ways = 2 if self._shuffle_p and len(dataset.fair_answers) else 1
        self.signal_level = budget.SIGNAL_SHARE / datasets / ways

    @cached_property
    def confounds(self) -> list[ConfoundFinding]:
        """The rivals that predict the label, strongest first."""
        dataset, metric = self.dataset, self.dataset.task.main_metric
        findings = []
        for confound in self._confounds:
            cells = dataset.answers.groupby(["condition", "backbone", "head"])[metric].mean()
            score = self.baselines.score(confound.baseline, metric)
            best_model = float(cells.max())
            findings.append(
                ConfoundFinding(dataset.corpus, *confound, score, best_model, score >= PERFECT)
            )
        return findings

    @cached_property
    def model_tests(self) -> list[ModelTest]:
        """The tests of each cell, and of each condition's average."""
        confounded = [confound.baseline for confound in self._confounds]
        is_matched = any(one.score >= one.best_model - CLOSE for one in self.confounds)
        reliability = STRICT_RELIABILITY if is_matched else RELIABILITY
        association = Association(self.baselines, confounded, reliability)
        return run_model_tests(association, self.signal_level)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Win, signal or nothing, for each planned condition."""
        level = self.signal_level / len(self.dataset.conditions)
        beats_shuffles = {condition: p <= level for condition, p in self._shuffle_p.items()}
        return decide(self.baselines, self.model_tests, self.confounds, beats_shuffles)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """The finished trials, resampled."""
        return Bootstrap(self.dataset.answers, self.dataset.size, task=self.dataset.task)

    @cached_property
    def with_signal(self) -> set[str]:
        """The conditions in which some model beats chance."""
        return {one.condition for one in self.outcomes if one.kind is not FindingKind.NOTHING}

    @cached_property
    def main_pairs(self) -> list[Row]:
        """The paired comparisons by the main metric, which alone can be claimed."""
        return self.pairs(self.dataset.task.main_metric)

    def pairs(self, metric: str) -> list[Row]:
        """Return the paired comparisons of heads, backbones and conditions by one metric."""
        level = budget.DIFFERENCE_SHARE / self.datasets
        return compare_pairs(self.dataset, self.bootstrap, metric, self.with_signal, level)

    @cached_property
    def culprits(self) -> list[Culprit]:
        """The heads, backbones and conditions that collapse more often than the others."""
        if not self.dataset.answers["collapsed"].any():
            return []
        return find_culprits(self.dataset.answers, budget.COLLAPSE_SHARE / self.datasets)

    @cached_property
    def winner(self) -> Winner | None:
        """The best cell, where one can be named without test speakers."""
        return choose_winner(self.dataset.fair_answers, self.dataset.task, self.dataset.size)

    @cached_property
    def power(self) -> Power:
        """What the planned folds could show."""
        dataset = self.dataset
        tested = len(np.unique(dataset.people[(dataset.roles == "test").any(axis=0)]))
        positives = round(dataset.speakers * float((dataset.targets == 1).mean()))
        share = tested / dataset.speakers
        return power_from_counts(
            dataset.task, dataset.speakers, positives, share, dataset.models, self.datasets
        )

    @cached_property
    def _confounds(self) -> list[Confound]:
        return find_confounds(self.baselines, budget.CONFOUND_ALARMS / self.datasets)
