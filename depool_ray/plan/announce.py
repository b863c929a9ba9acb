"""The few lines that say what a grid found, and what it is about to compute."""

from depool_ray.errors import some
from depool_ray.plan.cohorts import Cohort, advice_on_short_turns
from depool_ray.plan.expand import Plan
from depool_ray.plan.work import MissingWork
from depool_ray.problems import LEAK_KINDS, ProblemKind
from depool_ray.screen import count, say, warn
from depool_ray.tasks import BINARY

WARNING_KINDS = LEAK_KINDS | {ProblemKind.SHARED_SPEAKERS}


def announce_corpora(plan: Plan) -> None:
    """Print a line for each corpus, and then the warnings."""
    for cohort in plan.cohorts:
        name = cohort.name
        if cohort.is_synthetic:
            name += " (synthetic data)"
        say(f"{name}: {', '.join(_figures(cohort))}")
    announce_warnings(plan)


def announce_warnings(plan: Plan) -> None:
    """Warn of leaks, of speakers lost to the clip length, and of what no trial can use."""
    for cohort in plan.cohorts:
        doubts = [f"{p.what}: {p.action}" for p in cohort.problems if p.kind in WARNING_KINDS]
        if doubts:
            warn(f"{cohort.name}: {some(doubts, 3)}.")
        if cohort.shorter_clips_would_keep and cohort.trained_on is None:
            warn(f"{cohort.name}: {advice_on_short_turns(cohort)}")
    settings = []
    for cohort in plan.cohorts:
        settings += [problem for problem in cohort.problems if problem.kind is ProblemKind.SETTING]
    for problem in dict.fromkeys(settings):
        warn(f"{problem.what}: {problem.action}.")
    unpaired = plan.unpaired()
    if unpaired:
        warn(f"no trial uses {some(unpaired)}: speech pairs with speech, and text with text.")


def announce_work(plan: Plan, work: MissingWork) -> None:
    """Say how much is left to compute."""
    if not work:
        say("Nothing to compute: everything is stored.")
        return
    missing = len(work.trials) + work.waiting_transfers
    in_all = len({trial.key for trial in plan.trials.values()})
    say(
        f"To do: {count(work.feature_files, 'feature file')}, and {missing:,} of "
        f"{count(in_all, 'trial')}."
    )


def _figures(cohort: Cohort) -> list[str]:
    members = cohort.members
    figures = [count(len(cohort.speakers), "speaker")]
    if any(member.example.visit is not None for member in members):
        figures.append(count(len(members), "visit"))
    if cohort.folds.task is BINARY:
        figures[-1] += f" ({sum(member.example.label == 1 for member in members)} positive)"
    if "speech" in cohort.materials:
        figures.append(count(sum(member.clips for member in members), "clip"))
    if "text" in cohort.materials:
        figures.append(count(sum(member.words for member in members), "word"))
    if cohort.excluded:
        figures.append(f"{count(len(cohort.excluded), 'speaker')} left out")
    if cohort.problems:
        skipped = [problem for problem in cohort.problems if problem.kind is ProblemKind.SKIPPED]
        figures.append(
            f"{count(len(cohort.problems), 'problem')} ({len(skipped)} skipped; see problems.csv)"
        )
    return figures
