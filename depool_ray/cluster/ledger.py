"""The one actor through which workers reach the driver. It imports little, to start fast."""

from collections import Counter, defaultdict

# A model is given up when this many pieces of its work meet a CUDA error, with no success between.
CUDA_ERRORS_OF_A_MODEL = 3
# All models are, when this many workers in a row end in one. The fault is then the card's.
CUDA_ERRORS_OF_THE_JOB = 12


class Ledger:
    """An actor that outlives workers, so it can count how often a piece of work has killed one."""

    def __init__(self) -> None:
        self.attempts: Counter[str] = Counter()
        self.notices: list[str] = []
        self.trial_workers: list[bytes] = []
        self.fatal: Exception | None = None
        self.cuda_errors: dict[str, dict[str, str]] = defaultdict(dict)
        """By model, the error of each piece of its work that has met one since its last success."""
        self.cuda_errors_in_a_row: list[str] = []
        self.told_causes: set[str] = set()

    def attempt(self, name: str) -> int:
        """Note that this piece of work begins. Returns the number of the attempt, from 1."""
        self.attempts[name] += 1
        return self.attempts[name]

    def survived(self, name: str) -> None:
        """Note that this piece of work has ended without killing its worker."""
        del self.attempts[name]

    def note_cuda_error(self, model: str, piece: str, cause: str) -> None:
        """Note the error that is about to end a worker, and tell the user if it is a new one."""
        self.cuda_errors[model][piece] = cause
        self.cuda_errors_in_a_row.append(cause)
        if cause not in self.told_causes:
            self.told_causes.add(cause)
            self.notify(f"a worker starts again, after {cause}")

    def note_success(self, model: str) -> None:
        """Note that this model can run, so that its CUDA errors so far are not its own fault."""
        self.cuda_errors.pop(model, None)
        self.cuda_errors_in_a_row.clear()

    def why_hopeless(self, model: str) -> str | None:
        """Return the CUDA error that this model would meet whatever its input, if there is one."""
        if len(self.cuda_errors[model]) >= CUDA_ERRORS_OF_A_MODEL:
            return list(self.cuda_errors[model].values())[-1]
        if len(self.cuda_errors_in_a_row) >= CUDA_ERRORS_OF_THE_JOB:
            return self.cuda_errors_in_a_row[-1]
        return None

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
