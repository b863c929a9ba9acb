"""What stands under the opening findings: the run in one figure, and the list of all findings."""

from functools import partial

import pandas as pd

from depool_ray.analysis.attributes import first_visits
from depool_ray.analysis.cohort import labels_may_be_counted
from depool_ray.analysis.robustness.training import layer_curve
from depool_ray.report.blocks import (
    COLLAPSED,
    MODEL_COLUMNS,
    Figure,
    Parts,
    ResultTable,
    number,
    prose,
    whole,
    words,
)
from depool_ray.report.figures import result_figures, score_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import listed, metric_name
from depool_ray.screen import count


def overview(study: RunView) -> Parts:
    """Yield the blocks that the page shows before its folded sections."""
    yield ResultTable(
        "findings",
        "All findings",
        "Worst news first. A finding without a condition covers them all.",
        study.findings,
        {"Corpus": words("corpus"), "Condition": words("condition")}
        | {"Finding": words("finding"), "Text": prose("text")},
        folded=True,
    )
    if study.done.empty:
        yield "No trial has finished, so there are no results yet."
        return
    curves = list(_layer_curves(study))
    yield from curves
    yield _models_beside_baselines(study, folded=bool(curves))


def about(study: RunView) -> str:
    """Say who was analysed and how many models were tried, in words that need no glossary."""
    sizes = []
    for source in dict.fromkeys(corpus.source for corpus in study.results.own_corpora.values()):
        targets = first_visits(study.results, source)["target"]
        size = f"{source}: {count(len(targets), 'speaker')}"
        if study.task.classes and labels_may_be_counted(targets):
            classes = enumerate(study.task.classes)
            groups = [f"{(targets == label).sum():,} {name}" for label, name in classes]
            size += f" ({listed(reversed(groups))})"
        sizes.append(size)
    trials = study.results.trials
    models = count(len(trials.drop_duplicates(["condition", "backbone", "head"])), "model")
    splits = count(trials["fold"].nunique(), "split")
    return f"{'; '.join(sizes)}. {models}, each tested on {splits} of the speakers."


def machine_text(study: RunView) -> str:
    """Say which corpora's text a machine wrote. Empty if none did."""
    written = []
    for name, corpus in study.results.own_corpora.items():
        if corpus.transcribed:
            examples = f"{corpus.transcribed:,} of {count(len(corpus.examples), 'example')}"
            written.append(f"{examples} in {name} by {corpus.transcribed_by}")
    if not written:
        return ""
    return f"The text is a machine's transcript, which may hold errors, for {listed(written)}."


def intervals_note(study: RunView) -> str:
    """Return the caption of a figure of scores with their intervals."""
    return (
        "Means with 95% intervals, each for itself alone, beside the leading baselines. The dotted "
        f'line is the baseline "{study.task.trivial_baseline}".'
    )


def _models_beside_baselines(study: RunView, folded: bool) -> Figure:
    panels = study.panels(study.drawn(study.evidence.scores))
    if len(panels) == 1:
        panels = {title: _under_winner(study, scores) for title, scores in panels.items()}
        draw, note = score_figures.intervals, intervals_note(study)
    else:
        draw, note = score_figures.overview, "The mean of all models, with its 95% interval."
    title = "Models beside the baselines"
    return Figure(
        "overview", title, study.figure_note(note), partial(draw, study.task, panels), folded
    )


def _under_winner(study: RunView, scores: pd.DataFrame) -> pd.DataFrame:
    """Put a row above `scores` for the best of several cells, corrected for its being chosen."""
    metric = study.task.main_metric
    rows = []
    for winner in study.verdict.winners:
        if winner.candidates > 1:
            value, low, high = winner.estimate
            row = {"by": "winner", "name": "best, corrected for choice"}
            rows.append(row | {metric: value, f"{metric}_low": low, f"{metric}_high": high})
    return pd.DataFrame([*rows, *scores.to_dict("records")])


def _layer_curves(study: RunView) -> Parts:
    curve = layer_curve(study.plan, study.models)
    if curve.empty:
        return
    panels = {}
    for names, cells in curve.groupby(["corpus", "sweep", "backbone"], sort=False):
        if cells["layer"].nunique() > 1:
            panels[", ".join(filter(None, names))] = cells
    note = (
        "Means over seeds and folds. Layer 0 is the input to the first Transformer block. The "
        "highest point was found on test speakers, so quote the best model's corrected "
        "score instead."
    )
    draw = partial(result_figures.layer_curves, study.task)
    yield from paged("layer-curve", "Score by layer", note, draw, panels, most=6)
    yield ResultTable(
        "by-layer",
        "Each layer's scores",
        note,
        curve,
        MODEL_COLUMNS
        | {"Layer": whole("layer")}
        | {metric_name(metric): number(metric) for metric in study.metrics}
        | {"Collapsed": COLLAPSED},
        lambda row: study.where({"corpus": row["corpus"], "condition": row["sweep"] or None}),
        folded=True,
    )
