"""Models joined together: ensembles of text encoders, and the fusion of speech with text."""

import pandas as pd

from depool_ray.analysis.budget import DESCRIPTIVE, side_claims
from depool_ray.analysis.contrasts import pooled_over_themes
from depool_ray.analysis.fusion import late_fusion
from depool_ray.analysis.privacy import SMALLEST_GROUP
from depool_ray.analysis.text import ensemble_members, steadiness
from depool_ray.report.blocks import (
    GAP,
    MODEL_COLUMNS,
    Blocks,
    Row,
    Table,
    both,
    interval,
    number,
    out_of,
    probability,
    share,
    whole,
    words,
    yes_or_no,
)
from depool_ray.report.study import Study
from depool_ray.report.wording import metric_name


def ensembles(study: Study) -> Blocks:
    """Yield the comparisons of Senn et al.: ensembles beside their members, pooled over themes."""
    done = study.done[study.done["kind"] == "text"]
    if done.empty:
        return
    pooled = pooled_over_themes(study.results, done)
    if len(pooled):
        yield Table(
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


def fusion(study: Study) -> Blocks:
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

    def setting(row: Row) -> str:
        corpora = f"{row['speech_corpus']} (speech) with {row['text_corpus']} (text)"
        return study.where({"source": corpora, "condition": row["condition"]})

    yield Table(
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


def _steadiness(study: Study, done: pd.DataFrame) -> Blocks:
    table = steadiness(study.results, done)
    if table.empty:
        state = "finished" if ensemble_members(study.plan) else "in the grid"
        yield f"No ensemble is {state} with all its members, so none is compared with them."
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
    yield Table(
        "ensemble-steadiness",
        "Ensembles beside their members",
        "The ensemble, then in brackets the mean of its members with the same head. Steadier "
        f"counts the themes where its {name} varies less over seeds. p is a sign test, "
        "Holm-corrected within one corpus and condition.",
        table,
        columns,
        study.where,
    )
