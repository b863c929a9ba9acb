"""Text models and their ensembles, as Senn et al. report them, and their fusion with speech."""

from functools import partial

import pandas as pd

from depool_ray.analysis.budget import DESCRIPTIVE, side_claims
from depool_ray.analysis.robustness import published
from depool_ray.analysis.robustness.contrasts import (
    over_themes,
    pooled_over_themes,
    steadiness,
    texts_cut,
)
from depool_ray.analysis.robustness.fusion import late_fusion
from depool_ray.analysis.scores.summaries import with_source
from depool_ray.report.blocks import (
    GAP,
    MODEL_COLUMNS,
    Column,
    Figure,
    Parts,
    ResultTable,
    TableRow,
    both,
    interval,
    number,
    out_of,
    plus_minus,
    probability,
    share,
    whole,
    words,
    yes_or_no,
)
from depool_ray.report.figures import score_figures
from depool_ray.report.run_view import RunView
from depool_ray.report.wording import metric_name
from depool_ray.study.covariates import SMALLEST_GROUP

SENN_METRICS = ("f1", "sensitivity", "specificity")
REPEAT = "A repeat is one theme with one seed, its folds averaged."


def text_models(study: RunView) -> Parts:
    """Yield the text models' scores over themes, beside the published ones where they apply."""
    done = study.text_trials
    if done.empty:
        return
    table = over_themes(study.results, done)
    themed = with_source(done, study.results).dropna(subset="theme")["source"]
    has_theirs = set(SENN_METRICS) <= set(study.task.metrics)
    comparable = table[table["source"].isin(themed) & has_theirs]
    beside = published.beside(study.with_format(comparable, "source"), published.SENN)
    yield _spread_figure(study, table, beside)

    metrics = (*SENN_METRICS, study.task.main_metric) if has_theirs else study.task.metrics
    columns = MODEL_COLUMNS | {metric_name(metric): _spread(metric) for metric in metrics}
    note = f"Mean ± standard deviation over all repeats, as in Table 3 of Senn et al. {REPEAT}"
    if study.plan.protocol == "paper":
        columns |= _best_five(metrics[:3])
        note += " Best five keeps each theme's five best test scores, which flatters any model."
    if f"{study.task.default_selection}_diagnosis_only" in table:
        for metric in study.metrics:
            name = metric_name(metric)
            columns[f"{name} without the diagnosis"] = number(f"{metric}_without_diagnosis", 2)
            columns[f"{name} on it alone"] = number(f"{metric}_diagnosis_only", 2)
        note += " The answer to whether one has been diagnosed nearly states the label."
    yield ResultTable(
        "text-models", "Text models over all themes", note, table, columns, study.where
    )
    if len(beside):
        yield from _beside_senn(study, beside)
    yield ResultTable(
        "texts-cut",
        "Texts cut at the token limit",
        "The model saw only the beginning of these.",
        texts_cut(study.results, done),
        {"Encoder": words("encoder"), "Limit": whole("max_tokens"), "Cut": out_of("cut", "texts")},
        study.where,
    )


def _spread(metric: str) -> Column:
    return plus_minus(metric, f"{metric}_sd", 2)


def _best_five(metrics: tuple[str, ...]) -> dict[str, Column]:
    return {f"{metric_name(name)}, best five": number(f"{name}_best_five", 2) for name in metrics}


def _spread_figure(study: RunView, table: pd.DataFrame, beside: pd.DataFrame) -> Figure:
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


def _beside_senn(study: RunView, table: pd.DataFrame) -> Parts:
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
    yield ResultTable(
        "senn-table-3",
        "Beside Table 3 of Senn et al",
        "Ours over all repeats, then in brackets the figure that they publish for their best five. "
        "Their F1 fits a balanced test set, so compare sensitivity and specificity.",
        table,
        columns,
        study.where,
    )


def ensembles(study: RunView) -> Parts:
    """Yield the comparisons of Senn et al.: ensembles beside their members, pooled over themes."""
    done = study.text_trials
    if done.empty:
        return
    pooled = pooled_over_themes(study.results, done)
    if len(pooled):
        yield ResultTable(
            "pooled-over-themes",
            "Ensembles and heads, pooled over themes",
            "All themes are taken together, paired on speakers, folds and seeds. Higher counts the "
            "themes where the first side's mean is higher. The 95% interval and p are for one row "
            "alone. Shown says whether the gap holds within the report's one error rate.",
            pooled.assign(shown=side_claims(pooled["p"])),
            {
                "First": words("first"),
                "Second": words("second"),
                "Metric": words(lambda row: metric_name(row["metric"])),
                "Gap": GAP,
                "Higher": out_of("themes_higher", "themes"),
                "p": probability("p"),
                "Shown": yes_or_no("shown"),
            },
            study.where,
        )
    yield from _steadiness(study, done)


def fusion(study: RunView) -> Parts:
    """Yield the scores of speech, of text and of their late fusion, on the same speakers."""
    if study.results.trials["kind"].nunique() < 2:
        return
    table = late_fusion(study.results, study.done)
    if table.empty:
        yield (
            "Nothing is fused: that takes finished speech and text trials on the same folds, with "
            f"at least {SMALLEST_GROUP} test speakers in common."
        )
        return
    main = metric_name(study.task.main_metric)
    choice = f"Each side is the model with the best validation {main} in that fold and seed."
    if study.plan.protocol == "paper":
        choice = "With no validation speakers to choose on, each side averages all its models."

    def setting(row: TableRow) -> str:
        corpora = f"{row['speech_corpus']} (speech) with {row['text_corpus']} (text)"
        return study.where({"source": corpora, "condition": row["condition"]})

    yield ResultTable(
        "late-fusion",
        "Speech, text and their late fusion",
        f"Fusion averages the two predictions, on the speakers that have both. {choice} "
        f"Intervals are 95%, and p is Holm-corrected over the two gains. {DESCRIPTIVE}",
        table,
        {"Input": words("input"), "Speakers": whole("speakers")}
        | {metric_name(metric): interval(metric) for metric in study.metrics}
        | {f"Fusion's gain in {main}": GAP, "p": probability("p_holm")},
        setting,
    )


def _steadiness(study: RunView, done: pd.DataFrame) -> Parts:
    table = steadiness(study.results, done)
    if table.empty:
        return
    metric = study.task.default_selection
    name = metric_name(metric)
    known = table[f"{metric}_seed_sd"].count()
    if known:
        steadier = side_claims(table["p"]) & (2 * table["steadier"] > table["themes"])
        yield (
            f"Are ensembles steadier? Within the report's one error rate, a sign test over themes "
            f"shows that for {steadier.sum() or 'none'} of the {known} pairings with a head."
        )
    else:
        yield "With one finished seed, the run cannot show whether ensembles are steadier."
    columns = dict(MODEL_COLUMNS)
    for title, suffix in {name: "", "Seed SD": "_seed_sd", "Theme SD": "_theme_sd"}.items():
        columns[title] = both(number(metric + suffix, 2), number(f"members_{metric}{suffix}", 2))
    columns["Collapsed"] = both(share("collapse_rate"), share("members_collapse_rate"))
    columns |= {"Steadier": out_of("steadier", "themes"), "p": probability("p_holm")}
    yield ResultTable(
        "ensemble-steadiness",
        "Ensembles beside their members",
        "The ensemble, then in brackets the mean of its members with the same head. Steadier "
        f"counts the themes where its {name} varies less over seeds. p is a sign test, "
        "Holm-corrected within one corpus and condition.",
        table,
        columns,
        study.where,
    )
