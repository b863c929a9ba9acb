"""Which heads and backbones hold up, and where the variance lies."""

from functools import partial

from depool_ray.analysis.summaries import SETTING, robustness
from depool_ray.analysis.variance import variance_split
from depool_ray.report import score_figures
from depool_ray.report.blocks import (
    Blocks,
    Cell,
    Figure,
    Table,
    interval,
    number,
    out_of,
    probability,
    share,
    words,
    yes_or_no,
)
from depool_ray.report.study import Study, paged
from depool_ray.report.wording import METRIC_NAMES

METRIC = words(lambda row: METRIC_NAMES[row["metric"]])
GAP = interval("difference", "low", "high")
INTERVALS_NOTE = "Means with 95% intervals. The dotted line is always answering positive."


def headline(study: Study) -> Figure:
    panels = study.panels(study.evidence.scores)
    if len(panels) == 1:
        draw, note = score_figures.intervals, INTERVALS_NOTE
    else:
        draw, note = score_figures.overview, "The mean of all models, with its 95% interval."
    return Figure("overview", "Models beside the baselines", note, partial(draw, panels))


def ranking(study: Study) -> Blocks:
    scores = study.evidence.scores
    heads = scores[scores["by"] == "head"].rename(columns={"name": "head"})
    keys = [*SETTING, "head"]
    steady = robustness(study.results)
    ranked = steady.merge(heads[[*keys, "f1_first", "auc_first"]], on=keys)
    ranked = ranked.sort_values("f1_worst", ascending=False, kind="stable")
    ranked = steady[SETTING].drop_duplicates().merge(ranked)
    yield Table(
        "ranking",
        "Heads, ranked by F1 on their worst backbone",
        "Seed SD is the standard deviation of F1 over seeds, averaged over backbones. First is "
        "how often the head has the highest mean when speakers are resampled; it leaves out the "
        "luck of training, so only the paired comparisons below can show a difference.",
        ranked,
        {
            "Head": words("head"),
            "Mean F1": number("f1_mean"),
            "Worst F1": number("f1_worst"),
            "Worst backbone": words("f1_worst_backbone"),
            "Seed SD": number("f1_seed_sd"),
            "First by F1": share("f1_first"),
            "First by AUC": share("auc_first"),
            "Collapsed": out_of("collapsed", "trials"),
        },
        study.where,
    )
    columns: dict[str, Cell] = {"Head": words("head")}
    for metric in ("f1", "auc"):
        name = METRIC_NAMES[metric]
        columns[f"Mean {name}"] = number(f"{metric}_mean")
        columns[f"Seed SD of {name}"] = number(f"{metric}_seed_sd")
        columns[f"Worst {name}"] = number(f"{metric}_worst")
        columns[f"Worst by {name}"] = words(f"{metric}_worst_backbone")
    note = "Each head's mean, its spread over seeds and its worst backbone."
    yield Table("robustness", "Robustness in F1 and AUC", note, steady, columns, study.where, True)
    if len(panels := study.panels(scores)) > 1:
        title = "Heads, backbones and baselines"
        yield from paged("scores", title, INTERVALS_NOTE, score_figures.intervals, panels, most=3)
    yield Table(
        "intervals",
        "Scores with intervals",
        "Means with 95% intervals. First is how often a head or backbone leads its like when "
        "speakers are resampled.",
        scores[scores["by"] != "baseline"],
        {"By": words("by"), "Name": words("name"), "AUC": interval("auc"), "F1": interval("f1")}
        | {"First by AUC": share("auc_first"), "First by F1": share("f1_first")},
        study.where,
        folded=True,
    )


def comparisons(study: Study) -> Blocks:
    pairs = study.evidence.pairs
    if len(study.done[["seed", "fold"]].drop_duplicates()) == 1:
        yield "One seed and one fold say little about the luck of training. Add more of either."
    elif study.done["seed"].nunique() == 1:
        yield (
            "With one seed, every fold starts from the same weights. Where those decide a "
            "collapse, a gap in F1 may be their luck: add seeds."
        )
    for axis in ("head", "backbone", "condition"):
        family = pairs[pairs["by"] == axis] if len(pairs) else pairs
        if family.empty:
            several = study.results.trials[axis].nunique() > 1
            reason = f"No two {axis}s have finished on the same input, seed and fold, so"
            yield f"{reason if several else f'With one {axis},'} there is no comparison of {axis}s."
            continue
        counts = [
            f"{part['separated'].sum()} of {len(part)} by {METRIC_NAMES[metric]}"
            for metric, part in family.groupby("metric", sort=False)
        ]
        if family["separated"].any():
            yield f"Pairs of {axis}s that the data separate: {' and '.join(counts)}."
        else:
            yield f"The data cannot separate any two {axis}s, by AUC or by F1."
        yield Table(
            f"pairs-of-{axis}s",
            f"Paired comparisons of {axis}s",
            "On the same speakers, folds and seeds. The 95% interval is for one pair alone; p is "
            "Holm-corrected over the pairs of one setting and metric.",
            family,
            {"Metric": METRIC, "Higher": words("first"), "Lower": words("second"), "Gap": GAP}
            | {"Holm p": probability("p_holm")}
            | {"Separated": yes_or_no("separated")},
            study.where,
            folded=len(family) > 6,
        )


def variance(study: Study) -> Blocks:
    split = variance_split(study.done)
    if split.empty:
        yield "The trials' scores do not vary, so there is no variance to split."
        return
    note = (
        "Shares of the sum of squares over trials. Seed is what differs between reruns of one "
        "model on one fold. With one seed, that is part of model x fold."
    )
    draw = partial(score_figures.variance_bars, study.panels(split))
    yield Figure("variance-split", "What the scores vary with", note, draw)
    yield Table(
        "variance",
        "The variance split",
        note,
        split,
        {"Metric": METRIC, "SD over trials": number("sd")}
        | {name.capitalize(): share(source) for source, name in score_figures.SOURCE_NAMES.items()},
        study.where,
        folded=True,
    )
