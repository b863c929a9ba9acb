"""The keys here were made by the first release. If one changes, users' stores go unused."""

from dataclasses import replace

import pytest

from depool_ray.audio.windows import Clipping, Span
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.store.location import Location

MFCC = Encoder("mfcc", "mfcc", revision="1")
WAVLM = Encoder("model", "wavlm", "a/b", "abc")
TEXT = Encoder("model", "text", "a/b", "abc")
USERS = Encoder("model", "user", revision="abc", args={"width": 2})
SPAN = Span(Location("/a.wav"), "d", 16_000, 100, 80_000)
RELEASED = [
    (FeatureSpec(MFCC), "4659a6b50b035cc86ee7223a9e46cddd"),
    (FeatureSpec(MFCC, "bf16"), "4659a6b50b035cc86ee7223a9e46cddd"),
    (FeatureSpec(WAVLM), "20fc7c41391226be8dfa0d6f1884821a"),
    (
        FeatureSpec(replace(WAVLM, asr_finetuned=True), max_tokens=64),
        "20fc7c41391226be8dfa0d6f1884821a",
    ),
    (FeatureSpec(WAVLM, "bf16"), "4e62d214944fbf84d5e97f49f7148d9b"),
    (FeatureSpec(replace(WAVLM, revision=None)), "6c8581e718c331b73f6b73a14f3dbe57"),
    (FeatureSpec(replace(WAVLM, family="whisper")), "ee5f93ad8aeab3bb249a0c0d5a75317b"),
    (FeatureSpec(TEXT), "9cd406786e5fb7e561d92fdf7a4f9957"),
    (FeatureSpec(USERS), "2c6d35b26b07cb02805fcacc383c736b"),
]


@pytest.mark.parametrize(("spec", "key"), RELEASED)
def test_models_keep_their_released_keys(spec, key):
    assert spec.key == key


def test_audio_and_text_keep_their_released_keys():
    spans = [SPAN, replace(SPAN, frames=1000)]
    assert FeatureSpec(MFCC).source(spans).ref.source == "87c625fd3144a5f0f3a8d6f367f20342"
    assert (
        FeatureSpec(TEXT).source(spans, "good day", 2).ref.source
        == "d36ddf037127022a6a09efa07bce8df1"
    )


def test_whatever_changes_the_features_changes_their_name():
    refs = [
        FeatureSpec(WAVLM).source([SPAN]).ref,
        FeatureSpec(replace(WAVLM, normalize=False)).source([SPAN]).ref,
        FeatureSpec(WAVLM).source([replace(SPAN, clipping=Clipping(3.1, 1.5))]).ref,
        FeatureSpec(WAVLM).source([replace(SPAN, clipping=Clipping(3, 1.6))]).ref,
        FeatureSpec(WAVLM).source([replace(SPAN, channel=0)]).ref,
        *(
            FeatureSpec(WAVLM, "bf16", fp32_stages=stages).source([SPAN]).ref
            for stages in (None, (), (0,), (12,))
        ),
        FeatureSpec(TEXT).source(text="good day").ref,
        FeatureSpec(TEXT, max_tokens=64).source(text="good day").ref,
    ]
    assert len(set(refs)) == len(refs)
