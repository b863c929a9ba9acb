"""What a target means: a yes/no label, a class or a score. Imports no torch until training."""

from depool_ray.tasks.binary import Binary
from depool_ray.tasks.classes import Classes
from depool_ray.tasks.severity import Severity
from depool_ray.tasks.task import Objective, Task

__all__ = ["BINARY", "SEVERITY", "TASKS", "Objective", "Task", "register", "task_named"]

BINARY = Binary()
SEVERITY = Severity()
TASKS: dict[str, Task] = {task.name: task for task in (BINARY, SEVERITY, Classes())}


def register(task: Task) -> None:
    """Let grids name this task."""
    TASKS[task.name] = task


def task_named(name: str, class_count: int = 0) -> Task:
    """Return the task that a grid's `task` key names, for so many classes once that is known."""
    return TASKS[name].with_classes(class_count) if class_count else TASKS[name]
