"""How a command ends: one message, and an exit status."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from depool_ray.errors import BadInput, StorageUnavailable
from depool_ray.screen import say

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


@contextmanager
def clean_exit(resumable: bool = False) -> Iterator[None]:
    resume = (
        f" Finished work is kept. To resume: {shlex.join(['depool-ray', *sys.argv[1:]])}"
        * resumable
    )
    try:
        yield
    except (BadInput, PermissionError, NotADirectoryError) as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(BAD_INPUT) from None
    except StorageUnavailable as error:
        say(f"Error: {error}.{resume}", "red")
        raise typer.Exit(FAILED) from None
    except KeyboardInterrupt:
        say(f"Interrupted.{resume}")
        raise typer.Exit(INTERRUPTED) from None
