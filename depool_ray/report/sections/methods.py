"""Methods paragraphs that say what this run did, ready to adapt for a paper."""

import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from depool_ray.analysis import budget
from depool_ray.analysis.cohort import sources
from depool_ray.analysis.privacy import Gate
from depool_ray.analysis.robustness.training import layer_sweeps
from depool_ray.analysis.scores.bootstrap import RESAMPLES
from depool_ray.analysis.verdict.association import (
    ENTRY_LEVEL,
    MARGIN_WITH_FAINT_ECHO,
    MARGIN_WITHOUT_FEATURES,
)
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.audio.windows import SHORTEST_CLIP_SECONDS
from depool_ray.backbones.spec import model_key
from depool_ray.backbones.yardsticks import YARDSTICKS, silence
from depool_ray.grid.schema import Kind, OperatingPoint
from depool_ray.heads.registry import Head
from depool_ray.plan.stored import StoredPlan
from depool_ray.problems import Control
from depool_ray.report.references import cited_in
from depool_ray.report.run_view import RunView
from depool_ray.report.sections.overview import machine_text
from depool_ray.report.sections.use import describe_threshold
from depool_ray.report.sentences import rival_names
from depool_ray.report.wording import caveats, listed, metric_name
from depool_ray.screen import count
from depool_ray.tasks import task_named
from depool_ray.training.linear import ENOUGH_TO_PICK, INNER_FOLDS
from depool_ray.training.trial import Recipe

MOST_NAMES = 20
# What Markdown would take for markup in a user's name. An underscore within a word is not.
MARKUP = re.compile(r"[\\`*<>\[\]$~]|(?<!\w)_|_(?!\w)")
Options = dict[str, list[Any]]
"""The values that each field of a recipe takes. A searched field has several."""
FEATURES = {
    **{name: yardstick.method for name, yardstick in YARDSTICKS.items()},
    "mfcc": "Mel-frequency cepstral coefficients ({names}) were averaged over each clip.",
    "egemaps": "eGeMAPS functionals ({names}) were computed with openSMILE on each unnormalised "
    "clip, and always standardized on the training speakers.",
    "table": "Features made elsewhere ({names}) were read from a table, whose rows stood for "
    "clips, and always standardized on the training speakers.",
    "text": "For heads that are no networks, frozen text encoders ({names}) gave the last layer's "
    "mean over all tokens, with a long text read in windows.",
    "user": "Our own code ({names}) gave features for each clip.",
    "x-vector": "Each speaker-verification model ({names}) gave its embedding of each clip.",
    "pretrained": "Each frozen backbone ({names}) gave each layer's mean per clip{precision}.",
}
BOUNDED = (
    "Features were kept within the training speakers' range, and within three interquartile ranges "
    "of their quartiles, except where a network read an encoder's states."
)
ESTIMATORS = {"svm": "a support vector machine", "forest": "a random forest"}
SELECTIONS = {
    "validation-selected": "the epoch with the best validation {select} was kept",
    "test-selected": "validation speakers joined the training set, and the epoch with the best "
    "test {select} was kept (test-selected)",
    "last-epoch": "validation speakers joined the training set, and the last epoch was kept",
}


def methods(study: RunView) -> Iterator[str]:
    """Yield paragraphs on the data, the models and the statistics, and the software's versions."""
    data, statistics = " ".join(_describe_data(study)), " ".join(_describe_statistics(study))
    paragraphs = [data, " ".join(describe_models(study)), statistics]
    yield from paragraphs
    info = study.results.info
    for title, versions in (("Software", info.versions), ("Model revisions", info.revisions)):
        known = [f"{name} {version}" for name, version in versions.items() if version]
        if known:
            yield f"{title}: {', '.join(known)}."
    yield "References: " + " ".join(source.entry for source in cited_in(" ".join(paragraphs)))


