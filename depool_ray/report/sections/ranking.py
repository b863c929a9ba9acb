"""How heads hold up over backbones and seeds, and which differences are real."""

from depool_ray.analysis.scores.summaries import robustness
from depool_ray.analysis.verdict.differences import MOST_COMPARED_IN_FULL
from depool_ray.report.blocks import (
    COLLAPSED,
    GAP,
    Column,
    Parts,
    ResultTable,
    number,
    probability,
    words,
    yes_or_no,
)
from depool_ray.report.run_view import RunView
from depool_ray.report.wording import metric_name

ABOUT_THEMES = (
    " Themes are all compared, by their best models on the speakers that both have. The better one "
    "must be a win."
)


def robustness_of_heads(study: RunView) -> Parts:
    """Yield each head's mean, its spread over seeds and its worst backbone."""
    columns: dict[str, Column] = {"Head": words("head")}
    for metric in reversed(study.metrics):
        name = metric_name(metric)
        columns[f"Mean {name}"] = number(f"{metric}_mean")
        columns[f"Seed SD of {name}"] = number(f"{metric}_seed_sd")
        columns[f"Worst {name}"] = number(f"{metric}_worst")
        columns[f"Worst by {name}"] = words(f"{metric}_worst_backbone")
    yield ResultTable(
        "robustness",
        "Each head on its worst backbone",
        "Seed SD is the standard deviation over seeds, averaged over backbones.",
        robustness(study.results),
        columns | {"Collapsed": COLLAPSED},
        study.where,
    )


def comparisons(study: RunView) -> Parts:
    """Yield the paired tests of themes, heads, backbones and conditions."""
    pairs = study.evidence.pairs
    if pairs.empty:
        return
    main = study.task.main_metric
    if len(study.done[["seed", "fold"]].drop_duplicates()) == 1:
        yield "One seed and one fold say little about the luck of training. Add more of either."
    for axis, family in pairs[pairs["metric"] == main].groupby("by", sort=False):
        if separated := family["separated"].sum():
            yield f"The data separate {separated:,} of {len(family):,} pairs of {axis}s."
        else:
            yield f"The data cannot separate any two {axis}s. That does not make them equal."
    yield ResultTable(
        "pairs",
        "Paired comparisons",
        "On the same speakers, folds and seeds. The 95% interval is for one pair alone, and p is "
        "Holm-corrected over the like pairs of one setting and metric. Only Separated is a claim: "
        f"it needs {metric_name(main)}, a signal, and a p that allows for the whole report. A pair "
        "in which a collapsed side would come first is left out. Among more than "
        f"{MOST_COMPARED_IN_FULL}, each is compared with the best alone."
        + (ABOUT_THEMES if study.verdict.themes else ""),
        pairs,
        {
            "Of": words("by"),
            "Metric": words(lambda row: metric_name(row["metric"])),
            "Better": words("first"),
            "Worse": words("second"),
            "Gap": GAP,
            "Holm p": probability("p_holm"),
            "Separated": yes_or_no("separated"),
        },
        study.where,
    )
