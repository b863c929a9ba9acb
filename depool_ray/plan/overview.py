"""A plan in figures: a few lines before a run, and the whole of it for `check`."""

from dataclasses import asdict
from typing import Any

from depool_ray.corpora.themes import PAPER_THEMES
from depool_ray.errors import some
from depool_ray.plan.cohorts import Cohort, Member
from depool_ray.plan.expand import Plan
from depool_ray.plan.work import MissingWork
from depool_ray.screen import count, say, warn
from depool_ray.store.features import FeatureStore


def announce_corpora(plan: Plan) -> None:
    for cohort in plan.cohorts:
        members = cohort.members
        parts = [
            f"{count(len(members), 'speaker')} ({sum(m.speaker.label for m in members)} positive)"
        ]
        if "speech" in cohort.kinds:
            parts.append(count(sum(member.clips for member in members), "clip"))
        if "text" in cohort.kinds:
            parts.append(count(sum(member.words for member in members), "word"))
        if cohort.problems:
            skipped = sum(problem.action.startswith("skipped") for problem in cohort.problems)
            parts.append(
                f"{count(len(cohort.problems), 'problem')} ({skipped} skipped; see problems.csv)"
            )
        synthetic = " (synthetic data)" * (cohort.format == "synthetic")
        say(f"{cohort.name}{synthetic}: {', '.join(parts)}")
    announce_warnings(plan)


def announce_warnings(plan: Plan) -> None:
    for cohort in plan.cohorts:
        doubts = [
            f"{p.what}: {p.action}" for p in cohort.problems if p.action.startswith("kept, but")
        ]
        if doubts:
            warn(f"{cohort.name}: {some(doubts, 3)}.")
    if unpaired := plan.unpaired():
        warn(f"no trial uses {some(unpaired)}: speech pairs with speech, and text with text.")


def announce_work(plan: Plan, work: MissingWork) -> None:
    features = sum(len(extraction.sources) for extraction in work.extractions)
    if work:
        say(
            f"To do: {count(features, 'feature file')}, and {len(work.trials):,} of "
            f"{count(len(plan.trials), 'trial')}."
        )
    else:
        say("Nothing to compute: everything is stored.")


def overview(plan: Plan, work: MissingWork, store: FeatureStore, done: set[str]) -> dict[str, Any]:
    """What `check --json` prints."""
    needed = sum(len(extraction.sources) for extraction in plan.extractions.values())
    shuffled = sum(axes.permutation > 0 for axes in plan.trials)
    return {
        "trials": len(plan.trials) - shuffled,
        "permutation_trials": shuffled,
        "corpora": {cohort.name: _corpus(cohort) for cohort in plan.cohorts},
        "stored": {
            "trials": sum(trial.key in done for trial in plan.trials.values()),
            "feature_files": sum(
                len(store.stored(key) & e.sources.keys()) for key, e in plan.extractions.items()
            ),
            "feature_files_in_all": needed,
        },
        "bytes_needed": {"store": work.feature_bytes, "run": work.result_bytes},
        "unsized": [e.encoder.name for e in work.extractions if e.encoder.dim is None],
    }


def _corpus(cohort: Cohort) -> dict[str, Any]:
    def speaker(member: Member) -> dict[str, Any]:
        amounts = {"clips": member.clips} if "speech" in cohort.kinds else {}
        amounts |= {"words": member.words} if "text" in cohort.kinds else {}
        return {"id": member.speaker.id, "label": member.speaker.label, **amounts}

    paper = PAPER_THEMES.get(cohort.theme or "") if cohort.format == "daic-woz" else None
    return {
        "speakers": [speaker(member) for member in cohort.members],
        "problems": [asdict(problem) for problem in cohort.problems],
        "synthetic": cohort.format == "synthetic",
        "classes": {
            name: _class([member for member in cohort.members if member.speaker.label == label])
            for label, name in enumerate(("negative", "positive"))
        },
        "folds": [
            cohort.balance(kind, fold)
            for kind in cohort.kinds[:1]
            for fold in range(len(cohort.folds.roles))
        ],
        "paper": paper and {"speakers": paper[0], "share_positive": paper[1]},
    }


def _class(members: list[Member]) -> dict[str, Any]:
    seconds = sum(member.seconds for member in members)
    kept = sum(span.seconds_in_clips for member in members for span in member.spans)
    return {
        "speakers": len(members),
        "hours": seconds / 3600,
        "clips": sum(member.clips for member in members),
        "share_kept": kept / seconds if seconds else None,
        "words": sum(member.words for member in members),
    }
