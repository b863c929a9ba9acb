"""Putting off Ctrl-C and SIGTERM. An exception in the middle of Ray's code leaves workers running,
so the work is asked to stop, and the signal takes effect once it has."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

LONGEST_DELAY_SECONDS = 25


class HeldSignal:
    """The first signal that arrived in a `signals_held` block, if any has."""

    def __init__(self) -> None:
        self.number: int | None = None
        self.handlers: dict[int, Any] = {}
        self._deadline = 0.0
        self._reminder: threading.Timer | None = None

    @property
    def arrived(self) -> bool:
        """Whether the work should stop."""
        return self.number is not None

    def hold(self, number: int, frame: FrameType | None) -> None:
        """Note a signal. If the work does not stop in time, it is interrupted after all."""
        if self.number is None:
            self.number = number
            self._deadline = time.monotonic() + LONGEST_DELAY_SECONDS
            self._reminder = threading.Timer(LONGEST_DELAY_SECONDS, os.kill, (os.getpid(), number))
            self._reminder.start()
        elif time.monotonic() >= self._deadline:
            self.handlers[number](number, frame)

    def release(self) -> None:
        """Put the earlier handlers back, and pass them the signal that was held."""
        if self._reminder:
            self._reminder.cancel()
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        if self.number is not None:
            signal.raise_signal(self.number)


@contextmanager
def signals_held() -> Iterator[HeldSignal]:
    """Delay the Python handlers of SIGINT and SIGTERM until the block ends."""
    held = HeldSignal()
    if threading.current_thread() is threading.main_thread():  # no other thread gets signals
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                held.handlers[number] = signal.signal(number, held.hold)
    try:
        yield held
    finally:
        held.release()
