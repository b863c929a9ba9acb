"""Stored runs with known answers, made without training anything."""

from dataclasses import fields
from itertools import product

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from depool_ray.analysis.results import Results
from depool_ray.keys import key_of
from depool_ray.plan.stored import StoredPlan, write_plan
from depool_ray.store.migrations import with_typed_columns
from depool_ray.store.records import Predictions, RunInfo, TrialResult
from depool_ray.store.runs import RunFolder
from depool_ray.study.stored import MeasuredCorpus, write_recordings
from depool_ray.tasks import BINARY, task_named
from depool_ray.training.trial import Recipe

SPEECH_HEADS = (
    "mean",
    "statistical",
    "self-attention",
    "transformer",
    "bigru-attention",
    "netvlad",
)
TEXT_HEADS = ("b", "ba", "bla")
TEXT_ENCODERS = {
    **{name: [name] for name in ("bert", "roberta", "distilbert")},
    **{name: ["bert", "roberta"] for name in ("ens1", "ens2")},
    "ens3": ["roberta", "distilbert"],
    "ens4": ["bert", "roberta", "distilbert"],
}
FAMILIES = {"mfcc": "mfcc", "egemaps": "egemaps", "praat": "table"}
LAYERS = 5
STATISTICS = ("noise_floor", "level", "bandwidth")
MEAN_SCORE, SCORE_SD = 9.0, 5.0


def fake_corpus(
    name, speakers=49, folds=5, prevalence=0.45, seed=0, visits=1, attributes=None, **fields
):
    """A corpus as plan.json holds it, in plain values that a test may change.

    Its examples are under "speakers", each with a label and a score that follows it. Attributes
    and amounts of speech say nothing about either, unless `attributes(number, label)` gives others.
    `fields` are StoredCorpus's, such as `excluded={"too-short": 7}` or `problems=[leak(...)]`.
    """
    random = np.random.default_rng(seed)
    scores = np.random.default_rng([seed, 1])
    examples = []
    for number in range(speakers):
        speaker = f"person{number:03}"
        label = int(number < prevalence * speakers)
        person = {
            "speaker": speaker,
            "label": label,
            "clips": int(random.integers(5, 60)),
            "seconds": float(random.uniform(20, 200)),
            "words": int(random.integers(10, 300)),
            "attributes": {
                "gender": str(random.choice(["female", "male"])),
                "age": int(random.integers(18, 70)),
                "name": f"Private Name {number}",
            },
        }
        if attributes:
            person["attributes"] = attributes(number, label)
        for visit in range(visits):
            names = {"id": speaker}
            if visits > 1:
                names = {"id": f"{speaker}@week{visit}", "visit": f"week{visit}"}
                names["visit_order"] = visit
            examples.append(person | names | {"score": float(scores.integers(10) + 10 * label)})
    source, _, theme = name.partition("/")
    return {
        "format": "manifest",
        "source": source,
        "theme": theme or None,
        "synthetic": False,
        "splits": "ours",
        "roles": _rotations({one["speaker"]: one["label"] for one in examples}, folds),
        "problems": [],
        "speakers": examples,
        **fields,
    }


def leak(kind="shared-audio", speakers=("person000", "person001")):
    """A problem that joins two ids, for `fake_corpus(problems=[...])`."""
    what = f"speakers {', '.join(speakers)} are one person"
    return {"where": "a.wav", "what": what, "action": "kept", "kind": kind, "speakers": speakers}


def unrelated_statistics(corpus, example):
    """Recording statistics that say nothing about the target."""
    values = _random(corpus, example.id, "recording").normal(size=len(STATISTICS))
    return dict(zip(STATISTICS, values.tolist(), strict=True))


