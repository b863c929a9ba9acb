"""From files and texts to a table of scores, through the features and models of training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.backbones.extraction import FeatureExtractor, load_extractor
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Channel, channel_named
from depool_ray.prediction.choice import CELL, ChosenModels, choose_models, kinds_scored
from depool_ray.prediction.hearing import (
    MemoryStore,
    check_usable,
    extracted,
    find_turns,
    hear,
    note_unfamiliar,
    transcribe,
)
from depool_ray.prediction.items import NewItem, joined, list_files, recording_items, text_items
from depool_ray.prediction.manifests import is_table, manifest_items
from depool_ray.screen import say, warn
from depool_ray.store.node_cache import Mapped
from depool_ray.study.members import SPEECH, Member, modality_of
from depool_ray.study.recordings import clipping_of
from depool_ray.training.run import predict_with
from depool_ray.training.trial import Inputs, Recipe, Setup

DISCLAIMER = "This is the output of a research benchmark. It is not a diagnosis."
# A large folder is scored in groups of about this many clips, which bounds the features in memory.
CLIPS_AT_ONCE = 5000


def predict(
    results: Results,
    paths: Sequence[str],
    choice: Mapping[str, str | int],
    texts: Sequence[str] = (),
    speaker: str | None = None,
    trust_code: bool = False,
    score_unfamiliar: bool = False,
    channel: str | None = None,
) -> pd.DataFrame:
    """Score each file or text, all together as the turns of one `speaker`, or one manifest.

    `choice` narrows the run's models by axis. What cannot be scored gets NaN and a `note`.
    """
    if channel is not None and channel_named(channel) is None:
        raise BadInput(f"'{channel}' is no channel. Write left, right, a number from 0, or mix.")
    is_manifest = any(map(is_table, paths))
    if is_manifest:
        if len(paths) > 1 or texts or speaker:
            raise BadInput("give a manifest alone. It names its own speakers, files and texts.")
        models = choose_models(results, choice, None, trust_code)
        items = _manifest_items(paths[0], models)
    else:
        kind, files = list_files(paths, bool(texts), kinds_scored(results))
        models = choose_models(results, choice, kind, trust_code)
        if kind == "speech":
            items = _recording_items(files, texts, models)
        else:
            items = text_items(files, texts)
        if speaker:
            items = [joined(speaker, items)]

    predictor = _Predictor(results, models)
    clipping = clipping_of(results.stored_plan.clips)
    channel = channel or _channel_of_training(items, models)
    for item in items:
        hear(item, clipping, channel)
    if models.corpus.has_found_turns and not any(item.member.other_spans for item in items):
        find_turns(items, results, models.corpus, predictor.device)
    note_unfamiliar(items, results, models.corpus_name, score_unfamiliar)
    if models.transcriber:
        transcribe(items, models.transcriber, predictor.device)
    for item in items:
        if item.is_usable:
            check_usable(item, models.backbone, models.corpus, clipping)

    task, class_names = results.task, models.corpus.class_names
    each = [len(class_names)] if task.has_many_classes else []
    answers = np.full((len(models.trials), len(items), *each), np.nan)
    for group in _groups(items):
        answers[:, group] = predictor.predict([items[position].member for position in group])
    means = answers.mean(0)
    if task.has_many_classes:  # how far the models differ on the class that is predicted
        answers = answers[:, range(len(items)), means.argmax(axis=1)]
    cell = models.trials.iloc[0]
    return pd.DataFrame(
        {
            "audio": [item.name for item in items],
            **(_who(items) if is_manifest else {}),
            **task.prediction_columns(means, class_names),
            "spread": answers.std(0),
            "lowest": answers.min(0),
            "highest": answers.max(0),
            "members": len(models.trials),
            **{column: cell[column] for column in (*CELL, "selection", "synthetic")},
            "note": ["; ".join(item.notes) for item in items],
        }
    )


def _manifest_items(path: str, models: ChosenModels) -> list[NewItem]:
    kinds = modality_of(models.backbone).kinds
    if models.transcriber:
        kinds |= SPEECH.kinds
    if not models.options:
        warn("the run has lost its grid's options, so the table is read without them.")
    return manifest_items(path, models.corpus, models.options, kinds, MemoryStore())


def _recording_items(
    files: Sequence[str], texts: Sequence[str], models: ChosenModels
) -> list[NewItem]:
    reads_text = "text" in modality_of(models.backbone).kinds
    if texts and not reads_text:
        raise BadInput(f"'{models.backbone.name}' reads no text. Give the recordings alone.")
    had_turns = models.corpus.with_other_turns or models.options.get("turns")
    if had_turns and not models.corpus.has_found_turns:
        warn(
            "these models heard only the participant's turns, and each file is heard whole. If "
            "anyone else speaks in it, give a manifest with its turns."
        )
    return recording_items(files, texts, reads_text)


def _channel_of_training(items: Sequence[NewItem], models: ChosenModels) -> str | None:
    """The channel for turns that name none: the run's, unless that varied from row to row."""
    of_corpus = models.options.get("channel")
    turns = [turn for item in items for turn in item.member.example.turns]
    if any(turn.channel is not None for turn in turns):
        return of_corpus  # the table names channels, as the run's did
    channels: set[Channel | None] = set(models.corpus.channels)
    if of_corpus is not None:
        channels.add(channel_named(of_corpus))
    if len(channels) != 1 or not turns:
        return None
    (channel,) = channels
    say(f"Hearing channel {channel}, as in training. --channel names another.")
    return str(channel)


