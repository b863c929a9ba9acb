"""What stands around the answers and the doubts: one figure, and the list of all findings."""

from functools import partial

import pandas as pd

from depool_ray.analysis import cohort
from depool_ray.analysis.privacy import Gate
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
from depool_ray.report.sections.classes import confusion_figure
from depool_ray.report.sentences import rival_names
from depool_ray.report.wording import listed
from depool_ray.screen import count

MOST_RIVALS = 5


def overview(study: RunView) -> Parts:
    """Yield the blocks that the page shows before its folded sections."""
    if len(study.done):
        yield from confusion_figure(study)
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
    sources = cohort.sources(study.results)
    who = f"{len(sources)} corpora"
    if len(sources) == 1:
        [(source, name)] = sources.items()
        gate = Gate(study.results, name)
        who = f"{source}: {count(len(gate.speakers), 'speaker')}"
        classes = zip(gate.class_names, gate.classes, strict=False)
        if sizes := [f"{len(speakers):,} “{name}”" for name, speakers in classes]:
            who += f" ({listed(sizes[::-1] if len(sizes) == 2 else sizes, 12)})"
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
            language = corpus.transcriber and corpus.transcriber.language
            in_language = f" (language: {language})" if language else ""
            written.append(f"{examples} in {name} by {corpus.transcribed_by}{in_language}")
    if not written:
        return ""
    return f"The text is a machine's transcript, which may hold errors, for {listed(written)}."


def _models_beside_rivals(study: RunView) -> Figure:
    """One answer is drawn above its strongest rivals. Several get a row each, with one rival."""
    metric, scores = study.task.main_metric, study.evidence.scores
    not_rivals = [study.task.trivial_baseline, JOINT]
    baselines = scores[(scores["by"] == "baseline") & ~scores["name"].isin(not_rivals)]
    models, rivals = [], []
    for text in study.first_answers:
        answer, outcome = text.answer, text.outcome
        where = text.where if len(study.first_answers) > 1 else ""
        name = where or ("the best model" if answer.winner else "all models")
        models.append((name, *answer.score))
        setting = [outcome.corpus, outcome.condition, outcome.input_kind]
        own = baselines[(baselines[SETTING] == setting).all(axis=1)]
        for rival in own.nlargest(1 if where else MOST_RIVALS, metric).to_dict("records"):
            ends = rival[metric], rival[f"{metric}_low"], rival[f"{metric}_high"]
            rivals.append((where or rival_names((rival["name"],)), *ends))
    columns = ["name", "score", "low", "high"]
    frames = pd.DataFrame(models, columns=columns), pd.DataFrame(rivals, columns=columns)
    return Figure(
        "overview",
        "Beside what else could explain it",
        f"A rival predicts {study.task.words.target} by itself, for the same speakers. Only the "
        "strongest are drawn.",
        partial(score_figures.overview, study.task, *frames),
    )
