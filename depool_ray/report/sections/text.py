"""Text models, as Senn et al. report them, and their fusion with speech."""

from functools import partial

import pandas as pd

from depool_ray.analysis import published
from depool_ray.analysis.attributes import SMALLEST_GROUP
from depool_ray.analysis.bootstrap import ALPHA
from depool_ray.analysis.fusion import late_fusion
from depool_ray.analysis.summaries import with_source
from depool_ray.analysis.text import ensemble_members, over_themes, steadiness, texts_cut
from depool_ray.report import score_figures
from depool_ray.report.blocks import (
    Blocks,
    Cell,
    Figure,
    Table,
    both,
    interval,
    number,
    out_of,
    plus_minus,
    probability,
    share,
    whole,
    words,
)
from depool_ray.report.sections.ranking import GAP
from depool_ray.report.sections.scores import MODEL_COLUMNS
from depool_ray.report.study import Study
from depool_ray.report.wording import METRIC_NAMES

SENN_METRICS = ("f1", "sensitivity", "specificity")


def text_models(study: Study) -> Blocks:
    done = study.done[study.done["kind"] == "text"]
    if done.empty:
        return
    table = over_themes(study.results, done)
    themed = with_source(done, study.results).dropna(subset="theme")["source"]
    comparable = study.with_format(table[table["source"].isin(themed)], "source")
    beside = published.beside(comparable, published.SENN)
    best_five = {
        f"{METRIC_NAMES[name]}, best five": number(f"{name}_best_five", 2)
        for name in SENN_METRICS
        if f"{name}_best_five" in table
    }
    note = "A run is one theme with one seed, its folds averaged."
    drawn = table.assign(spread=table["f1_sd"], published_f1=beside["published_f1"])
    caption = f"Mean and one standard deviation over all runs, as in Figure 2 of Senn et al. {note}"
    if len(beside):
        caption += (
            " The published marks are their best five runs of ten, and fit a balanced test set, "
            "so they would lie above ours for equal models: compare sensitivity and specificity."
        )
    if study.models["seeds"].max() > 1:
        caption += " Their Figure 3, theme by theme, is the spread over seeds above."
    yield Figure(
        "text-f1",
        "F1 over all themes",
        caption,
        partial(score_figures.spreads, study.panels(drawn)),
    )
    if best_five:
        note += " Best five keeps each theme's five highest test F1, which flatters any model."
    yield Table(
        "text-models",
        "Text models over all themes",
        f"Mean ± standard deviation over all runs, laid out as Table 3 of Senn et al. {note}",
        table,
        MODEL_COLUMNS | {METRIC_NAMES[m]: _spread(m) for m in (*SENN_METRICS, "auc")} | best_five,
        study.where,
    )
    if len(beside):
        yield from _beside_senn(study, beside, best_five)
    yield from _diagnosis(study, table)
    yield from _steadiness(study, done)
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


def _beside_senn(study: Study, table: pd.DataFrame, best_five: dict[str, Cell]) -> Blocks:
    yield (
        "Senn et al. report the best five of ten runs, scored on test speakers, over twelve themes "
        "of 94 to 105 answers; our means keep every run, and our themes are cut by our own rules. "
        "Their sensitivity of 0.64 and specificity of 0.61 imply an F1 near 0.49 at their 28% "
        "prevalence, not the 0.62 they print, which fits a balanced test set. So compare "
        "sensitivity and specificity."
    )
    yield Table(
        "senn-table-3",
        "Beside Table 3 of Senn et al",
        "Ours over all runs, then in brackets the figure that they publish for their best five. "
        "Their F1 fits a balanced test set, so compare sensitivity and specificity.",
        table,
        MODEL_COLUMNS
        | {METRIC_NAMES[m]: both(_spread(m), _spread(f"published_{m}")) for m in SENN_METRICS}
        | {name: cell for name, cell in best_five.items() if not name.startswith("F1")},
        study.where,
    )


def _diagnosis(study: Study, table: pd.DataFrame) -> Blocks:
    if "f1_diagnosis_only" not in table:
        yield "No theme here is the diagnosis question, so there is none to leave out."
        return
    parts = {"with": "", "without": "_without_diagnosis", "on it alone": "_diagnosis_only"}
    yield Table(
        "diagnosis-question",
        "With and without the diagnosis question",
        "The answer to whether one has been diagnosed with depression nearly states the label.",
        table.dropna(subset="f1_diagnosis_only"),
        MODEL_COLUMNS
        | {
            f"{METRIC_NAMES[metric]} {name}": number(metric + suffix, 2)
            for metric in ("f1", "auc")
            for name, suffix in parts.items()
        },
        study.where,
    )


def _steadiness(study: Study, done: pd.DataFrame) -> Blocks:
    table = steadiness(study.results, done)
    if table.empty:
        state = "finished" if ensemble_members(study.plan) else "in the grid"
        yield f"No ensemble is {state} with all its members, so none is compared with them."
        return
    if known := len(table.dropna(subset="f1_seed_sd")):
        lower = table["f1_seed_sd"] < table["members_f1_seed_sd"]
        supported = (table["p_holm"] < ALPHA) & (2 * table["steadier"] > table["themes"])
        yield (
            f"Are ensembles steadier? In {lower.sum()} of {known} pairings with a head, the "
            "ensemble's F1 varies less over seeds than its members' does. A sign test over themes "
            f"supports that for {supported.sum() or 'none'} of them."
        )
    else:
        yield "With one finished seed, the run cannot show whether ensembles are steadier."
    measures = {"F1": "f1", "Seed SD": "f1_seed_sd", "Theme SD": "f1_theme_sd"}
    yield Table(
        "ensemble-steadiness",
        "Ensembles beside their members",
        "The ensemble, then in brackets the mean of its members with the same head. Steadier "
        "counts the themes where its F1 varies less over seeds; p is a Holm-corrected sign test.",
        table,
        MODEL_COLUMNS
        | {title: both(number(m, 2), number(f"members_{m}", 2)) for title, m in measures.items()}
        | {"Collapsed": both(share("collapse_rate"), share("members_collapse_rate"))}
        | {"Steadier": out_of("steadier", "themes"), "p": probability("p_holm")},
        study.where,
    )


def fusion(study: Study) -> Blocks:
    if study.results.trials["kind"].nunique() < 2:
        return
    table = late_fusion(study.plan, study.done)
    if table.empty:
        yield (
            "Nothing is fused: that takes finished speech and text trials on the same folds, with "
            f"at least {SMALLEST_GROUP} test speakers in common."
        )
        return
    choice = "Each side is the model with the best validation AUC in that fold and seed."
    if study.plan["protocol"] == "paper":
        choice = "With no validation speakers to choose on, each side averages all its models."
    yield Table(
        "late-fusion",
        "Speech, text and their late fusion",
        f"Fusion averages the two probabilities, on the speakers that have both. {choice} "
        "Intervals are 95%, and p is Holm-corrected over the two gains.",
        table,
        {"Input": words("input"), "Speakers": whole("speakers")}
        | {"AUC": interval("auc"), "F1": interval("f1")}
        | {"Fusion's gain in AUC": GAP, "p": probability("p_holm")},
        lambda row: study.where(
            row | {"source": f"{row['speech_corpus']} (speech) with {row['text_corpus']} (text)"}
        ),
    )
