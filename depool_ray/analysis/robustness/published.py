"""The two papers' own figures, to stand beside ours. None of them was measured by this project."""

import numpy as np
import pandas as pd

PAPER_METRICS = ["accuracy", "f1", "auc", "sensitivity", "specificity", "utility"]

# DEPOOL, section III-A: speakers in all, and in its one test set.
DEPOOL_SPEAKERS = {"e-daic": (122, 23), "modma": (52, 10)}

# DEPOOL, Table I.
DEPOOL_HEADS = pd.DataFrame(
    [
        ("e-daic", "mean", 0.630, 0.534, 0.613, 0.750, 0.588, 0.696),
        ("e-daic", "statistical", 0.572, 0.511, 0.655, 0.806, 0.490, 0.700),
        ("e-daic", "self-attention", 0.551, 0.507, 0.598, 0.778, 0.471, 0.675),
        ("e-daic", "bigru-attention", 0.601, 0.508, 0.662, 0.722, 0.559, 0.668),
        ("e-daic", "netvlad", 0.413, 0.470, 0.607, 0.889, 0.245, 0.674),
        ("e-daic", "transformer", 0.529, 0.290, 0.577, 0.556, 0.520, 0.544),
        ("modma", "mean", 0.717, 0.745, 0.647, 0.767, 0.667, 0.733),
        ("modma", "statistical", 0.650, 0.708, 0.537, 0.800, 0.500, 0.700),
        ("modma", "self-attention", 0.717, 0.731, 0.680, 0.733, 0.700, 0.722),
        ("modma", "bigru-attention", 0.800, 0.811, 0.713, 0.833, 0.767, 0.811),
        ("modma", "netvlad", 0.733, 0.632, 0.677, 0.567, 0.900, 0.678),
        ("modma", "transformer", 0.517, 0.667, 0.433, 0.967, 0.067, 0.667),
    ],
    columns=["format", "head", *PAPER_METRICS],
)

# DEPOOL, Table II. `collapsed` is out of six runs.
DEPOOL_BACKBONES = pd.DataFrame(
    [
        ("e-daic", "wavlm-base-plus", 0.775, 0.601, 0.676, 0.611, 0.833, 0.685, 0),
        ("e-daic", "wavlm-large", 0.710, 0.465, 0.673, 0.583, 0.755, 0.641, 1),
        ("e-daic", "hubert-large", 0.522, 0.403, 0.582, 0.722, 0.451, 0.632, 2),
        ("e-daic", "wav2vec2-robust", 0.268, 0.416, 0.543, 1.000, 0.010, 0.670, 5),
        ("e-daic", "data2vec-audio-large", 0.522, 0.451, 0.611, 0.722, 0.451, 0.632, 2),
        ("e-daic", "xls-r-1b", 0.500, 0.484, 0.626, 0.861, 0.373, 0.698, 2),
        ("modma", "wavlm-base-plus", 0.767, 0.759, 0.687, 0.700, 0.833, 0.744, 1),
        ("modma", "wavlm-large", 0.717, 0.740, 0.640, 0.767, 0.667, 0.733, 1),
        ("modma", "hubert-large", 0.800, 0.806, 0.700, 0.767, 0.833, 0.789, 1),
        ("modma", "wav2vec2-robust", 0.517, 0.564, 0.553, 0.833, 0.200, 0.622, 5),
        ("modma", "data2vec-audio-large", 0.600, 0.696, 0.507, 0.900, 0.300, 0.700, 3),
        ("modma", "xls-r-1b", 0.733, 0.731, 0.600, 0.700, 0.767, 0.722, 1),
    ],
    columns=["format", "backbone", *PAPER_METRICS, "collapsed"],
).assign(trials=6)

