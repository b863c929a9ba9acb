"""All the tests of one dataset, each at its share of the report's error rate."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from depool_ray.analysis import budget
from depool_ray.analysis.budget import Power, power_of
from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate
from depool_ray.analysis.scores.winner import CellName, Winner, choose_winner, in_cells
from depool_ray.analysis.verdict.adjusted import Adjusted, adjusted_auc
from depool_ray.analysis.verdict.baselines import Baselines, baseline_of
from depool_ray.analysis.verdict.change import change_within_people
from depool_ray.analysis.verdict.confounds import find_confounds
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.differences import TableRow, compare_pairs, find_culprits
from depool_ray.analysis.verdict.findings import (
    Allowance,
    Answer,
    ChangeFinding,
    ConfoundFinding,
    Culprit,
    FindingKind,
    Outcome,
    Withheld,
)
from depool_ray.analysis.verdict.outcomes import ModelTest, adding_cells, decide, run_model_tests

# A baseline that scores this much leaves a model nothing to add.
PERFECT = 0.99
# A baseline that scores less than this above chance on the folds may be hidden by them.
FAINT = 0.1
MOST_PARTITIONS = 10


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
        for confound in find_confounds(self.baselines, budget.CONFOUND_ALARMS / self.datasets):
            baseline = baseline_of(confound.rivals)
            score = self.baselines.score(baseline, metric)
            overall = np.nan
            if self.baselines.is_fitted(baseline) and not score >= dataset.task.chance + FAINT:
                overall = self.baselines.overall_score(baseline)
            scores = score, overall, self.highest_score
            separates = score >= PERFECT
            findings.append(ConfoundFinding(dataset.corpus, *confound, *scores, separates))
        return findings

    @cached_property
    def highest_score(self) -> float:
        """The highest mean score of any cell. NaN while no trial has finished."""
        cells = self.dataset.answers.groupby(["condition", "backbone", "head"])
        return float(cells[self.dataset.task.main_metric].mean().max())

    @property
    def confounded(self) -> set[str]:
        """The rivals that are part of any confound."""
        return {name for confound in self.confounds for name in confound.rivals}

    @cached_property
    def model_tests(self) -> list[ModelTest]:
        """The tests of each cell, and of each condition's average."""
        return run_model_tests(self.baselines, self.confounds, self.signal_level)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Win, signal or nothing, for each planned condition."""
        level = self.signal_level / len(self.dataset.conditions)
        beats_shuffles = {condition: p <= level for condition, p in self._shuffle_p.items()}
        return decide(
            self.baselines, self.model_tests, self.confounds, beats_shuffles, self.signal_level
        )

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """The finished trials, resampled."""
        return Bootstrap(self.dataset.answers, self.dataset.size, task=self.dataset.task)

    @cached_property
    def with_signal(self) -> set[str]:
        """The conditions in which some model beats chance."""
        return {one.condition for one in self.outcomes if one.kind is not FindingKind.NOTHING}

    @cached_property
    def main_pairs(self) -> list[TableRow]:
        """The paired comparisons by the main metric, which alone can be claimed."""
        return self.pairs(self.dataset.task.main_metric)

    def pairs(self, metric: str) -> list[TableRow]:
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
    def adding_cells(self) -> set[CellName]:
        """The cells that add to the rivals."""
        return {self._cell(test) for test in adding_cells(self.model_tests)}

    @cached_property
    def winner(self) -> Winner | None:
        """The best cell on validation speakers, and one that adds to the rivals if any does."""
        dataset = self.dataset
        explained = set()
        if self.adding_cells:
            hearing = [test for test in self.model_tests if test.heard & self.confounded]
            explained = set(map(self._cell, hearing))
        answers = dataset.fair_answers
        answers = answers[~in_cells(answers, explained - self.adding_cells)]
        return choose_winner(answers, dataset.task, dataset.size, among=self.adding_cells)

    @cached_property
    def adjusted(self) -> Adjusted | None:
        """The winner's AUC among speakers with like covariates, for yes/no labels."""
        if self.winner is None or not self.dataset.task.has_threshold:
            return None
        return adjusted_auc(self.baselines, self.confounded, self.winner)

    @cached_property
    def answer(self) -> Answer:
        """The best outcome, with the one score that stands for it."""
        dataset, winner, task = self.dataset, self.winner, self.dataset.task
        named = winner.cell.condition if winner else None
        order = list(FindingKind)
        outcome = min(self.outcomes, key=lambda o: (order.index(o.kind), o.condition != named))
        score, answers = Estimate(np.nan, np.nan, np.nan), dataset.answers
        if winner:
            score, answers = winner.estimate, winner.answers
        elif len(answers):
            score = self.bootstrap.estimate(task.main_metric, self.bootstrap.rows)
        return Answer(
            outcome,
            winner,
            score,
            class_scores={name: float(answers[name].mean()) for name in task.class_metrics},
            adjusted=self.adjusted.estimate if self.adjusted else Withheld.NOT_DEFINED,
            adjusted_for=self.adjusted.covariates if self.adjusted else (),
            tested_against=tuple(rival.name for rival in self.baselines.rivals),
            allowance=Allowance.CAUTIOUS,
            lacks_features=True,
            missing_controls=dataset.missing_controls,
        )

    @cached_property
    def change(self) -> ChangeFinding | None:
        """Whether the winner, or else all models together, follow a speaker between visits."""
        dataset = self.dataset
        if dataset.speakers == len(dataset.targets) or dataset.fair_answers.empty:
            return None
        # A test that is made only once another has passed may use that one's share again.
        level = budget.SIDE_SHARE / budget.SIDE_TABLES / self.datasets
        if self.with_signal:
            level = self.signal_level
        answers = self.winner.answers if self.winner else dataset.fair_answers
        return change_within_people(self.baselines, answers, self.confounded, level)

    @cached_property
    def partitions(self) -> list["Judgement"]:
        """The same tests on each run of folds that tests everyone once, if there are several."""
        dataset = self.dataset
        runs = dataset.partitions[:MOST_PARTITIONS] if len(dataset.fair_answers) else []
        judgements = []
        for folds in runs if len(runs) > 1 else []:
            answers = dataset.answers[dataset.answers["fold"].isin(folds)]
            judgements.append(Judgement(replace(dataset, answers=answers), self.datasets))
            judgements[-1].confounds = self.confounds  # they do not depend on the folds
        return judgements

    @cached_property
    def counting_symptoms(self) -> "Judgement":
        """The same tests, with the declared symptoms counted as rivals."""
        assumptions = self.dataset.assumptions.model_copy(update={"symptoms": ()})
        dataset = replace(self.dataset, assumptions=assumptions)
        return Judgement(dataset, self.datasets, self._shuffle_p)

    @cached_property
    def power(self) -> Power:
        """What the planned folds could show."""
        dataset = self.dataset
        tested = len(np.unique(dataset.people[(dataset.roles == "test").any(axis=0)]))
        share = tested / dataset.speakers
        return power_of(
            dataset.task, dataset.targets, dataset.speakers, share, dataset.models, self.datasets
        )

    def _cell(self, test: ModelTest) -> CellName:
        return self.dataset.corpus, test.condition, self.dataset.kind, test.backbone, test.head
