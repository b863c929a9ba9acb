"""The backbones that a grid can name with one word."""

from typing import NamedTuple

from depool_ray.backbones.encoder import WAV2VEC_FAMILIES, Strategy
from depool_ray.backbones.yardsticks import YARDSTICKS

MFCC_COEFFICIENTS = 40
EGEMAPS_FUNCTIONALS = 88


class Known(NamedTuple):
    """A hub checkpoint. Its shape sizes a job before any download; config.json overrides it."""

    hub_id: str
    family: str
    layers: int
    dim: int
    asr_finetuned: bool | None = None
    revision: str = "main"


KNOWN = {
    "wavlm-base-plus": Known(
        "microsoft/wavlm-base-plus",
        "wavlm",
        layers=13,
        dim=768,
        asr_finetuned=False,
        revision="4c66d4806a428f2e922ccfa1a962776e232d487b",
    ),
    "wavlm-large": Known(
        "microsoft/wavlm-large",
        "wavlm",
        layers=25,
        dim=1024,
        asr_finetuned=False,
        revision="c1423ed94bb01d80a3f5ce5bc39f6026a0f4828c",
    ),
    "hubert-large": Known(
        "facebook/hubert-large-ls960-ft",
        "hubert",
        layers=25,
        dim=1024,
        asr_finetuned=True,
        revision="ece5fabbf034c1073acae96d5401b25be96709d8",
    ),
    "wav2vec2-robust": Known(
        "facebook/wav2vec2-large-robust", "wav2vec2", layers=25, dim=1024, asr_finetuned=False
    ),
    "data2vec-audio-large": Known(
        "facebook/data2vec-audio-large-960h",
        "data2vec-audio",
        layers=25,
        dim=1024,
        asr_finetuned=True,
        revision="27aba26eed532b86dcd0f17284a0307de4b51f39",
    ),
    "xls-r-1b": Known(
        "facebook/wav2vec2-xls-r-1b",
        "wav2vec2",
        layers=49,
        dim=1280,
        asr_finetuned=False,
        revision="35eaea9a0ed0f97592277d79208e40ab8917d1e3",
    ),
    "whisper-tiny": Known("openai/whisper-tiny", "whisper", 5, 384, asr_finetuned=True),
    "whisper-base": Known("openai/whisper-base", "whisper", 7, 512, asr_finetuned=True),
    "whisper-small": Known("openai/whisper-small", "whisper", 13, 768, asr_finetuned=True),
    "whisper-large-v3": Known("openai/whisper-large-v3", "whisper", 33, 1280, asr_finetuned=True),
    "bert": Known("google-bert/bert-base-uncased", "text", 13, 768),
    "roberta": Known("FacebookAI/roberta-base", "text", 13, 768),
    "distilbert": Known("distilbert/distilbert-base-uncased", "text", 7, 768),
}
# DEPOOL scales every clip for its six checkpoints, whatever their own preprocessors say.
DEPOOL_CHECKPOINTS = frozenset(
    known.hub_id for known in KNOWN.values() if known.family in WAV2VEC_FAMILIES
)
ENSEMBLES: dict[str, tuple[Strategy, list[str]]] = {
    "ens1": ("average", ["bert", "roberta"]),
    "ens2": ("classifier", ["bert", "roberta"]),
    "ens3": ("classifier", ["roberta", "distilbert"]),
    "ens4": ("classifier", ["bert", "roberta", "distilbert"]),
}
NAMES = (*YARDSTICKS, "mfcc", "egemaps", *KNOWN, *ENSEMBLES)
