"""The best model, how heads and backbones hold up, and which differences are real."""

import pandas as pd

from depool_ray.analysis.budget import DESCRIPTIVE
from depool_ray.analysis.scores.summaries import SETTING, robustness
from depool_ray.analysis.scores.winner import COLLAPSED_SHARE
from depool_ray.analysis.verdict.differences import COMPARED_AXES, MOST_COMPARED_IN_FULL
from depool_ray.report.blocks import (
    COLLAPSED,
    GAP,
    Column,
    Parts,
    ResultTable,
    number,
    probability,
    share,
    words,
    yes_or_no,
)
from depool_ray.report.run_view import RunView
from depool_ray.report.wording import metric_name

PAIR_COLUMNS: dict[str, Column] = {
    "Metric": words(lambda row: metric_name(row["metric"])),
    "Better": words("first"),
    "Worse": words("second"),
    "Gap": GAP,
}
PAIRS_LEFT_OUT = (
    f"A pair in which a collapsed side would come first is left out. Among more than "
    f"{MOST_COMPARED_IN_FULL}, each is compared with the best alone."
)


def ranking(study: RunView) -> Parts:
    """The heads in order of their worst backbone, and each head and backbone with its interval."""
    task = study.results.task
    main, second = task.interval_metrics[:2]
    scores = study.verdict.evidence.scores
    heads = scores[scores["by"] == "head"].rename(columns={"name": "head"})
    keys = [*SETTING, "head"]
    steady = robustness(study.results)
    ranked = steady.merge(heads[[*keys, f"{second}_first", f"{main}_first"]], on=keys)
    standing = pd.DataFrame(
        {
            "setting": ranked.groupby(SETTING, sort=False).ngroup(),
            "collapsed": ranked["collapsed"] / ranked["trials"] >= COLLAPSED_SHARE,
            "worst": -task.merit(second, 1.0) * ranked[f"{second}_worst"],
        }
    )
    ranked = ranked.loc[standing.sort_values(list(standing), kind="stable").index]
    name = metric_name(second)
    firsts = {f"First by {metric_name(one)}": share(f"{one}_first") for one in (second, main)}
    yield ResultTable(
        "ranking",
        f"Heads, ranked by {name} on their worst backbone",
        "A head that collapsed in half its trials or more comes last, and is never first. Seed SD "
        f"is the standard deviation of {name} over seeds, averaged over backbones. First is how "
        f"often the head has the best mean when speakers are resampled. {DESCRIPTIVE}",
        ranked,
        {
            "Head": words("head"),
            f"Mean {name}": number(f"{second}_mean"),
            f"Worst {name}": number(f"{second}_worst"),
            "Worst backbone": words(f"{second}_worst_backbone"),
            "Seed SD": number(f"{second}_seed_sd"),
            **firsts,
            "Collapsed": COLLAPSED,
        },
        study.where,
    )
    columns: dict[str, Column] = {"Head": words("head")}
    for metric in (second, main):
        name = metric_name(metric)
        columns[f"Mean {name}"] = number(f"{metric}_mean")
        columns[f"Seed SD of {name}"] = number(f"{metric}_seed_sd")
        columns[f"Worst {name}"] = number(f"{metric}_worst")
        columns[f"Worst by {name}"] = words(f"{metric}_worst_backbone")
    yield ResultTable(
        "robustness",
        f"Robustness in {metric_name(second)} and {metric_name(main)}",
        "Each head's mean, its spread over seeds and its worst backbone.",
        steady,
        columns,
        study.where,
        folded=True,
    )
    yield ResultTable(
        "intervals",
        "Scores with intervals",
        "Means with 95% intervals. First is how often a head or backbone leads its like when "
        "speakers are resampled. One that collapsed in half its trials or more never does.",
        scores[scores["by"] != "baseline"],
        {"By": words("by"), "Name": words("name")} | study.interval_columns | firsts,
        study.where,
        folded=True,
    )


def comparisons(study: RunView) -> Parts:
    """The paired tests of heads, backbones, conditions and cells."""
    evidence = study.verdict.evidence
    main = study.results.task.main_metric
    if len(study.done[["seed", "fold"]].drop_duplicates()) == 1:
        yield "One seed and one fold say little about the luck of training. Add more of either."
    for axis in COMPARED_AXES:
        family = evidence.pairs
        if len(family):
            family = family[family["by"] == axis]
        if family.empty:
            if study.results.trials[axis].nunique() > 1:
                yield f"No two {axis}s have finished trials that can be compared."
            continue
        if family["separated"].any():
            separated, pairs = family["separated"].sum(), (family["metric"] == main).sum()
            yield f"The data separate {separated:,} of {pairs:,} pairs of {axis}s."
        else:
            yield f"The data cannot separate any two {axis}s. That does not make them equal."
        yield ResultTable(
            f"pairs-of-{axis}s",
            f"Paired comparisons of {axis}s",
            "On the same speakers, folds and seeds. The 95% interval is for one pair alone, and p "
            "is Holm-corrected over the pairs of one setting and metric. Only Separated is a "
            f"claim: it needs {metric_name(main)}, a signal, and a p that allows for the whole "
            f"report. {PAIRS_LEFT_OUT}",
            family,
            PAIR_COLUMNS | {"Holm p": probability("p_holm"), "Separated": yes_or_no("separated")},
            study.where,
            folded=len(family) > 6,
        )
    if len(evidence.cell_pairs):
        yield ResultTable(
            "pairs-of-cells",
            "Paired comparisons of single models",
            f"p is Holm-corrected over the pairs of one setting. {PAIRS_LEFT_OUT} {DESCRIPTIVE}",
            evidence.cell_pairs,
            PAIR_COLUMNS | {"Holm p": probability("p_holm")},
            study.where,
            folded=True,
        )