def fake_run(
    where,
    corpora=None,
    backbones=("wavlm-base-plus", "mfcc"),
    heads=SPEECH_HEADS[:2],
    conditions=("default",),
    seeds=(0, 1),
    protocol="validation",
    permutations=0,
    epochs=4,
    effect=lambda trial: 2.0,
    bias=lambda trial: 0.0,
    status=lambda trial: "done",
    stored=False,
    task="binary",
    transfer=(),
    search=(),
    recording=unrelated_statistics,
    hears=lambda trial, example: 0.0,
    controls=(),
    **plan_fields,
):
    """Results whose trials behave as the functions of a trial's axes say.

    effect: the classes' distance, in standard deviations of the noise.
    bias: added to every answer. From 10 up or down, the trial collapses.
    hears: what else moves the answer for a StoredExample, such as a confound.
    conditions: names, or {name: options of the recipe}. `layer-3` sets `layers` by itself.
    transfer: (train, test) pairs of corpora. search: learning rates.
    recording: each example's statistics, or None for a run that measured none.
    controls: the names of some. Their trials have no `effect`, and say which in "control".
    The head `linear` and the backbones `egemaps` and `praat` (a table) are what they say.
    """
    corpora = dict(corpora or {"clinic": fake_corpus("clinic")})
    if "praat" in backbones:
        for corpus in corpora.values():
            for example in corpus["speakers"]:
                example.setdefault("rows", 1)
    for train, test in transfer:
        corpora[f"{train}->{test}"] = _transfer_corpus(train, test, corpora)
    if not isinstance(conditions, dict):
        conditions = {name: _layer_of(name) for name in conditions}
    content = {
        **{"name": "fake", "task": task, "protocol": protocol, "seeds": seeds, "trials": []},
        "folds": max(len(corpus["roles"]) for corpus in corpora.values()),
        "permutations": permutations,
        "corpora": {
            name: {"audio_key": _audio_key(corpus)}
            | with_typed_columns(corpus, task)
            | _own(corpus)
            for name, corpus in corpora.items()
        },
        "backbones": {name: _backbone(name) for name in backbones},
        "heads": {name: _head(name) for name in heads},
        "recipes": {},
        "searches": {},
        **plan_fields,
    }
    for name, options in conditions.items():
        options = {"protocol": protocol, "epochs": epochs, "task": task, **options}
        options.setdefault("select", task_named(task).default_selection)
        content["recipes"][name] = {kind: _recipe(kind, options) for kind in ("speech", "text")}
        if search:
            content["searches"][name] = {
                k: _searched(k, options, search) for k in ("speech", "text")
            }
    plan = StoredPlan.model_validate(content)

    results = {}
    for trial in _trials(plan, controls):
        trainings = _trainings(plan, trial, search)
        content["trials"].append(trial | {"candidates": trainings})
        for training in trainings or [trial]:
            if status(trial) == "done":
                strength = 0.0 if trial["permutation"] or trial.get("control") else effect(trial)
                behaviour = (strength, bias(trial), hears)
                results[training["key"]] = _result(plan, trial, training["key"], *behaviour)
            elif status(trial) == "failed":
                results[training["key"]] = TrialResult.failure("OSError: /home/secret/a.wav")
    plan = StoredPlan.model_validate(content)

    folder = RunFolder.at(where)
    write_plan(folder, plan)
    folder.write_info(RunInfo(versions={"torch": "2.13"}))
    if recording:
        write_recordings(folder, _measured(plan, recording))
    if not stored:
        return Results(folder, plan, results)
    for key, result in results.items():
        folder.save(key, result)
    return Results.open(where)


def _own(corpus):
    """A test may give the columns and the classes' names itself."""
    given = ["speakers", "columns"] if "columns" in corpus else []
    return {key: corpus[key] for key in [*given, "class_names"] if key in corpus}