def _who(items: Sequence[NewItem]) -> dict[str, list[Any]]:
    """The columns by which a manifest's scores are joined to it."""
    examples = [item.member.example for item in items]
    columns: dict[str, list[Any]] = {"speaker": [example.speaker for example in examples]}
    if any(example.visit for example in examples):
        columns["visit"] = [example.visit for example in examples]
    return columns


def _groups(items: Sequence[NewItem]) -> list[list[int]]:
    """The positions of the usable items, in groups that are scored together."""
    groups: list[list[int]] = []
    clips = CLIPS_AT_ONCE
    for position, item in enumerate(items):
        if not item.is_usable:
            continue
        if clips >= CLIPS_AT_ONCE:
            groups.append([])
            clips = 0
        groups[-1].append(position)
        clips += item.member.clips or 1
    return groups


class _Predictor:
    """One cell's models, with the backbone that makes their features."""

    def __init__(self, results: Results, models: ChosenModels) -> None:
        import torch

        self.results = results
        self.models = models
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.extractors: dict[str, FeatureExtractor] = {}
        self.recipes: list[Recipe] = []
        for trial in models.trials.fillna({"chosen": ""}).itertuples():
            recipe = results.recipe(trial.backbone, trial.condition, trial.chosen).used_by(
                models.head, results.stored_plan.backbones[trial.backbone]
            )
            if recipe.finetune and not recipe.keep_encoders:
                raise BadInput(
                    "this run did not keep its fine-tuned encoders. Run it with "
                    "training.keep_encoders: true."
                )
            self.recipes.append(recipe)

    def predict(self, members: Sequence[Member]) -> np.ndarray:
        """Each model's answer for each example, `[models, examples]`."""
        ids = tuple(member.example.id for member in members)
        texts = tuple(member.example.text for member in members)
        inputs = Inputs(self.models.backbone, ids, texts=texts)
        features: dict[int | None, list[list[Mapped]]] = {}
        answers = []
        for trial, recipe in zip(self.models.trials.itertuples(), self.recipes, strict=True):
            # In a search, each fold's pick may cut texts at another length.
            max_tokens = recipe.tokens_read_by(self.models.head)
            if not recipe.finetune and max_tokens not in features:
                features[max_tokens] = self._features(members, max_tokens)
            stored = [] if recipe.finetune else features[max_tokens]
            setup = Setup(inputs, self.models.head, recipe, trial.seed)
            model = self.results.folder.load_model(trial.key)
            answers.append(predict_with(setup, model, stored, self.device))
        return np.array(answers)

    def _features(self, members: Sequence[Member], max_tokens: int | None) -> list[list[Mapped]]:
        """The features of each encoder and example."""
        plan = self.results.stored_plan
        by_encoder = []
        for encoder in self.models.backbone.encoders:
            spec = FeatureSpec(encoder, max_tokens=max_tokens, clipping=clipping_of(plan.clips))
            spec = spec.computed_in(plan.arithmetic_of(encoder))
            if spec.key not in self.extractors:
                self.extractors[spec.key] = load_extractor(spec, self.device)
            sources = [member.source(spec) for member in members]
            by_ref = extracted(self.extractors[spec.key], sources)
            by_encoder.append([by_ref[source.ref] for source in sources])
        return by_encoder
