"""The questions of Senn et al.: scores over themes, and whether ensembles are steadier."""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from depool_ray.analysis.evidence import adjusted
from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import MODEL, over_seeds, with_source
from depool_ray.store.runs import Record

DIAGNOSIS_THEME = "diagnosed-depression"
BEST_RUNS = 5
STUDY = ["source", "condition"]
TEXT_METRICS = ["f1", "sensitivity", "specificity", "auc"]


def over_themes(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Senn's Table 3. A run is one theme and one seed, with its folds averaged."""
    keys = [*STUDY, *MODEL]
    trials = with_source(done, results).fillna({"theme": ""})
    runs = trials.groupby([*keys, "theme", "seed"], sort=False)[TEXT_METRICS].mean().reset_index()
    groups = runs.groupby(keys, sort=False)
    table = groups[TEXT_METRICS].mean().join(groups[TEXT_METRICS].std().add_suffix("_sd"))
    table = table.assign(themes=groups["theme"].nunique(), runs=groups.size())
    extras = {}
    if results.plan["protocol"] == "paper":
        ranked = runs.sort_values("f1", ascending=False, kind="stable")
        extras["_best_five"] = ranked.groupby([*keys, "theme"]).head(BEST_RUNS)
    asked = runs["theme"] == DIAGNOSIS_THEME
    if asked.any():
        extras["_diagnosis_only"] = runs[asked]
        extras["_without_diagnosis"] = runs[~asked]
    for suffix, part in extras.items():
        table = table.join(part.groupby(keys)[TEXT_METRICS].mean().add_suffix(suffix))
    return table.reset_index().assign(kind="text")


def ensemble_members(plan: Record) -> dict[str, list[str]]:
    """Each ensemble's members, where every one of them is in the grid as a backbone of its own."""
    checkpoints = {
        name: [(encoder["location"], encoder["revision"]) for encoder in backbone["encoders"]]
        for name, backbone in plan["backbones"].items()
        if backbone["kind"] == "text"
    }
    singles = {parts[0]: name for name, parts in checkpoints.items() if len(parts) == 1}
    return {
        name: [singles[part] for part in parts]
        for name, parts in checkpoints.items()
        if len(parts) > 1 and all(part in singles for part in parts)
    }


def steadiness(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Each ensemble beside the mean of its members, with the same head and on the same themes."""
    models = with_source(over_seeds(done), results)
    models["collapse_rate"] = models["collapsed"] / models["trials"]
    measures = ["f1", "f1_seed_sd", "collapse_rate"]
    rows = []
    for (source, condition), study in models.groupby(STUDY, sort=False):
        family = []
        for (name, head), ours in study.groupby(MODEL, sort=False):
            members = ensemble_members(results.plan).get(name, [])
            alone = study[study["backbone"].isin(members) & (study["head"] == head)]
            alone = alone[alone.groupby("corpus")["f1"].transform("size") == len(set(members))]
            ours = ours.set_index("corpus")[measures]
            theirs = alone[alone["corpus"].isin(ours.index)]
            if theirs.empty:
                continue
            by_theme = theirs.groupby("corpus")[measures].mean()
            ours = ours.loc[by_theme.index]
            gaps = (ours - by_theme)["f1_seed_sd"].dropna().round(9)
            family.append(
                {"source": source, "condition": condition, "backbone": name, "head": head}
                | {**ours.mean(), **by_theme.mean().add_prefix("members_")}
                | {"f1_theme_sd": ours["f1"].std()}
                | {"members_f1_theme_sd": theirs.groupby("backbone")["f1"].std().mean()}
                | {"steadier": int((gaps < 0).sum()), "themes": len(gaps), "p": sign_test(gaps)}
            )
        rows += adjusted(family)
    return pd.DataFrame(rows)


def sign_test(gaps: pd.Series) -> float:
    below, above = int((gaps < 0).sum()), int((gaps > 0).sum())
    if not below + above:
        return 1.0 if len(gaps) else np.nan
    return min(2 * float(bdtr(min(below, above), below + above, 0.5)), 1.0)


def texts_cut(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (corpus, condition, encoder, results.recipe(backbone, condition).max_tokens, cut)
        for corpus, condition, backbone, key in done[
            ["corpus", "condition", "backbone", "key"]
        ].itertuples(index=False)
        for encoder, cut in results.records[key].get("texts_cut", {}).items()
    ]
    keys = ["corpus", "condition", "encoder", "max_tokens"]
    table = pd.DataFrame(rows, columns=[*keys, "cut"]).groupby(keys, sort=False).max().reset_index()
    texts = results.speakers[results.speakers["words"] > 0].groupby("corpus").size()
    return table.assign(kind="text", texts=table["corpus"].map(texts))
