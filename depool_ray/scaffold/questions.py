"""A question that only the study's owner can answer, and asking it in a terminal."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.typed_yaml import as_typed, parse_yaml
from depool_ray.screen import console, say

Answer = str | list[Any]
NULL = "null"
"""The answer that leaves a key unset."""
LATER = "?"


def in_grid(answer: Answer) -> str:
    """Return an answer as it must be typed in a grid."""
    return NULL if answer == NULL else as_typed(answer)


@dataclass(frozen=True)
class Question:
    """What `init` cannot know, and the key of the corpus that takes the answer."""

    key: str
    """Such as `positive`, or `columns.speaker` for the entry `speaker` under `columns`."""
    text: str
    choices: dict[str, str] = field(default_factory=dict)
    """The answers that fit, each with when it is right, or with "" if that is plain."""
    proposal: Answer | None = None
    takes_a_list: bool = False
    also_takes: str = ""
    """A regular expression for the answers that pass though they are no choice."""

    def lines(self, is_menu: bool = False) -> list[str]:
        """Return the question, each choice as it is written in a grid, and the proposal."""
        lines = [self.text]
        for number, (value, when) in enumerate(self.choices.items(), 1):
            lines.append(f"  {f'{number})' if is_menu else '-'} {in_grid(value)} {when}".rstrip())
        if self.proposal is not None:
            lines.append(f"Proposal: {in_grid(self.proposal)}")
        return lines


Asker = Callable[[Question], Answer | None]
"""Gets the answer to a question, or None if it stays open."""


def leave_open(question: Question) -> None:
    """Answer nothing, as where nobody can be asked."""


def ask_in_terminal(question: Question) -> Answer | None:
    """Ask until the answer fits. Enter takes the proposal, and `?` leaves the question open."""
    # Where the choices are numbers themselves, a menu's numbers would be taken for them.
    is_menu = not any(value.isdecimal() for value in question.choices)
    menu = {str(number): value for number, value in enumerate(question.choices, 1) if is_menu}
    say("\n".join(["", *question.lines(is_menu)]))
    hints = ["several with commas"] if question.takes_a_list else []
    if question.proposal is not None:
        hints.append("Enter takes the proposal")
    hints.append(f"{LATER} leaves it open")

    while True:
        console.print(f"{question.key} ({'; '.join(hints)}): ", end="", soft_wrap=True)
        try:
            typed = input().strip()
        except EOFError:
            return None
        if typed == LATER:
            return None
        if not typed and question.proposal is not None:
            return question.proposal
        try:
            return _answer(question, typed, menu)
        except BadInput as error:
            say(str(error), "red")


def _answer(question: Question, typed: str, menu: dict[str, str]) -> Answer:
    """Return what a typed line means. Raises BadInput if it answers nothing."""
    if not typed:
        raise BadInput("There is no proposal, so type an answer.")
    if not question.takes_a_list or typed in question.choices:
        return _choice(question, typed, menu)
    if typed.casefold() in ("none", "[]") and isinstance(question.proposal, list):
        return []
    parts = parse_yaml(typed if typed.startswith("[") else f"[{typed}]", "the answer")
    return [_choice(question, str(part), menu) for part in parts]


def _choice(question: Question, typed: str, menu: dict[str, str]) -> str:
    typed = typed.strip("\"'")
    for value in question.choices:
        if value.casefold() == typed.casefold():
            return value
    if typed not in menu and not re.fullmatch(question.also_takes, typed):
        raise BadInput(f"'{typed}' is no choice. {suggest(typed, question.choices)}")
    return menu.get(typed, typed)
