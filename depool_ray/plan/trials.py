"""A plan: its keyed trials, and the features that they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from depool_ray.backbones.encoder import Backbone
from depool_ray.backbones.spec import Arithmetic, Extraction, FeatureSpec, model_key
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Grid, Precision
from depool_ray.heads.registry import Head
from depool_ray.plan.controls import Controls, given_to
from depool_ray.plan.models import Models
from depool_ray.study.cohorts import Cohort, Folds, permuted_folds
from depool_ray.study.members import Member, modality_of
from depool_ray.study.recordings import clipping_of
from depool_ray.study.shares import in_share
from depool_ray.study.transfers import TransferCohort
from depool_ray.training.trial import Inputs, Recipe, Split, Trial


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


def in_arithmetic(plan: Plan, decided: Mapping[str, Arithmetic]) -> Plan:
    """The same plan, with these networks' features extracted as was decided."""
    usual = Arithmetic(plan.precision)
    if not plan.arithmetic and all(arithmetic == usual for arithmetic in decided.values()):
        return replace(plan, arithmetic=decided)  # no key changes
    return with_trials(replace(plan, arithmetic=decided, trials={}, extractions={}))


def with_all_shuffles(plan: Plan) -> Plan:
    """The same plan, with the trials of every permutation."""
    return with_trials(replace(plan, shuffles=plan.grid.permutations, trials={}, extractions={}))


def with_trials(plan: Plan) -> Plan:
    """The plan, with the trials and extractions of each cohort filled in."""
    for cohort in plan.cohorts:
        _add_trials(plan, cohort)
        _add_control_trials(plan, cohort)
    return plan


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