# DEPOOL, Table III.
DEPOOL_SEEDS = pd.DataFrame(
    [
        ("e-daic", "wavlm-base-plus", "bigru-attention", 0.458, 0.115, 0.667, 0.515),
        ("e-daic", "wavlm-base-plus", "transformer", 0.432, 0.027, 0.792, 0.324),
        ("e-daic", "wav2vec2-robust", "bigru-attention", 0.388, 0.027, 0.625, 0.456),
        ("e-daic", "wav2vec2-robust", "transformer", 0.406, 0.016, 0.917, 0.088),
        ("modma", "wavlm-base-plus", "bigru-attention", 0.306, 0.419, 0.250, 1.000),
        ("modma", "wavlm-base-plus", "transformer", 0.250, 0.319, 0.300, 0.750),
        ("modma", "wav2vec2-robust", "bigru-attention", 0.679, 0.024, 1.000, 0.050),
        ("modma", "wav2vec2-robust", "transformer", 0.667, np.nan, 1.000, 0.000),
    ],
    columns=["format", "backbone", "head", "f1", "f1_seed_sd", "sensitivity", "specificity"],
)

# DEPOOL, Figure 2: collapsed runs of each head, over both corpora.
DEPOOL_COLLAPSE = pd.DataFrame(
    [
        ("mean", 3),
        ("statistical", 4),
        ("self-attention", 3),
        ("transformer", 9),
        ("bigru-attention", 0),
        ("netvlad", 5),
    ],
    columns=["head", "collapsed"],
).assign(trials=12)

# Senn et al., Table 3: the mean and standard deviation of F1, sensitivity and specificity.
SENN = pd.DataFrame(
    [
        ("bert", "b", 0.35, 0.29, 0.31, 0.27, 0.52, 0.39),
        ("bert", "ba", 0.47, 0.24, 0.45, 0.25, 0.62, 0.30),
        ("bert", "bla", 0.60, 0.18, 0.61, 0.19, 0.60, 0.25),
        ("roberta", "b", 0.58, 0.22, 0.73, 0.29, 0.30, 0.32),
        ("roberta", "ba", 0.43, 0.33, 0.56, 0.44, 0.17, 0.29),
        ("roberta", "bla", 0.47, 0.31, 0.54, 0.36, 0.34, 0.32),
        ("distilbert", "b", 0.54, 0.21, 0.49, 0.22, 0.73, 0.22),
        ("distilbert", "ba", 0.50, 0.18, 0.44, 0.20, 0.74, 0.19),
        ("distilbert", "bla", 0.59, 0.16, 0.59, 0.18, 0.62, 0.23),
        ("ens1", "b", 0.52, 0.18, 0.47, 0.19, 0.75, 0.18),
        ("ens1", "ba", 0.49, 0.20, 0.43, 0.22, 0.76, 0.16),
        ("ens1", "bla", 0.60, 0.13, 0.62, 0.15, 0.61, 0.21),
        ("ens2", "b", 0.53, 0.17, 0.49, 0.17, 0.74, 0.18),
        ("ens2", "ba", 0.49, 0.20, 0.44, 0.21, 0.76, 0.18),
        ("ens2", "bla", 0.62, 0.12, 0.64, 0.14, 0.61, 0.20),
        ("ens3", "b", 0.51, 0.18, 0.47, 0.19, 0.73, 0.19),
        ("ens3", "ba", 0.51, 0.18, 0.48, 0.19, 0.72, 0.18),
        ("ens3", "bla", 0.62, 0.13, 0.64, 0.14, 0.61, 0.26),
        ("ens4", "b", 0.49, 0.21, 0.46, 0.21, 0.75, 0.19),
        ("ens4", "ba", 0.48, 0.20, 0.44, 0.22, 0.75, 0.18),
        ("ens4", "bla", 0.60, 0.14, 0.63, 0.15, 0.57, 0.20),
    ],
    columns=[
        *["backbone", "head", "f1", "f1_sd"],
        *["sensitivity", "sensitivity_sd", "specificity", "specificity_sd"],
    ],
).assign(format="daic-woz")


def beside(ours: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `ours` that the paper has too, with its figures as `published_...`."""
    keys = [key for key in ("format", "backbone", "head") if key in published]
    return ours.join(published.set_index(keys).add_prefix("published_"), on=keys, how="inner")
