"""How a command ends: one message, and an exit status."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import typer

from depool_ray.errors import BadInput, Unavailable, describe
from depool_ray.screen import say

FAILED = 1
BAD_INPUT = 2
# Shells report a command that a signal ended as 128 plus the signal's number.
SIGNALLED = 128
INTERRUPTED = SIGNALLED + signal.SIGINT


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is how Slurm and spot machines end a job. It unwinds as Ctrl-C does."""


@contextmanager
def clean_exit(resumable: bool = False) -> Iterator[None]:
    """End the command in one message if its input is bad, a file fails or a signal arrives.

    With `resumable`, the message says how to go on where the command stopped.
    """
    resume = ""
    if resumable:
        resume = f" Finished work is kept. To resume: {shlex.join(['depool-ray', *sys.argv[1:]])}"
    try:
        with _sigterm_as_interrupt():
            yield
    except BrokenPipeError:
        raise  # the reader has left, as `head` does, and typer then ends quietly
    except BadInput as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(BAD_INPUT) from None
    except (Unavailable, TimeoutError, ConnectionError) as error:
        say(f"Error: {error}.{resume}", "red")
        raise typer.Exit(FAILED) from None
    except OSError as error:
        say(f"Error: {_describe_file_error(error)}", "red")
        raise typer.Exit(BAD_INPUT) from None
    except Terminated:
        say(f"Stopped by SIGTERM.{resume}")
        raise typer.Exit(SIGNALLED + signal.SIGTERM) from None
    except KeyboardInterrupt:
        say(f"Interrupted.{resume}")
        raise typer.Exit(INTERRUPTED) from None


def _describe_file_error(error: OSError) -> str:
    if error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return describe(error)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def terminate(number: int, frame: FrameType | None) -> None:
        raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread may handle signals
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
