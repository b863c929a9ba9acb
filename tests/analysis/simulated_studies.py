"""Whole studies on made-up speakers, with ridge regressions trained through the real rotations."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from depool_ray.analysis.verdict import Verdict
from depool_ray.analysis.verdict.class_pairs import ClassJudgement
from depool_ray.analysis.verdict.dataset import Dataset
from depool_ray.analysis.verdict.judgement import Judgement
from depool_ray.analysis.verdict.regression import standardized
from depool_ray.plan.pooled_features import leading_components
from depool_ray.study.matching import match
from depool_ray.study.records import Example
from depool_ray.study.splitters import HeldOut, Rotation, Sample, rotations
from depool_ray.study.table import Assumptions, Column, ColumnKind, ColumnRole, Study
from depool_ray.tasks import BINARY, SEVERITY, Task
from tests.analysis.simulated_confounds import unrelated

STATISTICS = 25
FEW_FEATURES = 8
# Ridge penalties, for each training example. Validation speakers pick one.
PENALTIES = (0.5, 0.1, 2.0)
# Each seed trains on this share of the training examples.
SEED_SHARE = 0.9
# How strongly the features carry what a confound makes audible.
LOUDNESS = 2.0
# Of a feature's noise, these shares of variance are the speaker's, backbone's and head's.
SHARED_NOISE = (0.5, 0.3, 0.2)
LAYER_LIKENESS = 0.9


@dataclass(frozen=True)
class Design:
    speakers: int = 80
    prevalence: float = 0.5
    task: Task = BINARY
    corpora: int = 1
    backbones: int = 2
    heads: int = 3
    layers: int = 1
    seeds: int = 2
    folds: int = 5
    features: int = FEW_FEATURES
    visits: str = ""
    """`random`: one to three, and 15% have the other label. `uneven`: patients have more.
    `changing`: three, with scores that change."""
    hears_change: bool = True
    """If not, the features carry each speaker's mean target."""
    transfer: bool = False
    candidates: int = 1
    """How many trainings the validation speakers choose among, each with its penalties."""
    last_epoch: bool = False
    distance: float = 0.0
    """Between the classes' centres, in the first backbone's features."""
    other_distance: float | None = None
    """The same for the other backbones, if it differs."""
    sounds: tuple[int, ...] = ()
    """With many classes, each one's sound. Classes with different sounds lie `distance` apart."""
    themes: tuple[float, ...] = ()
    """If given, the same speakers do several tasks. This is each one's `distance`."""
    lacking: float = 0.0
    """The share of the speakers who did not do a theme's task."""
    deaf_themes: int = 0
    """How many of the first themes carry nothing of the population but the illness."""
    population: Callable = unrelated
    first_is_deaf: bool = False
    """Whether the first backbone hears nothing of the population but the illness."""
    symptoms: tuple[str, ...] = ()
    match: tuple[str, ...] = ()
    hold_out: str | None = None
    control: float | None = None
    """If given, there is a control, which hears this much of what the models hear besides."""
    keeps_features: bool = True
    """An older run has not."""
    collapse: float = 0.0
    """How often a seed's first weights push a model to one answer in every fold."""
    sites: int = 0
    """The seed of the population's sites, if it has any."""

    @property
    def has_sites(self):
        return "sites" in signature(self.population).parameters


def simulated_verdict(design, random):
    datasets = _themes(design, random)
    for number in range(0 if design.themes else design.corpora):
        corpus = _Corpus(design, random)
        datasets.append(_dataset(f"corpus{number}", corpus, corpus, random))
    if design.transfer:
        datasets.append(_dataset("transfer", corpus, _Corpus(design, random), random))
    judging = ClassJudgement if design.task.has_many_classes else Judgement
    return Verdict(design.task, [judging(dataset, len(datasets)) for dataset in datasets])


