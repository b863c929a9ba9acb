"""From a plan to the records that a run stores of it: plan.json and run.json."""

import os
import platform
from collections import defaultdict
from importlib import metadata
from typing import Any

import psutil

from depool_ray.plan.controls import assumes_one_voice
from depool_ray.plan.stored import Candidate, PlannedTrial, StoredPlan
from depool_ray.plan.trials import Axes, Plan
from depool_ray.store.records import Hardware, RunInfo
from depool_ray.study.cohorts import Cohort
from depool_ray.study.stored import StoredCorpus

LIBRARIES = (
    "depool-ray",
    "ray",
    "torch",
    "torchaudio",
    "transformers",
    "scikit-learn",
    "numpy",
    "numba",
    "scipy",
    "pandas",
    "soundfile",
    "av",
    "opensmile",
)


def stored_plan(plan: Plan) -> StoredPlan:
    """The plan as plan.json holds it."""
    grid, models = plan.grid, plan.models
    recipes, searches = {}, {}
    for condition in models.conditions:
        by_kind = condition.candidates
        recipes[condition.name] = {kind: condition.first_recipe(kind) for kind in by_kind}
        searched = {kind: dict(named) for kind, named in by_kind.items() if len(named) > 1}
        if searched:
            searches[condition.name] = searched
    in_bf16 = any(one.precision == "bf16" for one in plan.arithmetic.values())
    return StoredPlan(
        name=grid.name,
        task=grid.task,
        protocol=grid.protocol,
        precision="bf16" if in_bf16 else plan.precision,
        arithmetic=dict(plan.arithmetic),
        clips=grid.clips,
        seeds=grid.seeds,
        folds=grid.folds,
        split_seed=grid.split_seed,
        operating_point=grid.operating_point,
        permutations=grid.permutations,
        corpora={cohort.name: _stored_corpus(cohort, plan) for cohort in plan.cohorts},
        backbones={backbone.name: backbone for backbone in models.backbones},
        heads={head.name: head for head in models.heads},
        recipes=recipes,
        searches=searches,
        trials=planned_trials(plan),
    )


def _stored_corpus(cohort: Cohort, plan: Plan) -> StoredCorpus:
    controls = plan.controls[cohort.name]
    return cohort.stored().model_copy(
        update={
            "one_voice_assumed": assumes_one_voice(cohort),
            "skipped_controls": controls.skipped,
            "uneven_controls": controls.uneven,
            "screened": 0 if plan.awaited else controls.screened,
        }
    )


def planned_trials(plan: Plan) -> list[PlannedTrial]:
    """A row of trials.csv for each trial, with a search's candidates gathered into one."""
    candidates_of: dict[Axes, dict[str, Candidate]] = defaultdict(dict)
    speakers_of = {}
    for axes, trial in plan.trials.items():
        if axes.share < 1:
            speakers_of[trial.key] = len(set(trial.inputs.speakers_at(trial.train_examples)))
        trained_by = trial.trained_by.key if trial.trained_by else None
        candidate = Candidate(key=trial.key, options=axes.candidate, trained_by=trained_by)
        # Candidates that differ only in options which the head ignores are one training.
        candidates_of[axes._replace(candidate="")].setdefault(trial.key, candidate)

    planned = []
    for axes, by_key in candidates_of.items():
        candidates = list(by_key.values())
        first = candidates[0]
        if len(candidates) == 1:
            only = first.model_copy(update={"options": ""})
            candidates = [only] if only.trained_by else []
        position = axes._asdict()
        del position["candidate"]
        if axes.share < 1:
            position["speakers"] = speakers_of[first.key]
        planned.append(PlannedTrial(**position, key=first.key, candidates=candidates))
    return planned


def run_info(plan: Plan, nodes: list[dict[str, Any]]) -> RunInfo:
    """run.json for this plan, on this machine and a cluster of these nodes."""
    revisions: dict[str, str | None] = {}
    for backbone in plan.models.backbones:
        revisions |= {encoder.name: encoder.revision for encoder in backbone.encoders}
    versions = {"python": platform.python_version()}
    for library in LIBRARIES:
        for installed in metadata.distributions(name=library):
            versions.setdefault(library, installed.version)
    return RunInfo(
        grid=plan.grid.model_dump(mode="json"),
        synthetic=[cohort.name for cohort in plan.cohorts if cohort.is_synthetic],
        selection=sorted({trial.recipe.selection for trial in plan.model_trials.values()}),
        versions=versions,
        revisions=revisions,
        hardware=Hardware(
            system=f"{platform.system()} {platform.machine()}",
            cpus=os.cpu_count(),
            memory_gb=round(psutil.virtual_memory().total / 1e9),
            nodes=nodes,
        ),
    )
