"""Whether the best model would be of use: at a threshold, at another site, and over time."""

import pandas as pd

from depool_ray.analysis.cohort import scores_by_site
from depool_ray.analysis.scores.threshold import MEASURES
from depool_ray.report.blocks import Parts, ResultTable, TableRow, interval, number, whole, words
from depool_ray.report.run_view import RunView
from depool_ray.study.covariates import SMALLEST_GROUP

TITLES = ("Sensitivity", "Specificity", "PPV", "NPV", "Brier score", "Calibration slope")


def at_its_threshold(study: RunView) -> Parts:
    """Yield the best model's measures at the operating point, overall and by subgroup."""
    if not study.verdict.at_threshold:
        return
    table = pd.concat(study.verdict.at_threshold, ignore_index=True)
    table = table[["corpus", "kind", *table.columns[:-2]]]
    prevalence = study.plan.operating_point.prevalence
    assumed = f"a prevalence of {prevalence:g}" if prevalence else "each row's own prevalence"
    yield ResultTable(
        "operating-point",
        "The best model at its threshold",
        f"{describe_threshold(study)} Predictive values are for {assumed}. A calibration slope of "
        "1 is right, and a lower one overconfident. Intervals are 95%. A group's figure that would "
        f"rest on fewer than {SMALLEST_GROUP} speakers of a label is withheld.",
        table,
        {"Speakers": words(_who)}
        | {title: interval(measure) for title, measure in zip(TITLES, MEASURES, strict=True)},
        study.where,
    )


def describe_threshold(study: RunView) -> str:
    """Say how the threshold was chosen."""
    point = study.plan.operating_point
    measure = "sensitivity" if point.sensitivity else "specificity"
    aim = point.sensitivity or point.specificity
    if aim is None:
        return "The threshold was 0.5."
    if study.plan.protocol == "paper":
        return f"The threshold was 0.5, with no validation speakers to set a {measure} on."
    return (
        f"In each fold, the threshold was set on the validation speakers to reach a {measure} of "
        f"{aim:g}."
    )


def by_site(study: RunView) -> Parts:
    """Yield the score on each group that was held out of training."""
    tables = []
    for judgement in study.verdict.judgements:
        answers = judgement.winner.answers if judgement.winner else judgement.dataset.answers
        if judgement.dataset.held_out and len(answers):
            tables.append(scores_by_site(study.results, answers, judgement.dataset.size))
    if any(map(len, tables)):
        yield ResultTable(
            "by-site",
            "Each held-out group's score",
            "Of the best model, or of all where none is named. Intervals are 95%. A group of fewer "
            f"than {SMALLEST_GROUP} speakers, or with hardly any of one label, is left out.",
            pd.concat(tables, ignore_index=True),
            {"Group": words("group"), "Speakers": whole("speakers")} | study.interval_columns,
            study.where,
        )


def change(study: RunView) -> Parts:
    """Yield how well predictions follow a speaker from visit to visit."""
    rows = []
    for judgement in study.verdict.judgements:
        found = judgement.change
        if found:
            row: TableRow = {"corpus": found.corpus, "kind": judgement.dataset.kind}
            row |= dict(
                zip(("within_r", "within_r_low", "within_r_high"), found.within_r, strict=True)
            )
            for name in ("rmse", "carried_forward_rmse", "icc", "follows"):
                row[name] = getattr(found, name)
            rows.append(row)
    if rows:
        yield ResultTable(
            "change",
            "Change within a person",
            "The correlation is of predictions and targets, each centred on the speaker's mean. "
            "Errors are at the visits after a speaker's first, and the yardstick repeats the first "
            "visit's target. ICC is the predictions' test-retest reliability, once true change is "
            "allowed for.",
            pd.DataFrame(rows),
            {
                "Corpus": words(study.where),
                "Correlation within a person": interval("within_r"),
                "RMSE": number("rmse", 2),
                "Carried forward": number("carried_forward_rmse", 2),
                "ICC": number("icc", 2),
            },
        )


def _who(row: TableRow) -> str:
    return "all" if pd.isna(row["attribute"]) else f"{row['attribute']}: {row['group']}"
