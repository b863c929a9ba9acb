"""What was heard: how each feature that has a name goes with the target."""

from functools import partial

import numpy as np
import pandas as pd

from depool_ray.analysis.effects import effects
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.results import Results
from depool_ray.plan.named_columns import read_named_columns
from depool_ray.report.blocks import Parts, ResultTable, TableRow, interval, whole, words
from depool_ray.report.figures import effect_figures
from depool_ray.report.run_view import RunView, paged

MOST_DRAWN = 12


def what_was_heard(study: RunView) -> Parts:
    """Yield a figure of each backbone's largest effects, and the table of them all."""
    table = effects(study.results, study.verdict.judgements)
    if study.for_export:
        features = pd.MultiIndex.from_frame(table[["corpus", "backbone", "feature"]])
        table = table[~features.isin(_telling_features(study.results))]
    if table.empty:
        return
    measure, meaning = "Pearson's r", "each feature's correlation with the score"
    if study.task.classes:
        measure = "Cohen's d"
        higher = "the first class named" if study.task.has_many_classes else "positive speakers"
        meaning = f"how many standard deviations higher each feature is in {higher}"
    note = (
        f"{measure}, with its 95% interval: {meaning}. Each speaker counts once. The adjusted "
        "effect is what a linear fit to the verdict's confounds leaves. This describes the corpus, "
        "not what a model used. One interval in twenty misses zero by chance, and the largest of "
        "many effects are overstated. Words are counted per 100 words, and only those that at "
        "least five speakers used. An export leaves out those that only one class used."
    )

    def heading(row: TableRow) -> str:
        adjusted = f" (adjusted for {row['adjusted_for']})" if row["adjusted_for"] else ""
        pair = f", “{row['second']}” against “{row['first']}”" if "first" in row else ""
        return f"{row['corpus']}, {row['backbone']}{pair}{adjusted}"

    panels = {}
    keys = [name for name in ("corpus", "backbone", "first", "second") if name in table]
    for _, rows in table.dropna(subset="effect").groupby(keys, sort=False):
        panels[heading(rows.iloc[0].to_dict())] = rows.head(MOST_DRAWN)
    draw = partial(effect_figures.effects, measure)
    yield from paged("effects", "The features with the largest effects", note, draw, panels, most=3)
    columns = {
        "Feature": words("feature"),
        "Speakers": whole("speakers"),
        "Effect": interval("effect"),
        "Adjusted": interval("adjusted_effect"),
    }
    yield ResultTable("effects", "Every named feature", note, table, columns, heading, folded=True)


def _telling_features(results: Results) -> list[tuple[str, str, str]]:
    """Words and other features that only a group which may not be described has at all."""
    trials = {trial.key: trial for trial in results.stored_plan.trials}
    telling = []
    for key, columns in read_named_columns(results.folder).items():
        if trial := trials.get(key):
            gate = Gate(results, trial.corpus)
            speakers = results.study(trial.corpus).examples["speaker"].reindex(columns.examples)
            for name, values in zip(columns.names, columns.array().T, strict=True):
                if not gate.may_describe(speakers[np.nan_to_num(values) != 0]):
                    telling.append((trial.corpus, trial.backbone, name))
    return telling
