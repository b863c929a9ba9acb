"""A grid, expanded into keyed trials and the features that they need."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from depool_ray.backbones.encoder import Backbone
from depool_ray.backbones.spec import Arithmetic, Extraction, FeatureSpec, model_key
from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Grid, Precision
from depool_ray.heads.registry import Head
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.plan.controls import Controls, given_to, plan_controls
from depool_ray.plan.models import Models, resolve_models
from depool_ray.store.features import FeatureStore
from depool_ray.study.assembly import Assembly
from depool_ray.study.cohorts import Cohort, Folds, common_classes, permuted_folds, why_unusable
from depool_ray.study.leaks import note_shared_speakers
from depool_ray.study.members import SPEECH, TEXT, Member, Modality, modality_of
from depool_ray.study.recordings import clipping_of
from depool_ray.study.records import Corpus
from depool_ray.study.same_people import check_ids_of_partners
from depool_ray.study.shares import in_share
from depool_ray.study.transfers import TransferCohort, check_names, transfer_cohorts
from depool_ray.tasks import task_named
from depool_ray.training.trial import Inputs, Recipe, Split, Trial

MAX_TRIALS = 200_000


class Axes(NamedTuple):
    """Where a trial lies in the grid."""

    corpus: str
    backbone: str
    head: str
    condition: str
    seed: int
    fold: int
    permutation: int = 0
    """0 for the true labels."""
    candidate: str = ""
    """In a search, the values that this trial tries."""
    control: str = ""
    """For a control's trial, the sound that it is given in place of the speech."""
    degrade: str = ""
    """What the test speakers' audio passed through, for a trained model to score them again."""
    share: float = 1.0
    """The part of the training speakers that a learning curve's trial learns from."""

    @property
    def is_reported(self) -> bool:
        """Whether it is a row of trials.csv, and so a candidate for the winner."""
        return not (self.permutation or self.control or self.degrade or self.share < 1)


@dataclass(frozen=True)
class Plan:
    """All that a grid asks for, whether or not it has been computed."""

    grid: Grid
    cohorts: list[Cohort]
    models: Models
    precision: Precision
    """The grid's, and fp32 for `auto`. It holds for a network that is not in `arithmetic`."""
    shuffles: int
    """How many of the grid's permutations have their trials here."""
    trials: dict[Axes, Trial] = field(default_factory=dict)
    extractions: dict[str, Extraction] = field(default_factory=dict)
    """By the key of their FeatureSpec."""
    arithmetic: Mapping[str, Arithmetic] = field(default_factory=dict)
    """What `auto` or `bf16` was decided to mean for each network, by its `model_key`."""
    controls: dict[str, Controls] = field(default_factory=dict)
    """By cohort."""
    awaited: list[Extraction] = field(default_factory=list)
    """Features that the controls lack. Once they are stored, the grid needs planning again."""

    @property
    def model_trials(self) -> dict[Axes, Trial]:
        """The trials that trials.csv reports."""
        return {axes: trial for axes, trial in self.trials.items() if axes.is_reported}

    def unpaired(self) -> list[str]:
        """What the grid names but no trial uses, for want of a partner of its kind."""
        named = {
            "corpus": [cohort.name for cohort in self.cohorts],
            "backbone": [backbone.name for backbone in self.models.backbones],
            "head": [head.name for head in self.models.heads],
        }
        unpaired = []
        for axis, names in named.items():
            used = {getattr(axes, axis) for axes in self.model_trials}
            unpaired += [f"{axis} '{name}'" for name in names if name not in used]
        return unpaired


