"""Planned contrasts from the two papers: shuffled clips, and ensembles pooled over themes."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import pandas as pd

from depool_ray.analysis.bootstrap import Bootstrap
from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.summaries import corpus_size, lead_metrics, with_source
from depool_ray.analysis.text import STUDY, ensemble_members
from depool_ray.plan.stored import StoredPlan

# The other built-in heads give the same answer for clips in any order.
SEE_ORDER = ("bigru-attention",)


def order_aware_heads(plan: StoredPlan) -> list[str]:
    """Return the heads whose answer can depend on the order of clips. A user's own may."""
    return [name for name, head in plan.heads.items() if head.builtin in (*SEE_ORDER, None)]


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
    for (corpus, head), trials in aware.groupby(["corpus", "head"], sort=False):
        size = corpus_size(results, corpus, "speech")
        for in_order, shuffled in shuffled_pairs(plan):
            both = trials[trials["condition"].isin([in_order, shuffled])]
            if both["condition"].nunique() < 2:
                continue
            bootstrap = Bootstrap(both, size, task=results.task)
            gap = _gap(bootstrap, results.task.main_metric, "condition", [in_order], [shuffled])
            if gap:
                names = {"corpus": corpus, "condition": in_order, "kind": "speech", "head": head}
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
        size = max(corpus_size(results, corpus, "text") for corpus in trials["corpus"].unique())
        bootstrap = Bootstrap(trials, size, task=results.task)
        for (first, second), sides in contrasts.items():
            for metric in lead_metrics(results.task):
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
