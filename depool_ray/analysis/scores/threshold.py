"""What a model does at a threshold: whom it misses, and what its answers and probabilities mean.

Each figure is a mean over examples, with a 95% interval that allows for the overlap of folds.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from depool_ray.analysis.privacy import Gate, withheld
from depool_ray.analysis.results import Results
from depool_ray.analysis.scores.bootstrap import Bootstrap, Estimate
from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.analysis.scores.winner import Winner
from depool_ray.grid.schema import OperatingPoint
from depool_ray.heads.linear import Logistic, fit_penalties
from depool_ray.store.records import Predictions
from depool_ray.study.covariates import SMALLEST_GROUP
from depool_ray.tasks.binary import THRESHOLD

MEASURES = ("sensitivity", "specificity", "ppv", "npv", "brier", "calibration_slope")
REACH = float(ndtri(0.975))
# Probabilities are kept this far from 0 and 1, so that their logits are finite.
SUREST = 1e-6


def at_threshold(results: Results, winner: Winner, size: int) -> pd.DataFrame:
    """Return a row of MEASURES for everyone, with no `attribute`, and one for each subgroup.

    A subgroup's figure is missing where it, or what is left once it is subtracted, would rest on
    fewer than five speakers of a label. `size` counts the speakers of every role.
    """
    point, corpus = results.stored_plan.operating_point, winner.cell.corpus
    examples = _by_example(results, winner.answers, point)
    inflation = Bootstrap(winner.answers, size, resamples=2).inflation
    rows = [{"attribute": None, "group": None} | _measures(examples, point, inflation)]
    for attribute, group, members, shown in _subgroups(results, corpus, examples):
        measures = _measures(members, point, inflation)
        kept = {name: value for name, value in measures.items() if name.startswith(shown)}
        rows.append({"attribute": attribute, "group": group} | kept)
    return pd.DataFrame(rows).assign(corpus=corpus, kind=winner.cell.kind)


def threshold_for(validation: Predictions | None, point: OperatingPoint) -> float:
    """Return the threshold at which the validation speakers just reach the operating point."""
    aim = point.sensitivity or point.specificity
    if aim is None or validation is None:
        return THRESHOLD
    # For specificity the scale is turned round, so that the negative examples are to be called.
    sign, label = (1, 1) if point.sensitivity else (-1, 0)
    values = sign * np.array(validation.values)
    own = np.sort(values[np.array(validation.targets) == label])[::-1]
    last_called = own[int(np.ceil(aim * len(own) - 1e-9)) - 1]
    below = values[values < last_called].max(initial=min(last_called, sign * 0.5 - 0.5) - 1e-9)
    return float(sign * (last_called + below) / 2)


def _by_example(results: Results, answers: pd.DataFrame, point: OperatingPoint) -> pd.DataFrame:
    """Each example's share of positive calls, squared error and logit, over its trials."""
    parts = []
    for trial in answers.itertuples():
        threshold = threshold_for(results.trial_results[trial.key].validation, point)
        columns = {"example": trial.examples, "speaker": trial.speakers, "label": trial.targets}
        columns["called"] = trial.predictions > threshold
        columns["error"] = (trial.predictions - trial.targets) ** 2
        columns["logit"] = logit(trial.predictions.clip(SUREST, 1 - SUREST))
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts).groupby(["example", "speaker"]).mean().reset_index()


def _subgroups(
    results: Results, corpus: str, examples: pd.DataFrame
) -> Iterator[tuple[str, str, pd.DataFrame, tuple[str, ...]]]:
    """Each attribute's groups, their examples, and the measures that may be published of them."""
    gate = Gate(results, corpus)
    for attribute in gate.columns:
        groups = {}
        for name, speakers in gate.groups(attribute).items():
            groups[name] = examples[examples["speaker"].isin(speakers)]
        shown: dict[str, tuple[str, ...]] = dict.fromkeys(groups, ())
        for label, measure in ((1, "sensitivity"), (0, "specificity")):
            sizes = {name: _speakers(part[part["label"] == label]) for name, part in groups.items()}
            for name in groups.keys() - withheld(sizes):
                if sizes[name] >= SMALLEST_GROUP:
                    shown[name] += (measure,)
        for name, measures in shown.items():
            if measures:
                yield attribute, name, groups[name], MEASURES if len(measures) == 2 else measures


def _measures(examples: pd.DataFrame, point: OperatingPoint, inflation: float) -> TableRow:
    ill, well = examples[examples["label"] == 1], examples[examples["label"] == 0]
    sensitivity = _share(ill["called"].mean(), _speakers(ill) / inflation)
    specificity = _share(1 - well["called"].mean(), _speakers(well) / inflation)
    odds = logit(point.prevalence or len(ill) / len(examples))
    size = _speakers(examples) / inflation
    brier, half = examples["error"].mean(), REACH * examples["error"].std() / np.sqrt(size)
    estimates = [
        sensitivity,
        specificity,
        _predictive_value(odds, sensitivity, specificity),
        _predictive_value(-odds, specificity, sensitivity),
        Estimate(brier, max(brier - half, 0), min(brier + half, 1)),
        _calibration_slope(examples, len(examples) / size),
    ]
    row: TableRow = {}
    for name, (value, low, high) in zip(MEASURES, estimates, strict=True):
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row


def _speakers(examples: pd.DataFrame) -> int:
    return examples["speaker"].nunique()


def _share(share: float, size: float) -> Estimate:
    """Wilson's interval."""
    pull = REACH**2 / max(size, 1e-9)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(share, *[(share + pull / 2 + end) / (1 + pull) for end in (-half, half)])


def _predictive_value(log_odds: float, found: Estimate, spared: Estimate) -> Estimate:
    """Bayes' rule, from the share of one class that is `found` and of the other that is `spared`.

    The interval joins those of the two shares on the scale of log odds.
    """
    hits = np.log(np.clip(found, SUREST, 1))
    alarms = np.log(np.clip(1 - np.array(spared), SUREST, 1))
    middle = log_odds + hits[0] - alarms[0]
    low, high = np.hypot(hits[1:] - hits[0], alarms[1:] - alarms[0])
    return Estimate(*expit([middle, middle - low, middle + high]))


def _calibration_slope(examples: pd.DataFrame, design_effect: float) -> Estimate:
    """The slope of the label on the logit: 1 is right, and less is overconfident."""
    logits, labels = examples["logit"].to_numpy(), examples["label"].to_numpy()
    ill, well = logits[labels == 1], logits[labels == 0]
    # Where the classes do not overlap, the slope is infinite.
    if not len(ill) or not len(well) or ill.min() >= well.max() or ill.max() <= well.min():
        return Estimate(np.nan, np.nan, np.nan)
    standardized = (logits - logits.mean()) / logits.std()
    regression = Logistic(labels, balanced=False)
    fitted, intercept = fit_penalties(regression, standardized[:, None], [1e-6])
    chance = expit(intercept[0] + fitted[0, 0] * standardized)
    weights = chance * (1 - chance)
    information = weights @ (logits - np.average(logits, weights=weights)) ** 2
    slope, half = fitted[0, 0] / logits.std(), REACH * np.sqrt(design_effect / information)
    return Estimate(slope, slope - half, slope + half)