def make_plan(
    source: GridFile,
    store: FeatureStore,
    online: bool,
    given_up: Mapping[str, str] | None = None,
    expects_text: bool = False,
    most_shuffles: int = MAX_TRIALS,
    failed_controls: Collection[str] = (),
) -> Plan:
    """Read the grid's corpora and models, and list its trials, on at most so many shuffles.

    Raises BadInput with everything that is wrong, not only the first thing. `expects_text` takes
    a model whose configuration cannot be seen for a text encoder. `failed_controls` names the
    controls' yardsticks that cannot be extracted here.
    """
    grid, complaints = source.grid, Complaints()
    models = resolve_models(source, store, online, complaints, expects_text)
    # A quick refusal, before any corpus is read: each offers at least one modality.
    fewest = min(map(models.trainings_per_fold, models.modalities), default=0)
    _check_trial_limit(grid, len(grid.corpora) * grid.folds * fewest)
    for transfer in grid.transfer:
        with complaints.gather("transfer: "):
            check_names(transfer, grid)

    # With no usable model the corpora are read all the same, to report their faults too.
    modalities: list[Modality] = models.modalities or [SPEECH, TEXT]
    assembly = Assembly(source, store, modalities, given_up or {}, online)
    cohorts: list[Cohort] = []
    for name in grid.corpora:
        with complaints.gather(f"corpus '{name}': "):
            cohorts += assembly.cohorts(name, _imported(name, assembly))
    for cohort in cohorts:
        complaints.causes += why_unusable(cohort, grid)
    complaints.raise_any()
    for cohort in cohorts:
        with complaints.gather(f"corpus '{cohort.source}': "):
            check_ids_of_partners(cohort, cohorts, grid)
    complaints.raise_any()
    if not any(cohort.modalities for cohort in cohorts):
        if not online and not expects_text:
            return make_plan(source, store, online, given_up, True, most_shuffles)
        raise BadInput(
            f"no corpus fits any backbone: the grid needs {' or '.join(map(str, modalities))}, and "
            f"{some(grid.corpora)} has none. Change the backbones and heads, or the corpus."
        )
    note_shared_speakers(cohorts)
    if task_named(grid.task).has_many_classes:
        models = models.for_classes(len(common_classes(cohorts)))

    precision: Precision = "fp32" if grid.precision == "auto" else grid.precision
    shuffles = min(grid.permutations, most_shuffles)
    plan = Plan(grid, [*cohorts, *_transfers(grid, cohorts)], models, precision, shuffles)
    _check_cohorts(plan)
    controls, awaited = plan_controls(plan.cohorts, grid, store, failed_controls)
    return _with_trials(replace(plan, controls=controls, awaited=awaited))


def in_arithmetic(plan: Plan, decided: Mapping[str, Arithmetic]) -> Plan:
    """The same plan, with these networks' features extracted as was decided."""
    usual = Arithmetic(plan.precision)
    if not plan.arithmetic and all(arithmetic == usual for arithmetic in decided.values()):
        return replace(plan, arithmetic=decided)  # no key changes
    return _with_trials(replace(plan, arithmetic=decided, trials={}, extractions={}))


def with_all_shuffles(plan: Plan) -> Plan:
    """The same plan, with the trials of every permutation."""
    return _with_trials(replace(plan, shuffles=plan.grid.permutations, trials={}, extractions={}))


def _imported(name: str, assembly: Assembly) -> Corpus:
    """The corpus with this name, with all that the grid's backbones read of it."""
    grid = assembly.source.grid
    reading = Reading(
        assembly.source.folder,
        assembly.kinds_needed(grid.corpora[name]),
        assembly.store,
        name,
        task_named(grid.task),
        feature_tables=tuple(table.path for table in assembly.feature_tables),
        partners=tuple(grid.corpora[other] for other in grid.transfer_partners(name)),
    )
    return read_corpus(grid.corpora[name], reading)


def _with_trials(plan: Plan) -> Plan:
    for cohort in plan.cohorts:
        _add_trials(plan, cohort)
        _add_control_trials(plan, cohort)
    return plan


def _transfers(grid: Grid, cohorts: Sequence[Cohort]) -> list[Cohort]:
    complaints = Complaints()
    made: list[Cohort] = []
    for transfer in grid.transfer:
        with complaints.gather(f"transfer {transfer.name}: "):
            made += transfer_cohorts(transfer, [*cohorts, *made])
    complaints.raise_any()
    return made


