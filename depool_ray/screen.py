"""The terminal. Messages and progress bars go to standard error, results to standard output."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, ConsoleOptions, RenderableType
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.segment import Segment
from rich.text import Text

LOG_EVERY_SECONDS = 30
# Characters that a terminal obeys instead of showing: control codes other than tab and newline,
# and the marks that reorder a line.
TERMINAL_COMMANDS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
Notify = Callable[[str], None]
"""Shows a line to the user, from wherever the code runs."""


def printable(text: str, encoding: str = "utf-8") -> str:
    """Return `text` with terminal commands, and whatever `encoding` lacks, spelled as escapes."""
    text = TERMINAL_COMMANDS.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


class SafeConsole(Console):
    """A console on which users' text stays text: "[bold]" and escape sequences do nothing."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        """Escape strings before a table measures them, so that its columns stay aligned."""
        return super().render_str(printable(text, self.encoding), **options)

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterable[Segment]:
        """Escape all other text. A progress bar's own cursor movements pass."""
        for segment in super().render(renderable, options):
            if segment.control:
                yield segment
            else:
                yield Segment(printable(segment.text, self.encoding), segment.style)


# Everything is printed through these two: messages on `console`, results on `out`.
console = SafeConsole(stderr=True)
out = SafeConsole()


def say(message: str, style: str | None = None) -> None:
    """Print a message on standard error, without wrapping it."""
    console.print(message, style=style, soft_wrap=True)


def warn(message: str) -> None:
    """Print a message that starts with "Warning:"."""
    say(f"Warning: {message}", "yellow")


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 trial" or "1,200 trials"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


class Bar:
    """One progress bar. In a log file, where bars cannot move, it prints a line now and then."""

    def __init__(self, progress: Progress, title: str, total: int) -> None:
        self.progress = progress
        self.id = progress.add_task(title, total=total)
        self.logged = time.monotonic()

    def advance(self, steps: int = 1) -> None:
        """Count `steps` more as done."""
        self.progress.advance(self.id, steps)
        if not console.is_terminal and time.monotonic() - self.logged > LOG_EVERY_SECONDS:
            self.logged = time.monotonic()
            console.print(self.progress.make_tasks_table([self.progress.tasks[self.id]]))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Open the display that `Bar`s are added to."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("left"),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=console, refresh_per_second=2, speed_estimate_period=600
    ) as bars:
        yield bars
