"""The one actor through which workers reach the driver. It imports little, to start fast."""

from collections import Counter


class Ledger:
    """An actor that outlives workers, so it can count how often a piece of work has killed one."""

    def __init__(self) -> None:
        self.attempts: Counter[str] = Counter()
        self.notices: list[str] = []
        self.trial_workers: list[bytes] = []
        self.fatal: Exception | None = None

    def attempt(self, name: str) -> int:
        """Note that this piece of work begins. Returns the number of the attempt, from 1."""
        self.attempts[name] += 1
        return self.attempts[name]

    def survived(self, name: str) -> None:
        """Note that this piece of work has ended without killing its worker."""
        del self.attempts[name]

    def notify(self, message: str) -> None:
        """Leave a warning for the driver's terminal."""
        if message not in self.notices:
            self.notices.append(message)

    def take_notices(self) -> list[str]:
        """Return the warnings left since the last call."""
        notices = self.notices
        self.notices = []
        return notices

    def report_fatal(self, error: Exception) -> None:
        """Leave the error that ends the job. It may name a speaker, so Tune must not log it."""
        self.fatal = self.fatal or error

    def fatal_error(self) -> Exception | None:
        """Return the error that ends the job, if a worker has met one."""
        return self.fatal

    def enlist(self, handle: bytes) -> None:
        """Note a trial worker. Its handle stays pickled, since opening it would import Tune."""
        self.trial_workers.append(handle)

    def take_trial_workers(self) -> list[bytes]:
        """Return the handles that were enlisted since the last call."""
        handles = self.trial_workers
        self.trial_workers = []
        return handles
