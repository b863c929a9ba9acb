"""What is left of a model's AUC among speakers with like covariates (Janes and Pepe 2009).

Each positive example is placed among the negative ones that are like it, and the adjusted AUC is
the mean of those placements. With one site as the covariate, it is the AUC within sites.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate
from depool_ray.analysis.scores.winner import Winner
from depool_ray.analysis.verdict.association import ENTRY_LEVEL, example_scores
from depool_ray.analysis.verdict.baselines import Baselines
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.term_search import Held, TermSearch, indicators, orthonormal
from depool_ray.analysis.verdict.terms import MOST_NAMED

# A rival that is no confound is adjusted for when luck would move the scores so less often.
HEARD_LEVEL = 0.1
MOST_COVARIATES = 4
# Examples are alike if the covariates put them in the same of at most this many strata.
MOST_STRATA = 4
# Smaller strata would leave most positive examples of a trial with nobody to compare with.
EXAMPLES_A_STRATUM = 8


@dataclass(frozen=True)
class Adjusted:
    """The named model beside the covariates."""

    estimate: Estimate
    covariates: tuple[str, ...]
    """The confounds, and any other rival that moves its scores. Without any, the AUC is its own."""
    covariates_alone: float
    """The AUC of all rivals together."""
    covariates_with_model: float


def adjusted_auc(baselines: Baselines, confounded: set[str], winner: Winner) -> Adjusted:
    """Return the covariate-adjusted AUC of the answers behind the winner's corrected score."""
    dataset = baselines.dataset
    scores = example_scores(dataset, winner.answers, np.zeros(len(winner.answers), int))[:, 0]
    alone, with_model = baselines.joint_score_without_and_with(scores)
    tested = ~np.isnan(scores)
    scores = _normal_scores(scores[tested])
    held = _covariates(baselines, confounded, scores, tested)
    if not held:
        return Adjusted(winner.estimate, (), alone, with_model)

    # The labels are in the regression, so that what the illness does is not put down to a site.
    columns = np.hstack([one.columns[tested] for one in held])
    design = np.column_stack([np.ones(len(scores)), dataset.targets[tested], columns])
    expected = (columns @ np.linalg.lstsq(design, scores)[0][2:]).round(9)
    expected_of = pd.Series(expected, dataset.examples.index[tested])
    estimate = _placements(dataset, winner.answers, expected_of)
    names = dict.fromkeys(name for one in held for name in one.rivals)
    return Adjusted(estimate, tuple(names), alone, with_model)


def _covariates(
    baselines: Baselines, confounded: set[str], scores: np.ndarray, tested: np.ndarray
) -> list[Held]:
    """The held-out sites, the confounds' terms, and the terms that move the scores."""
    dataset = baselines.dataset
    labels = dataset.targets[tested]
    held = [control for control in baselines.held_controls if confounded & set(control.rivals)]
    if dataset.held_out and dataset.has_sites:
        held.append(Held((dataset.held_out,), indicators(dataset.sites)))

    def basis(*more: np.ndarray) -> np.ndarray:
        columns = [one.columns[tested] for one in held]
        return orthonormal(np.column_stack([np.ones(len(labels)), *columns, *more]))

    search = TermSearch(baselines.terms, tested, dataset.units)
    of_confounds = np.array([confounded >= set(term.rivals) for term in baselines.terms], bool)
    both = np.column_stack([scores, labels])
    held += search.select(both, basis(), ENTRY_LEVEL, MOST_COVARIATES, among=of_confounds)
    of_few = np.array([len(term.rivals) <= MOST_NAMED for term in baselines.terms], bool)
    held += search.select(scores[:, None], basis(labels), HEARD_LEVEL, MOST_COVARIATES, of_few)
    # In a small study, a strong covariate may show only while the label is not allowed for.
    held += search.select(scores[:, None], basis(), HEARD_LEVEL, MOST_COVARIATES, of_few)
    return held


def _placements(dataset: Dataset, answers: pd.DataFrame, expected: pd.Series) -> Estimate:
    """The mean placement, with its interval. Only examples of one trial are compared."""
    task = dataset.task
    bootstrap = Bootstrap(answers, dataset.size, task=task)
    stratum_of = _strata(expected, answers["examples"].map(len).mean())
    in_order = pairs = np.zeros(bootstrap.resamples + 1)
    weights: dict[str, float] = {}
    for trial in answers.itertuples():
        left = _normal_scores(trial.predictions) - expected[trial.examples].to_numpy()
        strata, counts = stratum_of[trial.examples].to_numpy(), bootstrap.counts(trial)
        for stratum in np.unique(strata):
            alike = strata == stratum
            ill, well = alike & (trial.targets == 1), alike & (trial.targets == 0)
            if not ill.any() or not well.any():
                continue
            with np.errstate(invalid="ignore"):
                [auc] = task.weighted_scores(
                    task.main_metric, trial.targets[alike], left[None, alike], counts[alike]
                )
            # Each positive example counts once, however many negative ones are like it.
            weight = counts[ill].sum(axis=0) * counts[well].sum(axis=0) / well.sum()
            in_order, pairs = in_order + weight * np.nan_to_num(auc), pairs + weight
            for speaker in trial.speakers[well]:
                weights[speaker] = weights.get(speaker, 0) + ill.sum() / well.sum()
    if len(weights) < 2:  # hardly any positive example has a negative one like it
        return Estimate(np.nan, np.nan, np.nan)

    # Where a few negative speakers stand in for many, the estimate rests on those few.
    shares = np.array(list(weights.values()))
    witnesses = shares.sum() ** 2 / (shares @ shares)
    with np.errstate(invalid="ignore"):
        return bootstrap.estimate_from(task.main_metric, in_order / pairs, witnesses)


def _strata(expected: pd.Series, test_size: float) -> pd.Series:
    """A stratum for each value if they are few, and otherwise for each part of their range."""
    if expected.nunique() <= MOST_STRATA:
        return expected
    parts = np.clip(test_size // EXAMPLES_A_STRATUM, 1, MOST_STRATA)
    return (expected.rank(pct=True) * parts - 1e-9).astype(int)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(values) - 0.5) / len(values))
