"""What was heard: how each feature that has a name goes with the target."""

from functools import partial

from depool_ray.analysis.effects import effects
from depool_ray.report.blocks import Parts, ResultTable, TableRow, interval, whole, words
from depool_ray.report.figures import effect_figures
from depool_ray.report.run_view import RunView, paged

MOST_DRAWN = 12


def what_was_heard(study: RunView) -> Parts:
    """Yield a figure of each backbone's largest effects, and the table of them all."""
    table = effects(study.results, study.verdict.judgements)
    if table.empty:
        return
    measure, meaning = "Pearson's r", "each feature's correlation with the score"
    if study.task.classes:
        measure = "Cohen's d"
        meaning = (
            f"how many standard deviations higher each feature is in {study.task.classes[-1]} "
            "speakers"
        )
    note = (
        f"{measure}, with its 95% interval: {meaning}. Each speaker counts once. The adjusted "
        "effect is what a linear fit to the verdict's confounds leaves. This describes the corpus, "
        "not what a model used. One interval in twenty misses zero by chance, and the largest of "
        "many effects are overstated. Words are counted per 100 words, and only those that at "
        "least five speakers used."
    )

    def heading(row: TableRow) -> str:
        adjusted = f" (adjusted for {row['adjusted_for']})" if row["adjusted_for"] else ""
        return f"{row['corpus']}, {row['backbone']}{adjusted}"

    panels = {}
    for _, rows in table.dropna(subset="effect").groupby(["corpus", "backbone"], sort=False):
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
