"""Whether averaging stored predictions steadies them. Every member counts: none is chosen."""

import pandas as pd

from depool_ray.analysis.answers import averaged, scored, usable_speakers
from depool_ray.analysis.bootstrap import Bootstrap
from depool_ray.analysis.summaries import SETTING
from depool_ray.store.runs import Record

SINGLE = "nothing"
AVERAGES = {"seeds": ["seed"], "backbones": ["backbone"], "both": ["seed", "backbone"]}


def averaging_effects(plan: Record, answers: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (corpus, condition, kind), trials in answers.groupby(SETTING, sort=False):
        variants = {}
        for name, axes in AVERAGES.items():
            if all(trials[axis].nunique() > 1 for axis in axes):
                keys = [key for key in ("backbone", "head", "seed", "fold") if key not in axes]
                variants[name] = scored(averaged(trials, keys)).assign(**dict.fromkeys(axes, 0))
        if not variants:
            continue
        together = pd.concat({SINGLE: trials, **variants}, names=["over"]).reset_index("over")
        bootstrap = Bootstrap(together, len(usable_speakers(plan["corpora"][corpus], kind)))
        singles = bootstrap.rows[: len(trials)]
        for name, part in bootstrap.rows.groupby("over", sort=False):
            row = {"corpus": corpus, "condition": condition, "kind": kind, "over": name}
            row |= {"predictors": len(part), "collapse_rate": part["collapsed"].mean()}
            row |= {"auc": part["auc"].mean(), "f1": part["f1"].mean()}
            row["f1_sd_within_fold"] = part.groupby("fold")["f1"].std().mean()
            if name != SINGLE:
                shared = [
                    a for a in ("backbone", "head", "seed", "fold") if a not in AVERAGES[name]
                ]
                gain = bootstrap.difference("f1", part, singles, shared)
                row |= {"f1_gain": gain[0], "f1_gain_low": gain.low, "f1_gain_high": gain.high}
            rows.append(row)
    return pd.DataFrame(rows)
