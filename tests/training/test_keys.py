"""Stored results are found by key, so the keys of format 1 may never change."""

from dataclasses import fields, replace

import pytest

from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.heads.registry import Head
from depool_ray.store.features import FeatureRef
from depool_ray.training.trial import (
    FINE_TUNED_TEXT,
    FORMAT_1_DEFAULTS,
    FROZEN_TEXT,
    Inputs,
    Recipe,
    Split,
    Trial,
)

INPUTS = Inputs(
    Backbone("m", (Encoder("m", "wavlm", "org/m", "abc"),)),
    ("a", "b", "c"),
    (tuple(FeatureRef("m", source) for source in "123"),),
)
SPLIT = Split((0, 1, 1), ("train", "validation", None))
PLAIN = Trial(INPUTS, SPLIT, Head("x", "mean"), Recipe(), 7)
TEXT = replace(PLAIN, head=Head("x", "b"))
LINEAR = replace(PLAIN, head=Head("x", "linear"))
NETWORK_OPTIONS = {
    "epochs": 3,
    "select": "auc",
    "learning_rate": 0.01,
    "weight_decay": 0.0,
    "batch_size": 4,
    "standardize": True,
    "shuffle_clips": True,
}
# Computed with the first release.
PINNED = {
    "ab1e17885c692edb138d7d6ef4c6792e": PLAIN,
    "df72b98c4377468ab76d568853a9266b": replace(
        PLAIN, recipe=Recipe(protocol="paper", layers=2, **NETWORK_OPTIONS)
    ),
    "7206f1ebfe786b7c283dfbf6fec05269": replace(TEXT, recipe=FROZEN_TEXT),
    "fcbde38df0ed49c6514bb88bcb837651": replace(
        TEXT, recipe=replace(FINE_TUNED_TEXT, max_tokens=64, keep_encoders=True)
    ),
    "094c372928691da9c3572914b41c086f": replace(
        PLAIN, head=Head("x", "netvlad", {"clusters": 4}), seed=0, keep_model=False
    ),
}


@pytest.mark.parametrize("key", PINNED)
def test_keys_are_those_of_the_first_release(key):
    assert PINNED[key].key == key


def test_every_option_has_a_frozen_default():
    assert {field.name for field in fields(Recipe)} == set(FORMAT_1_DEFAULTS)


def test_the_linear_heads_key_holds_only_what_can_change_its_result():
    assert replace(LINEAR, recipe=Recipe(**NETWORK_OPTIONS), seed=8).key == LINEAR.key
    recipes = [Recipe(), Recipe(layers=0), Recipe(protocol="paper"), Recipe(task="severity")]
    recipes.append(Recipe(bound=True))
    assert len({replace(LINEAR, recipe=recipe).key for recipe in recipes}) == 5


def test_a_transfers_key_follows_the_trial_that_trained_its_model():
    transfers = [replace(PLAIN, trained_by=each) for each in (None, PLAIN, replace(PLAIN, seed=8))]
    assert len({trial.key for trial in transfers}) == 3
