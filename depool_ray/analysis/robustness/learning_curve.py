"""Would more speakers help? The best model, trained on shares of its training speakers."""

from typing import NamedTuple

import pandas as pd

from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.scores.answers import trial_answers
from depool_ray.analysis.scores.bootstrap import Bootstrap, Difference
from depool_ray.analysis.verdict.judgement import Judgement


class Curve(NamedTuple):
    """One corpus's learning curve, for speech or for text."""

    points: pd.DataFrame
    """A row for each share, 1 included: its training `speakers`, and the main metric."""
    last_step: Difference
    """What the last share adds to the one before, on the same test speakers."""


def learning_curve(results: Results, judgement: Judgement) -> Curve | None:
    """Return the curve of the winner, or of all models where none is named. None without one."""
    dataset, metric = judgement.dataset, results.task.main_metric
    whole = judgement.winner.answers if judgement.winner else dataset.answers
    smaller = whole[AXES].merge(trial_answers(results, results.learning_curve))
    # A share counts once all its trials have finished, so that every point has the same test sets.
    smaller = smaller.groupby("share").filter(lambda trials: len(trials) == len(whole))
    if smaller.empty:
        return None
    speakers = [len(set(dataset.people[dataset.roles[fold] == "train"])) for fold in whole["fold"]]
    whole = whole.assign(share=1.0, training_speakers=speakers)
    bootstrap = Bootstrap(pd.concat([smaller, whole]), dataset.size, task=results.task)
    by_share = dict(iter(bootstrap.rows.groupby("share")))
    points = []
    for share, trials in by_share.items():
        value, low, high = bootstrap.estimate(metric, trials)
        if share == 1 and judgement.winner:
            value, low, high = judgement.winner.estimate  # as the report opens with
        points.append(
            {"corpus": dataset.corpus, "share": share}
            | {"speakers": round(trials["training_speakers"].mean())}
            | {metric: value, f"{metric}_low": low, f"{metric}_high": high, "kind": dataset.kind}
        )
    *_, before, last = by_share.values()
    return Curve(pd.DataFrame(points), bootstrap.difference(metric, last, before, on=AXES))
