"""The methods paragraph on features, heads and training."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from depool_ray.analysis.layers import layer_sweeps
from depool_ray.audio.windows import SHORTEST_CLIP_SECONDS
from depool_ray.grid.schema import Kind
from depool_ray.plan.stored import StoredPlan
from depool_ray.report.study import Study
from depool_ray.report.wording import listed, metric_name
from depool_ray.screen import count
from depool_ray.training.trial import Recipe

MOST_NAMES = 20
Options = dict[str, list[Any]]
"""The values that each field of a recipe takes. A searched field has several."""
FEATURES = {
    "mfcc": "Mel-frequency cepstral coefficients ({names}) were averaged over each clip.",
    "egemaps": "eGeMAPS functionals ({names}) were computed with openSMILE on each unnormalised "
    "clip, and always standardized on the training speakers.",
    "table": "Features made elsewhere ({names}) were read from a table, whose rows stood for "
    "clips, and always standardized on the training speakers.",
    "user": "Our own code ({names}) gave features for each clip.",
    "pretrained": "Each frozen backbone ({names}) gave each layer's mean per clip, in {precision}.",
}
LOSSES = {
    "binary": "class-weighted cross-entropy",
    "severity": "squared error on scores scaled by the training speakers",
}
REGRESSIONS = {
    "binary": "a class-weighted logistic regression with an L2 penalty",
    "severity": "a ridge regression",
}
SELECTIONS = {
    "validation-selected": "the epoch with the best validation {select} was kept",
    "test-selected": "validation speakers joined the training set, and the epoch with the best "
    "test {select} was kept (test-selected)",
    "last-epoch": "validation speakers joined the training set, and the last epoch was kept",
}


def describe_models(study: Study) -> Iterator[str]:
    """Yield the sentences on how each kind of model was fed, built and trained."""
    plan = study.plan
    for kind, trials in study.results.trials.groupby("kind", sort=False):
        backbones = list(trials["backbone"].unique())
        heads = list(trials["head"].unique())
        networks = [head for head in heads if not plan.heads[head].is_linear]
        conditions = _conditions(plan, kind, list(trials["condition"].unique()))
        if kind == "speech":
            yield from _describe_features(plan, backbones)
        if networks:
            yield _describe_networks(plan, kind, backbones, networks)
            for title, options in conditions.items():
                start = f"Under {title}, training" if len(conditions) > 1 else "Training"
                yield f"{start} used {_describe_training(options)}."
            yield f"Each of these was trained with {count(len(plan.seeds), 'seed')}."
        if len(networks) < len(heads):
            yield _describe_linear(plan, list(conditions.values()))
    if any(plan.searches.values()):
        yield (
            "Where several values are given, every combination was trained within each fold and "
            "seed, the validation speakers picked one, and only its test score is reported."
        )


def _conditions(plan: StoredPlan, kind: Kind, names: list[str]) -> dict[str, Options]:
    """Each condition's options, with a sweep over layers as one condition."""
    sweep_of: dict[str, str] = {}
    if kind == "speech":
        for sweep, layers in layer_sweeps(plan).items():
            sweep_of |= dict.fromkeys(layers, sweep or "the sweep over layers")
    conditions = {}
    for name in names:
        candidates = plan.searches.get(name, {}).get(kind, {}).values()
        recipes = list(candidates) or [plan.recipes[name][kind]]
        options: Options = {"selection": [recipes[0].selection]}
        for field in fields(Recipe):
            options[field.name] = list(dict.fromkeys(getattr(one, field.name) for one in recipes))
        if name in sweep_of:
            options["layers"] = ["each"]
        conditions[sweep_of.get(name, name)] = options
    return conditions


def _describe_features(plan: StoredPlan, backbones: list[str]) -> Iterator[str]:
    by_family: dict[str, list[str]] = {}
    for name in backbones:
        family = plan.backbones[name].encoders[0].family
        by_family.setdefault(family if family in FEATURES else "pretrained", []).append(name)
    if by_family.keys() != {"table"}:
        clips = plan.clips
        short = "shorter turns were dropped"
        if clips.short == "keep":
            short = f"a shorter turn of at least {SHORTEST_CLIP_SECONDS:g} s was used whole"
        yield (
            f"Speech was cut into {clips.seconds:g} s clips every {clips.stride:g} s within each "
            f"turn, at 16 kHz; {short}."
        )
    for family, names in by_family.items():
        yield FEATURES[family].format(names=listed(names, MOST_NAMES), precision=plan.precision)


def _describe_networks(plan: StoredPlan, kind: Kind, backbones: list[str], heads: list[str]) -> str:
    head_names = listed(heads, MOST_NAMES)
    if kind == "speech":
        return (
            "The layers were mixed, projected to 256 dimensions, pooled over clips by a head "
            f"({head_names}) and read by a small network, with {LOSSES[plan.task]}."
        )
    loss = LOSSES[plan.task]
    if plan.task == "binary":
        loss = "cross-entropy, upsampling the minority class among the training speakers"
    encoders = listed(backbones, MOST_NAMES)
    return f"Text was read by {encoders} and a head ({head_names}), with {loss}."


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


def _describe_linear(plan: StoredPlan, conditions: list[Options]) -> str:
    names = {"learned": "all layers side by side", "uniform": "the mean of all layers"}
    layers = []
    for options in conditions:
        layers += [names.get(choice) or _layer_mix(choice) for choice in options["layers"]]
    sentence = (
        f"The linear head was {REGRESSIONS[plan.task]} on the mean over clips "
        f"({' or '.join(dict.fromkeys(layers))}), standardized on the training speakers. The "
        "validation speakers picked its penalty"
    )
    if plan.protocol == "paper":
        return f"{sentence}, and then joined the training set."
    return f"{sentence}."


def _layer_mix(layers: str | int) -> str:
    if layers == "each":
        return "each layer alone in turn"
    return f"{layers} layer weights" if isinstance(layers, str) else f"layer {layers} alone"


def _either(values: list[bool], if_true: str, if_false: str) -> str:
    return " or ".join(if_true if value else if_false for value in values)


def _numbers(values: list[float]) -> str:
    return " or ".join(f"{value:g}" for value in values)
