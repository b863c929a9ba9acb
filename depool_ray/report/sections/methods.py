"""A methods paragraph that says what this run did, ready to adapt for a paper."""

from collections.abc import Iterator

import pandas as pd

from depool_ray.analysis.answers import usable_speakers
from depool_ray.analysis.bootstrap import OVERLAP_WEIGHT, RESAMPLES
from depool_ray.report.blocks import Blocks, Table, whole, words
from depool_ray.report.study import Study
from depool_ray.report.wording import listed
from depool_ray.screen import count
from depool_ray.store.runs import Record

SPLITS = {
    "ours": "speaker-independent, class-stratified rotations of 60% training, 20% validation "
    "and 20% test speakers (split seed {split_seed})",
    "official": "the corpus's official partition",
    "table": "a table of splits given with the grid",
}
SELECTIONS = {
    "validation-selected": "the epoch with the best validation {select} was kept",
    "test-selected": "validation speakers joined the training set, and the epoch with the best "
    "test {select} was kept (test-selected)",
    "last-epoch": "validation speakers joined the training set, and the last epoch was kept",
}
CRITERIA = {"f1": "F1", "auc": "AUC", "balanced-accuracy": "balanced accuracy"}
KINDS = {
    "speech": "Speech was cut into 3 s clips every 1.5 s within each turn, at 16 kHz. Each frozen "
    "backbone ({backbones}) gave every layer's mean per clip; the layers were mixed, projected "
    "to 256 dimensions, pooled over the speaker's clips by a head ({heads}) and classified, with "
    "class-weighted cross-entropy.",
    "text": "Text was classified by {backbones}, with the heads {heads}, upsampling the minority "
    "class among the training speakers.",
}


def methods(study: Study) -> Blocks:
    yield " ".join([*_data(study.plan), *_models(study)])
    yield (
        "Metrics were taken per trial at a threshold of 0.5 and then averaged. Intervals and "
        f"paired tests come from {RESAMPLES:,} class-stratified resamples of speakers. Because "
        "one fold's test speakers train the others, the resampling variance was multiplied by "
        f"1 + {OVERLAP_WEIGHT} (speakers tested) / (speakers outside one test set), after Nadeau "
        "and Bengio, and corrected for small samples; the variance between reruns of training "
        "was added. Comparisons were "
        "Holm-corrected within each corpus, condition and metric."
    )
    about = study.results.about
    for title, key in (("Software", "versions"), ("Model revisions", "revisions")):
        if known := [f"{name} {value}" for name, value in about.get(key, {}).items() if value]:
            yield f"{title}: {', '.join(known)}."
    yield Table(
        "corpora",
        "The corpora",
        "problems.csv lists what was skipped or repaired.",
        pd.DataFrame(
            {"corpus": name, "format": corpus["format"], "speakers": len(corpus["speakers"])}
            | {"positive": sum(one["label"] for one in corpus["speakers"])}
            | {"folds": len(corpus["roles"]), "problems": len(corpus["problems"])}
            for name, corpus in study.plan["corpora"].items()
        ),
        {"Corpus": words("corpus"), "Format": words("format")}
        | {name.title(): whole(name) for name in ("speakers", "positive", "folds", "problems")},
    )


def unfinished_work(study: Study) -> Blocks:
    trials = study.results.trials
    keys = ["corpus", "condition", "kind", "backbone", "head"]
    marks = {name: trials["status"] == name for name in ("done", "failed", "missing")}
    table = trials.assign(**marks).groupby(keys, sort=False)[list(marks)].sum().reset_index()
    table = table[table["failed"] + table["missing"] > 0]
    if len(table):
        yield Table(
            "unfinished",
            "Models with trials that failed or have not run",
            "Such trials count in no score, and never as a collapse. Means over different trials "
            "may not be comparable; paired comparisons use only the trials that both sides have.",
            table,
            {"Backbone": words("backbone"), "Head": words("head")}
            | {name.title(): whole(name) for name in marks},
            study.where,
        )


def _data(plan: Record) -> Iterator[str]:
    for kind, description in SPLITS.items():
        corpora = {name: one for name, one in plan["corpora"].items() if one["splits"] == kind}
        if corpora:
            names = listed(f"{n} ({_speakers(one)})" for n, one in corpora.items())
            folds = count(max(len(one["roles"]) for one in corpora.values()), "fold")
            yield f"We evaluated {names} on {folds}, from {description.format(**plan)}."
    yield f"Each model was trained with {count(len(plan['seeds']), 'seed')}."


def _speakers(corpus: Record) -> str:
    """With each kind's own count, where not everybody has both."""
    everyone = len(corpus["speakers"])
    having = {kind: len(usable_speakers(corpus, kind)) for kind in KINDS}
    parts = [f"{number} with {kind}" for kind, number in having.items() if 0 < number < everyone]
    return ", ".join([count(everyone, "speaker"), *parts])


def _models(study: Study) -> Iterator[str]:
    for kind, trials in study.results.trials.groupby("kind", sort=False):
        names = {f"{axis}s": listed(trials[axis].unique(), 20) for axis in ("backbone", "head")}
        yield KINDS[kind].format(**names)
        conditions = trials["condition"].unique()
        for condition in conditions:
            recipe = study.results.recipe(trials["backbone"].iloc[0], condition)
            if kind == "speech":
                mix = f"{recipe.layers} layer weights"
                options = [
                    "standardized features" if recipe.standardize else "raw features",
                    mix if isinstance(recipe.layers, str) else f"layer {recipe.layers} alone",
                    *["clips in shuffled order"] * recipe.shuffle_clips,
                ]
            else:
                encoders = "fine-tuned encoders" if recipe.finetune else "frozen encoders"
                options = [encoders, f"at most {recipe.max_tokens} tokens"]
            choice = SELECTIONS[recipe.selection].format(
                select=CRITERIA.get(recipe.select, recipe.select)
            )
            yield (
                f"{f'Under {condition}, training' if len(conditions) > 1 else 'Training'} used "
                f"{listed(options)}, with AdamW (learning rate {recipe.learning_rate:g}, weight "
                f"decay {recipe.weight_decay:g}) on batches of {recipe.batch_size} for "
                f"{count(recipe.epochs, 'epoch')}; {choice}."
            )
