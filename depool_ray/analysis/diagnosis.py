"""Why trials collapse, and what their training looked like."""

import math
from statistics import NormalDist

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.analysis.summaries import SETTING, with_source
from depool_ray.training.metrics import is_collapsed

GOOD_RANKING = 0.7
CURVES = ("loss", "test_auc", "gradient_norm", "embedding_variance")


def collapse_causes(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """Of the collapsed trials: how many still ranked speakers well, and which way they fell."""
    collapsed = answers[answers["collapsed"]]
    shares = [results.records[key]["history"]["test_positive_share"] for key in collapsed["key"]]
    marks = collapsed.assign(
        all_positive=collapsed["positive_share"] == 1,
        all_negative=collapsed["positive_share"] == 0,
        threshold_failures=collapsed["auc"] >= GOOD_RANKING,
        no_signal=collapsed["auc"] < GOOD_RANKING,
        good_by_chance=[chance_of_good_ranking(labels) for labels in collapsed["labels"]],
        in_every_epoch=[all(map(is_collapsed, epochs)) for epochs in shares],
    )
    groups = marks.groupby(SETTING, sort=False)
    counts = ["collapsed", "all_positive", "all_negative", "threshold_failures", "no_signal"]
    table = groups[[*counts, "good_by_chance", "in_every_epoch"]].sum()
    return table.assign(auc=groups["auc"].mean(), epoch=groups["epoch"].median()).reset_index()


def chance_of_good_ranking(labels: np.ndarray) -> float:
    """P(AUC >= GOOD_RANKING) for random answers, from the normal form of Mann and Whitney's U."""
    pairs = int(labels.sum()) * int((1 - labels).sum())
    if not pairs:
        return 0.0
    wins = NormalDist(pairs / 2, math.sqrt(pairs * (len(labels) + 1) / 12))
    return 1 - wins.cdf(math.ceil(GOOD_RANKING * pairs - 1e-9) - 0.5)


def training_curves(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Quartiles per epoch, for collapsed trials and the rest. A corpus's themes are together."""
    keys = ["source", "condition", "kind", "collapsed"]
    frames = []
    for names, trials in with_source(done, results).groupby(keys, sort=False):
        histories = [results.records[key]["history"] for key in trials["key"]]
        for curve in CURVES:
            values = pd.DataFrame([history[curve] for history in histories], dtype=float)
            quartiles = values.where(np.isfinite(values)).quantile([0.25, 0.5, 0.75]).to_numpy()
            columns = dict(zip(keys, names, strict=True))
            columns |= {"trials": len(trials), "curve": curve, "epoch": values.columns + 1}
            columns |= dict(zip(("low", "median", "high"), quartiles, strict=True))
            frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def optimism(done: pd.DataFrame) -> pd.DataFrame:
    """What picking the epoch on the test speakers would have added to F1."""
    groups = done.dropna(subset="optimism_gap").groupby([*SETTING, "head"], sort=False)
    table = groups.agg(
        f1=("f1", "mean"), gap=("optimism_gap", "mean"), largest_gap=("optimism_gap", "max")
    )
    return table.assign(best_epoch_f1=table["f1"] + table["gap"]).reset_index()


def layer_use(results: Results, done: pd.DataFrame) -> pd.DataFrame:
    """Each layer's mean weight and scale. Their product is what the layer adds to the mix."""
    keys = [*SETTING, "backbone"]
    frames = []
    for names, trials in done[done["kind"] == "speech"].groupby(keys, sort=False):
        weights, scales = (
            np.array([results.records[key][name] for key in trials["key"]], float)
            for name in ("layer_weights", "layer_scales")
        )
        columns = {"layer": range(weights.shape[1]), "weight": weights.mean(0)}
        columns |= {"weight_sd": weights.std(0), "scale": scales.mean(0)}
        frames.append(pd.DataFrame(dict(zip(keys, names, strict=True)) | columns))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def parameter_counts(done: pd.DataFrame) -> pd.DataFrame:
    """A range, since the backbone's width decides the size of the layers around the head."""
    sizes = {
        f"{name}_{end}": (name, end)
        for name in ("head_parameters", "parameters")
        for end in ("min", "max")
    }
    return done.groupby(["kind", "head"], sort=False).agg(**sizes).reset_index()
