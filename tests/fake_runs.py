"""Stored runs with known answers, made without training anything."""

from dataclasses import asdict
from itertools import product

import numpy as np

from depool_ray.analysis.results import Results
from depool_ray.keys import key_of
from depool_ray.store.runs import RunFolder
from depool_ray.training.metrics import score
from depool_ray.training.recipe import Recipe
from depool_ray.training.splits import rotations, shuffled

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
LAYERS = 5


def fake_corpus(name, speakers=49, folds=5, prevalence=0.45, seed=0, **fields):
    """A plan's corpus. Its attributes and amounts of speech say nothing about the label."""
    random = np.random.default_rng(seed)
    people = [
        {
            "id": f"person{number:03}",
            "label": int(number < prevalence * speakers),
            "clips": int(random.integers(5, 60)),
            "seconds": float(random.uniform(20, 200)),
            "words": int(random.integers(10, 300)),
            "attributes": {
                "gender": str(random.choice(["female", "male"])),
                "age": int(random.integers(18, 70)),
                "name": f"Private Name {number}",
            },
        }
        for number in range(speakers)
    ]
    source, _, theme = name.partition("/")
    return {
        "format": "manifest",
        "source": source,
        "theme": theme or None,
        "synthetic": False,
        "splits": "ours",
        "roles": rotations({person["id"]: person["label"] for person in people}, folds, 0),
        "problems": [],
        "speakers": people,
        **fields,
    }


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
):
    """`effect` is the classes' distance in standard deviations; a large `bias` collapses."""
    corpora = corpora or {"clinic": fake_corpus("clinic")}
    folds = max(len(corpus["roles"]) for corpus in corpora.values())
    plan = {
        **{"name": "fake", "protocol": protocol, "precision": "float32", "seeds": list(seeds)},
        **{"folds": folds, "split_seed": 0, "permutations": permutations, "corpora": corpora},
        "backbones": {name: _backbone(name) for name in backbones},
        "heads": {name: {"kind": _kind(name), "builtin": name, "args": {}} for name in heads},
        "recipes": {
            name: {kind: asdict(Recipe(kind, protocol, epochs)) for kind in ("speech", "text")}
            for name in conditions
        },
        "trials": [],
    }
    axes = {"corpus": corpora, "backbone": backbones, "head": heads, "condition": conditions}
    axes |= {"seed": seeds, "fold": range(folds), "permutation": range(permutations + 1)}
    records = {}
    for values in product(*axes.values()):
        trial = dict(zip(axes, values, strict=True))
        corpus, kind = corpora[trial["corpus"]], _kind(trial["backbone"])
        usable = any(person[_amount(kind)] for person in corpus["speakers"])
        if kind != _kind(trial["head"]) or trial["fold"] >= len(corpus["roles"]) or not usable:
            continue
        trial["key"] = key_of(values)
        plan["trials"].append(trial)
        if status(trial) == "done":
            strength = 0.0 if trial["permutation"] else effect(trial)
            records[trial["key"]] = _record(plan, trial, strength, bias(trial), epochs)
        elif status(trial) == "failed":
            records[trial["key"]] = {"status": "failed", "cause": "OSError: /home/secret/a.wav"}
    folder = RunFolder.at(where)
    folder.begin(plan)
    folder.describe({"grid": {}, "versions": {"torch": "2.13"}, "revisions": {}, "hardware": {}})
    if not stored:
        return Results(folder, plan, records)
    for key, record in records.items():
        folder.save(key, record)
    return Results.open(where)


def _kind(name):
    return "text" if name in (*TEXT_ENCODERS, *TEXT_HEADS) else "speech"


def _amount(kind):
    return "clips" if kind == "speech" else "words"


def _backbone(name):
    encoders = [
        {"name": member, "location": f"hub/{member}", "revision": "abc123", "layers": LAYERS}
        for member in TEXT_ENCODERS.get(name, [name])
    ]
    return {"kind": _kind(name), "strategy": "concatenate", "encoders": encoders}


def _random(*parts):
    return np.random.default_rng(int(key_of(parts)[:15], 16))


def _record(plan, trial, effect, bias, epochs):
    corpus, kind = plan["corpora"][trial["corpus"]], _kind(trial["backbone"])
    labels = {person["id"]: person["label"] for person in corpus["speakers"]}
    if trial["permutation"]:
        labels = shuffled(labels, [list(labels)], [trial["permutation"]])
    usable = [person["id"] for person in corpus["speakers"] if person[_amount(kind)]]
    # Most of a speaker's noise is their own, as in real runs, where models err on the same people.
    own = dict(zip(usable, _random(trial["corpus"], kind).normal(size=len(usable)), strict=True))
    random = _random(trial["key"])
    record = {"status": "done", "epoch": epochs, "seconds": 0.5, "parameters": 9000}
    record |= {"head_parameters": 100 * len(trial["head"])}
    history = {
        "loss": np.linspace(0.7, 0.69 if bias else 0.3, epochs),
        "gradient_norm": random.uniform(0.5, 1.5, epochs),
        "embedding_variance": random.uniform(0.5, 1.5, epochs) * (0.01 if bias else 1),
    }
    for role in ("test", "validation") if plan["protocol"] == "validation" else ("test",):
        speakers = [s for s in usable if corpus["roles"][trial["fold"]].get(s) == role]
        truth = np.array([labels[speaker] for speaker in speakers])
        noise = 0.85 * np.array([own[s] for s in speakers]) + random.normal(0, 0.5, len(truth))
        probabilities = 1 / (1 + np.exp(-(effect * (truth - 0.5) + noise + bias)))
        scores = score(truth, probabilities)
        record[role] = {"speakers": speakers, "labels": truth.tolist(), "scores": scores}
        record[role]["probabilities"] = probabilities.tolist()
        for name in ("f1", "auc", "balanced_accuracy", "positive_share"):
            drift = np.append(random.normal(0, 0.05, epochs - 1), 0)
            history[f"{role}_{name}"] = np.clip(scores[name] + drift, 0, 1)
        history[f"{role}_loss"] = history["loss"]
    record["history"] = {name: values.tolist() for name, values in history.items()}
    if kind == "text":
        return record | {"texts_cut": dict.fromkeys(TEXT_ENCODERS[trial["backbone"]], 3)}
    weights = random.dirichlet(np.linspace(40, 60, LAYERS))
    return record | {"layer_weights": weights.tolist(), "layer_scales": [1, 2, 3, 5, 0.4]}
