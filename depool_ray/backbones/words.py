"""How the words of a text are counted."""

import re

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
THEIR_PUNCTUATION = "\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}{THEIR_PUNCTUATION}]+")


def count_words(text: str) -> int:
    """How many words a text has."""
    return len(WORD.findall(text))
