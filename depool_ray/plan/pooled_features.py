"""Each example's features in a compact form, kept in the run for its verdict and never exported.

They are averaged over clips, standardized, and turned into their leading principal components.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np
import pandas as pd
from pydantic import ValidationError

from depool_ray.backbones.encoder import Encoder
from depool_ray.gaps import mean_of_known
from depool_ray.plan.trials import Plan
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.ownership import POOLED_FEATURES
from depool_ray.store.records import StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record
from depool_ray.training.trial import Inputs

MOST_COMPONENTS = 256
# Neighbouring layers are much alike, so a few that are evenly spaced stand for all.
MOST_LAYERS = 6
# A text's terms share this many columns, by their hashes.
TERM_COLUMNS = 4093
# A value is taken to lie no more standard deviations than this from the mean.
WILDEST = 5


class PooledFeatures(StoredRecord):
    """One backbone's features in one corpus."""

    corpus: str
    backbone: str
    inputs: str
    """The key of what they were made from."""
    examples: list[str]
    values: str
    """`[examples, components]` as little-endian float16, in base64. Empty under fine-tuning."""

    def table(self) -> pd.DataFrame:
        """Return the components by example id. Their variances add up to 1."""
        flat = np.frombuffer(base64.b64decode(self.values), "<f2").astype(float)
        return pd.DataFrame(flat.reshape(len(self.examples), -1), self.examples)


def read_pooled_features(run: RunFolder) -> list[PooledFeatures]:
    """Return those that the run has kept."""
    try:
        content = read_record(run.location / POOLED_FEATURES)
        return [PooledFeatures.model_validate(one) for one in content["backbones"]]
    except (Damaged, KeyError, ValidationError):
        return []


def keep_pooled_features(plan: Plan, store: FeatureStore, run: RunFolder) -> None:
    """Give the run the features of the plan's backbones, as far as the store has them."""
    wanted: dict[tuple[str, str], Inputs] = {}
    for axes, trial in plan.model_trials.items():
        if trial.inputs.features or (axes.corpus, axes.backbone) not in wanted:
            wanted[axes.corpus, axes.backbone] = trial.inputs
    known, kept = read_pooled_features(run), []
    values = {one.inputs: one.values for one in known}
    for (corpus, backbone), inputs in wanted.items():
        with suppress(FileNotFoundError, ValueError):  # the store lacks a file, or part of one
            if inputs.key not in values:
                values[inputs.key] = _encoded(inputs, store)
            names = {"corpus": corpus, "backbone": backbone, "inputs": inputs.key}
            examples = list(inputs.speakers)
            kept.append(PooledFeatures(**names, examples=examples, values=values[inputs.key]))
    if kept != known:
        content = {"backbones": [one.model_dump() for one in kept]}
        write_record(run.location / POOLED_FEATURES, content)


def leading_components(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the leading principal components of some blocks of columns, the largest first.

    Every block weighs the same, and the components' variances add up to 1.
    """
    from sklearn.utils.extmath import randomized_svd  # slow to import

    columns = np.hstack([_with_unit_variance(block) for block in blocks])
    if min(columns.shape) <= MOST_COMPONENTS:
        directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    else:
        directions, lengths, _ = randomized_svd(columns, MOST_COMPONENTS, n_iter=2, random_state=0)
    return _with_unit_variance(directions * lengths)


def _encoded(inputs: Inputs, store: FeatureStore) -> str:
    encoders = zip(inputs.backbone.encoders, inputs.features, strict=False)
    blocks = [_columns(encoder, refs, store) for encoder, refs in encoders]
    if not blocks:
        return ""
    return base64.b64encode(leading_components(blocks).astype("<f2").tobytes()).decode()


def _columns(encoder: Encoder, refs: Sequence[FeatureRef], store: FeatureStore) -> np.ndarray:
    """A row for each example. A missing value counts as the mean."""
    if encoder.yardstick and encoder.yardstick.words:
        return np.stack([store.file(ref).read_parts(_term_rates) for ref in refs])
    columns = np.stack([store.file(ref).read_parts(_layer_means) for ref in refs])
    columns -= mean_of_known(columns).astype(np.float32)
    np.nan_to_num(columns, copy=False, posinf=0, neginf=0)
    spread = columns.std(axis=0)
    columns /= np.where(spread > 0, spread, 1)
    return columns.clip(-WILDEST, WILDEST, out=columns)


def _layer_means(file: BinaryIO) -> np.ndarray:
    """The means over clips of a few layers, side by side. The others are not even read."""
    np.lib.format.read_magic(file)
    (layers, clips, width), _, dtype = np.lib.format.read_array_header_1_0(file)
    start, size = file.tell(), clips * width * dtype.itemsize
    means = []
    for layer in np.linspace(0, layers - 1, min(layers, MOST_LAYERS)).round().astype(int):
        file.seek(start + int(layer) * size)
        means.append(mean_of_known(np.frombuffer(file.read(size), dtype).reshape(clips, width)))
    return np.concatenate(means).astype(np.float32)


def _term_rates(file: BinaryIO) -> np.ndarray:
    hashes, frequencies = np.load(file)[0].T
    rates = np.bincount(hashes.astype(int) % TERM_COLUMNS, frequencies, TERM_COLUMNS)
    return (rates / np.linalg.norm(rates)).astype(np.float32)


def _with_unit_variance(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    centred /= np.linalg.norm(centred) / np.sqrt(len(centred)) or 1
    return centred
