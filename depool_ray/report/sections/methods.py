"""Methods paragraphs that say what this run did, ready to adapt for a paper."""

from collections.abc import Iterator

from depool_ray.analysis.summaries import corpus_size
from depool_ray.report.blocks import Blocks
from depool_ray.report.sections.controls import statistics_paragraph
from depool_ray.report.sections.methods_of_models import describe_models
from depool_ray.report.study import Study
from depool_ray.report.wording import listed
from depool_ray.screen import count

TARGETS = {
    "binary": "The target was a yes/no label, and a probability above 0.5 counted as positive.",
    "severity": "The target was a severity score. We report RMSE, MAE and Lin's concordance "
    "correlation coefficient (CCC).",
}
STRATA = {"binary": "label", "severity": "quantiles of the score"}
SPLITS = {
    "ours": "speaker-independent rotations of 60% training, 20% validation and 20% test speakers, "
    "stratified by {strata} (split seed {seed})",
    "official": "the corpus's official partition",
    "table": "a table of splits given with the grid",
}


def methods(study: Study) -> Blocks:
    """Yield paragraphs on the data, the models and the statistics, and the software's versions."""
    yield " ".join(_describe_data(study))
    yield " ".join(describe_models(study))
    yield statistics_paragraph(study)
    info = study.results.info
    for title, versions in (("Software", info.versions), ("Model revisions", info.revisions)):
        known = [f"{name} {version}" for name, version in versions.items() if version]
        if known:
            yield f"{title}: {', '.join(known)}."


def _describe_data(study: Study) -> Iterator[str]:
    plan = study.plan
    designs: dict[tuple[str, int], list[str]] = {}
    for name, corpus in plan.corpora.items():
        if not corpus.trained_on:
            described = f"{name} ({_describe_size(study, name)})"
            designs.setdefault((corpus.splits, len(corpus.roles)), []).append(described)
    for (origin, folds), corpora in designs.items():
        splits = SPLITS[origin].format(strata=STRATA[plan.task], seed=plan.split_seed)
        yield f"We evaluated {listed(corpora, 20)} on {count(folds, 'fold')}, from {splits}."
    yield TARGETS[plan.task]
    if any(corpus.has_visits for corpus in plan.corpora.values()):
        yield (
            "Each visit was an example with its own target, and all of a speaker's visits shared "
            "one role in every fold."
        )
    transfers = []
    for corpus in plan.corpora.values():
        if corpus.trained_on:
            transfers.append(f"from {corpus.trained_on} to {corpus.tested_on}")
    if transfers:
        yield (
            f"For transfer {listed(transfers, 20)}, each fold's model scored the whole second "
            "corpus without retraining, and nothing of that corpus was used for selection or "
            "standardization."
        )
    if plan.permutations:
        shuffles = count(plan.permutations, "shuffle")
        yield f"The whole procedure was repeated on {shuffles} of the targets."


def _describe_size(study: Study, name: str) -> str:
    """The speakers analysed, with the count of each kind where not everybody has both."""
    corpus = study.plan.corpora[name]
    everyone = len({example.speaker for example in corpus.examples})
    parts = [count(everyone, "speaker")]
    left_out = sum(corpus.excluded.values())
    if left_out:
        parts = [f"{everyone:,} of the {everyone + left_out:,} speakers in its table"]
    if corpus.has_visits:
        parts.append(count(len(corpus.examples), "visit"))
    for kind in dict.fromkeys(backbone.kind for backbone in study.plan.backbones.values()):
        having = corpus_size(study.results, name, kind)
        if 0 < having < everyone:
            parts.append(f"{having} with {kind}")
    return ", ".join(parts)
