"""Messages and progress bars. They go to standard error, which leaves standard output to data."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

LOG_EVERY_SECONDS = 30

# Markup is off, so that a name such as "[bold]" stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style, soft_wrap=True)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Bar:
    """One progress bar. In a log file, where bars cannot move, it prints a line now and then."""

    def __init__(self, progress: Progress, title: str, total: int) -> None:
        self.progress = progress
        self.id = progress.add_task(title, total=total)
        self.logged = time.monotonic()

    def advance(self, steps: int = 1) -> None:
        self.progress.advance(self.id, steps)
        if not console.is_terminal and time.monotonic() - self.logged > LOG_EVERY_SECONDS:
            self.logged = time.monotonic()
            console.print(self.progress.make_tasks_table([self.progress.tasks[self.id]]))


@contextmanager
def progress_bars() -> Iterator[Progress]:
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
