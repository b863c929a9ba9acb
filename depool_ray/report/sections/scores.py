"""Mean scores by head and by backbone, and DEPOOL's own figures beside them."""

import pandas as pd

from depool_ray.analysis import published
from depool_ray.analysis.summaries import PAPER_METRICS, means
from depool_ray.report import score_figures
from depool_ray.report.blocks import Blocks, Cell, Table, both, number, out_of, plus_minus, words
from depool_ray.report.study import Study, paged
from depool_ray.report.wording import METRIC_NAMES, span
from depool_ray.screen import count

COLLAPSED = out_of("collapsed", "trials")
MODEL_COLUMNS: dict[str, Cell] = {"Backbone": words("backbone"), "Head": words("head")}
CREDIT = "Ours, then in brackets the figure that the DEPOOL paper publishes."


def scores(study: Study) -> Blocks:
    yield from paged(
        "heat-map",
        "Each backbone with each head",
        "Means over seeds and folds. Under F1, the trials that collapsed.",
        score_figures.heat_maps,
        study.panels(study.models),
        most=3,
    )
    for axis, other, layout in (("head", "backbones", "I"), ("backbone", "heads", "II")):
        yield Table(
            f"by-{axis}",
            f"Mean scores by {axis}",
            f"Over {other}, seeds and folds, laid out as DEPOOL's Table {layout}. F1 is of the "
            "positive class; utility is (2 sensitivity + specificity) / 3.",
            means(study.done, [axis]),
            {axis.title(): words(axis)}
            | {METRIC_NAMES[metric]: number(metric) for metric in PAPER_METRICS}
            | {"Collapsed": COLLAPSED},
            study.where,
        )
    if study.models["seeds"].max() < 2:
        yield "No model has two finished seeds, so there is no spread over seeds to show."
    else:
        yield from paged(
            "seed-spread",
            "Spread over seeds",
            "Mean F1, and one standard deviation over seeds either side, as in DEPOOL's Figure 4 "
            "and, for themes, Figure 3 of Senn et al.",
            score_figures.spreads,
            study.panels(study.models.rename(columns={"f1_seed_sd": "spread"})),
            most=6,
        )
    yield Table(
        "by-model",
        "Each model over seeds",
        "Mean ± standard deviation over seeds, with each seed's folds averaged first, laid out as "
        "DEPOOL's Table III.",
        study.models,
        MODEL_COLUMNS
        | {METRIC_NAMES[name]: plus_minus(name, f"{name}_seed_sd") for name in ("f1", "auc")}
        | {METRIC_NAMES[name]: number(name) for name in ("sensitivity", "specificity")}
        | {"Collapsed": COLLAPSED},
        study.where,
        folded=True,
    )


def beside_depool(study: Study) -> Blocks:
    done = study.with_format(study.done)
    done = done[done["format"].isin(list(published.DEPOOL_SPEAKERS)) & (done["kind"] == "speech")]
    if done.empty:
        return
    yield (
        "The paper's tables come from one split and one seed, trained on the training and "
        "validation speakers, with the epoch picked on the test speakers. Its rows average six "
        "backbones or six heads, and ours those in this grid. It does not list its speakers, so "
        "the figures can be compared but not matched digit for digit."
    )
    for corpus, trials in done.groupby("corpus", sort=False):
        everyone, tested = published.DEPOOL_SPEAKERS[trials["format"].iloc[0]]
        ours = sum(bool(one["clips"]) for one in study.plan["corpora"][corpus]["speakers"])
        yield (
            f"On {corpus}, the paper has {everyone} speakers and tests on {tested}. This run has "
            f"{ours}, tests on {span(trials['test_speakers'].min(), trials['test_speakers'].max())}"
            f" in {count(trials['fold'].nunique(), 'fold')} with "
            f"{count(trials['seed'].nunique(), 'seed')}, and is {trials['selection'].iloc[0]}."
        )
    tables = list(_published_tables(study, done))
    yield from (table for table in tables if len(table.frame))
    if any(table.frame.empty for table in tables):
        yield "A table of the paper that shares no row with this grid is left out."


def with_published(*metrics: str, digits: int = 3) -> dict[str, Cell]:
    return {
        METRIC_NAMES[name]: both(number(name, digits), number(f"published_{name}", digits))
        for name in metrics
    }


def _published_tables(study: Study, done: pd.DataFrame) -> list[Table]:
    def beside(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
        return published.beside(study.with_format(ours), theirs)

    collapsed = {"Collapsed": both(COLLAPSED, out_of("published_collapsed", "published_trials"))}
    heads = done.groupby(["condition", "kind", "head"], sort=False)["collapsed"]
    f1 = both(plus_minus("f1", "f1_seed_sd"), plus_minus("published_f1", "published_f1_seed_sd"))
    contents: dict[str, tuple[str, pd.DataFrame, dict[str, Cell]]] = {
        "table-1": (
            "Table I: by head",
            beside(means(done, ["head"]), published.DEPOOL_HEADS),
            {"Head": words("head"), **with_published(*PAPER_METRICS)},
        ),
        "table-2": (
            "Table II and Figure 3: by backbone",
            beside(means(done, ["backbone"]), published.DEPOOL_BACKBONES),
            {
                "Backbone": words("backbone"),
                **with_published(*PAPER_METRICS, digits=2),
                **collapsed,
            },
        ),
        "table-3": (
            "Table III and Figure 4: over seeds",
            beside(study.models, published.DEPOOL_SEEDS),
            {**MODEL_COLUMNS, "F1": f1, **with_published("sensitivity", "specificity")},
        ),
        "figure-2": (
            "Figure 2: collapse by head, over E-DAIC and MODMA together",
            published.beside(
                heads.agg(collapsed="sum", trials="size").reset_index(), published.DEPOOL_COLLAPSE
            ),
            {"Head": words("head"), **collapsed},
        ),
    }
    return [
        Table(f"depool-{name}", f"Beside DEPOOL's {title}", CREDIT, frame, columns, study.where)
        for name, (title, frame, columns) in contents.items()
    ]
