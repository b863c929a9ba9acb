"""The corpus of a new grid, while it is being worked out."""

from dataclasses import dataclass, field
from typing import Any

from depool_ray.grid.fields import OPEN_QUESTION
from depool_ray.importers.tables.table import fold_title
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.questions import Answer, Asker, Question
from depool_ray.scaffold.sheets import Sheet


@dataclass
class Draft:
    """A corpus's options, with what was assumed and what was asked."""

    folder: Folder
    asker: Asker
    options: dict[str, Any] = field(default_factory=lambda: {"format": "manifest", "path": ""})
    assumptions: list[str] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)
    """Those that are still open, by key."""
    doubts: list[str] = field(default_factory=list)
    """What the user must check in the table itself. They end as one question, under `path`."""
    tables: dict[str, Sheet] = field(default_factory=dict)
    """The tables to write beside the grid, by file name."""
    columns: dict[str, str] = field(default_factory=dict)
    """What each column is used as, or why it is not."""
    has_audio: bool = True
    has_turns: bool = False
    has_text: bool = False
    features: str | None = None
    """The table of features that is the grid's backbone."""
    task: str | None = None

    def set(self, key: str, value: object) -> None:
        """Set an option. `columns.label` is the entry `label` under `columns`."""
        section, dot, entry = key.partition(".")
        if dot:
            self.options.setdefault(section, {})[entry] = value
        else:
            self.options[key] = value

    def ask(self, question: Question) -> Answer | None:
        """Set an option to the user's answer. Without one it stays open, and `check` refuses."""
        answer = self.asker(question)
        self.set(question.key, OPEN_QUESTION if answer is None else answer)
        if answer is None:
            self.questions[question.key] = question
        return answer

    def ask_for_column(self, ours: str, text: str, choices: dict[str, str]) -> str | None:
        """Ask which of the table's columns is ours."""
        answer = self.ask(Question(f"columns.{ours}", text, choices))
        if not isinstance(answer, str):
            return None
        self.columns[answer] = f"the {ours}"
        return answer

    def assume(self, guess: str) -> None:
        """Note a guess, to be shown on the screen and in the grid."""
        self.assumptions.append(guess)

    def name_column(self, ours: str, title: str) -> None:
        """Say which of the table's columns is ours, unless its title says so already."""
        self.columns[title] = f"the {ours}"
        # A visit counts only where `columns` names it.
        if fold_title(title) != ours or ours == "visit":
            self.set(f"columns.{ours}", title)

    def declare(self, key: str, name: str) -> None:
        """Add a name to a list such as `ignore`."""
        self.options.setdefault(key, []).append(name)
