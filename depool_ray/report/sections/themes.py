"""Which speech task is best: the themes of a corpus, side by side."""

from functools import partial

import pandas as pd

from depool_ray.analysis.scores.summaries import TableRow
from depool_ray.analysis.verdict.themes import Themes
from depool_ray.report.blocks import MODEL_COLUMNS, Parts, ResultTable, interval, whole, words
from depool_ray.report.figures import score_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.sections.best import with_ends
from depool_ray.report.wording import metric_name

ABOUT = (
    "Each theme's own score is that of its best model, on all its speakers. The best theme's is "
    "flattered by its being chosen. Report the corrected one, for which each fold chose a theme "
    "afresh without its test speakers. Intervals that overlap may still differ: “Which "
    "differences hold” compares the themes on the speakers that they share."
)


def by_theme(study: RunView) -> Parts:
    """Yield each theme's score, as a figure and as a table."""
    rows = [row for themes in study.verdict.themes for row in _rows(themes)]
    if not rows:
        return
    table, main = pd.DataFrame(rows), study.task.main_metric
    draw = partial(score_figures.themes, study.task)
    yield from paged("by-theme", "The themes", ABOUT, draw, study.panels(table), most=4)
    columns = {"Theme": words("theme"), "Finding": words("finding"), "Speakers": whole("speakers")}
    columns[metric_name(main)] = interval(main)
    columns["Corrected, for the best"] = interval(f"corrected_{main}")
    note = "Each theme's own score, and the best one's once it is corrected for that choice."
    yield ResultTable("by-theme", "Each theme", note, table, columns | MODEL_COLUMNS, study.where)


def _rows(themes: Themes) -> list[TableRow]:
    rows = []
    for judgement in themes.judgements:
        answer, main = judgement.answer, judgement.dataset.task.main_metric
        cell = answer.winner.cell if answer.winner else None
        is_best = judgement is themes.best
        corrected = themes.best_answer.score if is_best else [float("nan")] * 3
        rows.append(
            {
                "corpus": themes.corpus,
                "theme": judgement.dataset.theme,
                "kind": themes.kind,
                **with_ends(main, answer.score),
                "finding": answer.outcome.kind.value,
                "speakers": answer.outcome.speakers,
                "best": is_best,
                **with_ends(f"corrected_{main}", corrected),
                "backbone": cell and cell.backbone,
                "head": cell and cell.head,
            }
        )
    return rows
