"""The failures that users see as a message rather than as a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

SHOWN_CAUSES = 20


class BadInput(Exception):
    """Something the user can fix. Each cause names the place, what is wrong and the fix."""

    @property
    def causes(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        hidden = len(self.args) - SHOWN_CAUSES
        return "\n".join([*self.args[:SHOWN_CAUSES], *[f"... and {hidden} more"] * (hidden > 0)])


class StorageUnavailable(Exception):
    """A bucket stayed unreachable, or a disk stayed full, for longer than we wait."""


class Complaints:
    """Gathers bad input from independent steps, so that the user sees all of it at once."""

    def __init__(self) -> None:
        self.causes: list[str] = []

    def add(self, cause: str) -> None:
        self.causes.append(cause)

    @contextmanager
    def gather(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.causes += [prefix + cause for cause in error.causes]

    def raise_any(self) -> None:
        if self.causes:
            raise BadInput(*dict.fromkeys(self.causes))


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or else all of them."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {some(by_folded.values(), 20)}."


def some(names: Iterable[object], limit: int = 6) -> str:
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def describe(error: BaseException) -> str:
    """An exception as one line."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
