"""What the user is told of a plan: its corpora, its work, and settings that cannot do as meant."""

from collections import Counter
from collections.abc import Iterator

from depool_ray.backbones.encoder import DETECT, Encoder
from depool_ray.backbones.spec import model_key
from depool_ray.backbones.suitability import is_decoder, unknown_share
from depool_ray.errors import some
from depool_ray.grid.schema import ClipOptions
from depool_ray.plan.trials import Axes, Plan
from depool_ray.plan.work import MissingWork
from depool_ray.problems import LEAK_KINDS, Exclusion, Problem, ProblemKind
from depool_ray.screen import count, say, warn
from depool_ray.store.features import FeatureStore
from depool_ray.study.auto_turns import FoundTurns
from depool_ray.study.cohorts import Cohort, advice_on_short_turns
from depool_ray.study.designs import describe_design
from depool_ray.study.members import SPEECH, read_by
from depool_ray.study.recordings import short_name
from depool_ray.study.transcripts import language_of
from depool_ray.training.trial import Trial

WARNING_KINDS = LEAK_KINDS | {ProblemKind.SECOND_RATING, ProblemKind.SHARED_SPEAKERS}
MOST_UNKNOWN_TOKENS = 0.1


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
        if cohort.found_turns:
            _announce_found_turns(cohort.name, cohort.found_turns)
        waiting = [member for member in cohort.members if member.awaits_text]
        if waiting and cohort.trains_models:
            minutes = sum(member.seconds for member in waiting) / 60
            say(
                f"{cohort.name}: still to transcribe: {count(len(waiting), 'example')}, "
                f"{minutes:,.1f} minutes of audio. No count or estimate includes that yet."
            )
        language = language_of(cohort.members)
        if language == DETECT:
            say(f"{cohort.name}: its language is yet to be detected. `language` can name it.")
        elif language:
            say(f"{cohort.name}: the language of its transcripts is '{language}' (`language`).")
        if cohort.shorter_clips_would_keep:
            warn(f"{cohort.name}: {advice_on_short_turns(cohort)}")
        _warn_of_controls(cohort.name, cohort.problems)
    settings = []
    for cohort in plan.cohorts:
        settings += [problem for problem in cohort.problems if problem.kind is ProblemKind.SETTING]
    for problem in dict.fromkeys(settings):
        warn(f"{problem.what}: {problem.action}.")
    unpaired = plan.unpaired()
    if unpaired:
        hint = "speech pairs with speech, and text with text"
        if any(not plan.models.heads_for(one) for one in plan.models.backbones):
            hint += "; `linear` fits every backbone"
        warn(f"no trial uses {some(unpaired)}: {hint}.")


def announce_news(announced: Plan, plan: Plan) -> None:
    """Print the problems that the controls' features have added to a plan."""
    for before, cohort in zip(announced.cohorts, plan.cohorts, strict=False):
        known = set(before.problems)
        news = [problem for problem in cohort.problems if problem not in known]
        if news:
            say(f"{cohort.name}: the controls add {count(len(news), 'problem')}; see problems.csv.")
            _warn_of_controls(cohort.name, news)


def _warn_of_controls(name: str, problems: list[Problem]) -> None:
    for problem in problems:
        if problem.kind is ProblemKind.CONTROL:
            warn(f"{name}: the {problem.where} {problem.action}: {problem.what}.")


def _announce_found_turns(name: str, found: FoundTurns) -> None:
    if found.awaited:
        say(
            f"{name}: `turns: auto` has yet to hear the recordings, so they count whole. `grid` "
            "finds the turns, as does `check --listen`."
        )
        return
    interviews = sum(heard.interview.voices > 1 for heard in found.recordings)
    recordings = count(len(found.recordings), "recording")
    say(f"{name}: `turns: auto` found several voices in {interviews:,} of {recordings}.")
    doubtful = [short_name(heard.span.audio) for heard in found.recordings if heard.is_doubtful]
    if doubtful:
        warn(
            f"{name}: left out, as the participant's voice cannot be told: {some(doubtful, 3)}. "
            "Hear each voice with `check --listen`, and put the right number in a column `voice`."
        )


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
    classes = cohort.folds.task.classes
    if classes:
        targets = [cohort.folds.targets[member.example.id] for member in members]
        sizes = [f"{targets.count(label)} {name}" for label, name in enumerate(classes)]
        figures[-1] += f" ({sizes[1] if len(sizes) == 2 else ', '.join(sizes)})"
    totals: Counter[str] = Counter()
    for member in members:
        totals.update(cohort.amounts(member))
    figures += [count(total, units.removesuffix("s")) for units, total in totals.items()]
    figures += describe_design(cohort)
    left_out = sum(reason is not Exclusion.UNMATCHED for reason in cohort.excluded.values())
    if left_out:
        figures.append(f"{count(left_out, 'speaker')} left out")
    if cohort.problems:
        skipped = [problem for problem in cohort.problems if problem.kind is ProblemKind.SKIPPED]
        figures.append(
            f"{count(len(cohort.problems), 'problem')} ({len(skipped)} skipped; see problems.csv)"
        )
    return figures