def _check_cohorts(plan: Plan) -> None:
    if len({cohort.name for cohort in plan.cohorts}) < len(plan.cohorts):
        raise BadInput("a corpus has the name of another's theme, or of a transfer. Rename it.")
    trainings = 0
    for cohort in plan.cohorts:
        per_fold = sum(map(plan.models.trainings_per_fold, cohort.modalities))
        trainings += len(cohort.folds.roles) * per_fold
    _check_trial_limit(plan.grid, trainings)


def _check_trial_limit(grid: Grid, trainings_per_seed: int) -> None:
    reruns = grid.permutations + len(grid.degrade) + len(grid.learning_curve)
    trials = trainings_per_seed * len(grid.seeds) * (1 + reruns)
    if trials > MAX_TRIALS:
        raise BadInput(
            f"the grid has at least {trials:,} trials, over the limit of {MAX_TRIALS:,}. Split it, "
            "or use fewer seeds or permutations."
        )


def _add_trials(plan: Plan, cohort: Cohort) -> None:
    """Add the cohort's trials, with those that read the same features next to each other."""
    # A rerun on shuffled labels keeps no model, so there is none to transfer.
    shuffles = plan.shuffles if cohort.trains_models else 0
    folds_by_permutation = [cohort.folds]
    folds_by_permutation += [permuted_folds(cohort, plan.grid, n + 1) for n in range(shuffles)]
    splits_by_modality = {}
    for modality in cohort.modalities:
        splits_by_modality[modality] = _splits(cohort.having(modality), folds_by_permutation)

    for backbone in plan.models.backbones:
        splits = splits_by_modality.get(modality_of(backbone))
        if splits is not None:
            reported = _add_backbones_trials(plan, cohort, backbone, splits)
            if cohort.trains_models:
                _add_learning_curve(plan, cohort, backbone, reported)
            if "audio" in backbone.reads:
                _add_degraded_trials(plan, cohort, backbone, reported)


def _add_backbones_trials(
    plan: Plan, cohort: Cohort, backbone: Backbone, splits: list[list[Split]]
) -> dict[Axes, Trial]:
    """Add one backbone's trials, and return those on the true labels."""
    members = cohort.having(modality_of(backbone))
    reported = {}
    heads = plan.models.heads_for(backbone)
    known_inputs: dict[tuple[bool, int | None], Inputs] = {}
    for condition in plan.models.conditions:
        if backbone.name not in condition.backbones:
            continue
        for candidate, shared_recipe in condition.candidates[backbone.kind].items():
            folds = range(len(cohort.folds.roles))
            for permutation, head, seed, fold in product(
                range(len(splits)), heads, plan.grid.seeds, folds
            ):
                recipe = shared_recipe.used_by(head, backbone)
                # Of a recipe, only these two decide what is read.
                reading = (recipe.finetune, recipe.tokens_read_by(head))
                if reading not in known_inputs:
                    known_inputs[reading] = _inputs(plan, backbone, members, *reading)
                cell = (cohort.name, backbone.name, head.name, condition.name)
                axes = Axes(*cell, seed, fold, permutation, candidate)
                split, inputs = splits[permutation][fold], known_inputs[reading]
                trial = Trial(inputs, split, head, recipe, seed, keep_model=permutation == 0)
                _add(plan, cohort, axes, trial)
                if axes.is_reported:
                    reported[axes] = plan.trials[axes]
    return reported


def _add_learning_curve(
    plan: Plan, cohort: Cohort, backbone: Backbone, reported: dict[Axes, Trial]
) -> None:
    """Add each trial again, with only a share of its training speakers."""
    members = cohort.having(modality_of(backbone))
    examples = [member.example for member in members]
    for share in plan.grid.learning_curve:
        [splits] = _splits(members, [cohort.folds])
        for fold, split in enumerate(splits):
            kept = in_share(examples, cohort.folds, fold, share)
            roles = []
            for example, role in zip(examples, split.roles, strict=True):
                roles.append(None if role == "train" and example.id not in kept else role)
            splits[fold] = replace(split, roles=tuple(roles))
        for axes, trial in reported.items():
            smaller = replace(trial, split=splits[axes.fold], keep_model=False)
            plan.trials[axes._replace(share=share)] = smaller


