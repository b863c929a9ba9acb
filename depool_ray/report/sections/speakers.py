"""Who was analysed, and how the scores differ between groups of them."""

import pandas as pd

from depool_ray.analysis import participants
from depool_ray.analysis.attributes import first_visits
from depool_ray.analysis.privacy import SMALLEST_GROUP
from depool_ray.analysis.subgroups import subgroups
from depool_ray.problems import Exclusion
from depool_ray.report.blocks import Blocks, Cell, Row, Table, Words, number, whole, words
from depool_ray.report.study import Study
from depool_ray.report.wording import decimal, metric_name
from depool_ray.screen import count
from depool_ray.tasks import BINARY

WITHHELD = "withheld"
STEPS = {
    participants.IN_TABLE: "In the table",
    participants.ANALYSED: "Analysed",
    participants.TESTED: "Of those, tested in some fold",
}
REASONS = {
    Exclusion.FILTERED: "no row matches the option keep",
    Exclusion.NO_LABEL: "no label",
    Exclusion.NOT_CHOSEN: "not named by the option speakers",
    Exclusion.NOT_IN_SPLITS: "no role in the splits",
    Exclusion.NO_RECORDING: "no recording or transcript",
    Exclusion.UNREADABLE: "recordings damaged or silent",
    Exclusion.TOO_SHORT: "speech too short for a clip",
    Exclusion.NO_TEXT: "no text",
    Exclusion.NO_FEATURES: "no row in the table of features",
}


def who_was_analysed(study: Study) -> Blocks:
    """Yield the flow of speakers from table to analysis, and the cohort by label."""
    yield Table(
        "flow",
        "Speakers from table to analysis",
        f"Reasons that apply to fewer than {SMALLEST_GROUP} speakers share a row with another. "
        "problems.csv names the speakers.",
        participants.speaker_flow(study.results),
        {
            "Step": Words(_step, wraps=True),
            "Speakers": whole("speakers", f"fewer than {SMALLEST_GROUP}"),
        },
        words("corpus"),
    )
    filtered = {corpus.source: corpus.rows_filtered for corpus in study.plan.corpora.values()}
    for source, rows in filtered.items():
        if rows:
            yield f"In {source}, the option keep left out {count(rows, 'row')} of the table."

    columns = {"Characteristic": words(_characteristic), "All": _described("all")}
    if study.task is BINARY:
        columns |= {"Negative": _described("negative"), "Positive": _described("positive")}
    note = (
        "Counts, or mean (standard deviation). A figure is withheld where it would give away a "
        f"group of fewer than {SMALLEST_GROUP}, by subtraction too."
    )
    if any(corpus.has_visits for corpus in study.plan.corpora.values()):
        note += " Each speaker is described at their first visit."
    cohort = participants.cohort_table(study.results)
    yield Table("cohort", "The cohort", note, cohort, columns, words("source"))
    yield _corpora(study)


def scores_by_subgroup(study: Study) -> Blocks:
    """Yield the mean scores on each group of each attribute."""
    table = subgroups(study.results, study.drawn(study.done))
    if not table["attribute"].str.casefold().isin(["gender", "sex"]).any():
        yield f"No results by gender: that needs two groups of {SMALLEST_GROUP} test speakers."
    if table.empty:
        return
    yield Table(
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


def _step(row: Row) -> str:
    if row["step"] != participants.LEFT_OUT:
        return STEPS[row["step"]]
    return "Left out: " + ", or ".join(REASONS[reason] for reason in row["reasons"].split())


def _characteristic(row: Row) -> str:
    if pd.isna(row["group"]) or row["group"] == participants.EVERYONE:
        return row["characteristic"]
    return f"{row['characteristic']}: {row['group']}"


def _described(column: str) -> Cell:
    def cell(row: Row) -> str:
        if pd.isna(row[column]):
            return WITHHELD
        if pd.notna(row["group"]):
            return f"{row[column]:,.0f}"
        digits = 1 if row["all_sd"] >= 1 else 3
        return f"{decimal(row[column], digits)} ({decimal(row[f'{column}_sd'], digits)})"

    return cell


def _corpora(study: Study) -> Table:
    rows = []
    problems = study.results.problems["corpus"].value_counts()
    for name, examples in study.results.examples.groupby("corpus", sort=False):
        corpus = study.plan.corpora[name]
        row = {"corpus": name, "format": corpus.format, "speakers": examples["speaker"].nunique()}
        everyone = first_visits(study.results, corpus.source)
        is_here = everyone.index.isin(examples["speaker"])
        # The cohort table counts the labels of all themes together.
        parts = [everyone["target"][is_here], everyone["target"][~is_here]]
        row["positive"] = None
        if study.task is BINARY and all(map(participants.labels_may_be_counted, parts)):
            row["positive"] = int(parts[0].sum())
        row |= {"folds": len(corpus.roles), "problems": problems.get(name, 0)}
        rows.append(row | {"examples": len(examples)})
    counts = ("speakers", "examples", "positive", "folds", "problems")
    return Table(
        "corpora",
        "The corpora",
        "problems.csv lists what was skipped or repaired.",
        pd.DataFrame(rows).astype({"positive": "Int64"}),
        {"Corpus": words("corpus"), "Format": words("format")}
        | {name.title(): whole(name) for name in counts},
    )
