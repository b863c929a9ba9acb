"""`tfidf`: how often a text has each word, each pair of words, and each short run of letters.

This counts one text's terms, under their hashes. Which terms are columns, and what each weighs,
is learned in each trial from its training speakers (`training.pooled.Vocabulary`).
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import xxhash

from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
WITHOUT_SPACES = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
RUN_LENGTHS = (2, 3, 4)
# A word has a dozen runs of letters, which would otherwise drown the words themselves.
RUN_WEIGHT = 0.5
HASHES = 2**24  # float32 holds each exactly


def words_of(text: str) -> list[str]:
    """Return the text's words in lower case, and its punctuation marks.

    In a script without spaces, each character is a word.
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    spaced = {}
    for character in set(text) - {"'"}:
        if unicodedata.category(character)[0] in "PS" or WITHOUT_SPACES.match(character):
            spaced[ord(character)] = f" {character} "
    words = [word.strip("'") for word in text.translate(spaced).split()]
    return [word for word in words if word]


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return `[terms, 2]`: each term's hash, in rising order, and 1 + the log of its count."""
    words = words_of(text)
    runs: Counter[str] = Counter()
    for word in words:
        if len(word) > 1:
            edged = f" {word} "
            for length in RUN_LENGTHS:
                runs.update(edged[at : at + length] for at in range(len(edged) - length + 1))
    singles = Counter(words or [""])  # so that a text without words has a row too
    pairs = Counter(map(" ".join, pairwise(words)))

    values = {}
    for seed, counts in enumerate([runs, singles, pairs]):
        weight = RUN_WEIGHT if counts is runs else 1.0
        for term, times in counts.items():
            digest = xxhash.xxh3_64_intdigest(term.encode(errors="replace"), seed)
            values[2 * digest % HASHES + (counts is pairs)] = weight * (1 + math.log(times))
    return np.array(sorted(values.items()))


TFIDF = Yardstick(
    name="tfidf",
    revision="1",
    reads="text",
    columns=(),
    words=words_of,
    compute=compute,
    summary="TF-IDF of words and characters, in any script; no download",
    method="Texts were described ({names}) by the sublinear TF-IDF of words, pairs of words and "
    "runs of two to four letters, with each character as a word in scripts without spaces. The "
    "vocabulary and its weights came from the training speakers alone.",
)
