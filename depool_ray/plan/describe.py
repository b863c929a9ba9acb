"""A plan as it is stored in a run: plan.json and run.json. Neither holds audio or text."""

import os
import platform
from dataclasses import asdict
from importlib import metadata
from typing import Any

import psutil

from depool_ray.plan.cohorts import Cohort
from depool_ray.plan.expand import Plan
from depool_ray.plan.stored import StoredPlan
from depool_ray.store.runs import Record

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
)
GRID_KEYS = {"name", "protocol", "precision", "seeds", "folds", "split_seed", "permutations"}


def plan_record(plan: Plan) -> StoredPlan:
    return StoredPlan.model_validate(_plan_record(plan))


def _plan_record(plan: Plan) -> Record:
    models = plan.models
    return {
        **plan.grid.model_dump(include=GRID_KEYS),
        "corpora": {cohort.name: cohort_record(cohort) for cohort in plan.cohorts},
        "backbones": {b.name: {"kind": b.kind, **asdict(b)} for b in models.backbones},
        "heads": {head.name: {"kind": head.kind, **asdict(head)} for head in models.heads},
        "recipes": {
            condition: {kind: asdict(recipe) for kind, recipe in recipes.items()}
            for condition, recipes in models.recipes.items()
        },
        "trials": [{**axes._asdict(), "key": trial.key} for axes, trial in plan.trials.items()],
    }


def cohort_record(cohort: Cohort) -> Record:
    ids = [member.speaker.id for member in cohort.members]
    return {
        "format": cohort.format,
        "source": cohort.source,
        "theme": cohort.theme,
        "synthetic": cohort.format == "synthetic",
        "splits": cohort.folds.origin,
        "roles": [{s: roles[s] for s in ids if s in roles} for roles in cohort.folds.roles],
        "problems": [asdict(problem) for problem in cohort.problems],
        "speakers": [
            {
                "id": member.speaker.id,
                "speaker": member.speaker.speaker,
                "label": member.speaker.label,
                "clips": member.clips,
                "seconds": member.seconds,
                "words": member.words,
                "attributes": member.speaker.attributes,
            }
            for member in cohort.members
        ],
    }


def run_record(plan: Plan, nodes: list[dict[str, Any]]) -> Record:
    encoders = [encoder for backbone in plan.models.backbones for encoder in backbone.encoders]
    return {
        "grid": plan.grid.model_dump(mode="json"),
        "synthetic": [cohort.name for cohort in plan.cohorts if cohort.format == "synthetic"],
        "selection": sorted({trial.recipe.selection for trial in plan.trials.values()}),
        "versions": {"python": platform.python_version(), **_versions()},
        "revisions": {encoder.name: encoder.revision for encoder in encoders},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpus": os.cpu_count(),
            "memory_gb": round(psutil.virtual_memory().total / 1e9),
            "nodes": nodes,
        },
    }


def _versions() -> dict[str, str]:
    return {
        name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)
    }
