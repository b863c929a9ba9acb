"""How often trials collapse, why, and whether averaging helps."""

from functools import partial

import pandas as pd

from depool_ray.analysis.averaging import SINGLE, averaging_effects
from depool_ray.analysis.diagnosis import GOOD_RANKING, collapse_causes, training_curves
from depool_ray.report import training_figures
from depool_ray.report.blocks import (
    Blocks,
    Figure,
    Table,
    between,
    interval,
    number,
    out_of,
    share,
    whole,
    words,
)
from depool_ray.report.study import Study, paged
from depool_ray.report.wording import decimal, percent

WILSON = "95% Wilson intervals, which are optimistic since trials share speakers."


def rates(study: Study) -> Blocks:
    yield (
        "A trial has collapsed when it gives every test speaker the same label, and nearly "
        "collapsed when at least 90% get one label. Both are likelier on a small test set. A "
        "trial that does not collapse may still have learned nothing."
    )
    together = " All corpora are taken together." * (study.done["corpus"].nunique() > 1)
    yield Figure(
        "collapse-rates",
        "Collapse by head and by backbone",
        f"As in DEPOOL's Figures 2 and 3. Lines are {WILSON}{together}",
        partial(training_figures.collapse_rates, study.collapse),
    )
    columns = {
        "Collapsed": out_of("collapsed", "trials"),
        "Rate": interval("rate", "low", "high", percent),
        "Near-collapse rate": interval("near_rate", "near_low", "near_high", percent),
        "Test speakers": between("fewest_test_speakers", "most_test_speakers"),
    }
    if len(totals := study.collapse[study.collapse["by"] == "all"]) > 1:
        by_condition = {"Condition": words("condition"), **columns}
        note = f"With {WILSON}{together}"
        yield Table("collapse-by-condition", "Collapse by condition", note, totals, by_condition)
    yield Table(
        "collapse",
        "Collapse rates",
        f"With {WILSON}{together and ' Rows by head and by backbone take all corpora together.'}",
        study.collapse,
        {"By": words("by"), "Name": words("name"), **columns},
        study.where,
    )


def causes(study: Study) -> Blocks:
    if study.done["collapsed"].any():
        table = collapse_causes(study.results, study.done)
        yield (
            f"A collapsed trial whose AUC is still at least {GOOD_RANKING} ranked the speakers "
            "well and misplaced its threshold. Below that, it shows no clear signal. On a small "
            "test set some trials reach that AUC by luck, so compare the count with chance."
        )
        yield Table(
            "collapse-causes",
            "What the collapsed trials did",
            "By chance is the number of threshold failures that random answers would give. A "
            "trial that was not collapsed in every epoch owes its collapse to the choice of epoch.",
            table,
            {
                "Setting": words(study.where),
                "Collapsed": whole("collapsed"),
                "All positive": whole("all_positive"),
                "All negative": whole("all_negative"),
                "Threshold failure": whole("threshold_failures"),
                "By chance": number("good_by_chance", 1),
                "No signal": whole("no_signal"),
                "Mean AUC": number("auc", 2),
                "In every epoch": whole("in_every_epoch"),
                "Median epoch": whole("epoch"),
            },
        )
    else:
        yield "No trial collapsed, so there is no cause to look for."
    yield from paged(
        "training-curves",
        "Training curves",
        "Median and quartiles over trials, with all backbones, heads and themes together. The "
        "gradient norm is taken before clipping. Embedding variance is that of the pooled vector "
        "across test speakers: near zero, the head gives everyone the same vector.",
        training_figures.curves,
        study.panels(training_curves(study.results, study.done)),
        most=4,
    )


def averaging(study: Study) -> Blocks:
    table = averaging_effects(study.plan, study.done)
    if table.empty:
        yield "No head has finished with two seeds or backbones, so there is nothing to average."
        return
    yield (
        "Senn et al. found ensembles steadier than their members on text. Here the stored "
        "probabilities of every seed or backbone are averaged, so no member is chosen on test "
        f"results. {_averaging_verdict(list(study.panels(table).values()))}"
    )
    for axis in ("seed", "backbone"):
        if study.done[axis].nunique() == 1:
            yield f"With one finished {axis}, there is no average over {axis}s."
    yield Table(
        "averaging",
        "Averaged predictions",
        "Spread is the standard deviation of F1 between the predictors tested on one fold. The "
        "gain in F1 over single trials has a 95% interval.",
        table,
        {
            "Averaged over": words(
                lambda row: "nothing (single trials)" if row["over"] == SINGLE else row["over"]
            ),
            "Predictors": whole("predictors"),
            "Collapsed": share("collapse_rate"),
            "Spread": number("f1_sd_within_fold"),
            "AUC": number("auc"),
            "F1": number("f1"),
            "Gain in F1": interval("f1_gain"),
        },
        study.where,
    )


def _averaging_verdict(settings: list[pd.DataFrame]) -> str:
    """Single trials are each setting's first row, and the widest average is its last."""
    before, after = (pd.DataFrame([part.iloc[end] for part in settings]) for end in (0, -1))
    measures = {
        "collapse_rate": ("collapse", percent),
        "f1_sd_within_fold": ("the spread", decimal),
    }
    changes = []
    for column, (name, form) in measures.items():
        old, new = before[column].to_numpy(), after[column].to_numpy()
        if not (known := ~pd.isna(new)).any():
            continue
        lower, higher = (new < old).sum(), (new > old).sum()
        changes.append(
            f"takes {name} from {form(old[0])} to {form(new[0])}"
            if len(settings) == 1
            else f"lowers {name} in {lower} of {known.sum()} settings (raising it in {higher})"
        )
    return f"The widest average {' and '.join(changes)}."