def _themes(design, random):
    """A dataset for each theme. Half of a feature's noise is the speaker's in all of them."""
    datasets, people = [], design.themes and random.integers(2**32)
    for number, distance in enumerate(design.themes):
        own = replace(design, distance=distance * np.sqrt(2))
        own = replace(own, first_is_deaf=number < design.deaf_themes)
        corpus = _Corpus(own, np.random.default_rng(people))
        noise = random.normal(size=corpus.features.shape[-2:])
        corpus.features = (corpus.features + noise) / np.sqrt(2)
        corpus.distances = corpus.distances / np.sqrt(2)
        corpus.keep(random.random(len(corpus.ids)) >= design.lacking)
        dataset = _dataset(f"corpus/task{number}", corpus, corpus, random)
        datasets.append(replace(dataset, source="corpus", theme=f"task{number}"))
    return datasets


@cache
def _layout(speakers, prevalence, task, folds, visits):
    """People, targets and roles. Speakers are drawn afresh, so one layout serves every study."""
    random = np.random.default_rng(0)
    counts = np.ones(speakers, int)
    if visits == "random":
        counts = random.integers(1, 4, speakers)
    elif visits == "uneven":
        counts = random.integers(1, 3, speakers) + 2 * (np.arange(speakers) < prevalence * speakers)
    elif visits == "changing":
        counts *= 3
    people = np.repeat(np.arange(speakers), counts)
    targets = (people < prevalence * speakers).astype(int)
    if task == SEVERITY:
        targets = np.sort(random.gamma(2, 4, speakers).round().clip(0, 24))[::-1][people]
        if visits == "changing":
            targets = targets + random.integers(-4, 5, len(people))
    elif task.has_many_classes:
        targets = people * len(task.classes) // speakers
    elif visits == "random":
        targets = targets ^ (random.random(len(people)) < 0.15)
    ids = np.array([f"e{number:03}" for number in range(len(people))])
    names = np.array([f"p{person:03}" for person in people])
    target_of, speaker_of = dict(zip(ids, targets, strict=True)), dict(zip(ids, names, strict=True))
    roles = []
    for fold in rotations(target_of, folds, 0, speaker_of, task):
        roles.append([fold[name] for name in names])
    return ids, names, people, targets, np.array(roles)


