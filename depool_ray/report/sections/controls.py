"""What else could explain a score: baselines, shuffled labels, subgroups and the chosen epoch."""

from depool_ray.analysis.attributes import SMALLEST_GROUP, SUBGROUP_METRICS, subgroups
from depool_ray.analysis.baselines import BASELINES
from depool_ray.analysis.diagnosis import optimism
from depool_ray.report.blocks import (
    Blocks,
    Cell,
    Table,
    interval,
    number,
    probability,
    whole,
    words,
    yes_or_no,
)
from depool_ray.report.sections.ranking import GAP
from depool_ray.report.sections.scores import MODEL_COLUMNS
from depool_ray.report.study import Study
from depool_ray.report.wording import METRIC_NAMES, listed, unfinished


def baselines(study: Study) -> Blocks:
    scores, wins = study.evidence.scores, study.evidence.wins
    yield Table(
        "baselines",
        "Baselines on the same folds",
        "Each is a logistic regression on one fact about the speaker, apart from always "
        "positive. For text, the amount of speech is counted in words. Intervals are 95%.",
        scores[scores["by"].isin(["all", "baseline"])].drop(columns=["auc_first", "f1_first"]),
        {"Predictor": words("name"), "AUC": interval("auc"), "F1": interval("f1")}
        | {METRIC_NAMES[name]: number(name) for name in ("sensitivity", "specificity", "utility")},
        study.where,
    )
    fitted = scores[scores["by"] == "baseline"]
    for name in BASELINES:
        having = set(fitted.loc[fitted["name"] == name, "corpus"])
        if lacking := [corpus for corpus in fitted["corpus"].unique() if corpus not in having]:
            yield f"No {name} baseline for {listed(lacking)}: it is not given, or does not vary."
    test: dict[str, Cell] = {"Baseline": words("baseline"), "Gap in AUC": GAP}
    test |= {"p": probability("p_holm"), "Beaten": yes_or_no("beats")}
    yield Table(
        "against-baselines",
        "The mean of all models against each baseline",
        "Paired on speakers and folds. A baseline is beaten when the gap is positive at p < 0.05. "
        "Against always positive, whose AUC is chance, p is also held to a rank test.",
        wins[wins["average"]].drop(columns=["average", "backbone", "head"]),
        test,
        study.where,
    )
    yield Table(
        "models-against-baselines",
        "Each model against each baseline",
        "The 95% interval is for one model alone; p is Holm-corrected over the models.",
        wins[~wins["average"]].drop(columns="average"),
        MODEL_COLUMNS | test,
        study.where,
        folded=True,
    )


def shuffled_labels(study: Study) -> Blocks:
    if not study.plan["permutations"]:
        yield "The grid has no reruns on shuffled labels. Set permutations in it to get them."
        return
    if missing := unfinished(study.results.permutations):
        missing = missing.replace(" (trials.csv gives the causes)", "")
        yield f"On shuffled labels, {missing} Only complete permutations count."
    if study.permutations.empty:
        return
    names = METRIC_NAMES | {"collapsed": "Collapse rate"}
    yield Table(
        "permutations",
        "Real labels beside shuffled ones",
        "The whole procedure, choice of epoch included, is repeated on shuffled labels. "
        "p = (b + 1) / (m + 1), where b of m permutations score as high or collapse as little.",
        study.permutations,
        {
            "Mean of all models": words(lambda row: names[row["metric"]]),
            "Real": number("real", 2),
            "Shuffled (range)": interval("shuffled"),
            "Permutations": whole("permutations"),
            "p": probability("p"),
        },
        study.where,
    )


def groups(study: Study) -> Blocks:
    table = subgroups(study.plan, study.done)
    if not table["attribute"].isin(["gender", "sex"]).any():
        yield f"No results by gender: that needs two groups of {SMALLEST_GROUP} test speakers."
    if len(table):
        yield Table(
            "subgroups",
            "Results by subgroup",
            "The mean over all models of each trial's score on the group. A score that would rest "
            f"on fewer than {SMALLEST_GROUP} speakers of a class is withheld. The groups are small "
            "and no test is made, so read a gap as a question.",
            table,
            {
                "Attribute": words("attribute"),
                "Group": words("group"),
                "Speakers": whole("speakers"),
            }
            | {METRIC_NAMES[name]: number(name, 2) for name in SUBGROUP_METRICS},
            study.where,
        )


def optimism_gap(study: Study) -> Blocks:
    table = optimism(study.done)
    if table.empty:
        yield "The paper protocol holds out no validation speakers, so the gap is unknown."
        return
    yield Table(
        "optimism-gap",
        "What picking the epoch on test speakers would add",
        "The gap is a trial's best test F1 over all epochs, minus the F1 it reports. It is worked "
        "out afterwards, and never feeds the choice of epoch.",
        table,
        {"Head": words("head"), "Reported F1": number("f1"), "Best epoch": number("best_epoch_f1")}
        | {"Mean gap": number("gap"), "Largest gap": number("largest_gap")},
        study.where,
    )