def methods_files(study: RunView) -> dict[str, bytes]:
    """Return the same paragraphs as Markdown, and what they cite as BibTeX."""
    paragraphs = [*caveats(study.results.trials), *methods(study)]
    text = "\n\n".join(MARKUP.sub(r"\\\g<0>", " ".join(one.split())) for one in paragraphs)
    entries = [source.bibtex for source in cited_in(text)]
    return {
        "methods.md": f"# Methods\n\n{text}\n".encode(),
        "references.bib": "\n".join(entries).encode(),
    }


def _describe_data(study: RunView) -> Iterator[str]:
    plan = study.plan
    designs: dict[tuple[str, int], list[str]] = {}
    for name, corpus in study.results.own_corpora.items():
        described = f"{name} ({_describe_size(study, name)})"
        designs.setdefault((plan.describe_splits(name), len(corpus.roles)), []).append(described)
    for (splits, folds), corpora in designs.items():
        yield f"We evaluated {listed(corpora, 20)} on {count(folds, 'fold')}, from {splits}."
    for name, corpus in study.results.own_corpora.items():
        if corpus.matching:
            yield (
                f"In {name}, positive and negative speakers were matched optimally on "
                f"{listed(corpus.matching.on, 20)}: exactly on groups, and within "
                f"{corpus.matching.caliper:g} standard deviations on numbers. Each matched set "
                "stayed in one fold."
            )
        if corpus.held_out:
            yield f"In {name}, no {corpus.held_out} was both trained and tested on."
    whole = [name for name, one in study.results.own_corpora.items() if one.one_voice_assumed]
    if whole:
        yield f"In {listed(whole, 20)}, we assumed that each recording holds one voice."
    for name, corpus in study.results.own_corpora.items():
        prints = "mean MFCCs"
        if corpus.voice_model and corpus.voice_model.location:
            prints = f"the x-vectors of {corpus.voice_model.name}"
        method = f"by clustering {prints} under a two-covariance model fitted to the study itself"
        if corpus.voice_model is None:  # as in runs before format 4
            method = "with pyannote's segmentation-3.0 (Plaquet and Bredin 2023)"
        if corpus.has_found_turns:
            yield (
                f"In {name}, the turns were found by a machine, {method}. The participant was "
                "taken to be the voice that did not recur in others' recordings or, failing that, "
                "the one that answered and talked most. Recordings in which that was unclear were "
                "left out."
            )
        elif corpus.screened:
            yield f"In {name}, audio with no other voice marked was screened for one, {method}."
    if machine_text(study):
        yield machine_text(study)
    yield study.task.words.about_target
    for source, name in sources(study.results).items():
        names = Gate(study.results, name).class_names
        if study.task.has_threshold and names != study.task.classes:
            yield f"In {source}, “{names[1]}” was the positive class and “{names[0]}” the negative."
    if any(corpus.has_visits for corpus in plan.corpora.values()):
        yield (
            "Each visit was an example with its own target, and all of a speaker's visits shared "
            "one role in every fold."
        )
    transfers = [f"from {train} to {test}" for train, test in study.results.transfers.values()]
    if transfers:
        yield (
            f"For transfer {listed(transfers, 20)}, each fold's model scored the whole second "
            "corpus without retraining, and nothing of that corpus was used for selection or "
            "standardization."
        )
    if plan.permutations:
        shuffles = count(plan.permutations, "shuffle")
        yield f"The whole procedure was repeated on {shuffles} of the targets."
    if len(study.results.degraded):
        through = listed(study.results.degraded["degrade"].unique())
        yield (
            "Each fold's model scored its test speakers again, with no retraining and the same "
            f"threshold, after their audio was degraded by simulation ({through})."
        )
    if len(study.results.learning_curve):
        shares = listed(f"{share:.0%}" for share in study.results.learning_curve["share"].unique())
        yield f"Models were also trained on nested, stratified {shares} of the training speakers."


def _describe_size(study: RunView, name: str) -> str:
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
        having = study.results.corpus_size(name, kind)
        if 0 < having < everyone:
            parts.append(f"{having} with {kind}")
    return ", ".join(parts)


