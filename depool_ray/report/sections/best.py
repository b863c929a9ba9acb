"""The best model: its scores, and plots of its answers against the truth."""

from collections.abc import Iterable

import pandas as pd

from depool_ray.analysis.scores.bootstrap import Estimate
from depool_ray.analysis.scores.operating import SPEAKERS_A_BIN
from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.analysis.scores.winner import CELL
from depool_ray.report.blocks import (
    MODEL_COLUMNS,
    Column,
    Parts,
    ResultTable,
    interval,
    number,
    whole,
    words,
)
from depool_ray.report.figures import result_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import listed, metric_name
from depool_ray.study.covariates import SMALLEST_GROUP

PICKS = "From the test answers behind the best model's corrected score."
GROUPS = (
    f"Each point is a group of at least {SPEAKERS_A_BIN} speakers, or of {SMALLEST_GROUP} in a "
    "very small test."
)
# Those that a task may name in `figures`: the title, the note, and what draws it.
FIGURES = {
    "roc": (
        "ROC curve",
        "The mean of the trials' curves. The dot is the threshold of 0.5.",
        result_figures.roc_curves,
    ),
    "calibration": (
        "Calibration",
        f"{GROUPS} Training weighs both labels equally, so probabilities do not reflect how common "
        "a label is.",
        result_figures.calibration_curves,
    ),
    "predicted-against-true": (
        "Predicted against true score",
        f"{GROUPS} Bars are one standard deviation of the group's predictions.",
        result_figures.predicted_against_true,
    ),
}


def best_model(study: RunView) -> Parts:
    """Yield the winner of each corpus, all its metrics, and its plots."""
    yield from _winner(study)
    panels = {}
    for winner in study.verdict.winners:
        where = study.where({"corpus": winner.cell.corpus, "kind": winner.cell.kind})
        panels[where] = winner.answers
    for name in study.task.figures:
        title, note, draw = FIGURES[name]
        yield from paged(name, title, f"{note} {PICKS}", draw, panels, most=12)


def _winner(study: RunView) -> Parts:
    """Each corpus's best cell with its corrected score, and its other metrics."""
    task = study.results.task
    main = task.main_metric
    rows = []
    for answer in study.verdict.answers:
        if found := answer.winner:
            row = {axis: getattr(found.cell, axis) for axis in CELL}
            row["candidates"] = found.candidates
            row |= with_ends(main, answer.score) | {f"own_{main}": found.own_score}
            if task.has_threshold:
                adjusted = answer.adjusted if isinstance(answer.adjusted, Estimate) else [None] * 3
                row |= with_ends(f"adjusted_{main}", adjusted)
                row["adjusted_for"] = ", ".join(answer.adjusted_for)
            others = [metric for metric in task.metrics if metric != main]
            rows.append(row | found.answers[others].mean().to_dict())
    if rows:
        columns: dict[str, Column] = {"Corpus": words(study.where), **MODEL_COLUMNS}
        columns |= {
            "Chosen from": whole("candidates"),
            f"Corrected {metric_name(main)}": interval(main),
        }
        columns[f"Own {metric_name(main)}"] = number(f"own_{main}", 2)
        about_covariates = ""
        if task.has_threshold:
            columns["Adjusted"] = interval(f"adjusted_{main}")
            about_covariates = (
                " Adjusted is the score among speakers who are alike in the rivals that go with "
                "it. It is withheld where too few are alike."
            )
        columns |= {metric_name(name): number(name, 2) for name in task.metrics if name != main}
        yield ResultTable(
            "winner",
            "The best model",
            "It is the cell with the best validation score, among those that did not collapse "
            "and, beside a win, that add to the baselines. "
            "Its own score is flattered by that choice. Report the corrected one, for which each "
            "fold chose afresh without its test speakers, and which is never put above its own. "
            f"Best does not mean better than the rest.{about_covariates}",
            pd.DataFrame(rows),
            columns,
        )
    yield from _why_no_winner(study)


def with_ends(name: str, estimate: Iterable[float | None]) -> TableRow:
    """Return an estimate as the columns NAME, NAME_low and NAME_high."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def _why_no_winner(study: RunView) -> Parts:
    by_reason: dict[str, list[str]] = {}
    for judgement in study.verdict.judgements:
        dataset = judgement.dataset
        if judgement.winner is not None or dataset.answers.empty:
            continue
        if dataset.fair_answers.empty:
            reason = "its scores were picked on the test speakers"
        elif dataset.fair_answers[f"validation_{dataset.task.main_metric}"].isna().all():
            reason = "it has no validation speakers to choose on"
        else:
            reason = "every candidate collapsed in half its trials or more"
        name = study.where({"corpus": dataset.corpus, "kind": dataset.kind})
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        yield f"No best model is named for {listed(names)}: {reason}."
