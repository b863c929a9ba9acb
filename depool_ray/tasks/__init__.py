"""What a target means: a yes/no label or a severity score. Imports no torch until training."""

from depool_ray.tasks.binary import Binary
from depool_ray.tasks.severity import Severity
from depool_ray.tasks.task import Objective, Task

__all__ = ["BINARY", "SEVERITY", "TASKS", "Objective", "Task", "register", "task_named"]

BINARY = Binary()
SEVERITY = Severity()
TASKS: dict[str, Task] = {BINARY.name: BINARY, SEVERITY.name: SEVERITY}


def register(task: Task) -> None:
    """Let grids name this task."""
    TASKS[task.name] = task


def task_named(name: str) -> Task:
    """Return the task that a grid's `task` key names, such as `binary`."""
    return TASKS[name]