def _describe_statistics(study: RunView) -> Iterator[str]:
    yield (
        f"Intervals and paired tests come from {RESAMPLES:,} bootstrap resamples of the speakers, "
        "widened for the overlap between folds (Nadeau and Bengio 2003) and for variation between "
        "training runs. A signal was tested by regressing the ranks of out-of-fold predictions on "
        "the target, allowing for the same overlap. The lower end of the main score's interval was "
        "moved to agree with that test wherever the two differed."
    )
    with_rivals = [one for one in study.verdict.judgements if one.rivals]
    if with_rivals:
        yield (
            "Each covariate was tried as groups, a trend and a curve, and in products with others. "
            "Confounds were the terms that went with the target, by Bonferroni-corrected F tests. "
            "Added value was tested by pre-validation (Hoefling and Tibshirani 2008): the same "
            "regression, with the confounds held fixed, and every term that went with the "
            f"predictions (selected at {ENTRY_LEVEL:.0%} for each covariate)."
        )
    if any(one.dataset.features is not None for one in with_rivals):
        yield (
            "Groups that stood apart in the features were a covariate too. To allow for errors in "
            "the covariates, each was predicted from the features within classes and out of fold. "
            "That prediction's part in the scores was estimated with the covariate as its "
            "instrument, and taken off. Where the features could not predict a covariate that the "
            f"model seemed to hear, its effect was taken off {1 + MARGIN_WITH_FAINT_ECHO:g} times."
        )
    if any(one.dataset.features is None for one in with_rivals):
        yield (
            "Where no features were kept, the effect of each covariate that the model seemed to "
            f"hear was taken off {1 + MARGIN_WITHOUT_FEATURES:g} times, to allow for its errors."
        )
    controls = sorted(set(study.results.controls["control"]))
    if controls:
        given = " or only ".join(rival_names((control,)) for control in controls)
        yield (
            f"As controls, linear models were given only {given}, on the same folds, and their "
            "predictions were covariates."
        )
    if Control.SILENCE in controls:
        yield (
            f"The silence was {silence.SECONDS} s from each example, at least 0.1 s from any "
            "speech that Silero VAD found."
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
    if any(themes.best for themes in study.verdict.themes):
        yield (
            "Themes were compared on the speakers that they share, and the best one's score was "
            "estimated by repeating the choice of theme and model in each fold."
        )
    if study.verdict.at_threshold:
        yield "Its adjusted AUC is the binormal one of the same regression (Faraggi 2003)."
        if study.plan.operating_point != OperatingPoint():
            yield describe_threshold(study)
    if any(judgement.change for judgement in study.verdict.judgements):
        yield (
            "Change was tested by the correlation of predictions and targets, both centred on each "
            "speaker's mean, with the visit and any confounds held fixed."
        )


def _describe_covariates(judgement: Judgement) -> str:
    """One dataset's rivals, and what was left out."""
    text = rival_names(judgement.answer.tested_against, 20)
    assumptions = judgement.dataset.assumptions
    if assumptions.symptoms:
        text += f"; we took {listed(assumptions.symptoms, 20)} to follow from the illness"
    if assumptions.ignored:
        text += f"; we left out {listed(assumptions.ignored, 20)}"
    return text


def describe_models(study: RunView) -> Iterator[str]:
    """Yield the sentences on how each kind of model was fed, built and trained."""
    plan = study.plan
    for kind, trials in study.results.trials.groupby("kind", sort=False):
        backbones = list(trials["backbone"].unique())
        heads = list(trials["head"].unique())
        networks = [head for head in heads if plan.heads[head].is_network]
        conditions = _conditions(plan, kind, list(trials["condition"].unique()))
        yield from _describe_features(plan, backbones, pools_text=len(networks) < len(heads))
        if networks:
            under_networks = list(trials.loc[trials["head"].isin(networks), "backbone"].unique())
            yield _describe_networks(plan, kind, under_networks, networks)
            for title, options in conditions.items():
                start = f"Under {title}, training" if len(conditions) > 1 else "Training"
                yield f"{start} used {_describe_training(options)}."
            yield f"Each of these was trained with {count(len(plan.seeds), 'seed')}."
        if len(networks) < len(heads):
            yield from _describe_pooling(plan, backbones, list(conditions.values()))
    for name in study.results.trials["head"].unique():
        if not plan.heads[name].is_network:
            yield _describe_single_fit(plan, plan.heads[name])
    recipes = [recipe for by_kind in plan.recipes.values() for recipe in by_kind.values()]
    has_single_fit = not all(head.is_network for head in plan.heads.values())
    has_columns = any(one.encoders[0].needs_standardizing for one in plan.backbones.values())
    if any(recipe.bound for recipe in recipes) and (has_single_fit or has_columns):
        yield BOUNDED
    if any(plan.searches.values()):
        yield (
            "Where several values are given, every combination was trained within each fold and "
            "seed, the validation speakers picked one, and only its test score is reported."
        )


def _conditions(plan: StoredPlan, kind: Kind, names: list[str]) -> dict[str, Options]:
    """Each condition's options, with a sweep over layers as one condition."""
    sweeps = layer_sweeps(plan)
    conditions = {}
    for name in names:
        candidates = plan.searches.get(name, {}).get(kind, {}).values()
        recipes = list(candidates) or [plan.recipes[name][kind]]
        options: Options = {"selection": [recipes[0].selection]}
        for field in fields(Recipe):
            options[field.name] = list(dict.fromkeys(getattr(one, field.name) for one in recipes))
        if (name, kind) in sweeps:
            options["layers"] = ["each"]
            name = sweeps[name, kind][0] or "the sweep over layers"
        conditions[name] = options
    return conditions


def _describe_features(plan: StoredPlan, backbones: list[str], pools_text: bool) -> Iterator[str]:
    by_family: dict[str, list[str]] = {}
    for backbone in (plan.backbones[name] for name in backbones):
        for encoder in backbone.encoders:
            if backbone.strategy == "join" and encoder.name in plan.backbones:
                continue  # it is described as a backbone of its own
            family = encoder.family if encoder.family in FEATURES else "pretrained"
            name = encoder.name if backbone.strategy == "join" else backbone.name
            if name not in by_family.get(family, []) and (family != "text" or pools_text):
                by_family.setdefault(family, []).append(name)
    if by_family.keys() - {"table", "text", *YARDSTICKS}:
        clips = plan.clips
        short = "shorter turns were dropped"
        if clips.short == "keep":
            short = f"a shorter turn of at least {SHORTEST_CLIP_SECONDS:g} s was used whole"
        yield (
            f"Speech was cut into {clips.seconds:g} s clips every {clips.stride:g} s within each "
            f"turn, at 16 kHz; {short}."
        )
    differs_by_network = plan.precision == "bf16" and bool(plan.arithmetic)
    precision = "" if differs_by_network else f", in {plan.precision}"
    for family, names in by_family.items():
        yield FEATURES[family].format(names=listed(names, MOST_NAMES), precision=precision)
    if differs_by_network:
        yield from _describe_arithmetic(plan, backbones)


def _describe_arithmetic(plan: StoredPlan, backbones: list[str]) -> Iterator[str]:
    by_arithmetic: dict[str, dict[str, None]] = {}
    for backbone in backbones:
        for encoder in plan.backbones[backbone].encoders:
            if arithmetic := plan.arithmetic.get(model_key(encoder)):
                by_arithmetic.setdefault(str(arithmetic), {})[encoder.name] = None
    for how, names in by_arithmetic.items():
        yield f"The features of {listed(list(names), MOST_NAMES)} were computed in {how}."


def _describe_networks(plan: StoredPlan, kind: Kind, backbones: list[str], heads: list[str]) -> str:
    words = task_named(plan.task).words
    head_names = listed(heads, MOST_NAMES)
    if kind == "speech":
        return (
            "The layers were mixed, projected to 256 dimensions, pooled over clips by a head "
            f"({head_names}) and read by a small network, with {words.loss}."
        )
    encoders = listed(backbones, MOST_NAMES)
    return f"Text was read by {encoders} and a head ({head_names}), with {words.text_loss}."


def _describe_training(options: Options) -> str:
    if options["kind"] == ["speech"]:
        inputs = [
            _either(options["standardize"], "standardized features", "raw features"),
            " or ".join(map(_layer_mix, options["layers"])),
        ]
        if any(options["shuffle_clips"]):
            inputs.append(_either(options["shuffle_clips"], "shuffled clips", "clips in order"))
    else:
        inputs = [
            _either(options["finetune"], "fine-tuned encoders", "frozen encoders"),
            f"at most {_numbers(options['max_tokens'])} tokens",
        ]
    criteria = [metric_name(select.replace("-", "_")) for select in options["select"]]
    choice = SELECTIONS[options["selection"][0]].format(select=" or ".join(criteria))
    epochs = "epoch" if options["epochs"] == [1] else "epochs"
    return (
        f"{listed(inputs)}, with AdamW (learning rate {_numbers(options['learning_rate'])}, weight "
        f"decay {_numbers(options['weight_decay'])}) on batches of "
        f"{_numbers(options['batch_size'])} for {_numbers(options['epochs'])} {epochs}; {choice}"
    )


def _describe_pooling(
    plan: StoredPlan, backbones: list[str], conditions: list[Options]
) -> Iterator[str]:
    """Yield what the heads that are no networks were given."""
    names = {"learned": "all layers side by side", "uniform": "the mean of all layers"}
    layers = []
    for options in conditions:
        layers += [names.get(choice) or _layer_mix(choice) for choice in options["layers"]]
    used = [plan.backbones[name] for name in backbones]
    encoders = [encoder for backbone in used for encoder in backbone.encoders]
    if any(encoder.gives == "clips" and not encoder.yardstick for encoder in encoders):
        yield (
            "Heads that are no networks took the mean over clips "
            f"({' or '.join(dict.fromkeys(layers))})."
        )
    for backbone in used:
        if backbone.strategy == "join":
            members = listed([encoder.name for encoder in backbone.encoders], MOST_NAMES)
            yield f"In {backbone.name}, {members} stood side by side, scaled to equal variance."


def _describe_single_fit(plan: StoredPlan, head: Head) -> str:
    columns = "on features standardized on the training speakers"
    if any(one.family == "tfidf" for each in plan.backbones.values() for one in each.encoders):
        columns += " (but for TF-IDF)"
    if head.builtin != "linear":
        settings = ", ".join(f"{name}={value}" for name, value in head.args.items())
        model = ESTIMATORS.get(head.builtin or "", head.estimator.rpartition(":")[2])
        model += f" ({settings})" if settings else ""
        return f"The head {head.name} was {model}, fitted with scikit-learn {columns}."
    sentence = (
        f"The {head.name} head was {task_named(plan.task).words.regression} {columns}. The "
        "validation speakers picked its penalty"
    )
    if plan.protocol == "paper":
        sentence += ", and then joined the training set"
    if not all(backbone.is_made_of_clips for backbone in plan.backbones.values()):
        sentence += (
            f"; for yardsticks, texts and joins, fewer than {ENOUGH_TO_PICK} validation examples "
            f"were helped by a {INNER_FOLDS}-fold cross-validation over the training speakers"
        )
    return f"{sentence}."


def _layer_mix(layers: str | int) -> str:
    if layers == "each":
        return "each layer alone in turn"
    return f"{layers} layer weights" if isinstance(layers, str) else f"layer {layers} alone"


def _either(values: list[bool], if_true: str, if_false: str) -> str:
    return " or ".join(if_true if value else if_false for value in values)


def _numbers(values: list[float]) -> str:
    return " or ".join(f"{value:g}" for value in values)
