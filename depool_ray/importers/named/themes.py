"""DAIC-WOZ's thematic datasets: each speaker's answer to one question and its follow-ups."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

import yaml
from pydantic import Field, ValidationError, model_validator

from depool_ray.errors import BadInput, describe
from depool_ray.grid.fields import Section
from depool_ray.importers.files import read_text
from depool_ray.importers.named.interviews import without_markers
from depool_ray.importers.turn_files.segments import Segment
from depool_ray.problems import Problem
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

DEFAULT_PROMPTS = Location.parse(Path(__file__).with_name("prompts.yaml"))
ELLIE = "ellie"
TAGGED = re.compile(r"(?P<tag>\w+) ?(?:\((?P<spoken>.*))?")
LETTERS_PER_TYPO = 8
SHORTEST_WITH_TYPO = 4
# Ellie's questions are far shorter. The limit keeps a damaged row from taking minutes.
LAST_WORDS = 60

Phrase = tuple[str, ...]


class Theme(Section):
    """The prompts that open one theme, and the follow-ups that belong to it alone."""

    tags: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    follow_ups: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _can_open(self) -> "Theme":
        if not self.tags and not self.questions:
            raise ValueError("give the theme `questions` or `tags`")
        return self


class Prompts(Section):
    """A grouping of Ellie's prompts: the themes, and what continues any of them."""

    themes: dict[str, Theme] = Field(min_length=1)
    follow_ups: tuple[str, ...] = ()
    back_channels: tuple[str, ...] = ()

    def exchanges(self, rows: Sequence[Segment]) -> dict[str, list[Segment]]:
        """A transcript's rows by theme. A question that was asked twice gets both answers."""
        said: dict[str, list[Segment]] = defaultdict(list)
        theme = None
        for row in rows:
            if row.voice == ELLIE:
                theme = self._theme_after(row.text, theme)
            if theme:
                said[theme].append(row)
        return said

    def _theme_after(self, prompt: str, current: str | None) -> str | None:
        """The theme that a prompt opens or continues. None if it ends the current one."""
        # Markers go first, since an annotation may quote a question.
        prompt = without_markers(prompt)
        tagged = TAGGED.fullmatch(prompt)
        if tagged:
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
        """What Ellie may say without ending the theme."""
        return self.back_channels + self.follow_ups + theme.follow_ups


def load_prompts(
    location: Location = DEFAULT_PROMPTS, problems: list[Problem] | None = None
) -> Prompts:
    """Read a grouping of prompts from a YAML file. Raises BadInput if it has the wrong form."""
    text = read_text(location, problems=problems)
    try:
        # BaseLoader keeps every value as text: the back-channel `yes` is not a boolean.
        return Prompts.model_validate(yaml.load(text, yaml.BaseLoader))
    except (yaml.YAMLError, ValidationError) as error:
        raise BadInput(
            f"{location} does not have the form of {DEFAULT_PROMPTS}. {describe(error)}"
        ) from error


def _words(text: str) -> Phrase:
    return tuple(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", text.casefold())))


@lru_cache(maxsize=1 << 16)
def _asks(words: Phrase, questions: tuple[str, ...], asides: tuple[str, ...]) -> bool:
    """Whether the words are any preamble, one of the questions, and then nothing but asides."""
    for start in range(len(words)):
        for rest in _rests(words[start:], questions):
            if _made_of(rest, asides):
                return True
    return False


@lru_cache(maxsize=1 << 16)
def _made_of(words: Phrase, phrases: tuple[str, ...]) -> bool:
    """Whether the words are some of the phrases, one after another."""
    return not words or any(_made_of(rest, phrases) for rest in _rests(words, phrases))


def _rests(words: Phrase, phrases: tuple[str, ...]) -> Iterable[Phrase]:
    """What is left of `words` after each phrase that they begin with."""
    spellings = _spellings(phrases)
    for count in range(1, len(words) + 1):
        typed = "".join(words[:count])
        if any(_is_spelling_of(meant, typed) for meant in spellings):
            yield words[count:]


@lru_cache(maxsize=256)
def _spellings(phrases: tuple[str, ...]) -> list[str]:
    """The phrases without their spaces, which typists drop and add."""
    return ["".join(_words(phrase)) for phrase in phrases]


def _is_spelling_of(meant: str, typed: str) -> bool:
    """Whether `typed` is `meant`, with at most one typo in eight letters."""
    if len(meant) < SHORTEST_WITH_TYPO:
        return typed == meant
    typos = max(1, len(meant) // LETTERS_PER_TYPO)
    if abs(len(meant) - len(typed)) > typos or len(set(meant) ^ set(typed)) > 2 * typos:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, meant, typed).get_matching_blocks())
    return max(len(meant), len(typed)) - shared <= typos
