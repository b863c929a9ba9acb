"""Scoring new recordings or texts with a run's trained models. No Ray, and no pickle."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from depool_ray.analysis.results import Results
from depool_ray.audio.decode import Undecodable
from depool_ray.audio.examine import examine_recording
from depool_ray.audio.windows import Span
from depool_ray.backbones.checkpoints import examine_folder
from depool_ray.backbones.embedder import SpeechEmbedder, TextEmbedder, computing_in
from depool_ray.backbones.registry import Backbone, Encoder
from depool_ray.backbones.stream import embed_speakers
from depool_ray.corpora.cells import read_text
from depool_ray.errors import BadInput, Complaints, suggest
from depool_ray.grid.schema import Precision
from depool_ray.heads.registry import Head
from depool_ray.screen import count, say, warn
from depool_ray.store.location import Location
from depool_ray.training.loop import evaluate, positive_probability
from depool_ray.training.recipe import Recipe
from depool_ray.training.run import Features, make_learner
from depool_ray.training.trial import Inputs, Split, Trial
from depool_ray.usercode import UserClass, current_source, seeded

CELL = ["corpus", "backbone", "head", "condition"]
DISCLAIMER = "This is the output of a research benchmark. It is not a diagnosis."


def predict(
    results: Results,
    files: Sequence[str],
    choice: Mapping[str, str | int],
    texts: Sequence[str] = (),
    speaker: str | None = None,
    trust_code: bool = False,
) -> pd.DataFrame:
    """A row per file or text; or one row in all, if they are the turns of one `speaker`."""
    is_text = bool(texts) or all(name.lower().endswith(".txt") for name in files)
    members = choose_members(results, choice, "text" if is_text else "speech")
    cell = members.iloc[0]
    recipe = results.recipe(cell["backbone"], cell["condition"])
    backbone = _backbone(results.plan["backbones"][cell["backbone"]], trust_code)
    stored = results.plan["heads"][cell["head"]]
    head = Head(
        stored["name"], stored["builtin"], stored["args"], _code(stored["code"], trust_code)
    )
    if recipe.finetune and not recipe.keep_encoders:
        raise BadInput(
            "this run did not keep its fine-tuned encoders. Run it with training.keep_encoders: "
            "true."
        )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    names = (speaker,) if speaker else (*files, *(f"text {n}" for n in range(1, len(texts) + 1)))
    # `shuffle_clips` draws an order from the name, which must not vary with a path's spelling.
    inputs = Inputs(backbone, names if speaker else tuple(PurePath(name).name for name in names))
    precision = results.plan["precision"]
    if is_text:
        inputs = replace(inputs, texts=_texts(files, texts, joined=bool(speaker)))
        features = _text_features(inputs, recipe, precision, device)
    else:
        features = _speech_features(files, bool(speaker), backbone.encoders[0], precision, device)
    probabilities = []
    for key, seed in zip(members["key"], members["seed"], strict=True):
        trial = Trial(inputs, Split((), ()), head, recipe, seed)
        # Seeded as in training, since a user's head may hold random values outside its state.
        with seeded(seed), computing_in("fp32", torch.device(device)):
            learner = make_learner(trial, features, device)
            learner.model.load_state_dict(safetensors.torch.load(results.folder.load_model(key)))
            logits, _ = evaluate(learner, range(len(names)), recipe.batch_size)
        probabilities.append(positive_probability(logits))
    by_member = np.array(probabilities)
    return pd.DataFrame(
        {
            "audio": names,
            "probability": by_member.mean(0),
            "spread": by_member.std(0),
            "lowest": by_member.min(0),
            "highest": by_member.max(0),
            "members": len(members),
            **{column: cell[column] for column in (*CELL, "selection", "synthetic")},
        }
    )


def choose_members(results: Results, choice: Mapping[str, str | int], kind: str) -> pd.DataFrame:
    """The finished trials of one cell: the one named, or else the best on validation speakers."""
    trials = results.trials.query("status == 'done' and kind == @kind")
    if trials.empty:
        fix = "Give texts with --text or as .txt files, and recordings as audio files."
        raise BadInput(f"the run has no finished {kind} trial. {fix}")
    for axis, value in choice.items():
        by_class = [name for name in trials[axis].unique() if str(name).endswith(f":{value}")]
        if len(by_class) == 1 and not (trials[axis] == value).any():
            value = by_class[0]
        if not (trials[axis] == value).any():
            known = suggest(str(value), trials[axis].astype(str).unique())
            raise BadInput(f"no finished {kind} trial has the {axis} '{value}'. {known}")
        trials = trials[trials[axis] == value]
    cells = trials.groupby(CELL, sort=False)
    how = ""
    if cells.ngroups > 1:
        if results.plan["protocol"] == "paper":
            open_axes = [f"--{axis}" for axis in CELL if trials[axis].nunique() > 1]
            raise BadInput(
                "a `paper` run has no validation scores to choose by. Name a cell with "
                f"{', '.join(open_axes)}."
            )
        trials = cells.get_group(cells["validation_auc"].mean().idxmax())
        how = f", the best of {cells.ngroups} by validation AUC"
    say(f"Scoring with {' x '.join(trials.iloc[0][CELL])}{how}: {count(len(trials), 'model')}.")
    if collapsed := int(trials["collapsed"].sum()):
        warn(
            f"{collapsed} of these {len(trials)} models collapsed: they gave every test speaker "
            "one label."
        )
    if trials["synthetic"].any():
        warn("these models were trained on synthetic data.")
    return trials


def _backbone(stored: dict[str, Any], trust_code: bool) -> Backbone:
    encoders = tuple(
        Encoder(**e | {"code": _code(e["code"], trust_code)}) for e in stored["encoders"]
    )
    for encoder in encoders:
        if (
            encoder.location.startswith("/")
            and examine_folder(Location(encoder.location))[0] != encoder.revision
        ):
            raise BadInput(
                f"the checkpoint in {encoder.location} has changed since the run. Restore it, or "
                "run the grid again."
            )
    return Backbone(stored["name"], encoders, stored["strategy"])


def _code(stored: dict[str, str] | None, trusted: bool) -> UserClass | None:
    """A run may come from someone else, so its code runs only if it is also the user's."""
    if stored is None:
        return None
    if not trusted and current_source(stored["module"]) != stored["source"]:
        raise BadInput(
            f"the run was trained with code from {stored['module']}, which is missing here or has "
            "changed. Pass --trust-code to run the copy in the run's plan.json."
        )
    return UserClass(**stored)


