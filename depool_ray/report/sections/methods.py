"""Methods paragraphs that say what this run did, ready to adapt for a paper."""

from collections.abc import Iterator

from depool_ray.analysis import budget
from depool_ray.analysis.bootstrap import RESAMPLES
from depool_ray.analysis.summaries import corpus_size
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.report.blocks import Blocks
from depool_ray.report.references import cited_in
from depool_ray.report.sections.methods_of_models import describe_models
from depool_ray.report.sentences import rival_names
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
    statistics = " ".join(_describe_statistics(study))
    yield statistics
    yield "References: " + " ".join(source.entry for source in cited_in(statistics))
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
    if corpus.assumptions.same:
        parts.append(f"{corpus.assumptions.same:,} joined from several ids")
    if corpus.assumptions.distinct:
        parts.append(f"{count(corpus.assumptions.distinct, 'set')} of ids declared distinct")
    for kind in dict.fromkeys(backbone.kind for backbone in study.plan.backbones.values()):
        having = corpus_size(study.results, name, kind)
        if 0 < having < everyone:
            parts.append(f"{having} with {kind}")
    return ", ".join(parts)


def _describe_statistics(study: Study) -> Iterator[str]:
    yield (
        f"Intervals and paired tests come from {RESAMPLES:,} bootstrap resamples of the speakers, "
        "widened for the overlap between folds (Nadeau and Bengio 2003) and for variation between "
        "training runs. A signal was tested by the rank correlation of out-of-fold predictions "
        "with the target, allowing for the same overlap."
    )
    with_rivals = [one for one in study.verdict.judgements if one.baselines.rivals]
    if with_rivals:
        yield (
            "Confounds were sought by a permutation test over speakers (Westfall and Young 1993). "
            "Added value was tested by pre-validation (Hoefling and Tibshirani 2008), as the "
            "partial correlation of predictions and target given the covariates. Where "
            "predictions depended on a covariate given the target (Spisak 2022), its effect was "
            "corrected for attenuation (Spearman 1904)."
        )
    corpora_by_covariates: dict[str, list[str]] = {}
    for judgement in with_rivals:
        where = study.where({"corpus": judgement.dataset.corpus, "kind": judgement.dataset.kind})
        corpora_by_covariates.setdefault(_describe_covariates(judgement), []).append(where)
    for covariates, corpora in corpora_by_covariates.items():
        yield f"For {listed(corpora, 20)}, the covariates were {covariates}."
    yield (
        f"All claims share one family-wise error rate of {budget.ALPHA:.0%} (Hunter 1976; Holm "
        "1979)."
    )
    if any(winner.candidates > 1 for winner in study.verdict.winners):
        yield (
            "The best model's score was estimated by repeating its choice on the validation "
            "speakers of each fold."
        )


def _describe_covariates(judgement: Judgement) -> str:
    """One dataset's rivals, the reliability that they were given, and what was left out."""
    text = rival_names(tuple(rival.name for rival in judgement.baselines.rivals), 20)
    reliabilities = sorted({test.reliability for test in judgement.model_tests}, reverse=True)
    if reliabilities:
        text += f", taken to have a reliability of {reliabilities[0]:g}"
    if len(reliabilities) > 1:
        text += f", or {reliabilities[1]:g} for a model that scored no better than a confound"
    assumptions = judgement.dataset.assumptions
    if assumptions.symptoms:
        text += f"; we took {listed(assumptions.symptoms, 20)} to follow from the illness"
    if assumptions.ignored:
        text += f"; we left out {listed(assumptions.ignored, 20)}"
    return text
