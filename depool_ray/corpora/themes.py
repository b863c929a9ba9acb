"""DAIC-WOZ's thematic datasets: each speaker's answer to one question and its follow-ups."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

import yaml
from pydantic import ValidationError, model_validator

from depool_ray.corpora.cells import read_text
from depool_ray.corpora.transcripts import Utterance, plain_text, without_markers
from depool_ray.errors import BadInput, describe
from depool_ray.grid.fields import Section
from depool_ray.store.location import Location

PAPER_THEMES: dict[str, tuple[int, float]] = {
    "doing-today": (105, 0.286),
    "argued-someone": (103, 0.291),
    "advice-yourself": (102, 0.284),
    "most-proud": (100, 0.280),
    "controlling-temper": (100, 0.300),
    "last-happy": (99, 0.283),
    "easy-sleep": (98, 0.276),
    "friend-describe": (96, 0.260),
    "dream-job": (95, 0.305),
    "study-school": (95, 0.305),
    "travel-lot": (94, 0.277),
    "diagnosed-depression": (94, 0.213),
}
"""Table I of Senn et al.: each theme's count of answers, and the share of them depressed."""
DIAGNOSIS_THEME = "diagnosed-depression"

DEFAULT_PROMPTS = Location.parse(Path(__file__).with_name("prompts.yaml"))
TAGGED = re.compile(r"(?P<tag>\w+) ?(?:\((?P<spoken>.*))?")
LETTERS_PER_TYPO = 8
SHORTEST_WITH_TYPO = 4
# Ellie's questions are far shorter. The limit keeps a damaged row from taking minutes.
LAST_WORDS = 60

Words = tuple[str, ...]


class Theme(Section):
    tags: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    follow_ups: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _can_open(self) -> "Theme":
        if not self.tags and not self.questions:
            raise ValueError("give the theme `questions` or `tags`")
        return self


class Prompts(Section):
    themes: dict[str, Theme]
    follow_ups: tuple[str, ...] = ()
    back_channels: tuple[str, ...] = ()

    def answers(self, utterances: Sequence[Utterance]) -> dict[str, str]:
        """By theme. A question that is asked twice gets both answers."""
        said: dict[str, list[Utterance]] = defaultdict(list)
        theme = None
        for utterance in utterances:
            if utterance.voice == "interviewer":
                theme = self._theme_after(utterance.words, theme)
            elif theme:
                said[theme].append(utterance)
        return {name: text for name, answer in said.items() if (text := plain_text(answer))}

    def _theme_after(self, prompt: str, current: str | None) -> str | None:
        # Markers go first, since an annotation may quote a question.
        prompt = without_markers(prompt)
        if tagged := TAGGED.fullmatch(prompt):
            for name, theme in self.themes.items():
                if tagged["tag"].casefold() in map(str.casefold, theme.tags):
                    return name
            prompt = prompt if tagged["spoken"] is None else tagged["spoken"]
        words = _words(prompt)[-LAST_WORDS:]
        for name, theme in self.themes.items():
            if _asks(words, theme.questions, self._asides(theme)):
                return name
        if current and _made_of(words, self._asides(self.themes[current])):
            return current
        return None

    def _asides(self, theme: Theme) -> tuple[str, ...]:
        return self.back_channels + self.follow_ups + theme.follow_ups


def load_prompts(location: Location = DEFAULT_PROMPTS) -> Prompts:
    example = f"For the form it should have, see {DEFAULT_PROMPTS}."
    try:
        # BaseLoader keeps every value as text: the back-channel `yes` is not a boolean.
        prompts = Prompts.model_validate(yaml.load(read_text(location), yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise BadInput(f"{location} is not YAML ({describe(error)}).", example) from error
    except ValidationError as error:
        faults = [(".".join(map(str, e["loc"])) or "top level", e["msg"]) for e in error.errors()]
        raise BadInput(*(f"{location}, {key}: {why}." for key, why in faults), example) from error
    if not prompts.themes:
        raise BadInput(f"{location} lists no themes.", example)
    return prompts


def _words(text: str) -> Words:
    return tuple(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", text.casefold())))


@lru_cache(maxsize=1 << 16)
def _asks(words: Words, questions: tuple[str, ...], asides: tuple[str, ...]) -> bool:
    """Any preamble, then one of the questions, then nothing but asides."""
    return any(
        _made_of(rest, asides)
        for start in range(len(words))
        for rest in _rests(words[start:], questions)
    )


@lru_cache(maxsize=1 << 16)
def _made_of(words: Words, phrases: tuple[str, ...]) -> bool:
    return not words or any(_made_of(rest, phrases) for rest in _rests(words, phrases))


def _rests(words: Words, phrases: tuple[str, ...]) -> Iterable[Words]:
    """What is left of `words` after each phrase that they begin with."""
    spellings = _spellings(phrases)
    for count in range(1, len(words) + 1):
        typed = "".join(words[:count])
        if any(_is_spelling_of(meant, typed) for meant in spellings):
            yield words[count:]


@lru_cache(maxsize=256)
def _spellings(phrases: tuple[str, ...]) -> list[str]:
    """Without spaces, which typists drop and add."""
    return ["".join(_words(phrase)) for phrase in phrases]


def _is_spelling_of(meant: str, typed: str) -> bool:
    if len(meant) < SHORTEST_WITH_TYPO:
        return typed == meant
    typos = max(1, len(meant) // LETTERS_PER_TYPO)
    if abs(len(meant) - len(typed)) > typos or len(set(meant) ^ set(typed)) > 2 * typos:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, meant, typed).get_matching_blocks())
    return max(len(meant), len(typed)) - shared <= typos
