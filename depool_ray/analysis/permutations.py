"""The real scores beside those that the same procedure gives on shuffled labels."""

import pandas as pd

from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.summaries import SETTING, finished

# Which way is better: real labels should score higher, and collapse less.
DIRECTIONS = {"f1": 1, "auc": 1, "collapsed": -1}


def permutation_tests(results: Results) -> pd.DataFrame:
    """A permutation counts once it has rerun every trial that is finished on the real labels."""
    rows = []
    shuffled = finished(results.permutations)
    for setting, real in finished(results.trials).groupby(SETTING, sort=False):
        if shuffled.empty:
            break
        reruns = shuffled.merge(real[AXES]).groupby("permutation")
        null = reruns[list(DIRECTIONS)].mean()[reruns.size() == len(real)]
        for metric, direction in DIRECTIONS.items() if len(null) else ():
            value = real[metric].mean()
            as_good = int((direction * (null[metric] - value) >= -1e-12).sum())
            rows.append(
                dict(zip(SETTING, setting, strict=True))
                | {"metric": metric, "real": value, "shuffled": null[metric].mean()}
                | {"shuffled_low": null[metric].min(), "shuffled_high": null[metric].max()}
                | {"permutations": len(null), "p": (as_good + 1) / (len(null) + 1)}
            )
    return pd.DataFrame(rows)
