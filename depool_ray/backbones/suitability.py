"""Whether a text model suits its head and its text.

The answers take transformers, which is slow to import, so the store remembers them.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from depool_ray.backbones import checkpoints
from depool_ray.backbones.encoder import Encoder
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import AccessRefused
from depool_ray.store.sealed import Damaged, read_record, write_record

T = TypeVar("T")
SAMPLED_TEXTS = 100
SAMPLED_CHARACTERS = 1000
# A tokenizer of bytes splits these too, in a language that it knows well.
PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def is_decoder(encoder: Encoder, store: FeatureStore) -> bool:
    """Whether each token sees only those before it. False until the model has been fetched."""
    folder = checkpoints.folder_at_hand(encoder.location, encoder.revision)
    if folder is None:
        return False
    config = checkpoints.read_config(folder / checkpoints.CONFIG)
    return _remembered(store, key_of("decoder", config), lambda: _is_causal(config))


def unknown_share(
    encoder: Encoder, texts: Sequence[str], store: FeatureStore, online: bool
) -> float | None:
    """The share of unknown tokens in a sample of the texts. None if there is no tokenizer to ask.

    `online` allows fetching the tokenizer, without the weights.
    """
    step = math.ceil(len(texts) / SAMPLED_TEXTS)
    sample = [text[:SAMPLED_CHARACTERS].translate(PLAIN_PUNCTUATION) for text in texts[::step]]

    def measure() -> float:
        folder = checkpoints.tokenizer_folder(encoder.location, encoder.revision, online)
        return _unknown_share(encoder, folder, sample)

    try:
        return _remembered(store, key_of("unknown tokens", encoder.revision, sample), measure)
    except BadInput:  # the work that needs the tokenizer says what is wrong with it
        return None


def _is_causal(config: checkpoints.Config) -> bool:
    from transformers.models.auto import modeling_auto

    if config.get("is_decoder"):
        return True
    family = config.get("model_type")
    # XLNet writes text too, but it reads in both directions.
    if family == "xlnet" or config.get("use_bidirectional_attention"):
        return False
    writes = family in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return writes and family not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES


def _unknown_share(encoder: Encoder, folder: Path, texts: list[str]) -> float:
    from depool_ray.backbones.loading import load_tokenizer  # imports torch

    tokenizer = load_tokenizer(encoder, folder)
    counts: Counter[int] = Counter()
    for ids in tokenizer(texts, add_special_tokens=False)["input_ids"]:
        counts.update(ids)
    unknown = 0
    for token, times in counts.items():
        # A tokenizer of bytes has no unknown token. It breaks a character that it lacks in parts.
        is_part_of_a_character = "\N{REPLACEMENT CHARACTER}" in tokenizer.decode([token])
        if token == tokenizer.unk_token_id or is_part_of_a_character:
            unknown += times
    return unknown / max(counts.total(), 1)


def _remembered(store: FeatureStore, key: str, find_out: Callable[[], T]) -> T:
    file = store.root / f"facts/{key}.json"
    with suppress(Damaged, AccessRefused):
        return read_record(file)["fact"]
    fact = find_out()
    with suppress(AccessRefused):  # a read-only store only costs time
        write_record(file, {"fact": fact})
    return fact