def note_doubtful_settings(plan: Plan, store: FeatureStore, online: bool) -> None:
    """Add them to the cohorts' problems. Those of the whole grid go to its first cohort.

    `online` allows fetching a tokenizer.
    """
    # Seeds and folds change no setting, so one trial stands for them all.
    trials = {}
    for axes, trial in plan.model_trials.items():
        if (axes.seed, axes.fold) == (plan.grid.seeds[0], 0):
            trials[axes] = trial
    of_grid = [*_idle_training_options(plan, trials), *_idle_grid_options(plan, trials)]
    plan.cohorts[0].problems.extend(of_grid)
    for cohort in plan.cohorts:
        if cohort.trains_models:
            own = [trial for axes, trial in trials.items() if axes.corpus == cohort.name]
            cohort.problems.extend(_decoders_read_at_first_token(own, store))
            cohort.problems.extend(_unknown_text(cohort, own, store, online))


def _idle_training_options(plan: Plan, trials: dict[Axes, Trial]) -> Iterator[Problem]:
    """The options under `training` or a condition that no trial they reach has a use for."""
    grid = plan.grid
    source_of = {condition.name: condition.source for condition in plan.models.conditions}
    reached: dict[tuple[str, str], list[Trial]] = {}
    for option in grid.training.model_dump(exclude_none=True):
        reached["training", option] = []
    for axes, trial in trials.items():
        condition = source_of[axes.condition]
        overrides = grid.conditions[condition].model_dump(exclude_none=True)
        for option in overrides:
            reached.setdefault((f"conditions.{condition}", option), []).append(trial)
        for option in grid.training.model_dump(exclude_none=True, exclude=set(overrides)):
            reached["training", option].append(trial)

    for (section, option), its_trials in reached.items():
        reasons = [trial.why_unused(option) for trial in its_trials]
        if None not in reasons:
            why = some(dict.fromkeys(map(str, reasons)), 3) if reasons else "no condition keeps it"
            yield _idle(f"{section}.{option}", why)


def _idle_grid_options(plan: Plan, trials: dict[Axes, Trial]) -> Iterator[Problem]:
    grid = plan.grid
    frozen = [extraction.encoder for extraction in plan.extractions.values()]
    if grid.clips != ClipOptions() and SPEECH not in map(read_by, frozen):
        yield _idle("clips", "no backbone reads clips of audio")
    if grid.degrade and not any(axes.degrade for axes in plan.trials):
        yield _idle("degrade", "no backbone hears audio")
    if grid.precision not in ("fp32", "auto") and not any(encoder.is_neural for encoder in frozen):
        yield _idle("precision", "no backbone is a frozen network")
    if grid.fp32_stages and grid.precision != "bf16":
        yield _idle("fp32_stages", "`precision` is not bf16")
    elif unknown := grid.fp32_stages.keys() - set(map(model_key, frozen)):
        yield _idle(f"fp32_stages.{min(unknown)}", "no backbone has this digest")
    if len(grid.seeds) > 1 and not any(one.head.method.is_seeded for one in trials.values()):
        yield _idle("seeds", "`linear` and `svm` are one model for every seed")


def _idle(option: str, why: str) -> Problem:
    what = f"`{option}` does nothing for any trial ({why})"
    return Problem(option, what, "it is ignored", ProblemKind.SETTING)


def _decoders_read_at_first_token(trials: list[Trial], store: FeatureStore) -> Iterator[Problem]:
    encoders = _text_encoders([trial for trial in trials if trial.head.builtin == "b"])
    for name, encoder in encoders.items():
        if is_decoder(encoder, store):
            yield Problem(
                f"backbone {name}",
                f"'{name}' is a decoder, so head `b` sees only the first token of each text",
                "it runs all the same; `linear`, `ba` and `bla` read every token",
                ProblemKind.SETTING,
            )


def _unknown_text(
    cohort: Cohort, trials: list[Trial], store: FeatureStore, online: bool
) -> Iterator[Problem]:
    texts = [member.example.text for member in cohort.members if member.example.text]
    for name, encoder in _text_encoders(trials).items():
        share = unknown_share(encoder, texts, store, online)
        if share is not None and share > MOST_UNKNOWN_TOKENS:
            yield Problem(
                f"backbone {name}",
                f"{share:.0%} of the tokens of {cohort.name} are unknown to '{name}'",
                "it runs all the same; choose a model of the text's language",
                ProblemKind.SETTING,
            )


def _text_encoders(trials: list[Trial]) -> dict[str, Encoder]:
    encoders: dict[str, Encoder] = {}
    for trial in trials:
        encoders |= {
            one.name: one for one in trial.inputs.backbone.encoders if one.family == "text"
        }
    return encoders
