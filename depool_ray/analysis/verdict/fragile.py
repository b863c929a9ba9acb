"""Would it survive a phone line? The best model's own test speakers, scored again when degraded."""

import numpy as np
import pandas as pd

from depool_ray.analysis.budget import ALPHA
from depool_ray.analysis.results import AXES, Results
from depool_ray.analysis.scores.bootstrap import Bootstrap
from depool_ray.analysis.scores.threshold import threshold_for
from depool_ray.analysis.scores.winner import Winner, choose_winner
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.findings import FragileFinding, Loss
from depool_ray.tasks import Task

# With many speakers, a loss can be sure and yet too small to matter. For an error it is a share.
LEAST_LOSS = 0.05


def degraded_scores(
    results: Results, dataset: Dataset, winner: Winner | None, again: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each finished degradation and metric, with the paired `change`.

    `again` holds the answers of the run's degraded trials.
    """
    task = results.task
    clean = _best_that_hears(dataset, winner, again)
    rows = []
    for degradation, trials in again.groupby("degrade", sort=False):
        paired = clean[AXES].merge(trials)
        if clean.empty or len(paired) < len(clean):
            continue
        both = pd.concat([clean, paired], ignore_index=True)
        before, after = np.split(np.arange(len(both)), 2)
        for metric in _metrics(task):
            answers = _called(results, both) if metric in task.class_metrics else both
            bootstrap = Bootstrap(answers, dataset.size, task=task)
            change = bootstrap.matched_difference(metric, after, before)
            score = bootstrap.draws(metric, bootstrap.rows.iloc[before])[0]
            rows.append(
                {"corpus": dataset.corpus, "degrade": degradation, "metric": metric}
                | {"clean": score, "degraded": score + change.difference}
                | {"change": change.difference, "change_low": change.low}
                | {"change_high": change.high, "p": change.p, "kind": dataset.kind}
            )
    return pd.DataFrame(rows)


def fragile_findings(scores: pd.DataFrame, task: Task) -> list[FragileFinding]:
    """Return a finding for each degradation under which one corpus's model loses beyond luck."""
    losses: dict[tuple[str, str], list[Loss]] = {}
    for row in scores.itertuples():
        loss = -task.merit(row.metric, row.change)
        least = LEAST_LOSS * (1 if row.metric in task.lowest else row.clean)
        # Only a loss counts, so the test is one-sided. Bonferroni's rule covers the whole table.
        if loss >= least and row.p / 2 <= ALPHA / len(scores):
            lost = Loss(row.metric, row.clean, row.degraded)
            losses.setdefault((row.corpus, row.degrade), []).append(lost)
    return [FragileFinding(*where, tuple(lost)) for where, lost in losses.items()]


def _metrics(task: Task) -> tuple[str, ...]:
    """The main metric, and those that show a shift of all predictions."""
    if task.has_threshold:
        return (task.main_metric, *reversed(task.class_metrics))
    return task.interval_metrics


def _best_that_hears(dataset: Dataset, winner: Winner | None, again: pd.DataFrame) -> pd.DataFrame:
    """The winner's answers or, where it reads a table, those of the best model that hears audio."""
    if winner and winner.answers["backbone"].isin(again["backbone"]).all():
        return winner.answers
    hearing = dataset.answers[dataset.answers["backbone"].isin(again["backbone"])]
    best = choose_winner(hearing, dataset.task, dataset.size)
    return best.answers if best else hearing


def _called(results: Results, answers: pd.DataFrame) -> pd.DataFrame:
    """The answers with 1 for each example that is called positive, and otherwise 0.

    A degraded trial has the validation answers of its clean one, and so its threshold.
    """
    if not results.task.has_threshold:
        return answers
    calls = []
    for trial in answers.itertuples():
        validation = results.trial_results[trial.key].validation
        threshold = threshold_for(validation, results.stored_plan.operating_point)
        calls.append((trial.predictions > threshold).astype(float))
    return answers.assign(predictions=pd.Series(calls, answers.index, dtype=object))
