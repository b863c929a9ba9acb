"""Settings that run without an error, but cannot do what the user meant by them."""

from collections.abc import Iterator

from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.suitability import is_decoder, unknown_share
from depool_ray.errors import some
from depool_ray.grid.schema import Clips
from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.expand import Axes, Plan
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.features import FeatureStore
from depool_ray.training.trial import Trial

MOST_UNKNOWN_TOKENS = 0.1


def note_doubtful_settings(plan: Plan, store: FeatureStore, online: bool) -> None:
    """Add them to the cohorts' problems. Those of the whole grid go to its first cohort.

    `online` allows fetching a tokenizer.
    """
    # Seeds, folds and shuffled labels change no setting, so one trial stands for them all.
    trials = {}
    for axes, trial in plan.trials.items():
        if (axes.seed, axes.fold, axes.permutation) == (plan.grid.seeds[0], 0, 0):
            trials[axes] = trial
    of_grid = [*_idle_training_options(plan, trials), *_idle_grid_options(plan, trials)]
    plan.cohorts[0].problems.extend(of_grid)
    for cohort in plan.cohorts:
        if cohort.trained_on is None:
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
    if grid.clips != Clips() and not any(encoder.reads == "audio" for encoder in frozen):
        yield _idle("clips", "no backbone reads audio")
    if grid.precision != "fp32" and not any(encoder.is_neural for encoder in frozen):
        yield _idle("precision", "no backbone is a frozen network")
    if len(grid.seeds) > 1 and all(trial.head.is_linear for trial in trials.values()):
        yield _idle("seeds", "the `linear` head is one model for every seed")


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
                "it runs all the same; `ba` and `bla` read every token",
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
        if trial.recipe.kind == "text":
            encoders |= {encoder.name: encoder for encoder in trial.inputs.backbone.encoders}
    return encoders
