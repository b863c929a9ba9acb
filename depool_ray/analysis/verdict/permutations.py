"""The real scores beside those that the same procedure gives on shuffled labels."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.scores.summaries import SETTING, finished

# With fewer, the shuffles' spread is too uncertain to reach beyond them.
FEWEST_FOR_TAIL = 19
COLUMNS = [
    *SETTING,
    *["metric", "real", "shuffled", "shuffled_low", "shuffled_high", "permutations", "p", "p_tail"],
]


def permutation_tests(results: Results) -> pd.DataFrame:
    """Return a row per setting and metric, for the mean of all models.

    A permutation counts once it has rerun every trial that is finished on the real labels.
    """
    task = results.task
    metrics = reversed(task.lead_metrics)
    # Real labels should score better, and collapse less.
    directions = {metric: task.merit(metric, 1.0) for metric in metrics} | {"collapsed": -1.0}
    rows = []
    shuffled = finished(results.permutations)
    if shuffled.empty:
        return pd.DataFrame(columns=COLUMNS)
    for setting, real in finished(results.trials).groupby(SETTING, sort=False):
        reruns = shuffled.merge(real[AXES]).groupby("permutation")
        complete = reruns[list(directions)].mean()[reruns.size() == len(real)]
        if complete.empty:
            continue
        for metric, direction in directions.items():
            value, null = real[metric].mean(), complete[metric].to_numpy(float)
            p_values = shuffle_p_values(direction * value, direction * null)
            spread = null.mean(), null.min(), null.max()
            rows.append((*setting, metric, value, *spread, len(null), *p_values))
    return pd.DataFrame(rows, columns=COLUMNS)


def shuffle_p_values(real: float, shuffled: np.ndarray) -> tuple[float, float]:
    """Return the exact p-value of a score for which higher is better, and its `p_tail`.

    The exact one cannot fall below 1 / (shuffles + 1). Where the real score beats all of enough
    shuffles, `p_tail` reads further out from their mean and spread. Otherwise the two are equal.
    """
    count = len(shuffled)
    as_good = count - int((shuffled < real - 1e-12).sum())
    exact = (as_good + 1) / (count + 1)
    if as_good or count < FEWEST_FOR_TAIL or not np.ptp(shuffled):
        return exact, exact
    t = (real - shuffled.mean()) / (shuffled.std(ddof=1) * np.sqrt(1 + 1 / count))
    return exact, min(exact, float(stdtr(count - 1, -t)))
