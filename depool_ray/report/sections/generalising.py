"""Whether results carry over: to another corpus, and to another order of clips."""

from functools import partial

import pandas as pd

from depool_ray.analysis.budget import side_claims
from depool_ray.analysis.robustness.contrasts import clip_order, order_aware_heads, shuffled_pairs
from depool_ray.report.blocks import (
    GAP,
    Parts,
    ResultTable,
    TableRow,
    interval,
    number,
    probability,
    whole,
    words,
    yes_or_no,
)
from depool_ray.report.figures import result_figures
from depool_ray.report.run_view import RunView, paged
from depool_ray.report.wording import listed, metric_name


def transfer(study: RunView) -> Parts:
    """Yield the matrix of scores by the corpus trained on and the corpus tested on."""
    table = _transfer_scores(study)
    if table.empty:
        return
    note = (
        "The mean of all models, with its 95% interval. Where both corpora are one, it is the "
        "score on that corpus's own folds. Elsewhere each fold's model scores the whole test "
        "corpus, which played no part in its training, selection or standardization."
    )

    def setting(row: TableRow) -> str:
        parts = [row[axis] for axis in ("condition", "kind") if table[axis].nunique() > 1]
        return ", ".join(parts)

    title = f"{metric_name(study.task.main_metric)} by training and test corpus"
    drawn = study.drawn(table)
    panels = dict(iter(drawn.groupby([*map(setting, drawn.to_dict("records"))], sort=False)))
    draw = partial(result_figures.transfer_matrices, study.task)
    yield from paged("transfer-matrix", title, study.figure_note(note), draw, panels, most=6)
    yield ResultTable(
        "transfer",
        "Scores by training and test corpus",
        note,
        table,
        {"Trained on": words("train"), "Tested on": words("test"), "Speakers": whole("speakers")}
        | {metric_name(metric): interval(metric) for metric in study.metrics},
        setting,
    )


def order_of_clips(study: RunView) -> Parts:
    """Yield the shuffled-clips control, on the heads that can see the order of clips."""
    if not shuffled_pairs(study.plan):
        return
    aware = order_aware_heads(study.plan)
    table = clip_order(study.results, study.done)
    if table.empty:
        yield (
            "No head that can see the order of clips has finished both in order and shuffled. Of "
            "the built-in heads, only bigru-attention can."
        )
        return
    yield (
        f"Of this run's heads, only {listed(aware)} can see the order of clips. The others pool "
        "clips in any order alike, so including them would dilute this control."
    )
    name = metric_name(study.task.main_metric)
    yield ResultTable(
        "shuffled-clips",
        "Clips in order beside shuffled clips",
        f"Mean {name}, paired on backbone, seed, fold and speakers. The 95% interval and p are for "
        "one row alone. Shown says whether the gap holds within the report's one error rate.",
        table.drop(columns=["themes", "themes_higher"]).assign(shown=side_claims(table["p"])),
        {
            "Head": words("head"),
            "In order": number("first_mean"),
            "Shuffled": number("second_mean"),
            "Gap": GAP,
            "p": probability("p"),
            "Shown": yes_or_no("shown"),
        },
        study.where,
    )


def _transfer_scores(study: RunView) -> pd.DataFrame:
    """The mean of all models for each transfer, and for each of its corpora by itself."""
    pairs: dict[str, tuple[str, str]] = {}
    for name, pair in study.results.transfers.items():
        pairs |= {name: pair} | {one: (one, one) for one in pair}
    scores = study.evidence.scores
    scores = scores[(scores["by"] == "all") & scores["corpus"].isin(list(pairs))]
    columns = ["corpus", "condition", "kind", "speakers"]
    for metric in study.metrics:
        columns += [metric, f"{metric}_low", f"{metric}_high"]
    return scores[columns].assign(
        train=[pairs[name][0] for name in scores["corpus"]],
        test=[pairs[name][1] for name in scores["corpus"]],
    )
