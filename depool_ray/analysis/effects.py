"""How each named feature goes with the target, before and after adjusting for the confounds.

This describes the corpus, and tests nothing: the intervals are 95% one by one. For labels the
effect is Cohen's d, and for scores it is Pearson's r. A speaker's visits are averaged first.
Many classes are described pair by pair.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import linalg, stats

from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.terms import plain_columns
from depool_ray.plan.named_columns import NamedColumns, read_named_columns
from depool_ray.study.covariates import SMALLEST_GROUP

EFFECT = ["effect", "effect_low", "effect_high"]
ADJUSTED = [f"adjusted_{name}" for name in EFFECT]
COLUMNS = ["corpus", "backbone", "feature", *EFFECT, *ADJUSTED, "speakers", "adjusted_for"]
FEWEST_DEGREES_OF_FREEDOM = 3
# Where the confounds leave less than this share of the target's variance, nothing can be said.
LEAST_LEFT = 0.01


def effects(results: Results, judgements: list[Judgement]) -> pd.DataFrame:
    """Return a row for each corpus, backbone and named feature, the largest effects first."""
    plan = results.stored_plan
    stored = read_named_columns(results.folder)
    judged = {(one.dataset.corpus, one.dataset.kind): one for one in judgements}
    first_keys: dict[tuple[str, str], str] = {}
    for trial in plan.trials:
        if not trial.control:
            first_keys.setdefault((trial.corpus, trial.backbone), trial.key)
    tables = []
    for (corpus, backbone), key in first_keys.items():
        judgement = judged.get((corpus, plan.backbones[backbone].kind))
        for question in judgement.questions if judgement and key in stored else []:
            table = _of_backbone(stored[key], question).assign(corpus=corpus, backbone=backbone)
            if question.dataset.pair:
                names = Gate(results, corpus).class_names
                table["first"], table["second"] = (names[one] for one in question.dataset.pair)
            tables.append(table.sort_values("effect", key=lambda one: -one.abs(), kind="stable"))
    titles = [*COLUMNS, "first", "second"] if results.task.has_many_classes else COLUMNS
    return pd.concat(tables, ignore_index=True)[titles] if tables else pd.DataFrame(columns=titles)


def _of_backbone(columns: NamedColumns, judgement: Judgement) -> pd.DataFrame:
    dataset = judgement.dataset
    rivals = [rival for rival in judgement.rivals if rival.name in judgement.confounded]
    known = [dataset.targets[:, None], *(plain_columns(one, dataset.people) for one in rivals)]

    rows = dataset.examples.index.get_indexer(columns.examples)
    values, rows = columns.array()[rows >= 0], rows[rows >= 0]
    speakers = dataset.people[rows]
    features = pd.DataFrame(values).groupby(speakers).mean().to_numpy()
    beside = pd.DataFrame(np.hstack(known)[rows]).groupby(speakers).mean().to_numpy()
    table = feature_effects(features, beside[:, 0], beside[:, 1:], bool(dataset.task.classes))
    return table.assign(feature=columns.names, adjusted_for=", ".join(one.name for one in rivals))


def feature_effects(
    features: np.ndarray, targets: np.ndarray, confounds: np.ndarray, are_labels: bool
) -> pd.DataFrame:
    """Return the effects of `features[speakers, columns]`, each among the speakers who have it.

    They are NaN for a feature that never varies, or that a group of under five stands behind.
    """
    is_known = np.isfinite(features)
    with_same_speakers = defaultdict(list)
    for column, has_it in enumerate(is_known.T):
        if has_it.any() and np.ptp(features[has_it, column]) > 0:
            with_same_speakers[has_it.tobytes()].append(column)

    estimate = _differences if are_labels else _correlations
    found = np.full((features.shape[1], len(EFFECT + ADJUSTED)), np.nan)
    for columns in with_same_speakers.values():
        rows = is_known[:, columns[0]]
        own, values = targets[rows], features[np.ix_(rows, columns)]
        sizes = [np.sum(own > 0), np.sum(own < 1)] if are_labels else [len(own)]
        if min(sizes) >= SMALLEST_GROUP:
            plain = estimate(values, own, confounds[rows, :0])
            found[columns] = np.hstack([plain, estimate(values, own, confounds[rows])])
    found[~np.isfinite(found)] = np.nan
    return pd.DataFrame(found, columns=EFFECT + ADJUSTED).assign(speakers=is_known.sum(axis=0))


class _Adjusted:
    """The features and the target, without what a linear fit to the confounds explains."""

    def __init__(self, features: np.ndarray, targets: np.ndarray, confounds: np.ndarray) -> None:
        basis = linalg.orth(np.column_stack([np.ones(len(targets)), confounds]))
        self.features = features - basis @ (basis.T @ features)
        self.targets = targets - basis @ (basis.T @ targets)
        self.freedom = len(targets) - basis.shape[1] - 1
        self.squares = self.targets @ self.targets
        is_left = self.squares > LEAST_LEFT * len(targets) * targets.var() > 0
        self.says_anything = is_left and self.freedom >= FEWEST_DEGREES_OF_FREEDOM
        self.leverage = (basis**2).sum(axis=1) + self.targets**2 / (self.squares or 1)

    def fit(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's slope on the target, and the residuals."""
        slopes = self.targets @ self.features / self.squares
        return slopes, self.features - np.outer(self.targets, slopes)


@np.errstate(divide="ignore", invalid="ignore")
def _differences(features: np.ndarray, labels: np.ndarray, confounds: np.ndarray) -> np.ndarray:
    """Return `[columns, 3]`: the groups' difference over their pooled deviation, and its interval.

    The deviation is the unadjusted one, so that both effects are on one scale.
    """
    adjusted = _Adjusted(features, labels, confounds)
    if not adjusted.says_anything:
        return np.full((features.shape[1], 3), np.nan)
    plain = _Adjusted(features, labels, confounds[:, :0])
    deviation = np.sqrt((plain.fit()[1] ** 2).sum(axis=0) / plain.freedom)
    slopes, residuals = adjusted.fit()
    effect = slopes / deviation
    # The groups may differ in spread and in size, so the error is MacKinnon and White's HC3.
    influence = adjusted.targets / adjusted.squares / np.maximum(1 - adjusted.leverage, 1e-6)
    variance = influence**2 @ residuals**2 / deviation**2
    variance += effect**2 / (2 * plain.freedom)  # the deviation is an estimate too
    reach = stats.t.ppf(0.975, adjusted.freedom) * np.sqrt(variance)
    return np.column_stack([effect, effect - reach, effect + reach])


@np.errstate(divide="ignore", invalid="ignore")
def _correlations(features: np.ndarray, scores: np.ndarray, confounds: np.ndarray) -> np.ndarray:
    """Return `[columns, 3]`: the partial correlation, and its interval by Fisher's z."""
    adjusted = _Adjusted(features, scores, confounds)
    if not adjusted.says_anything:
        return np.full((features.shape[1], 3), np.nan)
    left = (adjusted.features**2).sum(axis=0)
    effect = (adjusted.targets @ adjusted.features / np.sqrt(adjusted.squares * left)).clip(-1, 1)
    effect[left < 1e-10 * len(scores) * features.var(axis=0)] = np.nan  # it is a confound itself
    z, reach = np.arctanh(effect), stats.norm.ppf(0.975) / np.sqrt(adjusted.freedom - 1)
    return np.column_stack([effect, np.tanh(z - reach), np.tanh(z + reach)])