def _add_degraded_trials(
    plan: Plan, cohort: Cohort, backbone: Backbone, reported: dict[Axes, Trial]
) -> None:
    """Let each trial's model score its test speakers again, from worse audio."""
    folds = range(len(cohort.folds.roles))
    for degradation in plan.grid.degrade:
        members = []
        for member in cohort.having(modality_of(backbone)):
            if any(cohort.folds.role(member.example.id, fold) == "test" for fold in folds):
                spans = tuple(replace(span, degradation=degradation) for span in member.spans)
                members.append(replace(member, spans=spans))
        inputs = _inputs(plan, backbone, members, finetune=False, max_tokens=None)
        [splits] = _splits(members, [cohort.folds])
        for axes, trial in reported.items():
            again = replace(trial, inputs=inputs, split=splits[axes.fold])
            degraded = _as_transfer(again, trial.trained_by or trial)
            plan.trials[axes._replace(degrade=degradation.value)] = degraded


def _add_control_trials(plan: Plan, cohort: Cohort) -> None:
    """Add a linear model for each control and fold. No seed or condition would change it."""
    head, seed = Head("linear", "linear"), plan.grid.seeds[0]
    class_count = plan.models.conditions[0].first_recipe("speech").class_count
    recipe = Recipe(protocol=plan.grid.protocol, task=plan.grid.task, class_count=class_count)
    for control, backbone, members in given_to(plan.controls[cohort.name]):
        inputs = _inputs(plan, backbone, members, finetune=False, max_tokens=None)
        [splits] = _splits(members, [cohort.folds])
        for fold, split in enumerate(splits):
            cell = (cohort.name, backbone.name, head.name, "control")
            axes = Axes(*cell, seed, fold, control=control.value)
            _add(plan, cohort, axes, Trial(inputs, split, head, recipe, seed))


def _add(plan: Plan, cohort: Cohort, axes: Axes, trial: Trial) -> None:
    """Add a trial. That of a transfer scores with the model of the corpus that it trained on."""
    if isinstance(cohort, TransferCohort):
        trial = _as_transfer(trial, plan.trials[axes._replace(corpus=cohort.trained_on.name)])
    plan.trials[axes] = trial


def _as_transfer(trial: Trial, trained: Trial) -> Trial:
    if trial.recipe.finetune and not trial.recipe.keep_encoders:
        raise BadInput(
            "transfer: a fine-tuned model can score another corpus only if its encoders are kept. "
            "Set training.keep_encoders: true, or training.finetune: false."
        )
    return replace(trial, trained_by=trained, keep_model=False)


def _splits(members: Sequence[Member], folds_by_permutation: Sequence[Folds]) -> list[list[Split]]:
    """The members' targets and roles, by permutation and fold."""
    examples = [member.example.id for member in members]
    splits = []
    for folds in folds_by_permutation:
        targets = tuple(folds.targets[example] for example in examples)
        by_fold = []
        for fold in range(len(folds.roles)):
            roles = tuple(folds.role(example, fold) for example in examples)
            by_fold.append(Split(targets, roles))
        splits.append(by_fold)
    return splits


def _inputs(
    plan: Plan,
    backbone: Backbone,
    members: Sequence[Member],
    finetune: bool,
    max_tokens: int | None,
) -> Inputs:
    """What the backbone's trials read. The features among that join the plan's extractions."""
    examples = tuple(member.example.id for member in members)
    if finetune:
        return Inputs(backbone, examples, texts=tuple(member.example.text for member in members))
    features, size = [], 0
    for encoder in backbone.encoders:
        clipping = clipping_of(plan.grid.clips)
        arithmetic = plan.arithmetic.get(model_key(encoder), Arithmetic(plan.precision))
        spec = FeatureSpec(encoder, "fp32", max_tokens, clipping).computed_in(arithmetic)
        extraction = plan.extractions.setdefault(spec.key, Extraction(spec))
        refs = []
        for member in members:
            source = member.source(spec)
            extraction.sources[source.ref] = source
            refs.append(source.ref)
            size += source.size
        features.append(tuple(refs))
    people = tuple(member.example.speaker for member in members)
    return Inputs(backbone, examples, tuple(features), size=size, people=people)
