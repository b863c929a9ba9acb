"""Whisper writes down what an example's turns say.

Whisper invents words for silence, so it hears only the speech that the detector finds. That is
joined into windows of up to 30 s, since a window costs the same however little it holds.
"""

import json
from collections.abc import Iterable, Iterator

import numpy as np
import torch

from depool_ray.audio.recording import Stretch
from depool_ray.audio.speech_detector import speech_in
from depool_ray.audio.windows import RATE
from depool_ray.backbones.encoder import DETECT, Encoder
from depool_ray.backbones.languages import generation_settings
from depool_ray.backbones.loading import load_pretrained, load_tokenizer, whisper_spectrogram
from depool_ray.backbones.precision import computing_in
from depool_ray.backbones.spec import WHISPER_SECONDS
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from depool_ray.usercode import seeded

# Kept on both sides of speech, for the soft sounds that start and end a word.
MARGIN = RATE // 5
LONGEST_SPEECH_SECONDS = WHISPER_SECONDS - 1
# A window whose text repeats itself is decoded again, each time with more randomness.
TEMPERATURES = (0.0, 0.2, 0.4, 0.6)
MOST_COMPRESSION = 1.35


class Transcriber:
    """A Whisper checkpoint on a device."""

    def __init__(self, encoder: Encoder, device: str) -> None:
        # A worker's own cache may be partial too, and transformers would load it without a word.
        generation_settings(encoder, online=True)
        self.model = load_pretrained(encoder, "WhisperForConditionalGeneration").to(device)
        self.tokenizer = load_tokenizer(encoder)
        self.spectrogram = whisper_spectrogram(self.model)
        self.language = encoder.language

    def __call__(self, turns: Iterable[HeardTurn], text: str) -> np.ndarray:
        """The turns' text as one line of UTF-8 bytes. For DETECT, `_languages` as JSON."""
        windows = windows_of_speech(turns)
        with seeded(0), computing_in("fp32", self.model.device), torch.inference_mode():
            if self.language == DETECT:
                first = next(windows, None)
                line = json.dumps({} if first is None else self._languages(first))
            else:
                line = " ".join(word for window in windows for word in self._words(window))
        return np.frombuffer(f"{line}\n".encode(), np.uint8)

    def _words(self, window: np.ndarray) -> list[str]:
        options = (
            {"language": f"<|{self.language}|>", "task": "transcribe"} if self.language else {}
        )
        (tokens,) = self.model.generate(
            self._mels(window),
            temperature=TEMPERATURES,
            compression_ratio_threshold=MOST_COMPRESSION,
            **options,
        )
        return self.tokenizer.decode(tokens, skip_special_tokens=True).split()

    def _languages(self, window: np.ndarray) -> dict[str, float]:
        """Each language's probability, by its code, as the first token that Whisper writes."""
        settings = self.model.generation_config
        start = torch.tensor([[settings.decoder_start_token_id]], device=self.model.device)
        logits = self.model(self._mels(window), decoder_input_ids=start).logits[0, -1]
        probabilities = logits[list(settings.lang_to_id.values())].softmax(0).tolist()
        codes = [token.strip("<|>") for token in settings.lang_to_id]
        return dict(zip(codes, np.round(probabilities, 3).tolist(), strict=True))

    def _mels(self, window: np.ndarray) -> torch.Tensor:
        inputs = self.spectrogram(window, sampling_rate=RATE, return_tensors="pt")
        return inputs.input_features.to(self.model.device)


def windows_of_speech(turns: Iterable[HeardTurn]) -> Iterator[np.ndarray]:
    """All the turns' speech in order, in windows that Whisper hears whole."""
    window = np.empty(0, np.float32)
    for turn in turns:
        for speech in _samples_in(turn.blocks, _speech_with_margins(turn)):
            if len(window) + len(speech) > WHISPER_SECONDS * RATE:
                yield window
                window = window[:0]
            window = np.concatenate([window, speech])
    if len(window):
        yield window


def _speech_with_margins(turn: HeardTurn) -> Iterator[Stretch]:
    """The turn's stretches of speech, each widened as far as its neighbours allow."""
    stretches = speech_in(turn.blocks, turn.span.samples, LONGEST_SPEECH_SECONDS)
    next_starts = [*(start for start, _ in stretches[1:]), turn.span.samples]
    taken = 0
    for (start, end), next_start in zip(stretches, next_starts, strict=False):
        first, taken = max(taken, start - MARGIN), min(next_start, end + MARGIN)
        yield first, taken


def _samples_in(blocks: Iterable[np.ndarray], stretches: Iterable[Stretch]) -> Iterator[np.ndarray]:
    """The samples of each stretch. They must be in order, as what lies before one is let go."""
    unread = iter(blocks)
    held, held_from = np.empty(0, np.float32), 0
    for first, end in stretches:
        while held_from + len(held) < end:
            passed = min(first - held_from, len(held))
            held, held_from = np.concatenate([held[passed:], next(unread)]), held_from + passed
        yield held[first - held_from : end - held_from]