class _Corpus:
    """Examples, their recording statistics, and features `[layers, backbones, heads, n, d]`."""

    def __init__(self, design, random):
        self.design = design
        layout = design.speakers, design.prevalence, design.task, design.folds, design.visits
        self.ids, self.names, people, self.targets, self.roles = _layout(*layout)
        sites = [np.random.default_rng(design.sites)] if design.has_sites else []
        population = design.population(random, design.speakers, *sites)
        person = np.argsort(-population.liability)[people]
        size = len(person)

        self.cells = pd.DataFrame(population.attributes).iloc[person].set_axis(self.ids)
        quietness = 0 if population.quietness is None else population.quietness[person]
        amount = np.exp(4.5 + 0.4 * (random.normal(size=size) - quietness))
        self.examples = pd.DataFrame(
            {
                "speaker": self.names,
                "visit": None,
                "visit_order": 0,
                "group": None,
                "target": self.targets,
            }
            | {"amount": amount},
            index=self.ids,
        )
        factors = random.normal(size=(design.speakers, 4)) @ random.normal(size=(4, STATISTICS))
        statistics = (factors / 2 + random.normal(size=factors.shape)) / np.sqrt(2)
        if population.channel is not None:
            statistics[:, : population.moved] += population.channel[:, None]
        statistics = statistics[person] + 0.2 * random.normal(size=(size, STATISTICS))
        self.recording = pd.DataFrame(statistics, self.ids).add_prefix("statistic")
        self.recording["level"] = random.normal(size=size) - quietness

        noise = 0
        shapes = [(1, 1), (design.backbones, 1), (design.backbones, design.heads)]
        for share, shape in zip(SHARED_NOISE, shapes, strict=True):
            drawn = random.normal(size=(design.layers, *shape, design.speakers, design.features))
            for layer in range(1, design.layers):
                drawn[layer] *= np.sqrt(1 - LAYER_LIKENESS**2)
                drawn[layer] += LAYER_LIKENESS * drawn[layer - 1]
            noise = noise + np.sqrt(share) * drawn[..., person, :]
        if design.visits:
            noise = 0.9 * noise + 0.44 * random.normal(size=(size, design.features))
        for column, heard in enumerate(population.heard, start=1):
            noise[:, int(design.first_is_deaf) :, ..., column] += LOUDNESS * heard[person]
        distances = np.full(design.backbones, design.distance)
        if design.other_distance is not None:
            distances[1:] = design.other_distance
        scale = 2 * self.targets.std() if design.task == SEVERITY else 1
        audible = self.targets
        if not design.hears_change:
            audible = pd.Series(audible).groupby(people).transform("mean").to_numpy()
        if design.task.has_many_classes:  # each sound has one of the last features
            sounds = np.eye(design.features)[::-1][np.array(design.sounds)[audible]]
            noise += distances[:, None, None, None] * sounds / np.sqrt(2)
        else:
            noise[..., 0] += distances[:, None, None] * (audible - audible.mean()) / scale
        self.features, self.distances = noise, distances
        if design.control is not None:
            self.control_features = random.normal(size=(1, 1, 1, size, design.features))
            self.control_features[..., 0] += design.control * population.heard[0][person]
        if design.match or design.hold_out:
            self._redesign()

    def _redesign(self):
        """Match the speakers or hold groups out, with the product's own matcher and splitters."""
        design, table = self.design, self.examples
        examples = [
            Example(row.speaker, row.target, attributes=cells)
            for row, cells in zip(table.itertuples(), self.cells.to_dict("records"), strict=True)
        ]
        if design.match:
            columns = {column.name: column for column in self.study().columns}
            examples, splitter = match(examples, columns, design.match)[0], Rotation(design.folds)
        else:
            examples = [replace(one, group=one.attributes[design.hold_out]) for one in examples]
            splitter = HeldOut(design.folds)
        self.keep(np.isin(self.names, [one.speaker for one in examples]))
        self.examples = self.examples.assign(group=[one.group for one in examples])
        sample = Sample(design.task, examples, {one.id: one.label for one in examples})
        self.roles = np.array(
            [[roles[name] for name in self.names] for roles in splitter.split(sample)]
        )

    def keep(self, kept):
        self.ids, self.names, self.targets = self.ids[kept], self.names[kept], self.targets[kept]
        self.examples, self.cells = self.examples[kept], self.cells[kept]
        self.recording, self.features = self.recording[kept], self.features[..., kept, :]
        self.roles = self.roles[:, kept]

    def study(self):
        columns = []
        for name, cells in self.cells.items():
            kind = ColumnKind.NUMBER if cells.dtype.kind == "f" else ColumnKind.GROUP
            role = ColumnRole.SYMPTOM if name in self.design.symptoms else ColumnRole.RIVAL
            columns.append(Column(name, kind, role))
        return Study(self.examples, self.cells, columns)

    def pooled_features(self, random):
        """All that the models read, as a run keeps it."""
        features = self.features
        if self.design.features > FEW_FEATURES:
            # A ridge regression does not notice a rotation. Wide features spread what they hear.
            features = features @ np.linalg.qr(random.normal(size=(self.design.features,) * 2))[0]
        columns = np.moveaxis(features, -2, 0).reshape(len(self.ids), -1)
        return leading_components([standardized(columns)])


def _dataset(name, source, target, random):
    """Train on `source`, and test on its own folds or on all of another corpus."""
    design = source.design
    roles = source.roles if target is source else np.full(target.roles.shape, "test")
    if design.last_epoch:
        roles = np.where(roles == "validation", "train", roles)
    controls = {}
    if design.control is not None:
        control = copy(source)
        control.features = source.control_features
        controls["silence"] = _answers(name, control, control, roles, random)
    return Dataset(
        name,
        "speech",
        design.task,
        target.study(),
        target.examples,
        roles,
        _answers(name, source, target, roles, random),
        conditions=[f"layer-{layer}" for layer in range(design.layers)],
        models=design.layers * design.backbones * design.heads,
        features=target.pooled_features(random) if design.keeps_features else None,
        recording=target.recording,
        other_training=source.examples[: 0 if target is source else None],
        assumptions=Assumptions(symptoms=design.symptoms),
        held_out=design.hold_out,
        matched_on=design.match,
        controls=controls,
    )


