"""A TRIPOD+AI checklist in our own words: what the run supplies, and what the author must."""

from typing import NamedTuple

import pandas as pd

from depool_ray.report.blocks import ResultTable, prose, whole, words
from depool_ray.report.run_view import RunView

METHODS = "the methods"


class Item(NamedTuple):
    """One topic of the guideline. Its number is its position in ITEMS."""

    topic: str
    author: str = ""
    """What only the author can say."""
    run: str = ""
    """What a run supplies."""
    sources: tuple[str, ...] = ()
    """The tables and figures that hold it. A run that has none of them does not supply it."""


ITEMS = (
    Item("Title", "Name the population and the outcome, and say that models were developed."),
    Item("Abstract", "Summarise the design, the speakers, the findings and their limits."),
    Item("Background", "Say who would use such a model, on whom, and what inequalities are known."),
    Item("Objectives", "State the question, and whether you develop or evaluate a model."),
    Item("Data", "Say where, when and why the corpus was recorded.", "Its size", ("flow",)),
    Item("Participants", "Describe the setting, who was eligible, and any treatment."),
    Item("Preparation", "Describe what was done to the data before the run.", "Clips", (METHODS,)),
    Item("Outcome", "Define the label or score, who assessed it, when, and how blind they were."),
    Item("Predictors", "Describe the speaking task and the equipment.", "Features", (METHODS,)),
    Item("Sample size", "Say how the size was arrived at.", "What it could detect", ("findings",)),
    Item("Missing data", "Say why data were missing.", "Who was left out, and why", ("flow",)),
    Item("Analysis", "", "Folds, models, tuning, metrics and statistics", (METHODS,)),
    Item("Class imbalance", "", "The loss, and how it weighs the labels", (METHODS,)),
    Item("Fairness", "Say which groups matter, and why.", "Scores by group", ("subgroups",)),
    Item("Model output", "", "What a model outputs, and any threshold", (METHODS,)),
    Item(
        "Training beside evaluation",
        "Say how the speakers tested differ from those trained on.",
        "Scores on another corpus",
        ("transfer",),
    ),
    Item("Ethics", "Name the approving body, and say how consent was given."),
    Item("Open science", "State funding, interests, protocol, registration, and data and code."),
    Item("Patient involvement", "Say how patients or the public took part, if they did."),
    Item("Who took part", "", "The flow of speakers, and the cohort", ("flow", "cohort")),
    Item("Numbers analysed", "", "Speakers and labels of each corpus", ("cohort",)),
    Item("The model itself", "Say how others can obtain the run's models, or why they cannot."),
    Item(
        "Performance",
        "",
        "Scores with intervals, beside baselines, and their fit to the truth",
        (
            "winner",
            "by-model",
            "baselines",
            "roc",
            "calibration",
            "predicted-against-true",
            "confusion",
        ),
    ),
    Item("Updating", "Report any later change to a model. The run makes none."),
    Item("Interpretation", "Set the findings beside earlier work.", "Findings", ("findings",)),
    Item(
        "Limitations",
        "Discuss who is missing from the corpus, and every leak or confound found.",
        "Findings",
        ("findings",),
    ),
    Item("Use in care", "Say what evidence is still needed. This is no diagnostic tool."),
)


def checklist(study: RunView, supplied: set[str]) -> ResultTable:
    """Return the checklist, given the names of the tables and figures that this report has."""
    available = {METHODS, *supplied}
    if study.done.empty:
        available.discard("findings")
    rows = []
    for number, item in enumerate(ITEMS, 1):
        sources = [source for source in item.sources if source in available]
        row = {"item": number, "topic": item.topic, "supplied_by": "author", "run": None}
        row["author"] = item.author or None
        if sources:
            row["supplied_by"] = "both" if item.author else "run"
            row["run"] = f"{item.run}: see {', '.join(sources)}."
        elif not item.author:
            row["author"] = f"{item.run}: this run does not have them yet."
        rows.append(row)
    return ResultTable(
        "checklist",
        "TRIPOD+AI checklist",
        "The topics follow TRIPOD+AI (Collins et al., BMJ 2024), and the words are ours. Submit "
        "the guideline's own form, which divides several items further.",
        pd.DataFrame(rows),
        {
            "Item": whole("item"),
            "Topic": words("topic"),
            "From": words("supplied_by"),
            "The run supplies": prose("run"),
            "The author must": prose("author"),
        },
    )
