"""A text encoder with its own tokenizer and mask."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.loading import load_pretrained, load_tokenizer
from depool_ray.errors import BadInput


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
    """A pretrained text model that reads at most `max_tokens` tokens of each text."""

    def __init__(self, encoder: Encoder, max_tokens: int) -> None:
        super().__init__()
        self.model = load_pretrained(encoder)
        self.tokenizer = load_tokenizer(encoder)
        self.max_tokens = max_tokens
        self.model.pooler = None  # heads read token states, so it would only hold idle weights
        longest = min(
            self.tokenizer.model_max_length,
            getattr(self.model.config, "max_position_embeddings", max_tokens),
        )
        if max_tokens > longest:
            raise BadInput(
                f"'{encoder.name}' reads at most {longest} tokens. Lower training.max_tokens."
            )

    def tokenize(self, text: str) -> Tokens:
        """The ids of the text's first tokens, with the model's special tokens around them."""

        def ids(limit: int) -> list[int]:
            return self.tokenizer(text, truncation=True, max_length=limit)["input_ids"]

        is_cut = len(ids(self.max_tokens + 1)) > self.max_tokens
        return Tokens(torch.tensor(ids(self.max_tokens)), is_cut)

    def forward(self, texts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Token ids to the last layer's states `[texts, tokens, dim]`, and their mask."""
        ids, mask = pad(texts, self.tokenizer.pad_token_id or 0)
        ids = ids.to(self.model.device, non_blocking=True)
        mask = mask.to(self.model.device, non_blocking=True)
        return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state, mask
