"""Who was analysed, and how the scores differ between groups of them."""

import pandas as pd

from depool_ray.analysis import cohort
from depool_ray.analysis.cohort import subgroups
from depool_ray.analysis.privacy import Gate
from depool_ray.report.blocks import (
    Column,
    Parts,
    ResultTable,
    TableRow,
    TextColumn,
    number,
    whole,
    words,
)
from depool_ray.report.figures.result_figures import balance_plot
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.sentences import REASONS
from depool_ray.report.wording import decimal, metric_name
from depool_ray.screen import count
from depool_ray.study.covariates import SMALLEST_GROUP

WITHHELD = "withheld"
STEPS = {
    cohort.IN_TABLE: "In the table",
    cohort.ANALYSED: "Analysed",
    cohort.TESTED: "Of those, tested in some fold",
}


def who_was_analysed(study: RunView) -> Parts:
    """Yield the flow of speakers from table to analysis, and the cohort by label."""
    yield ResultTable(
        "flow",
        "Speakers from table to analysis",
        f"Reasons that apply to fewer than {SMALLEST_GROUP} speakers share a row with another. "
        "problems.csv names the speakers.",
        cohort.speaker_flow(study.results),
        {
            "Step": TextColumn(_step, wraps=True),
            "Speakers": whole("speakers", f"fewer than {SMALLEST_GROUP}"),
        },
        words("corpus"),
    )
    filtered = {corpus.source: corpus.rows_filtered for corpus in study.plan.corpora.values()}
    for source, rows in filtered.items():
        if rows:
            yield f"In {source}, the option keep left out {count(rows, 'row')} of the table."

    columns = {"Characteristic": words(_characteristic), "All": _described("all")}
    columns |= {name.title(): _described(name) for name in study.task.classes}
    note = (
        "Counts, or mean (standard deviation). A figure is withheld where it would give away a "
        f"group of fewer than {SMALLEST_GROUP}, by subtraction too. A group whose speakers all "
        "have one label is not named."
    )
    if any(corpus.has_visits for corpus in study.plan.corpora.values()):
        note += " Each speaker is described at their first visit."
    headings = {}
    for source, name in cohort.sources(study.results).items():
        names = zip(study.task.classes, Gate(study.results, name).class_names, strict=True)
        meanings = [f"{plain} is “{own}”" for plain, own in names if own != plain]
        headings[source] = "; ".join([source, *meanings])
    table = cohort.cohort_table(study.results)
    yield ResultTable(
        "cohort", "The cohort", note, table, columns, lambda row: headings[row["source"]]
    )


def balance(study: RunView) -> Parts:
    """Yield how alike the classes were before and after matching."""
    table = cohort.balance_table(study.results)
    if table.empty:
        return
    note = "Standardized differences, positive less negative. Within 0.1 is the usual aim."
    panels = dict(iter(table.groupby("corpus", sort=False)))
    yield from paged("balance", "Balance before and after matching", note, balance_plot, panels, 4)
    columns = {"Attribute": words("attribute")}
    columns |= {"Before": number("before", 2), "After": number("after", 2)}
    yield ResultTable("balance", "Balance", note, table, columns, words("corpus"))


def scores_by_subgroup(study: RunView) -> Parts:
    """Yield the mean scores on each group of each attribute."""
    table = subgroups(study.results, study.drawn(study.done))
    if table.empty:
        return
    yield ResultTable(
        "subgroups",
        "Results by subgroup",
        study.figure_note(
            "The mean over all models of each trial's score on the group. A figure that would rest "
            f"on fewer than {SMALLEST_GROUP} speakers of a label is withheld, and so is one that "
            "would give it away. The groups are small and no test is made, so read a gap as a "
            "question."
        ),
        table,
        {"Attribute": words("attribute"), "Group": words("group"), "Speakers": whole("speakers")}
        | {metric_name(metric): number(metric, 2) for metric in study.task.metrics},
        study.where,
    )


def _step(row: TableRow) -> str:
    if row["step"] != cohort.LEFT_OUT:
        return STEPS[row["step"]]
    return "Left out: " + ", or ".join(REASONS[reason] for reason in row["reasons"].split())


def _characteristic(row: TableRow) -> str:
    if pd.isna(row["group"]) or row["group"] == cohort.EVERYONE:
        return row["characteristic"]
    return f"{row['characteristic']}: {row['group']}"


def _described(column: str) -> Column:
    def cell(row: TableRow) -> str:
        if pd.isna(row[column]):
            return WITHHELD
        if pd.notna(row["group"]):
            return f"{row[column]:,.0f}"
        digits = 1 if row["all_sd"] >= 1 else 3
        return f"{decimal(row[column], digits)} ({decimal(row[f'{column}_sd'], digits)})"

    return cell
