"""Our scores on E-DAIC and MODMA, beside those that the DEPOOL paper publishes."""

from collections.abc import Iterator

import pandas as pd

from depool_ray.analysis.robustness import published
from depool_ray.analysis.scores.summaries import means
from depool_ray.report.blocks import (
    COLLAPSED,
    MODEL_COLUMNS,
    Column,
    Parts,
    ResultTable,
    both,
    number,
    out_of,
    plus_minus,
    words,
)
from depool_ray.report.run_view import RunView
from depool_ray.report.wording import metric_name, span
from depool_ray.screen import count

CREDIT = "Ours, then in brackets the figure that the DEPOOL paper publishes."


def beside_depool(study: RunView) -> Parts:
    """Yield the paper's tables with our figures in them, if the run has one of its corpora."""
    done = study.with_format(study.done)
    done = done[done["format"].isin(list(published.DEPOOL_SPEAKERS)) & (done["kind"] == "speech")]
    if done.empty or not set(published.PAPER_METRICS) <= set(study.task.metrics):
        return
    yield (
        "The paper's tables come from one split and one seed, trained on the training and "
        "validation speakers, with the epoch picked on the test speakers. Its rows average six "
        "backbones or six heads, and ours those in this grid. It does not list its speakers, so "
        "the figures can be compared but not matched digit for digit."
    )
    for corpus, trials in done.groupby("corpus", sort=False):
        everyone, tested = published.DEPOOL_SPEAKERS[trials["format"].iloc[0]]
        ours = study.results.corpus_size(corpus, "speech")
        yield (
            f"On {corpus}, the paper has {everyone} speakers and tests on {tested}. This run has "
            f"{ours}, tests on {span(trials['test_speakers'].min(), trials['test_speakers'].max())}"
            f" in {count(trials['fold'].nunique(), 'fold')} with "
            f"{count(trials['seed'].nunique(), 'seed')}, and is {trials['selection'].iloc[0]}."
        )
    tables = list(_published_tables(study, done))
    yield from (table for table in tables if len(table.frame))
    if any(table.frame.empty for table in tables):
        yield "A table of the paper that shares no row with this grid is left out."


def _published_tables(study: RunView, done: pd.DataFrame) -> Iterator[ResultTable]:
    def table(
        name: str, title: str, frame: pd.DataFrame, columns: dict[str, Column]
    ) -> ResultTable:
        return ResultTable(
            f"depool-{name}", f"Beside DEPOOL's {title}", CREDIT, frame, columns, study.where
        )

    collapsed = {"Collapsed": both(COLLAPSED, out_of("published_collapsed", "published_trials"))}
    by_head = study.with_format(means(done, ["head"], study.task))
    yield table(
        "table-1",
        "Table I: by head",
        published.beside(by_head, published.DEPOOL_HEADS),
        {"Head": words("head")} | _with_published(published.PAPER_METRICS),
    )
    by_backbone = study.with_format(means(done, ["backbone"], study.task))
    yield table(
        "table-2",
        "Table II and Figure 3: by backbone",
        published.beside(by_backbone, published.DEPOOL_BACKBONES),
        {"Backbone": words("backbone")} | _with_published(published.PAPER_METRICS, 2) | collapsed,
    )
    f1 = both(plus_minus("f1", "f1_seed_sd"), plus_minus("published_f1", "published_f1_seed_sd"))
    yield table(
        "table-3",
        "Table III and Figure 4: over seeds",
        published.beside(study.with_format(study.models), published.DEPOOL_SEEDS),
        MODEL_COLUMNS | {"F1": f1} | _with_published(["sensitivity", "specificity"]),
    )
    heads = done.groupby(["condition", "kind", "head"], sort=False)["collapsed"]
    counts = heads.agg(collapsed="sum", trials="size").reset_index()
    yield table(
        "figure-2",
        "Figure 2: collapse by head, over E-DAIC and MODMA together",
        published.beside(counts, published.DEPOOL_COLLAPSE),
        {"Head": words("head")} | collapsed,
    )


def _with_published(metrics: list[str], digits: int = 3) -> dict[str, Column]:
    return {
        metric_name(metric): both(number(metric, digits), number(f"published_{metric}", digits))
        for metric in metrics
    }
