"""A text encoder with its own tokenizer and mask."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.loading import load_pretrained, load_tokenizer
from depool_ray.errors import BadInput

LONGEST_WINDOW = 512


class Tokens(NamedTuple):
    """A text's token ids, and whether the text was cut to the limit."""

    ids: Tensor
    cut: bool


def pad(sequences: Sequence[Tensor], value: float = 0) -> tuple[Tensor, Tensor]:
    """Pad sequences on the right to the longest. Also gives a mask that is true on tokens."""
    masks = [sequence.new_ones(len(sequence), dtype=torch.bool) for sequence in sequences]
    padded = pad_sequence(list(sequences), batch_first=True, padding_value=value)
    return padded, pad_sequence(masks, batch_first=True)


class TextEncoder(nn.Module):
    """A pretrained text model that reads at most `max_tokens` tokens at a time.

    With None, that is as many as the model allows, up to LONGEST_WINDOW.
    """

    def __init__(self, encoder: Encoder, max_tokens: int | None) -> None:
        super().__init__()
        self.model = load_pretrained(encoder)
        self.tokenizer = load_tokenizer(encoder)
        self.model.pooler = None  # heads read token states, so it would only hold idle weights
        longest = min(
            self.tokenizer.model_max_length,
            getattr(self.model.config, "max_position_embeddings", sys.maxsize),
        )
        # RoBERTa counts two positions that no token can have.
        self.max_tokens = max_tokens or min(longest - 2, LONGEST_WINDOW)
        if self.max_tokens > longest:
            raise BadInput(
                f"'{encoder.name}' reads at most {longest} tokens. Lower training.max_tokens."
            )

    def tokenize(self, text: str) -> Tokens:
        """The ids of the text's first tokens, with the model's special tokens around them."""

        def ids(limit: int) -> list[int]:
            return self.tokenizer(text, truncation=True, max_length=limit)["input_ids"]

        is_cut = len(ids(self.max_tokens + 1)) > self.max_tokens
        return Tokens(torch.tensor(ids(self.max_tokens)), is_cut)

    def windows(self, text: str) -> list[Tensor]:
        """The ids of all the text's tokens, in equal parts that each have the special tokens."""
        encoded = self.tokenizer(text, return_special_tokens_mask=True, verbose=False)
        ids = torch.tensor(encoded["input_ids"])
        if len(ids) <= self.max_tokens:
            return [ids]
        own = [at for at, special in enumerate(encoded["special_tokens_mask"]) if not special]
        before, body, after = ids.tensor_split([own[0], own[-1] + 1])
        room = self.max_tokens - len(before) - len(after)
        parts = body.tensor_split(math.ceil(len(body) / room))
        return [torch.cat([before, part, after]) for part in parts]

    def forward(self, texts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Token ids to the last layer's states `[texts, tokens, dim]`, and their mask."""
        ids, mask = pad(texts, self.tokenizer.pad_token_id or 0)
        ids = ids.to(self.model.device, non_blocking=True)
        mask = mask.to(self.model.device, non_blocking=True)
        return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state, mask
