"""All the tests of one dataset, each at its share of the report's error rate."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from depool_ray.analysis import budget
from depool_ray.analysis.budget import Power, power_of
from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate
from depool_ray.analysis.scores.winner import CellName, Winner, choose_winner, in_cells
from depool_ray.analysis.verdict.association import AddedValue, Association, example_scores
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.change import change_within_people
from depool_ray.analysis.verdict.confounds import Confound, find_confounds, overwhelming_traces
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.differences import (
    TableRow,
    compare_pairs,
    compared_axes,
    find_culprits,
)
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
from depool_ray.analysis.verdict.intervals import adjusted_auc, in_agreement, lowest_score
from depool_ray.analysis.verdict.model_tests import (
    ModelTest,
    adding_cells,
    heard_by,
    run_model_tests,
)
from depool_ray.analysis.verdict.outcomes import Rules
from depool_ray.analysis.verdict.rivals import FEATURE_GROUPS, JOINT, Rival, rivals_of
from depool_ray.analysis.verdict.terms import Term, terms_of

# A baseline that scores this much leaves a model nothing to add.
PERFECT = 0.99
# A column whose baseline goes this far from chance to a perfect score may measure the illness.
NEARLY = 0.75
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
        # Shuffled labels are needed only for test-selected scores, and then take half the share.
        is_selected = len(dataset.fair_answers) < len(dataset.answers)
        self._shuffle_p = (shuffle_p or {}) if is_selected else {}
        ways = 2 if self._shuffle_p and len(dataset.fair_answers) else 1
        self.signal_level = budget.SIGNAL_SHARE / datasets / ways

    @cached_property
    def questions(self) -> list["Judgement"]:
        """The judgements that make its claims: itself, unless there are many classes."""
        return [self]

    @cached_property
    def rivals(self) -> list[Rival]:
        """All that a win is tested against."""
        return rivals_of(self.dataset)

    @cached_property
    def baselines(self) -> Baselines:
        """What the rivals predict by themselves."""
        return Baselines(self.dataset, self.rivals, self._terms)

    @cached_property
    def confounds(self) -> list[ConfoundFinding]:
        """The rivals that predict the target: alone or else, if none of them does, together."""
        alone = {one.rivals[0] for one in self._confounds if len(one.rivals) == 1}
        named = [
            one for one in self._confounds if len(one.rivals) == 1 or not alone & {*one.rivals}
        ]
        return [self._finding(confound) for confound in named]

    @property
    def confounded(self) -> set[str]:
        """The rivals that are part of any confound."""
        return {name for confound in self._confounds for name in confound.rivals}

    @cached_property
    def highest_score(self) -> float:
        """The highest mean score of any cell. NaN while no trial has finished."""
        cells = self.dataset.answers.groupby(["condition", "backbone", "head"])
        return float(cells[self.dataset.task.main_metric].mean().max())

    @cached_property
    def model_tests(self) -> list[ModelTest]:
        """The tests of each cell, and of each condition's average."""
        return run_model_tests(self._association, self.dataset.fair_answers, self.signal_level)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Win, signal or nothing, for each planned condition."""
        answers, outcomes = self.dataset.answers, []
        for condition in self.dataset.conditions:
            outcome = self._rules.outcome(
                condition,
                answers[answers["condition"] == condition],
                [test for test in self.model_tests if test.condition == condition],
                beats_shuffles=self._shuffle_p.get(condition, 1) <= self._shuffle_level,
                partitions=tuple(one[condition] for one in self._partitions if condition in one),
            )
            if outcome.kind is FindingKind.WIN:
                outcome = replace(outcome, rivals=tuple(rival.name for rival in self.rivals))
            outcomes.append(outcome)
        return outcomes

    @cached_property
    def with_signal(self) -> set[str]:
        """The conditions in which some model beats chance."""
        return {one.condition for one in self.outcomes if one.kind is not FindingKind.NOTHING}

    @cached_property
    def adding_cells(self) -> set[CellName]:
        """The cells that add to the rivals."""
        return {self._cell(test) for test in adding_cells(self.model_tests)}

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """The fair answers. Where a cell adds to the rivals, not those that a confound explains."""
        explained = set()
        if self.adding_cells:
            hearing = [test for test in self.model_tests if heard_by([test]) & self.confounded]
            explained = set(map(self._cell, hearing))
        answers = self.dataset.fair_answers
        return answers[~in_cells(answers, explained - self.adding_cells)]

    @cached_property
    def winner(self) -> Winner | None:
        """The best cell on validation speakers, and one that adds to the rivals if any does."""
        dataset = self.dataset
        winner = choose_winner(self.candidates, dataset.task, dataset.size, among=self.adding_cells)
        return winner and replace(winner, estimate=self.agreeing_with_signal(winner.estimate))

    @cached_property
    def answer(self) -> Answer:
        """The best outcome, with the one score that stands for it."""
        dataset, winner, task = self.dataset, self.winner, self.dataset.task
        named = winner.cell.condition if winner else None
        order = list(FindingKind)
        outcome = min(
            self.outcomes,
            key=lambda one: (order.index(one.kind), not one.speakers, one.condition != named),
        )
        score, trials = Estimate(np.nan, np.nan, np.nan), dataset.answers
        if winner:
            score, trials = winner.estimate, winner.answers
        elif outcome.speakers:
            trials = self._trials_behind(outcome)
            score = self.agreeing_with_signal(self.bootstrap.estimate(task.main_metric, trials))
        adjusted, added = self._adjusted()
        # A win is described by the test that gave it.
        deciding = [test.added for test in self.model_tests if test.adds and test.added]
        described = deciding[0] if deciding else added
        return Answer(
            outcome,
            winner,
            score,
            trials,
            class_scores={name: float(trials[name].mean()) for name in task.class_metrics},
            adjusted=adjusted,
            adjusted_for=added.held if added else (),
            tested_against=tuple(rival.name for rival in self.rivals),
            allowance=described.allowance if described else Allowance.NONE,
            lacks_features=dataset.lacks_features,
            missing_controls=dataset.missing_controls,
        )

    @cached_property
    def bootstrap(self) -> Bootstrap:
        """The finished trials, resampled."""
        return Bootstrap(self.dataset.answers, self.dataset.size, task=self.dataset.task)

    @cached_property
    def main_pairs(self) -> list[TableRow]:
        """The paired comparisons by the main metric, which alone can be claimed."""
        return self.pairs(self.dataset.task.main_metric)

    def pairs(self, metric: str) -> list[TableRow]:
        """Return the paired comparisons of heads, backbones and conditions by one metric."""
        level = self.difference_level
        return compare_pairs(self.dataset, self.bootstrap, metric, self.with_signal, level)

    @property
    def difference_level(self) -> float:
        """The error rate of each axis on which it is compared. Its theme is one more axis."""
        axes = len(compared_axes(self.dataset.answers)) + bool(self.dataset.theme)
        return budget.DIFFERENCE_SHARE / self.datasets / max(axes, 1)

    @cached_property
    def culprits(self) -> list[Culprit]:
        """The heads, backbones and conditions that collapse more often than the others."""
        if not self.dataset.answers["collapsed"].any():
            return []
        return find_culprits(self.dataset.answers, budget.COLLAPSE_SHARE / self.datasets)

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
        return change_within_people(dataset, self.rivals, answers, self.confounded, level)

    @cached_property
    def counting_symptoms(self) -> "Judgement":
        """The same tests, with the declared symptoms counted as rivals."""
        dataset = replace(self.dataset, counts_symptoms=True)
        return type(self)(dataset, self.datasets, self._shuffle_p)

    @cached_property
    def power(self) -> Power:
        """What the planned folds could show."""
        dataset = self.dataset
        tested = len(np.unique(dataset.people[(dataset.roles == "test").any(axis=0)]))
        share = tested / dataset.speakers
        return power_of(
            dataset.task, dataset.targets, dataset.speakers, share, dataset.models, self.datasets
        )

    @cached_property
    def _terms(self) -> list[Term]:
        return terms_of(self.rivals, self.dataset.units)

    @cached_property
    def _confounds(self) -> list[Confound]:
        level = budget.CONFOUND_ALARMS / self.datasets
        return find_confounds(self.dataset, self.rivals, self._terms, level)

    @cached_property
    def _association(self) -> Association:
        confounding = [term for confound in self._confounds for term in confound.terms]
        return Association(self.dataset, self._terms, confounding)

    @cached_property
    def _rules(self) -> Rules:
        traces = overwhelming_traces(self.dataset, self.rivals, self._confounds)
        return Rules(self.dataset, self.baselines, self.confounds, traces, self.signal_level)

    @property
    def _shuffle_level(self) -> float:
        return self.signal_level / len(self.dataset.conditions)

    @cached_property
    def _partitions(self) -> list[dict[str, FindingKind]]:
        """If several runs of folds each test everyone once: what each gives alone, by condition."""
        runs, fair = self.dataset.partitions[:MOST_PARTITIONS], self.dataset.fair_answers
        partitions = []
        for folds in runs if len(runs) > 1 and len(fair) else []:
            answers = fair[fair["fold"].isin(folds)]
            tests = run_model_tests(self._association.on(folds), answers, self.signal_level)
            kinds = {}
            for condition, trials in answers.groupby("condition", sort=False):
                own = [test for test in tests if test.condition == condition]
                kinds[condition] = self._rules.outcome(condition, trials, own).kind
            partitions.append(kinds)
        return partitions

    def _finding(self, confound: Confound) -> ConfoundFinding:
        task = self.dataset.task
        baseline = confound.rivals[0] if len(confound.rivals) == 1 else JOINT
        score, overall = self.baselines.score(baseline, task.main_metric), np.nan
        if not score >= task.chance + FAINT:
            overall = self.baselines.overall_score(baseline)
        rival = next((rival for rival in self.rivals if rival.name == baseline), None)
        is_near = np.fmax(score, overall) >= task.chance + NEARLY * (1 - task.chance)
        groups = rival.variables[0].groups.max() + 1 if rival and baseline == FEATURE_GROUPS else 0
        return ConfoundFinding(
            self.dataset.corpus,
            confound.rivals,
            confound.variables,
            score,
            overall,
            self.highest_score,
            separates=score >= PERFECT,
            nearly_the_target=bool(rival and rival.is_column and is_near),
            feature_groups=int(groups),
        )

    def _trials_behind(self, outcome: Outcome) -> pd.DataFrame:
        """A condition's trials or, where only some of its cells have a signal, theirs."""
        trials = self.bootstrap.rows[self.bootstrap.rows["condition"] == outcome.condition]
        passed = [t for t in self.model_tests if t.has_signal and t.condition == outcome.condition]
        if passed and not any(test.is_average for test in passed):
            return trials[in_cells(trials, set(map(self._cell, passed)))]
        return trials

    def agreeing_with_signal(self, estimate: Estimate) -> Estimate:
        """Return the estimate with an interval that clears chance just if a signal is claimed."""
        chance, level = self.dataset.task.chance, self.signal_level
        lowest = []
        for test in self.model_tests:
            if test.has_signal:
                lowest.append(lowest_score(test.score, test.signal_p, level, chance))
        for outcome in self.outcomes if not lowest else []:
            if outcome.kind is FindingKind.SIGNAL:  # it has beaten shuffled labels
                p = self._shuffle_p[outcome.condition]
                lowest.append(lowest_score(outcome.score, p, self._shuffle_level, chance))
        return in_agreement(estimate, lowest, chance)

    def _adjusted(self) -> tuple[Estimate | Withheld, AddedValue | None]:
        """The winner's AUC among speakers who are alike, and the regression that gives it."""
        winner, task = self.winner, self.dataset.task
        if winner is None or not task.has_threshold:
            return Withheld.NOT_DEFINED, None
        ranks = example_scores(self.dataset, winner.answers, np.zeros(len(winner.answers), int))
        added = self._association.added_value(ranks[:, 0])
        if self._rules.overwhelming_traces or any(one.separates for one in self.confounds):
            return Withheld.TOO_FEW_ALIKE, added
        adjusted = adjusted_auc(added, winner.estimate) if added.held else winner.estimate
        if isinstance(adjusted, Withheld) or not added.held:
            return adjusted, added
        lowest = []
        for test in self.model_tests:
            if test.adds and test.added:
                auc = test.added.auc_at(test.added.slope.value)
                lowest.append(lowest_score(auc, test.added_p, self.signal_level, task.chance))
        return in_agreement(adjusted, lowest, task.chance), added

    def _cell(self, test: ModelTest) -> CellName:
        return self.dataset.corpus, test.condition, self.dataset.kind, test.backbone, test.head
