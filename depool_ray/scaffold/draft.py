"""A grid's corpus while it is being worked out, and the rows that it is worked out from."""

import csv
import io
import re
from dataclasses import dataclass, field
from typing import Any

from depool_ray.corpora.numbers import MISSING
from depool_ray.corpora.table import fold_title
from depool_ray.grid.fields import OPEN_QUESTION

FORMULA = re.compile(r"'*[=+\-@]")
NEGATIVE_NUMBER = re.compile(r"-\d+(?:\.\d+)?")


@dataclass
class Sheet:
    """A table in memory: the user's own, or one that is derived from a layout."""

    titles: list[str]
    rows: list[dict[str, str]]
    file: str = ""
    """Where it was read from."""
    is_usable_as_is: bool = False
    """Whether the grid may name that file, which then must hold exactly this table."""

    def values(self, title: str) -> list[str]:
        """Return a column's cells, without those that are missing."""
        cells = [row.get(title, "") for row in self.rows]
        return [cell for cell in cells if cell.casefold() not in MISSING]

    def distinct(self, title: str) -> list[str]:
        """Return a column's different values, in their first order."""
        return list(dict.fromkeys(self.values(title)))

    def titled(self, pattern: re.Pattern[str]) -> list[str]:
        """Return the titles that match, without regard to letter case and punctuation."""
        return [title for title in self.titles if pattern.fullmatch(fold_title(title))]

    def with_column(self, title: str, cells: list[str]) -> "Sheet":
        """Return a copy with this column, in place of any with the same title."""
        titles = [other for other in self.titles if fold_title(other) != fold_title(title)]
        rows = [row | {title: cell} for row, cell in zip(self.rows, cells, strict=True)]
        return Sheet([*titles, title], rows, self.file)

    def as_csv(self) -> str:
        """Return the table as CSV, in which no cell would run as a spreadsheet's formula."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_as_text(title) for title in self.titles)
        for row in self.rows:
            writer.writerow(_as_text(row.get(title, "")) for title in self.titles)
        return text.getvalue()


def _as_text(cell: str) -> str:
    if FORMULA.match(cell) and not NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


@dataclass
class Draft:
    """The corpus of a new grid, with what was assumed and what is still open."""

    layout: str
    """What was found, in words."""
    options: dict[str, Any] = field(default_factory=lambda: {"format": "manifest", "path": ""})
    assumptions: list[str] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)
    """By the option that answers each, such as `positive` or `columns.speaker`."""
    tables: dict[str, str] = field(default_factory=dict)
    """The derived tables to write beside the grid, as CSV by file name."""
    is_text: bool = False
    """Whether the corpus has transcripts and no audio."""

    def set(self, option: str, value: object) -> None:
        """Set an option. `columns.label` is the entry `label` under `columns`."""
        section, dot, entry = option.partition(".")
        if dot:
            self.options.setdefault(section, {})[entry] = value
        else:
            self.options[option] = value

    def use_table(self, name: str, sheet: Sheet) -> None:
        """Make a derived table the corpus's, to be written under this name."""
        self.tables[name] = sheet.as_csv()
        self.set("path", name)

    def name_column(self, ours: str, title: str) -> None:
        """Say which of the table's columns is ours, unless its title says so already."""
        # A visit counts only where `columns` names it.
        if fold_title(title) != ours or ours == "visit":
            self.set(f"columns.{ours}", title)

    def ask(self, option: str, question: str) -> None:
        """Leave an option open, so that the grid is refused until the user answers."""
        self.set(option, OPEN_QUESTION)
        self.questions[option] = question
