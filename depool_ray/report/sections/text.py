"""Text models, as Senn et al. report them."""

from functools import partial

import pandas as pd

from depool_ray.analysis import published
from depool_ray.analysis.summaries import with_source
from depool_ray.analysis.text import over_themes, texts_cut
from depool_ray.report import score_figures
from depool_ray.report.blocks import (
    MODEL_COLUMNS,
    Blocks,
    Cell,
    Figure,
    Table,
    both,
    number,
    out_of,
    plus_minus,
    whole,
    words,
)
from depool_ray.report.study import Study
from depool_ray.report.wording import metric_name
from depool_ray.tasks import BINARY

SENN_METRICS = ("f1", "sensitivity", "specificity")
REPEAT = "A repeat is one theme with one seed, its folds averaged."


def text_models(study: Study) -> Blocks:
    """Yield the text models' scores over themes, beside the published ones where they apply."""
    done = study.done[study.done["kind"] == "text"]
    if done.empty:
        return
    table = over_themes(study.results, done)
    themed = with_source(done, study.results).dropna(subset="theme")["source"]
    comparable = table[table["source"].isin(themed) & (study.task is BINARY)]
    beside = published.beside(study.with_format(comparable, "source"), published.SENN)
    yield _spread_figure(study, table, beside)

    metrics = (*SENN_METRICS, "auc") if study.task is BINARY else study.task.metrics
    columns = MODEL_COLUMNS | {metric_name(metric): _spread(metric) for metric in metrics}
    note = f"Mean ± standard deviation over all repeats, as in Table 3 of Senn et al. {REPEAT}"
    if study.plan.protocol == "paper":
        columns |= _best_five(metrics[:3])
        note += " Best five keeps each theme's five best test scores, which flatters any model."
    yield Table("text-models", "Text models over all themes", note, table, columns, study.where)
    if len(beside):
        yield from _beside_senn(study, beside)
    yield from _diagnosis(study, table)
    yield Table(
        "texts-cut",
        "Texts cut at the token limit",
        "The model saw only the beginning of these.",
        texts_cut(study.results, done),
        {"Encoder": words("encoder"), "Limit": whole("max_tokens"), "Cut": out_of("cut", "texts")},
        study.where,
    )


def _spread(metric: str) -> Cell:
    return plus_minus(metric, f"{metric}_sd", 2)


def _best_five(metrics: tuple[str, ...]) -> dict[str, Cell]:
    return {f"{metric_name(name)}, best five": number(f"{name}_best_five", 2) for name in metrics}


def _spread_figure(study: Study, table: pd.DataFrame, beside: pd.DataFrame) -> Figure:
    metric = study.task.default_selection
    note = f"Mean and one standard deviation over repeats, as in Figure 2 of Senn et al. {REPEAT}"
    if len(beside):
        note += (
            " The published marks are their best five repeats of ten, and fit a balanced test set, "
            "so they would lie above ours for equal models: compare sensitivity and specificity."
        )
    if study.models["seeds"].max() > 1:
        note += " Their Figure 3, theme by theme, is the spread over seeds under Scores."
    drawn = table.assign(spread=table[f"{metric}_sd"], published_f1=beside["published_f1"])
    draw = partial(score_figures.spreads, study.task, study.panels(drawn))
    return Figure(f"text-{metric}", f"{metric_name(metric)} over all themes", note, draw)


def _beside_senn(study: Study, table: pd.DataFrame) -> Blocks:
    yield (
        "Senn et al. report the best five of ten repeats, scored on test speakers, over twelve "
        "themes of 94 to 105 answers; our means keep every repeat, and our themes are cut by our "
        "own rules. Their sensitivity of 0.64 and specificity of 0.61 imply an F1 near 0.49 at "
        "their 28% prevalence, not the 0.62 they print, which fits a balanced test set. So compare "
        "sensitivity and specificity."
    )
    columns = dict(MODEL_COLUMNS)
    for metric in SENN_METRICS:
        columns[metric_name(metric)] = both(_spread(metric), _spread(f"published_{metric}"))
    if study.plan.protocol == "paper":
        columns |= _best_five(("sensitivity", "specificity"))
    yield Table(
        "senn-table-3",
        "Beside Table 3 of Senn et al",
        "Ours over all repeats, then in brackets the figure that they publish for their best five. "
        "Their F1 fits a balanced test set, so compare sensitivity and specificity.",
        table,
        columns,
        study.where,
    )


def _diagnosis(study: Study, table: pd.DataFrame) -> Blocks:
    on_it_alone = f"{study.task.default_selection}_diagnosis_only"
    if on_it_alone not in table:
        yield "No theme here is the diagnosis question, so there is none to leave out."
        return
    suffixes = {"with": "", "without": "_without_diagnosis", "on it alone": "_diagnosis_only"}
    columns = dict(MODEL_COLUMNS)
    for metric in reversed(study.metrics):
        for name, suffix in suffixes.items():
            columns[f"{metric_name(metric)} {name}"] = number(metric + suffix, 2)
    yield Table(
        "diagnosis-question",
        "With and without the diagnosis question",
        "The answer to whether one has been diagnosed with depression nearly states the label.",
        table.dropna(subset=on_it_alone),
        columns,
        study.where,
    )