def _answers(name, source, target, roles, random):
    """The trials. `true_auc` is a model's own among speakers alike in all else that it hears."""
    design = source.design
    shape = (*source.features.shape[:3], design.seeds)
    pushes = random.choice([-20, 20], shape) * (random.random(shape) < design.collapse)
    rows = []
    for fold in range(len(roles)):
        test = roles[fold] == "test"
        arrays = {"examples": target.ids[test], "speakers": target.names[test]}
        arrays["groups"] = (
            target.examples["group"].fillna(target.examples["speaker"])[test].to_numpy(str)
        )
        arrays["targets"] = target.targets[test]
        train = _trained_by_class if design.task.has_many_classes else _trained
        held, tested, along = train(source, fold, target.features[..., test, :], pushes, random)
        held_targets = source.targets[source.roles[fold] == "validation"]
        metric = design.task.main_metric
        for index in np.ndindex(shape):
            scores = design.task.score(arrays["targets"], tested[index])
            validation = np.nan
            if not design.last_epoch:
                validation = design.task.score(held_targets, held[index])[metric]
            layer, backbone, head, seed = index
            rows.append(
                {"condition": f"layer-{layer}", "backbone": f"b{backbone}", "head": f"h{head}"}
                | {"seed": seed, "fold": fold, **scores, f"validation_{metric}": validation}
                | {"collapsed": design.task.is_collapsed(scores), "predictions": tested[index]}
                | {"true_auc": ndtr(target.distances[backbone] * along[index] / np.sqrt(2))}
                | arrays
            )
    selection = "last-epoch" if design.last_epoch else "validation-selected"
    return pd.DataFrame(rows).assign(corpus=name, kind="speech", status="done", selection=selection)


def _trained_by_class(corpus, *arguments):
    """As `_trained`, for each class against the rest. Predictions get a last axis of classes."""
    by_class = []
    for label in range(len(corpus.design.task.classes)):
        one = copy(corpus)
        one.targets = (corpus.targets == label).astype(int)
        by_class.append(_trained(one, *arguments))
    held, tested, along = (np.stack(parts, axis=-1) for parts in zip(*by_class, strict=True))
    return held / held.sum(-1)[..., None], tested / tested.sum(-1)[..., None], along[..., 0]


def _trained(corpus, fold, test_features, pushes, random):
    """Ridge regressions on each seed's share of the examples. Validation speakers pick among them.

    Returns the validation and test predictions, each `[layers, backbones, heads, seeds, examples]`,
    and how far each model's weights lie along the illness.
    """
    design, roles = corpus.design, corpus.roles[fold]
    held = roles == "validation"
    train = (roles == "train") | (held & design.last_epoch)
    mean = corpus.features[..., train, :].mean(axis=-2, keepdims=True)
    inputs, targets = corpus.features[..., train, :] - mean, corpus.targets[train]
    penalties = np.array(PENALTIES[: 1 if design.last_epoch else None])[:, None] * len(targets)
    by_seed = []
    for _ in range(design.seeds):
        candidates = []
        for _ in range(design.candidates):
            used = random.random(len(targets)) < (SEED_SHARE if design.seeds > 1 else 1)
            left, lengths, right = np.linalg.svd(inputs[..., used, :], full_matrices=False)
            along = ((targets[used] - targets.mean()) @ left * lengths)[..., None, :]
            candidates.append(along / (lengths[..., None, :] ** 2 + penalties) @ right)
        by_seed.append(np.concatenate(candidates, axis=-2))
    weights = np.stack(by_seed, axis=-3)  # [layers, backbones, heads, seeds, options, features]
    on_held = weights @ (corpus.features[..., held, :] - mean).mT[..., None, :, :]
    errors = ((on_held - (corpus.targets[held] - targets.mean())) ** 2).sum(axis=-1)
    best = errors.argmin(axis=-1)[..., None, None]
    weights = np.take_along_axis(weights, best, axis=-2)[..., 0, :]
    predictions = []
    for features in (corpus.features[..., held, :], test_features):
        output = weights @ (features - mean).mT
        if design.task == SEVERITY:
            predictions.append(output + targets.mean())
        else:
            predictions.append(expit(4 * output + pushes[..., None]))
    return *predictions, weights[..., 0] / np.linalg.norm(weights, axis=-1)
