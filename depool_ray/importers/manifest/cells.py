"""The cells of a manifest's other columns, gathered by example with their numbers spelled alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.columns import MOSTLY
from depool_ray.importers.tables.table import Row, Table
from depool_ray.importers.tables.values import PLAIN_NUMBER, MissingValues, fold_value, is_number
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Heading
from depool_ray.study.table import ColumnRole


class Cells:
    """Gives the `Example.cells` of any rows of a table, in the columns that may be rivals.

    Rows that give no example, as those that `keep` left out, still say what an example's own rows
    do not: an enrolment row gives the age.
    """

    def __init__(
        self, table: Table, headings: Mapping[str, Heading], spec: Manifest, used: Iterable[Row]
    ) -> None:
        self.table = table
        self._borrowed: Counter[str] = Counter()
        self._other_rows: dict[str, list[Row]] = defaultdict(list)
        rows, used_ids = [*table.rows, *table.spare_rows], set(map(id, used))
        for row in rows:
            if id(row) not in used_ids:
                self._other_rows[row["speaker"]].append(row)

        rivals = {name for name, heading in headings.items() if heading.role is ColumnRole.RIVAL}
        rivals -= set(map(table.column_named, spec.ignore))
        missing = MissingValues.of(spec)
        self._no_values: dict[str, Counter[str]] = defaultdict(Counter)
        rows_with: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            for column, cell in row.cells.items():
                if column in rivals and cell not in missing:
                    rows_with[column].append(row)
                elif column in rivals and cell:
                    self._no_values[column][cell] += 1
        groups = set(map(table.column_named, spec.categorical))
        self._read = {name: _read(name, own, name in groups) for name, own in rows_with.items()}

    def of_rows(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """Each column that these rows fill, with "" for a row that leaves it blank."""
        cells: dict[str, list[str]] = {}
        for row in rows:
            for column, cell in row.cells.items():
                if cell in self._read.get(column, ()):
                    cells.setdefault(column, []).append(self._read[column][cell])
        return {column: own + [""] * (len(rows) - len(own)) for column, own in cells.items()}

    def of_example(self, visit: str | None, rows: Sequence[Row]) -> dict[str, list[str]]:
        """Its own cells. A column that it lacks comes from its speaker's other rows."""
        cells = self.of_rows(rows)
        others = self._other_rows.get(rows[0]["speaker"], [])
        at_visit = [
            row for row in others if visit and fold_value(row["visit"]) == fold_value(visit)
        ]
        for source in (at_visit, others):
            for column, theirs in self.of_rows(source).items():
                if column not in cells:
                    cells[column] = list(filter(None, theirs))
                    self._borrowed[column] += 1
        return cells

    def problems(self) -> Iterable[Problem]:
        """After the last example: what was left blank, and what was taken from other rows."""
        for column, counts in self._no_values.items():
            what = f'says "no value" ({some(counts)}) in {counts.total()} of its cells'
            yield Problem(self.table.where(column), what, "left them blank")
        for column, count in self._borrowed.items():
            what = f"{count} examples have it only in rows that are not used"
            yield Problem(
                self.table.where(column), what, "took it from those", ProblemKind.REPAIRED
            )


def _read(column: str, rows: Sequence[Row], names_groups: bool) -> Mapping[str, str]:
    """Each cell as it is, or a column of numbers in plain digits: only its table knows 1,578."""
    row_with = {row[column]: row for row in rows}
    read = {cell: cell for cell in row_with}
    unusual = [cell for cell in read if not PLAIN_NUMBER.fullmatch(cell)]
    numbers = set(filter(is_number, unusual))
    texts = set(unusual) - numbers
    if names_groups or sum(row[column] not in texts for row in rows) < MOSTLY * len(rows):
        return read
    try:
        return read | {cell: repr(row_with[cell].number(column)) for cell in sorted(numbers)}
    except BadInput as error:
        raise BadInput(f"{error} Or name the column under `categorical` or `ignore`.") from error
