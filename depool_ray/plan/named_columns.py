"""Each example's value of every feature that has a name, kept in the run for its report."""

import base64
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pydantic import ValidationError

from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.known import MFCC_COEFFICIENTS
from depool_ray.backbones.yardsticks.yardstick import Splitting
from depool_ray.gaps import mean_of_known
from depool_ray.plan.trials import Plan
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.node_cache import DamagedFeatures, NodeCache
from depool_ray.store.ownership import NAMED_COLUMNS
from depool_ray.store.records import StoredRecord
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record
from depool_ray.study.cohorts import Cohort
from depool_ray.study.members import FeatureTable, Member, modality_of
from depool_ray.training.trial import Inputs

# A word that fewer speakers used could identify them.
FEWEST_SPEAKERS_OF_A_WORD = 5
MOST_WORDS = 500


class NamedColumns(StoredRecord):
    """One backbone's named features in one corpus."""

    examples: list[str]
    names: list[str]
    values: str
    """`[examples, names]` as little-endian float32, in base64. NaN where a value is missing."""

    def array(self) -> np.ndarray:
        """Return `[examples, names]`."""
        flat = np.frombuffer(base64.b64decode(self.values), "<f4")
        return flat.reshape(len(self.examples), len(self.names)).astype(float)


def read_named_columns(run: RunFolder) -> dict[str, NamedColumns]:
    """By the key of the first trial of their corpus and backbone. Empty if the run has none."""
    try:
        content = read_record(run.location / NAMED_COLUMNS)
        return {key: NamedColumns.model_validate(columns) for key, columns in content.items()}
    except (Damaged, ValidationError):
        return {}


def keep_named_columns(plan: Plan, store: FeatureStore, run: RunFolder) -> None:
    """Give the run the named features of the plan's backbones, as far as they were extracted."""
    first_trials = {}
    for axes, trial in reversed(plan.model_trials.items()):
        first_trials[axes.corpus, axes.backbone] = trial
    cohorts = {cohort.name: cohort for cohort in plan.cohorts if cohort.trains_models}
    known, kept = read_named_columns(run), {}
    for (corpus, _), trial in first_trials.items():
        backbone = trial.inputs.backbone
        # A table's titles are in no key, so they may have changed.
        if trial.key in known and "table" not in backbone.reads:
            kept[trial.key] = known[trial.key]
        elif corpus in cohorts:
            with suppress(DamagedFeatures):  # the extraction failed, and the user has been told
                columns = _of_backbone(trial.inputs, cohorts[corpus], store)
                if columns:
                    kept[trial.key] = columns
    if kept != known:
        content = {key: columns.model_dump() for key, columns in kept.items()}
        write_record(run.location / NAMED_COLUMNS, content)


def _of_backbone(inputs: Inputs, cohort: Cohort, store: FeatureStore) -> NamedColumns | None:
    backbone = inputs.backbone
    members = cohort.having(modality_of(backbone))
    names, blocks = [], []
    for encoder, refs in zip(backbone.encoders, inputs.features, strict=False):
        if encoder.yardstick and encoder.yardstick.words:
            own, values = _common_words(members, encoder.yardstick.words)
        elif encoder.table:
            table = FeatureTable(encoder.name, encoder.table)
            own = cohort.corpus.features[table.path].titles
            values = np.stack([mean_of_known(member.rows[table]) for member in members])
        elif own := _column_names(encoder):
            values = _means(refs, store)
        else:
            continue
        names += [
            f"{encoder.name}: {name}" if backbone.strategy == "join" else name for name in own
        ]
        blocks.append(values)
    if not names:
        return None
    encoded = base64.b64encode(np.hstack(blocks).astype("<f4").tobytes()).decode()
    return NamedColumns(examples=list(inputs.speakers), names=names, values=encoded)


def _column_names(encoder: Encoder) -> list[str]:
    if encoder.yardstick:
        return list(encoder.yardstick.columns)
    if encoder.family == "mfcc":
        return [f"MFCC {number}" for number in range(MFCC_COEFFICIENTS)]
    if encoder.family == "egemaps":
        from depool_ray.backbones.classic import EGeMaps  # imports torch and openSMILE

        return list(EGeMaps().smile.feature_names)
    return []


def _means(refs: Sequence[FeatureRef], store: FeatureStore) -> np.ndarray:
    stored = NodeCache(store, refs[0].model).open(refs)
    return np.stack([mean_of_known(array[0]) for array, _ in stored])


def _common_words(members: Sequence[Member], split: Splitting) -> tuple[list[str], np.ndarray]:
    """The words that most speakers used, and how often each example has them per 100 words."""
    counts = []
    speakers_of = defaultdict(set)
    for member in members:
        words = [word for word in split(member.example.text) if any(map(str.isalnum, word))]
        counts.append(Counter(words))
        for word in counts[-1]:
            speakers_of[word].add(member.example.speaker)
    common = [
        word for word, users in speakers_of.items() if len(users) >= FEWEST_SPEAKERS_OF_A_WORD
    ]
    # Ties go by the alphabet, since the order of first use would spell out a text.
    common = sorted(common, key=lambda word: (-len(speakers_of[word]), word))[:MOST_WORDS]
    times = np.array([[count[word] for word in common] for count in counts], float)
    totals = np.array([max(count.total(), 1) for count in counts])
    return common, 100 * times / totals[:, None]
