"""Running slow generators ahead of their reader, on threads, in bounded memory."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Generic, TypeVar

T = TypeVar("T")


def prefetched(
    streams: Iterable[Generator[T, None, None]], threads: int, depth: int
) -> Generator[T, None, None]:
    """The items of all the streams, in order.

    Up to `threads` streams run at once, each at most `depth` items ahead of the reader. A stream's
    error is raised when the reader reaches it.
    """
    running: deque[_Prefetcher[T]] = deque()
    try:
        for stream in streams:
            running.append(_Prefetcher(stream, depth))
            if len(running) >= threads:
                yield from running[0]
                running.popleft()
        while running:
            yield from running[0]
            running.popleft()
    finally:
        for prefetcher in running:
            prefetcher.stop()


class _Prefetcher(Generic[T]):
    """One stream, run by a thread of its own."""

    def __init__(self, stream: Generator[T, None, None], depth: int) -> None:
        self.items: deque[T] = deque()
        self.depth = depth
        self.changed = threading.Condition()
        self.ended = False
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._fill, args=(stream,), daemon=True)
        self.thread.start()

    def __iter__(self) -> Iterator[T]:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.items or self.ended)
                if not self.items:
                    break
                item = self.items.popleft()
                self.changed.notify_all()
            yield item
        if self.error:
            raise self.error

    def stop(self) -> None:
        """Make the thread leave its stream after the item that it is working on."""
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def _fill(self, stream: Generator[T, None, None]) -> None:
        try:
            with closing(stream):
                for item in stream:
                    with self.changed:
                        self.items.append(item)
                        self.changed.notify_all()
                        self.changed.wait_for(lambda: len(self.items) < self.depth or self.ended)
                        if self.ended:
                            return
        except BaseException as error:
            self.error = error
        finally:
            self.stop()
