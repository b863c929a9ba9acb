"""The failures that users see as a message rather than as a traceback."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

SHOWN_CAUSES = 20


class BadInput(Exception):
    """Something the user can fix. Each cause names the place, what is wrong and the fix."""

    @property
    def causes(self) -> tuple[str, ...]:
        """One message for each thing that is wrong."""
        return self.args

    def __str__(self) -> str:
        lines = list(self.causes[:SHOWN_CAUSES])
        if len(self.causes) > SHOWN_CAUSES:
            lines.append(f"... and {len(self.causes) - SHOWN_CAUSES} more")
        return "\n".join(lines)


class Outdated(Exception):
    """Work has shown a recording or a feature file to be damaged, so the plan no longer holds."""


class Unavailable(Exception):
    """A bucket, a disk or Ray did not serve in time. The input is fine, and a rerun may succeed."""


class Complaints:
    """Gathers bad input from independent steps, so that the user sees all of it at once."""

    def __init__(self) -> None:
        self.causes: list[str] = []

    def add(self, cause: str) -> None:
        """Note one thing that is wrong."""
        self.causes.append(cause)

    @contextmanager
    def gather(self, prefix: str = "") -> Iterator[None]:
        """Catch a BadInput raised in the block, and note its causes with `prefix` before each."""
        try:
            yield
        except BadInput as error:
            self.causes += [prefix + cause for cause in error.causes]

    def raise_any(self) -> None:
        """Raise one BadInput that lists each noted cause once, if there are any."""
        if self.causes:
            raise BadInput(*dict.fromkeys(self.causes))


def is_device_error(error: BaseException) -> bool:
    """Whether this is a CUDA error, after which the process can no longer use its card."""
    torch = sys.modules.get("torch")  # work that needs no torch does not import it for this
    return torch is not None and isinstance(error, torch.AcceleratorError)


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, or else lists them all."""
    by_lower_case = {option.casefold(): option for option in known}
    nearest = get_close_matches(name.casefold(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    return f"Choose from: {some(by_lower_case.values(), 20)}."


def some(names: Iterable[object], limit: int = 6) -> str:
    """List the first `limit` names and count the rest, as in "a, b and 3 more"."""
    names = list(names)
    listed = ", ".join(str(name) for name in names[:limit])
    if len(names) > limit:
        listed += f" and {len(names) - limit} more"
    return listed


def describe(error: BaseException) -> str:
    """Return an exception's type and message as one line of at most 500 characters."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]