def _rotations(labels, folds):
    speakers = sorted(labels)
    rotations = []
    for fold in range(folds):
        splitter = StratifiedGroupKFold(5, shuffle=True, random_state=fold // 5)
        if fold % 5 == 0:
            classes = [labels[speaker] for speaker in speakers]
            parts = [part for _, part in splitter.split(speakers, classes, speakers)]
        roles = dict.fromkeys(speakers, "train")
        roles |= {speakers[index]: "test" for index in parts[fold % 5]}
        roles |= {speakers[index]: "validation" for index in parts[(fold + 1) % 5]}
        rotations.append(roles)
    return rotations


def _transfer_corpus(train, test, corpora):
    roles = {example["speaker"]: "test" for example in corpora[test]["speakers"]}
    return corpora[test] | {
        **{"source": f"{train}->{test}", "splits": "transfer", "problems": []},
        **{"trained_on": train, "tested_on": test, "roles": [roles] * len(corpora[train]["roles"])},
    }


def _audio_key(corpus):
    seconds = [example["seconds"] for example in corpus["speakers"]]
    return key_of(corpus.get("tested_on", corpus["source"]), corpus["theme"], seconds)


def _layer_of(condition):
    _, found, number = condition.partition("layer-")
    return {"layers": int(number)} if found else {}


def _recipe(kind, options):
    known = {field.name for field in fields(Recipe)}
    return Recipe(kind=kind, **{name: value for name, value in options.items() if name in known})


def _searched(kind, options, rates):
    return {f"learning_rate={r:g}": _recipe(kind, options | {"learning_rate": r}) for r in rates}


def _backbone(name):
    family = "text" if name in TEXT_ENCODERS else FAMILIES.get(name, "wavlm")
    encoders = []
    for member in TEXT_ENCODERS.get(name, [name]):
        checkpoint = {"location": f"hub/{member}", "revision": "abc123", "layers": LAYERS}
        if name in FAMILIES:
            checkpoint = {"layers": 1}
        encoders.append({"name": member, "family": family, **checkpoint})
    return {"name": name, "encoders": encoders}


def _head(name):
    known = name in (*SPEECH_HEADS, *TEXT_HEADS, "linear")
    return {"name": name, "builtin": name if known else "mean"}


def _trials(plan, controls):
    axes = {"corpus": plan.corpora, "backbone": plan.backbones, "head": plan.heads}
    axes |= {"condition": plan.recipes, "seed": plan.seeds, "fold": range(plan.folds)}
    axes["permutation"] = range(plan.permutations + 1)
    for values in product(*axes.values()):
        trial = dict(zip(axes, values, strict=True))
        corpus = plan.corpora[trial["corpus"]]
        kind = plan.backbones[trial["backbone"]].kind
        fits = kind == plan.heads[trial["head"]].kind and trial["fold"] < len(corpus.roles)
        if corpus.trained_on and trial["permutation"]:
            continue
        if fits and any(example.has(kind) for example in corpus.examples):
            yield trial | {"key": key_of(values)}
            if values[1:5] == tuple(next(iter(axes[axis])) for axis in list(axes)[1:5]):
                yield from (trial | {"control": c, "key": key_of(values, c)} for c in controls)


def _trainings(plan, trial, search):
    """A search's candidates, and for a transfer the trial that trained each. Otherwise none."""
    trained_on = plan.corpora[trial["corpus"]].trained_on
    if not search and not trained_on:
        return []
    trainings = []
    for rate in search or [None]:
        training = {"key": key_of(trial["key"], rate) if search else trial["key"]}
        if search:
            training["options"] = f"learning_rate={rate:g}"
        if trained_on:
            source = key_of((trained_on, *list(trial.values())[1:-1]))
            training["trained_by"] = key_of(source, rate) if search else source
        trainings.append(training)
    return trainings


def _measured(plan, recording):
    measured = {}
    for name, corpus in plan.corpora.items():
        if not corpus.trained_on:
            heard = [example for example in corpus.examples if example.clips]
            statistics = {example.id: recording(name, example) for example in heard}
            measured[corpus.audio_key] = MeasuredCorpus(statistics=statistics)
    return measured


def _random(*parts):
    return np.random.default_rng(int(key_of(parts)[:15], 16))


def _result(plan, trial, key, effect, bias, hears):
    task = task_named(plan.task)
    corpus = plan.corpora[trial["corpus"]]
    kind = plan.backbones[trial["backbone"]].kind
    is_linear = trial["head"] == "linear"
    epochs = 1 if is_linear else plan.recipes[trial["condition"]][kind].epochs
    usable = [example for example in corpus.examples if example.has(kind)]
    targets = np.array([one.label if task is BINARY else one.score for one in usable])
    if trial["permutation"]:
        targets = _random(trial["permutation"]).permutation(targets)

    # Most of a speaker's noise is their own, as in real runs, where models err on the same people.
    speakers = list(dict.fromkeys(example.speaker for example in usable))
    own_noise = _random(trial["corpus"], kind).normal(size=len(speakers))
    own = dict(zip(speakers, own_noise, strict=True))
    heard = np.array([0.85 * own[one.speaker] + hears(trial, one) for one in usable])
    roles = np.array([corpus.roles[trial["fold"]].get(one.speaker, "") for one in usable])

    random = _random(key)
    history = {"loss": np.linspace(0.7, 0.69 if bias else 0.3, epochs)}
    if not is_linear:
        history["gradient_norm"] = random.uniform(0.5, 1.5, epochs)
        history["embedding_variance"] = random.uniform(0.5, 1.5, epochs) * (0.01 if bias else 1)
    parts = {}
    validates = plan.protocol == "validation" and not corpus.trained_on
    for role in ("test", "validation") if validates else ("test",):
        rows = np.flatnonzero(roles == role)
        noise = heard[rows] + random.normal(0, 0.5, len(rows))
        values = _answers(task, targets[rows], effect, noise, bias)
        scores = task.score(targets[rows], values)
        parts[role] = Predictions(
            examples=[usable[row].id for row in rows],
            targets=targets[rows].tolist(),
            values=values.tolist(),
            scores=scores,
        )
        for name in task.history_scores:
            drift = np.append(random.normal(0, 0.05, epochs - 1), 0)
            curve = scores[name] + drift
            history[f"{role}_{name}"] = np.clip(curve, 0, 1) if task is BINARY else curve
        history[f"{role}_loss"] = history["loss"]

    if kind == "text":
        parts["texts_cut"] = dict.fromkeys(TEXT_ENCODERS[trial["backbone"]], 3)
    elif not is_linear:
        layers = plan.backbones[trial["backbone"]].encoders[0].layers
        parts["layer_weights"] = random.dirichlet(np.linspace(40, 60, layers)).tolist()
        parts["layer_scales"] = [1, 2, 3, 5, 0.4][:layers]
    return TrialResult(
        key=key,
        epoch=epochs,
        seconds=0.5,
        parameters=9000,
        head_parameters=100 * len(trial["head"]),
        history={name: values.tolist() for name, values in history.items()},
        **parts,
    )


def _answers(task, targets, effect, noise, bias):
    if task is BINARY:
        return 1 / (1 + np.exp(-(effect * (targets - 0.5) + noise + bias)))
    spread = 0.0 if abs(bias) >= 10 else SCORE_SD / np.hypot(effect / 2, 1)
    return MEAN_SCORE + bias + spread * (effect * (targets - MEAN_SCORE) / (2 * SCORE_SD) + noise)
