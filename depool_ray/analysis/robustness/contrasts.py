"""The two papers' own questions: do the order of clips, and ensembles over themes, help?"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from depool_ray.analysis.budget import adjusted
from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.scores.bootstrap import Bootstrap
from depool_ray.analysis.scores.summaries import MODEL, over_seeds, with_source
from depool_ray.plan.stored import StoredPlan

DIAGNOSIS_THEME = "diagnosed-depression"
BEST_RUNS = 5
STUDY = ["source", "condition"]


def order_aware_heads(plan: StoredPlan) -> list[str]:
    """Return the heads whose answer can depend on the order of clips. A user's own may."""
    return [name for name, head in plan.heads.items() if head.builtin in ("bigru-attention", None)]


def shuffled_pairs(plan: StoredPlan) -> list[tuple[str, str]]:
    """Return the pairs of conditions, in order and shuffled, that differ in nothing else."""
    recipes = {name: kinds["speech"] for name, kinds in plan.recipes.items() if "speech" in kinds}
    pairs = []
    for shuffled, recipe in recipes.items():
        if recipe.shuffle_clips:
            in_order = replace(recipe, shuffle_clips=False)
            pairs += [(name, shuffled) for name, other in recipes.items() if other == in_order]
    return pairs


def clip_order(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Return, for each head that can see order, its score with clips in order and shuffled."""
    plan = results.stored_plan
    aware = answers[answers["head"].isin(order_aware_heads(plan))]
    rows = []
    for (corpus, kind, head), trials in aware.groupby(["corpus", "kind", "head"], sort=False):
        size = results.corpus_size(corpus, kind)
        for in_order, shuffled in shuffled_pairs(plan):
            both = trials[trials["condition"].isin([in_order, shuffled])]
            if both["condition"].nunique() < 2:
                continue
            bootstrap = Bootstrap(both, size, task=results.task)
            gap = _gap(bootstrap, results.task.main_metric, "condition", [in_order], [shuffled])
            if gap:
                names = {"corpus": corpus, "condition": in_order, "kind": kind, "head": head}
                rows.append(names | {"shuffled_condition": shuffled} | gap)
    return pd.DataFrame(rows)


def pooled_over_themes(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Compare ensembles with their members and with each other, and heads with each other.

    Each comparison takes all of a corpus's themes together. A speaker is resampled once for all
    of them, since the themes are answers of the same people.
    """
    members_of = ensemble_members(results.stored_plan)
    rows = []
    for (source, condition), trials in with_source(answers, results).groupby(STUDY, sort=False):
        contrasts = _text_contrasts(trials, members_of)
        if not contrasts:
            continue
        size = max(results.corpus_size(corpus, "text") for corpus in trials["corpus"].unique())
        bootstrap = Bootstrap(trials, size, task=results.task)
        for (first, second), sides in contrasts.items():
            for metric in results.task.lead_metrics:
                gap = _gap(bootstrap, metric, *sides)
                if gap:
                    names = {"source": source, "condition": condition, "kind": "text"}
                    rows.append(names | {"first": first, "second": second} | gap)
    return pd.DataFrame(rows)


def _text_contrasts(
    trials: pd.DataFrame, members_of: dict[str, list[str]]
) -> dict[tuple[str, str], tuple[str, list[str], list[str]]]:
    """By the titles of its two sides: the axis that a contrast is on, and each side's values."""
    finished = set(trials["backbone"])
    ensembles = [name for name, parts in members_of.items() if finished >= {name, *parts}]
    contrasts = {}
    if len(ensembles) > 1:
        singles = sorted(set().union(*map(members_of.__getitem__, ensembles)))
        contrasts["all ensembles", "single encoders"] = ("backbone", ensembles, singles)
    for name in ensembles:
        contrasts[name, "its members"] = ("backbone", [name], members_of[name])
    for first, second in combinations(ensembles, 2):
        contrasts[second, first] = ("backbone", [second], [first])
    for first, second in combinations(trials["head"].unique(), 2):
        contrasts[f"head {second}", f"head {first}"] = ("head", [second], [first])
    return contrasts


def _gap(
    bootstrap: Bootstrap, metric: str, axis: str, first: list[str], second: list[str]
) -> dict[str, Any]:
    """One side minus the other, over the trials that agree on every other axis. Empty if none."""
    others = [name for name in AXES if name != axis]
    left = bootstrap.rows[bootstrap.rows[axis].isin(first)]
    right = bootstrap.rows[bootstrap.rows[axis].isin(second)]
    scores = [side.groupby(others)[metric].mean() for side in (left, right)]
    paired = pd.concat(scores, axis=1, keys=["first", "second"]).dropna()
    if paired.empty:
        return {}
    by_theme = paired.groupby("corpus").mean()
    return {
        "metric": metric,
        "first_mean": paired["first"].mean(),
        "second_mean": paired["second"].mean(),
        **bootstrap.difference(metric, left, right, others)._asdict(),
        "themes_higher": int((by_theme["first"] > by_theme["second"]).sum()),
        "themes": len(by_theme),
    }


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
