"""What stands around the answers and the doubts: one figure, and the list of all findings."""

from functools import partial

import pandas as pd

from depool_ray.analysis.attributes import first_visits
from depool_ray.analysis.cohort import labels_may_be_counted
from depool_ray.analysis.scores.summaries import SETTING
from depool_ray.analysis.verdict.rivals import JOINT
from depool_ray.report.blocks import (
    Figure,
    Parts,
    ResultTable,
    prose,
    words,
)
from depool_ray.report.figures import score_figures
from depool_ray.report.run_view import RunView
from depool_ray.report.sentences import rival_names
from depool_ray.report.wording import listed
from depool_ray.screen import count

MOST_RIVALS = 5


def overview(study: RunView) -> Parts:
    """Yield the blocks that the page shows before its folded sections."""
    if len(study.done):
        yield _models_beside_rivals(study)
    yield ResultTable(
        "findings",
        "All findings",
        "Worst news first. A finding without a condition covers them all.",
        study.findings,
        {"Corpus": words("corpus"), "Condition": words("condition")}
        | {"Finding": words("finding"), "Text": prose("text")},
        folded=True,
    )


def about(study: RunView) -> str:
    """Say who was analysed and how many models were tried, in words that need no glossary."""
    sources = list(dict.fromkeys(one.source for one in study.results.own_corpora.values()))
    who = f"{len(sources)} corpora"
    if len(sources) == 1:
        targets = first_visits(study.results, sources[0])["target"]
        who = f"{sources[0]}: {count(len(targets), 'speaker')}"
        if study.task.classes and labels_may_be_counted(targets):
            classes = enumerate(study.task.classes)
            groups = [f"{(targets == label).sum():,} “{name}”" for label, name in classes]
            who += f" ({listed(reversed(groups))})"
    trials = study.results.trials
    models = count(len(trials.drop_duplicates(["condition", "backbone", "head"])), "model")
    splits = count(trials["fold"].nunique(), "split")
    return f"{who}. {models}, each tested on {splits} of the speakers."


def machine_text(study: RunView) -> str:
    """Say which corpora's text a machine wrote. Empty if none did."""
    written = []
    for name, corpus in study.results.own_corpora.items():
        if corpus.transcribed:
            examples = f"{corpus.transcribed:,} of {count(len(corpus.examples), 'example')}"
            written.append(f"{examples} in {name} by {corpus.transcribed_by}")
    if not written:
        return ""
    return f"The text is a machine's transcript, which may hold errors, for {listed(written)}."


def _models_beside_rivals(study: RunView) -> Figure:
    """One answer is drawn above its strongest rivals. Several get a row each, with one rival."""
    metric, scores = study.task.main_metric, study.evidence.scores
    ends = [metric, f"{metric}_low", f"{metric}_high"]
    models, rivals = [], []
    for answer in study.answers:
        outcome = answer.outcome
        setting = [outcome.corpus, outcome.condition, outcome.input_kind]
        own = scores[(scores[SETTING] == setting).all(axis=1)]
        if own.empty:
            continue
        if answer.winner:
            models.append((answer.where or "the best model", *answer.winner.estimate))
        else:
            models.append((answer.where or "all models", *own[own["by"] == "all"][ends].iloc[0]))
        is_rival = (own["by"] == "baseline") & ~own["name"].isin(
            [study.task.trivial_baseline, JOINT]
        )
        strongest = own[is_rival].nlargest(1 if answer.where else MOST_RIVALS, metric)
        for rival in strongest.to_dict("records"):
            name = answer.where or rival_names((rival["name"],))
            rivals.append((name, *[rival[end] for end in ends]))
    frames = [
        pd.DataFrame(rows, columns=["name", "score", "low", "high"]) for rows in (models, rivals)
    ]
    which = (
        "the strongest one" if len(study.answers) > 1 else f"the {MOST_RIVALS} strongest at most"
    )
    return Figure(
        "overview",
        "Beside what else could explain it",
        f"Each rival predicts {study.task.words.target} by itself, on the same speakers. The "
        f"figure shows {which}.",
        partial(score_figures.overview, study.task, *frames),
    )
