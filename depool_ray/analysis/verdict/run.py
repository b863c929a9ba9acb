"""The verdict on a run: its findings, its winners and the tables behind them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from depool_ray.analysis.results import COUNTED_IN, Results
from depool_ray.analysis.scores.answers import trial_answers
from depool_ray.analysis.scores.threshold import at_threshold
from depool_ray.analysis.scores.winner import Winner
from depool_ray.analysis.verdict.class_pairs import ClassJudgement
from depool_ray.analysis.verdict.dataset import datasets_of
from depool_ray.analysis.verdict.differences import difference_findings
from depool_ray.analysis.verdict.evidence import Evidence
from depool_ray.analysis.verdict.findings import (
    Answer,
    AssumedFinding,
    CollapseFinding,
    ConfoundFinding,
    ExcludedFinding,
    Finding,
    FindingKind,
    FragileFinding,
    LeakFinding,
    PowerFinding,
    SecondVoiceFinding,
    ThresholdFinding,
)
from depool_ray.analysis.verdict.fragile import degraded_scores, fragile_findings
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.outcomes import leak_bars_win
from depool_ray.analysis.verdict.permutations import permutation_tests
from depool_ray.analysis.verdict.themes import Themes, themes_of
from depool_ray.backbones.encoder import Material
from depool_ray.problems import Exclusion, ProblemKind
from depool_ray.tasks import Task
from depool_ray.tasks.binary import GOOD_RANKING

ORDER = list(FindingKind)
# Some of many groups do badly by luck, so one is named only if its whole interval is below this.
SURELY_LOW = 0.7
# The grid itself leaves these speakers out, so they are no loss.
BY_DESIGN = (Exclusion.UNMATCHED, Exclusion.FILTERED, Exclusion.NOT_CHOSEN)


@dataclass
class Verdict:
    """What a run shows. Each part is worked out when it is first asked for."""

    task: Task
    judgements: list[Judgement]
    exclusions: list[ExcludedFinding] = field(default_factory=list)
    permutations: pd.DataFrame = field(default_factory=pd.DataFrame)
    results: Results | None = None
    """The run, whose validation answers set the thresholds."""

    @cached_property
    def findings(self) -> list[Finding]:
        """Everything that the report concludes, worst news first."""
        by_corpus: dict[str, list[Judgement]] = {}
        for judgement in self.judgements:
            by_corpus.setdefault(judgement.dataset.corpus, []).append(judgement)
        findings: list[Finding] = [*self.exclusions, *self._misses(), *self._fragile()]
        for corpus, judgements in by_corpus.items():
            findings += _corpus_findings(corpus, judgements)
        for themes in self.themes:
            findings += difference_findings(themes.pairs)
        return sorted(findings, key=lambda finding: ORDER.index(finding.kind))

    @cached_property
    def answers(self) -> list[Answer]:
        """The one answer of each corpus, for speech and for text."""
        answers = list(self._corrected.values())
        named = [number for number, answer in enumerate(answers) if answer.winner]
        for number, table in zip(named, self.at_threshold, strict=False):
            # The grid's operating point may move the threshold.
            scores = {name: float(table[name].iloc[0]) for name in self.task.class_metrics}
            answers[number] = replace(answers[number], class_scores=scores)
        return answers

    @cached_property
    def themes(self) -> list[Themes]:
        """The themes of each corpus that has several, for speech and for text."""
        return themes_of(self.judgements)

    @cached_property
    def _corrected(self) -> dict[Judgement, Answer]:
        """Each judgement's answer. That of a best theme allows for its being chosen."""
        answers = {one: one.answer for one in self.judgements}
        return answers | {one.best: one.best_answer for one in self.themes if one.best}

    @cached_property
    def winners(self) -> list[Winner]:
        """The winner of each corpus, for speech and for text, where one can be named."""
        return [answer.winner for answer in self._corrected.values() if answer.winner]

    @cached_property
    def at_threshold(self) -> list[pd.DataFrame]:
        """For each of the winners, if the task has a threshold, what it does there."""
        if self.results is None or not self.task.has_threshold:
            return []
        return [
            at_threshold(self.results, answer.winner, one.dataset.size)
            for one, answer in self._corrected.items()
            if answer.winner
        ]

    @cached_property
    def degraded(self) -> pd.DataFrame:
        """What each of the grid's degradations does to each corpus's best model."""
        if self.results is None or self.results.degraded.empty:
            return pd.DataFrame()
        again = trial_answers(self.results, self.results.degraded)
        tables = [
            degraded_scores(self.results, one.dataset, answer.winner, again)
            for one, answer in self._corrected.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def _fragile(self) -> Iterator[FragileFinding]:
        """A model that has found nothing has nothing to lose."""
        if not self.degraded.empty:
            for (corpus, kind), scores in self.degraded.groupby(["corpus", "kind"], sort=False):
                if self.judgement_of(corpus, kind).with_signal:
                    yield from fragile_findings(scores, self.task)

    def judgement_of(self, corpus: str, kind: str) -> Judgement:
        """The tests of one corpus, for speech or for text."""
        return next(
            j for j in self.judgements if (j.dataset.corpus, j.dataset.kind) == (corpus, kind)
        )

    def _misses(self) -> Iterator[ThresholdFinding]:
        """The winners that rank well, and yet miss most of a class overall or in some group."""
        for winner, table in zip(self.winners, self.at_threshold, strict=False):
            corpus, auc = winner.cell.corpus, winner.estimate.value
            if auc < GOOD_RANKING or not self.judgement_of(corpus, winner.cell.kind).with_signal:
                continue
            for measure in self.task.class_metrics:
                overall, groups = table[measure].iloc[0], table.iloc[1:].sort_values(measure)
                missed = groups[(groups[measure] < 0.5) & (groups[f"{measure}_high"] < SURELY_LOW)]
                by_name = {
                    f"{one.attribute} {one.group}": getattr(one, measure)
                    for one in missed.itertuples()
                }
                if overall < 0.5 or by_name:
                    yield ThresholdFinding(corpus, auc, measure, overall, by_name)

    @cached_property
    def evidence(self) -> Evidence:
        """The tables of intervals and tests."""
        return Evidence([one for one in self.judgements if len(one.dataset.answers)], self.themes)


def judge(results: Results, answers: pd.DataFrame | None = None) -> Verdict:
    """Return the verdict on a run, finished or not. `answers` are its `trial_answers`."""
    datasets = datasets_of(results, trial_answers(results) if answers is None else answers)
    permutations = permutation_tests(results)
    main = permutations[permutations["metric"] == results.task.main_metric]
    judging = ClassJudgement if results.task.has_many_classes else Judgement
    judgements = []
    for dataset in datasets:
        own = main[(main["corpus"] == dataset.corpus) & (main["kind"] == dataset.kind)]
        shuffle_p = dict(zip(own["condition"], own["p_tail"], strict=True))
        judgements.append(judging(dataset, len(datasets), shuffle_p))
    return Verdict(results.task, judgements, _exclusions(results), permutations, results)


def _corpus_findings(corpus: str, judgements: list[Judgement]) -> list[Finding]:
    """Join the findings of a corpus's speech and text."""
    largest = max(judgements, key=lambda one: one.dataset.speakers)
    findings: list[Finding] = [PowerFinding(corpus, largest.power)]
    datasets = [one.dataset for one in judgements]
    leaks = tuple(kind for kind in ProblemKind if any(kind in one.leaks for one in datasets))
    if leaks:
        examples = pd.concat(
            [one.examples[["speaker"]].assign(leaked=one.is_leaked) for one in datasets]
        )
        is_leaked = examples.groupby("speaker")["leaked"].any()
        bars_win = any(all(leak_bars_win(q.dataset) for q in one.questions) for one in judgements)
        findings.append(LeakFinding(corpus, leaks, int(is_leaked.sum()), len(is_leaked), bars_win))

    second_voices = set().union(*(one.dataset.second_voices for one in judgements))
    if second_voices:
        findings.append(SecondVoiceFinding(corpus, len(second_voices), largest.dataset.speakers))
    changes = [one.change for one in judgements if one.change and one.change.speakers]
    if changes:
        findings.append(max(changes, key=lambda change: change.follows))

    assumptions = largest.dataset.assumptions
    set_aside = assumptions.ignored or assumptions.outcomes or assumptions.symptoms
    without_controls = any(one.without_controls for one in datasets)
    if set_aside or assumptions.distinct or without_controls:
        with_symptoms = _best_with_symptoms(judgements)
        findings.append(AssumedFinding(corpus, assumptions, with_symptoms, without_controls))

    confounds: dict[tuple[str, ...], ConfoundFinding] = {}
    for judgement in judgements:
        for confound in judgement.confounds:
            confounds.setdefault(confound.rivals, confound)
        findings += judgement.outcomes
        if judgement.with_signal:
            findings += difference_findings(judgement.main_pairs)
    best = pd.Series([judgement.highest_score for judgement in judgements]).max()
    for confound in confounds.values():
        # One that parts a pair of classes stands beside the best model of that pair.
        findings.append(confound if confound.class_pairs else replace(confound, best_model=best))

    collapsed = sum(int(one.dataset.answers["collapsed"].sum()) for one in judgements)
    if collapsed:
        trials = sum(len(one.dataset.answers) for one in judgements)
        culprits = []
        for judgement in judgements:
            culprits += judgement.culprits
        findings.append(CollapseFinding(corpus, collapsed, trials, tuple(culprits)))
    return findings


def _best_with_symptoms(judgements: list[Judgement]) -> FindingKind | None:
    kinds = []
    for judgement in judgements:
        if judgement.dataset.assumptions.symptoms:
            kinds += [outcome.kind for outcome in judgement.counting_symptoms.outcomes]
    return min(kinds, key=ORDER.index, default=None)


def _exclusions(results: Results) -> list[ExcludedFinding]:
    findings = []
    for flow in results.flow.to_dict("records"):
        by_design = sum(flow.pop(reason.value) for reason in BY_DESIGN)
        left_out = flow["in_table"] - flow["analysed"] - by_design
        lacking = _lacking_inputs(results, flow["corpus"], flow["analysed"])
        if left_out or lacking:
            reasons = [reason for reason in Exclusion if flow.get(reason.value)]
            reasons.sort(key=lambda reason: -flow[reason.value])
            findings.append(
                ExcludedFinding(flow["corpus"], left_out, flow["in_table"], tuple(reasons), lacking)
            )
    return findings


def _lacking_inputs(results: Results, corpus: str, analysed: int) -> dict[Material, int]:
    """How many of the analysed speakers lack each material that the corpus's models read."""
    names = results.trials.loc[results.trials["corpus"] == corpus, "backbone"].unique()
    read = frozenset().union(*(results.stored_plan.backbones[name].reads for name in names))
    examples = results.examples[results.examples["corpus"] == corpus]
    lacking = {}
    for material, column in COUNTED_IN.items():
        without = analysed - examples.loc[examples[column] > 0, "speaker"].nunique()
        if material in read and without:
            lacking[material] = without
    return lacking