def _texts(files: Sequence[str], typed: Sequence[str], joined: bool) -> tuple[str, ...]:
    texts = [
        " ".join(text.split()) for text in (*(read_text(Location.parse(f)) for f in files), *typed)
    ]
    if not all(texts):
        raise BadInput(f"text number {texts.index('') + 1} is empty. Give at least one word.")
    return (" ".join(texts),) if joined else tuple(texts)


def _text_features(inputs: Inputs, recipe: Recipe, precision: Precision, device: str) -> Features:
    encoders = () if recipe.finetune else inputs.backbone.encoders
    embedders = (
        TextEmbedder(encoder, recipe.max_tokens, precision, device) for encoder in encoders
    )
    return [
        [(states, {"cut": cut}) for states, cut in map(embed, inputs.texts)] for embed in embedders
    ]


def _speech_features(
    files: Sequence[str], joined: bool, encoder: Encoder, precision: Precision, device: str
) -> Features:
    complaints, spans = Complaints(), []
    for name in files:
        with complaints.gather(f"{name}: "):
            spans.append(_whole(Location.parse(name)))
    complaints.raise_any()
    short = [
        f"{n} is {s.seconds:.2f} s long, shorter than one clip of 3 s."
        for n, s in zip(files, spans, strict=True)
        if not s.clips
    ]
    if short and (not joined or len(short) == len(files)):
        raise BadInput(*short)
    for message in short:
        warn(f"{message} It is left out, as in training.")
    speakers = [[span for span in spans if span.clips]] if joined else [[span] for span in spans]
    features = []
    for _, result in embed_speakers(SpeechEmbedder(encoder, precision, device), speakers):
        if isinstance(result, Undecodable):
            raise BadInput(f"{result.span.audio} is unreadable: {result.cause}.")
        features.append((result, dict[str, Any]()))
    return [features]


def _whole(audio: Location) -> Span:
    if audio.stamp() is None:
        raise BadInput(
            "is a folder. Name the files in it." if audio.is_folder() else "no such file."
        )
    facts = examine_recording(audio)
    if "unreadable" in facts:
        raise BadInput(f"unreadable: {facts['unreadable']}. Use WAV, FLAC, MP3 or OGG.")
    if facts["partial"]:
        seconds = facts["frames"] / facts["rate"]
        warn(f"only the first {seconds:.1f} s of {audio} are scored: {facts['partial']}.")
    return Span(audio, facts["digest"], facts["rate"], 0, facts["frames"])
