"""From files and texts to a table of scores, through the features and models of training."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from depool_ray.analysis.results import Results
from depool_ray.audio.decode import Undecodable
from depool_ray.audio.familiar import differences, readings, why_unfamiliar
from depool_ray.audio.measure import measure
from depool_ray.audio.windows import measured_spans
from depool_ray.backbones.extraction import FeatureExtractor, load_extractor
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.errors import BadInput
from depool_ray.prediction.choice import CELL, ChosenModels, can_score, choose_models, usable_trials
from depool_ray.prediction.items import (
    NewItem,
    add_transcripts,
    joined,
    list_files,
    read_recording,
    read_text_file,
    text_item,
)
from depool_ray.prediction.transcripts import transcribe
from depool_ray.screen import warn
from depool_ray.store.node_cache import Mapped
from depool_ray.study.members import SPEECH, modality_of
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
) -> pd.DataFrame:
    """Score each file or text; or all together, if they are the turns of one `speaker`.

    `choice` narrows the run's models by axis. What cannot be scored gets NaN and a `note`.
    """
    trials = usable_trials(results)
    kinds = {kind for kind in ("speech", "text") if can_score(trials, results, kind).any()}
    kind, files = list_files(paths, bool(texts), kinds)
    models = choose_models(results, choice, kind, trust_code)
    corpus = models.trials["corpus"].iloc[0]
    hears, modality = kind == "speech", modality_of(models.backbone)
    needs_text = "text" in models.backbone.reads
    if hears:
        clipping = clipping_of(results.stored_plan.clips)
        items = [read_recording(file, clipping, SPEECH in modality.parts) for file in files]
        if "text" in modality.kinds:
            add_transcripts(items, texts, are_needed=needs_text and not models.transcriber)
        elif texts:
            raise BadInput(f"'{models.backbone.name}' reads no text. Give the recordings alone.")
    else:
        items = [read_text_file(file) for file in files]
        items += [text_item(f"text {n}", text) for n, text in enumerate(texts, start=1)]
    if speaker:
        items = [joined(speaker, items)]
    if hears:
        _note_unfamiliar(items, results, corpus, score_unfamiliar)
    if models.transcriber and "text" in modality.kinds:
        transcribe(items, models.transcriber, needs_text)

    predictor = _Predictor(results, models)
    answers = np.full((len(models.trials), len(items)), np.nan)
    for group in _groups(items):
        answers[:, group] = predictor.predict([items[position] for position in group])
    cell = models.trials.iloc[0]
    return pd.DataFrame(
        {
            "audio": [item.name for item in items],
            results.task.prediction_column: answers.mean(0),
            "spread": answers.std(0),
            "lowest": answers.min(0),
            "highest": answers.max(0),
            "members": len(models.trials),
            **{column: cell[column] for column in (*CELL, "selection", "synthetic")},
            "note": ["; ".join(item.notes) for item in items],
        }
    )


def _note_unfamiliar(items: Sequence[NewItem], results: Results, corpus: str, score: bool) -> None:
    """A model answers confidently for noise or music too, so those get no score unless asked.

    Speech that was recorded unlike the corpus gets a score, and a note that says how.
    """
    measured = results.measured.get(corpus)
    if measured is None or measured.profile is None:
        warn(
            "this run has no measurements of its recordings, so audio unlike them is scored too. "
            "Run its grid again to add them; nothing is retrained."
        )
        return
    examples = []
    for example in results.stored_plan.corpora[corpus].examples:
        if example.id in measured.statistics:
            examples.append(readings(measured.statistics[example.id], example.seconds))
    for item in items:
        if not item.is_usable:
            continue
        try:
            measurement = measure(measured_spans(item.spans))
        except Undecodable as error:
            item.give_up(error.cause)
            continue
        seconds = sum(span.seconds for span in item.spans)
        unlike = differences(examples, measured.profile, measurement, seconds)
        if unlike:
            item.notes.append(f"unlike the training recordings in {', '.join(unlike)}")
        why = why_unfamiliar(measured.profile, measurement)
        if why and score:
            item.notes.append(f"not to be trusted: {why}")
        elif why:
            item.give_up(f"{why} (--score-unfamiliar scores it all the same)")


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
        clips += sum(span.clips for span in item.spans) or 1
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

    def predict(self, items: Sequence[NewItem]) -> np.ndarray:
        """Each model's answer for each item, `[models, items]`."""
        # `shuffle_clips` draws an order from the name, which must not vary with a path's spelling.
        names = tuple(PurePath(item.name).name for item in items)
        inputs = Inputs(self.models.backbone, names, texts=tuple(item.text for item in items))
        features: dict[int | None, list[list[Mapped]]] = {}
        answers = []
        for trial, recipe in zip(self.models.trials.itertuples(), self.recipes, strict=True):
            # In a search, each fold's pick may cut texts at another length.
            max_tokens = recipe.tokens_read_by(self.models.head)
            if not recipe.finetune and max_tokens not in features:
                features[max_tokens] = self._features(items, max_tokens)
            stored = [] if recipe.finetune else features[max_tokens]
            setup = Setup(inputs, self.models.head, recipe, trial.seed)
            model = self.results.folder.load_model(trial.key)
            answers.append(predict_with(setup, model, stored, self.device))
        return np.array(answers)

    def _features(self, items: Sequence[NewItem], max_tokens: int | None) -> list[list[Mapped]]:
        """Per encoder and item, as a trial would find them in the store."""
        plan = self.results.stored_plan
        by_encoder = []
        for encoder in self.models.backbone.encoders:
            spec = FeatureSpec(encoder, max_tokens=max_tokens, clipping=clipping_of(plan.clips))
            spec = spec.computed_in(plan.arithmetic_of(encoder))
            if spec.key not in self.extractors:
                self.extractors[spec.key] = load_extractor(spec, self.device)
            sources = [spec.source(item.spans, item.text) for item in items]
            distinct = list({source.ref: source for source in sources}.values())
            by_ref = {}
            for result in self.extractors[spec.key].extract(distinct):
                if result.features is None:
                    audio = result.source.spans[0].audio
                    raise BadInput(f"{audio} changed or failed while it was read. Try again.")
                by_ref[result.source.ref] = (result.features, result.note)
            by_encoder.append([by_ref[source.ref] for source in sources])
        return by_encoder
