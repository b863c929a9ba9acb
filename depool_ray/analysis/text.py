"""The questions of Senn et al.: scores over themes, and whether ensembles are steadier."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from depool_ray.analysis.budget import adjusted
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import MODEL, over_seeds, with_source
from depool_ray.plan.stored import StoredPlan

DIAGNOSIS_THEME = "diagnosed-depression"
BEST_RUNS = 5
STUDY = ["source", "condition"]


def over_themes(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Return Table 3 of Senn et al. A repeat is one theme and one seed, its folds averaged."""
    task = results.task
    metrics = list(task.metrics)
    keys = [*STUDY, *MODEL]
    trials = with_source(done, results).fillna({"theme": ""})
    repeats = trials.groupby([*keys, "theme", "seed"], sort=False)[metrics].mean().reset_index()
    groups = repeats.groupby(keys, sort=False)
    table = groups[metrics].mean().join(groups[metrics].std().add_suffix("_sd"))
    table = table.assign(themes=groups["theme"].nunique(), runs=groups.size())

    subsets = {}
    if results.stored_plan.protocol == "paper":
        metric = task.default_selection
        ranked = repeats.sort_values(
            metric, ascending=metric in task.lower_is_better, kind="stable"
        )
        subsets["_best_five"] = ranked.groupby([*keys, "theme"]).head(BEST_RUNS)
    is_diagnosis = repeats["theme"] == DIAGNOSIS_THEME
    if is_diagnosis.any():
        subsets["_diagnosis_only"] = repeats[is_diagnosis]
        subsets["_without_diagnosis"] = repeats[~is_diagnosis]
    for suffix, subset in subsets.items():
        table = table.join(subset.groupby(keys)[metrics].mean().add_suffix(suffix))
    return table.reset_index().assign(kind="text")


def ensemble_members(plan: StoredPlan) -> dict[str, list[str]]:
    """Return each ensemble's members, where all are in the grid as backbones of their own."""
    checkpoints = {}
    for name, backbone in plan.backbones.items():
        if backbone.kind == "text":
            checkpoints[name] = [(one.location, one.revision) for one in backbone.encoders]
    singles = {parts[0]: name for name, parts in checkpoints.items() if len(parts) == 1}
    members = {}
    for name, parts in checkpoints.items():
        if len(parts) > 1 and singles.keys() >= set(parts):
            members[name] = [singles[part] for part in parts]
    return members


def steadiness(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Set each ensemble beside the mean of its members, with the same head on the same themes."""
    cells = with_source(over_seeds(done, results.task), results)
    cells["collapse_rate"] = cells["collapsed"] / cells["trials"]
    members_of = ensemble_members(results.stored_plan)
    rows = []
    for (source, condition), study in cells.groupby(STUDY, sort=False):
        family = []
        for (backbone, head), ensemble in study.groupby(MODEL, sort=False):
            members = set(members_of.get(backbone, []))
            alone = study[study["backbone"].isin(members) & (study["head"] == head)]
            has_all = alone.groupby("corpus")["head"].transform("size") == len(members)
            alone = alone[has_all & alone["corpus"].isin(ensemble["corpus"])]
            if len(alone):
                row = {"source": source, "condition": condition, "backbone": backbone, "head": head}
                family.append(row | _beside(ensemble, alone, results.task.default_selection))
        rows += adjusted(family)
    return pd.DataFrame(rows)


def sign_test(gaps: pd.Series) -> float:
    """Return the two-sided p that gaps are as often below zero as above. Ties are left out."""
    if gaps.empty:
        return np.nan
    below = int((gaps < 0).sum())
    above = int((gaps > 0).sum())
    return float(binomtest(below, below + above).pvalue) if below + above else 1.0


def texts_cut(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Count the texts that were longer than each encoder's token limit."""
    rows = []
    for trial in done.fillna({"chosen": ""}).itertuples():
        limit = results.recipe(trial.backbone, trial.condition, trial.chosen).max_tokens
        for encoder, cut in (results.trial_results[trial.key].texts_cut or {}).items():
            rows.append((trial.corpus, trial.condition, encoder, limit, cut))
    keys = ["corpus", "condition", "encoder", "max_tokens"]
    table = pd.DataFrame(rows, columns=[*keys, "cut"]).groupby(keys, sort=False).max().reset_index()
    texts = results.examples[results.examples["words"] > 0].groupby("corpus").size()
    return table.assign(kind="text", texts=table["corpus"].map(texts))


def _beside(ensemble: pd.DataFrame, members: pd.DataFrame, metric: str) -> dict[str, Any]:
    """Takes the ensemble's row for each theme, and each member's."""
    measures = [metric, f"{metric}_seed_sd", "collapse_rate"]
    theirs = members.groupby("corpus")[measures].mean()
    ours = ensemble.set_index("corpus").loc[theirs.index, measures]
    gaps = (ours - theirs)[f"{metric}_seed_sd"].dropna().round(9)
    return {
        **ours.mean(),
        **theirs.mean().add_prefix("members_"),
        f"{metric}_theme_sd": ours[metric].std(),
        f"members_{metric}_theme_sd": members.groupby("backbone")[metric].std().mean(),
        "steadier": int((gaps < 0).sum()),
        "themes": len(gaps),
        "p": sign_test(gaps),
    }
