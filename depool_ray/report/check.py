"""A plan in figures, before anything is computed: what `check --json` prints."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from depool_ray.analysis.budget import power_of
from depool_ray.grid.load import GridFile
from depool_ray.importers.named.themes import PAPER_THEMES
from depool_ray.plan.card_memory import card_needs
from depool_ray.plan.controls import describe_controls
from depool_ray.plan.describe import planned_trials
from depool_ray.plan.precision import undecided
from depool_ray.plan.trials import Plan
from depool_ray.plan.work import MissingWork, estimate
from depool_ray.report.file_kinds import files_of_corpus
from depool_ray.report.findings import power_text
from depool_ray.store.features import FeatureStore
from depool_ray.study.cohorts import Cohort
from depool_ray.study.designs import describe_design
from depool_ray.study.members import Member
from depool_ray.study.transcripts import language_of


def overview(
    source: GridFile, plan: Plan, work: MissingWork, store: FeatureStore, done: Collection[str]
) -> dict[str, Any]:
    """The corpora, the number of trials, what is stored and the disk that is still needed."""
    trials = planned_trials(plan)
    of_controls = sum(bool(trial.control) for trial in trials)
    shuffled = sum(trial.permutation > 0 for trial in trials)
    degraded = sum(bool(trial.degrade) for trial in trials)
    on_shares = sum(trial.share < 1 for trial in trials)
    times = plan.grid.permutations // max(plan.shuffles, 1)  # one shuffle may stand for all
    candidates = 0
    for trial in trials:
        if len(trial.candidates) > 1:
            candidates += len(trial.candidates) * (times if trial.permutation else 1)
    corpora = {cohort.name: _corpus(cohort, plan) for cohort in plan.cohorts}
    for name in plan.grid.corpora:
        # As with problems, those of a whole corpus are given once, with its first theme.
        cohorts = [one for one in plan.cohorts if one.source == name and one.trains_models]
        if cohorts:
            corpora[cohorts[0].name]["columns"] = cohorts[0].corpus.uses
            corpora[cohorts[0].name]["files"] = list(map(asdict, files_of_corpus(source, cohorts)))
    finished = sum(all(c.key in done for c in trial.trainings) for trial in trials)
    stored_files = files_in_all = 0
    for extraction in plan.extractions.values():
        stored_files += len(store.stored(extraction.key) & extraction.sources.keys())
        files_in_all += len(extraction.sources)
    precisions = {arithmetic.precision for arithmetic in plan.arithmetic.values()}
    may_be_bf16 = "bf16" in precisions or undecided(plan, plan.arithmetic)
    gpu_precision = "bf16" if may_be_bf16 else plan.precision
    return {
        "task": plan.grid.task,
        "trials": len(trials) - shuffled - of_controls - degraded - on_shares,
        "control_trials": of_controls,
        "degraded_trials": degraded,
        "learning_curve_trials": on_shares,
        "permutation_trials": shuffled * times,
        "search_candidates": candidates,
        "corpora": corpora,
        "stored": {
            "trials": finished,
            "feature_files": stored_files,
            "feature_files_in_all": files_in_all,
        },
        "bytes_needed": {"store": work.feature_bytes, "run": work.result_bytes},
        "gpu_memory": [asdict(need) for need in card_needs(work.trials, work.axes)],
        "estimate": asdict(estimate(work, gpu_precision)),
        "unsized": [
            extraction.encoder.name
            for extraction in work.extractions
            if extraction.encoder.dim is None and not extraction.encoder.table
        ],
    }


def _corpus(cohort: Cohort, plan: Plan) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "speakers": [_example(member, cohort) for member in cohort.members],
        "problems": [asdict(problem) for problem in cohort.problems],
        "excluded": dict(Counter(cohort.excluded.values())),
        "design": describe_design(cohort),
        "controls": describe_controls(plan.controls[cohort.name], is_final=not plan.awaited),
        "balance": [one.model_dump() for one in cohort.matching.balance] if cohort.matching else [],
        "rows_filtered": cohort.corpus.rows_filtered,
        "class_names": list(cohort.corpus.class_names),
        "language": language_of(cohort.members),
        "synthetic": cohort.is_synthetic,
        "classes": {name: _amounts(members) for name, members in _classes(cohort).items()},
        "folds": _balance_of_folds(cohort),
        "columns": {},
        "files": [],
        "paper": None,
        "power": _power(cohort, plan),
    }
    if not any("clips" in cohort.amounts(member) for member in cohort.members):
        for amounts in figures["classes"].values():  # whole turns are heard, or no audio at all
            amounts |= {"clips": 0, "share_kept": None}
    if cohort.format == "daic-woz" and cohort.theme in PAPER_THEMES:
        speakers, share_positive = PAPER_THEMES[cohort.theme]
        figures["paper"] = {"speakers": speakers, "share_positive": share_positive}
    if not cohort.folds.task.classes and cohort.members:
        scores = [cohort.folds.targets[member.example.id] for member in cohort.members]
        figures["scores"] = {
            "lowest": min(scores),
            "highest": max(scores),
            "mean": fmean(scores),
            "sd": pstdev(scores),
        }
    return figures


def _power(cohort: Cohort, plan: Plan) -> dict[str, Any] | None:
    """What a corpus of this size can detect. None if no trial uses it."""
    cells = {
        (a.backbone, a.head, a.condition) for a in plan.model_trials if a.corpus == cohort.name
    }
    if not cells:
        return None
    speakers = cohort.speakers
    tested = set()
    for roles in cohort.folds.roles:
        tested |= {speaker for speaker in speakers if roles.get(speaker) == "test"}
    power = power_of(
        cohort.folds.task,
        np.array([cohort.folds.targets[member.example.id] for member in cohort.members]),
        len(speakers),
        tested_share=len(tested) / len(speakers),
        models=len(cells),
        corpora=len(plan.cohorts),
    )
    return {
        "tested_speakers": power.tested,
        "detectable_score": power.detectable_score,
        "detectable_gap": power.detectable_gap,
        "speakers_for_gap": {f"{gap:.2f}": needed for gap, needed in power.speakers_for.items()},
        "text": power_text(power),
    }


def _example(member: Member, cohort: Cohort) -> dict[str, Any]:
    """As in predictions.csv, `id` is the speaker, and `label` may be a score."""
    example = member.example
    figures: dict[str, Any] = {"id": example.speaker, "label": cohort.folds.targets[example.id]}
    if example.visit is not None:
        figures["visit"] = example.visit
    return figures | cohort.amounts(member)


def _classes(cohort: Cohort) -> dict[str, list[Member]]:
    names = cohort.folds.task.classes
    classes: dict[str, list[Member]] = {name: [] for name in names}
    for member in cohort.members:
        target = cohort.folds.targets[member.example.id]
        classes.setdefault(names[int(target)] if names else "all", []).append(member)
    return classes


def _amounts(members: Sequence[Member]) -> dict[str, Any]:
    seconds = seconds_in_clips = 0.0
    for member in members:
        seconds += member.seconds
        seconds_in_clips += sum(span.seconds_in_clips for span in member.spans)
    return {
        "speakers": len({member.example.speaker for member in members}),
        "visits": sum(member.example.visit is not None for member in members),
        "hours": seconds / 3600,
        "clips": sum(member.clips for member in members),
        "share_kept": seconds_in_clips / seconds if seconds else None,
        "words": sum(member.words for member in members),
    }


def _balance_of_folds(cohort: Cohort) -> list[dict[str, list[int]]]:
    """Per fold and role, the number of examples in each class."""
    if not cohort.modalities:
        return []
    folds = []
    for fold in range(len(cohort.folds.roles)):
        counts: dict[str, list[int]] = {}
        for role, targets in cohort.targets_by_role(cohort.modalities[0], fold).items():
            labels = range(len(cohort.folds.task.classes))
            counts[role] = [targets.count(label) for label in labels] or [len(targets)]
        folds.append(counts)
    return folds
