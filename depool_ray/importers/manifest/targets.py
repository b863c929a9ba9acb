"""A manifest's label column, read as labels, classes or scores. A missing one is never healthy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

from depool_ray.errors import BadInput, Complaints, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.grid.ranges import class_names, cut_of, is_positive
from depool_ray.importers.tables.table import Row, Table
from depool_ray.importers.tables.values import (
    MissingValues,
    fold_value,
    is_number,
    without_zero_decimals,
)
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Example, Heading, Who
from depool_ray.study.table import ColumnKind, ColumnRole
from depool_ray.tasks import Task
from depool_ray.tasks.classes import FEWEST_CLASSES

PLAIN_LABELS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
# 99 is a code on the BDI, which ends at 63, and a real score on a scale whose others reach 80.
SCORE_CODE_RATIO = 1.5
# How alike two labels are spelled, from 0 to 1, where one is a slip for the other.
NEARLY = 0.85
# Every pair of classes is tested, so twelve make 66 questions.
MOST_CLASSES = 12
# More different numbers than this are a score, and no codes of classes.
MOST_CLASS_CODES = 6


class Targets:
    """Reads each example's label and score from its rows."""

    def __init__(self, spec: Manifest, task: Task, table: Table) -> None:
        self.spec = spec
        self.table = table
        self.missing = MissingValues(spec.missing)
        self.positive = {fold_value(label) for label in spec.positive or ()}
        self.needs_scores = task.target_column == "score"
        self.needs_classes = task.has_many_classes
        self.class_numbers: dict[str, int] = {}
        """With many classes: the number of each folded label, once the examples are read."""
        self.holds_scores = self.needs_scores or spec.threshold is not None
        self.class_names: tuple[str, ...] = ()
        """The user's words for each class, once the examples are read. Empty for 0 and 1."""
        if spec.threshold is not None:
            self.class_names = class_names(table.titles.get("label", ""), spec.threshold)

    def examples(
        self, rows_of: Mapping[Who, Sequence[Row]], problems: list[Problem], complaints: Complaints
    ) -> list[Example]:
        """An example for each speaker or visit that has a target."""
        with complaints.gather():
            self._check([row for rows in rows_of.values() for row in rows], problems)
        complaints.raise_any()
        examples = []
        for (speaker, visit), rows in rows_of.items():
            with complaints.gather():
                if example := self._example(speaker, visit, rows, problems):
                    examples.append(example)
        return examples

    def headings(self, own: Mapping[str, Heading]) -> dict[str, Heading]:
        """Labels that are words stay a column of the study, since a class may have several."""
        if not (self.positive or self.needs_classes) or "label" not in own:
            return {}
        return {"label": replace(own["label"], role=ColumnRole.TARGET, kind=ColumnKind.GROUP)}

    def _check(self, rows: Sequence[Row], problems: list[Problem]) -> None:
        """Raise BadInput for what is wrong with the column as a whole."""
        labelled = [row for row in rows if self._has_label(row)]
        if self.holds_scores:
            first_row_of: dict[float, Row] = {}
            for row in labelled:
                with suppress(BadInput):  # `_example` names each cell that is no number
                    first_row_of.setdefault(self._score(row), row)
            self._check_codes(first_row_of, problems)
            if self.needs_scores and (self.spec.positive is not None or len(first_row_of) <= 2):
                raise self._no_scores(labelled)
        elif self.needs_classes:
            self.class_names = self._many_classes(labelled, problems)
            self.class_numbers = {fold_value(name): n for n, name in enumerate(self.class_names)}
        elif self.spec.positive is not None:
            self.class_names = self._named_classes(labelled, self.spec.positive, problems)

    def _example(
        self, speaker: str, visit: str | None, rows: Sequence[Row], problems: list[Problem]
    ) -> Example | None:
        """The example that `rows` describe, with its label and score. None if they give none."""
        who = f"speaker {speaker}" if visit is None else f"speaker {speaker} at visit {visit}"
        labelled = [row for row in rows if self._has_label(row)]
        if not labelled:
            action = "skipped the speaker" if visit is None else "skipped the visit"
            if any(self._is_negative_code(row) for row in rows):
                action += "; if negative scores are real, write `missing: []`"
            problems.append(
                Problem(rows[0].where, f"{who} has no label", action, ProblemKind.SKIPPED)
            )
            return None
        first = labelled[0]
        target = self._score if self.needs_scores else self._label
        for row in labelled:
            if target(row) != target(first):
                raise self._conflict(who, first, row)
        scores = {self._score(row) for row in labelled} if self.holds_scores else set()
        score = scores.pop() if len(scores) == 1 else None
        cells = {"label": [first["label"]]} if self.positive or self.needs_classes else {}
        return Example(speaker, self._label(first), score=score, visit=visit, cells=cells)

    def _has_label(self, row: Row) -> bool:
        cell = row["label"]
        if cell and fold_value(cell) in self.positive:
            return True
        if cell == "-" and "+" in self.positive:
            return True
        if self.holds_scores and cell.casefold() == "none":  # as Python writes a missing number
            return False
        return cell not in self.missing and not self._is_negative_code(row)

    def _is_negative_code(self, row: Row) -> bool:
        """A scale that is cut above zero has no negative scores: they stand for "not given"."""
        if cut_of(self.spec.threshold or 0) <= 0 or self.missing.all_numbers_are_real:
            return False
        try:
            return row["label"] not in self.missing and self._score(row) < 0
        except BadInput:
            return False

    def _score(self, row: Row) -> float:
        try:
            return row.number("label") or 0.0
        except BadInput as error:
            raise BadInput(f'{error} If it means "no value", list it under `missing`.') from error

    def _label(self, row: Row) -> int | None:
        if self.spec.threshold is not None:
            return int(is_positive(self._score(row), self.spec.threshold))
        if self.needs_scores:
            return None
        value = fold_value(row["label"])
        if self.needs_classes:
            return self.class_numbers[value]
        if self.spec.positive is not None:
            return int(value in self.positive)
        if value not in PLAIN_LABELS:
            raise BadInput(
                f"{row.holder('label').where}: the label '{row['label'][:30]}' is not 0 or 1. "
                "In the grid, name the depressed label with `positive`, cut a score with "
                '`threshold`, or list codes for "no value" under `missing`. For three classes or '
                "more, write `task: classes`."
            )
        return PLAIN_LABELS[value]

    def _check_codes(self, first_row_of: dict[float, Row], problems: list[Problem]) -> None:
        codes = self.missing.codes_among(first_row_of, SCORE_CODE_RATIO)
        if not codes:
            return
        where = first_row_of[codes[0]].holder("label").where
        others = first_row_of.keys() - set(codes)
        what = (
            f"the score {some(f'{code:.10g}' for code in codes)} looks like a code, since the "
            f"others lie from {min(others):g} to {max(others):g}"
        )
        # Whoever lists their codes may also have a real 88 or 99.
        if self.missing.option and all(0 < code < 100 for code in codes):
            problems.append(Problem(where, what, "took it for a score", ProblemKind.NOTE))
            return
        raise BadInput(f"{where}: {what}. {self.missing.advice(codes)}")

    def _named_classes(
        self, rows: Sequence[Row], positive: Sequence[str], problems: list[Problem]
    ) -> tuple[str, str]:
        """All that `positive` does not name is negative, so what may be a slip is refused."""
        written: dict[str, str] = {}
        speakers_with = defaultdict(set)
        for row in rows:
            written.setdefault(fold_value(row["label"]), row["label"])
            speakers_with[fold_value(row["label"])].add(row["speaker"])
        for label in positive:
            if fold_value(label) not in written:
                known = suggest(label, written.values())
                raise BadInput(f"{self.table.name}: no row has the label '{label}'. {known}")
        negative = [label for label in written if label not in self.positive]
        commonest = max(negative, key=lambda label: len(speakers_with[label]), default=None)
        for label in negative:
            is_nearly_positive = get_close_matches(label, self.positive, cutoff=NEARLY)
            if label != commonest and (len(speakers_with[label]) == 1 or is_nearly_positive):
                raise BadInput(
                    f"{self.table.name}: there are {len(written)} labels "
                    f"({some(written.values())}), and '{written[label][:30]}' may be a slip. "
                    "Correct it, add it to `positive`, or list it under `missing` to leave those "
                    "speakers out."
                )
        names = [written[label] for label in negative]
        if len(names) > 1:
            what = f"`positive` does not name the labels {some(names, 50)}"
            action = "took them for negative; to leave some out, list them under `missing`"
            problems.append(Problem(self.table.where("label"), what, action, ProblemKind.SETTING))
        return " or ".join(names), " or ".join(written[fold_value(label)] for label in positive)

    def _many_classes(self, rows: Sequence[Row], problems: list[Problem]) -> tuple[str, ...]:
        """Each label as it is first written, in an order that does not depend on the rows'."""
        first_row_of: dict[str, Row] = {}
        for row in rows:
            first_row_of.setdefault(fold_value(row["label"]), row)
        names = tuple(
            without_zero_decimals(row["label"]) for _, row in sorted(first_row_of.items())
        )
        held = some((name[:30] for name in names), 8) or "nothing"
        column = f"{self.table.name}: the column '{self.table.titles['label']}' holds"
        numbers = {
            self._score(row): row for row in first_row_of.values() if is_number(row["label"])
        }
        if len(numbers) > MOST_CLASS_CODES or any(number % 1 for number in numbers):
            raise BadInput(
                f"{column} scores, from {min(numbers):g} to {max(numbers):g}, and `task: classes` "
                "needs classes. Use `task: severity`, or `threshold` without `task`. If the "
                "numbers stand for classes, write those as words."
            )
        self._check_codes(numbers, problems)
        if len(names) < FEWEST_CLASSES:
            raise BadInput(
                f"{column} only {held}, and `task: classes` needs three classes or more. For two, "
                "remove `task`."
            )
        if len(names) > MOST_CLASSES:
            raise BadInput(
                f"{column} {len(names):,} classes ({held}), over the limit of {MOST_CLASSES}. Join "
                "some, or choose among them with `keep`."
            )
        return names

    def _no_scores(self, rows: Sequence[Row]) -> BadInput:
        if self.spec.positive is not None:
            return BadInput(
                "`task: severity` needs scores, and `positive` is for labels. Remove `positive` "
                "and name the score's column, as in `columns: {label: PHQ8}`; or remove `task`."
            )
        held = some(dict.fromkeys(row["label"][:30] for row in rows), 4) or "nothing"
        others = [title for column, title in self.table.titles.items() if column != "label"]
        return BadInput(
            f"{self.table.name}: `task: severity` needs scores, and the column "
            f"'{self.table.titles['label']}' holds only {held}. Name the score's column, as in "
            f"`columns: {{label: COLUMN}}`, or remove `task`. The others are: {some(others, 20)}."
        )

    def _conflict(self, who: str, first: Row, second: Row) -> BadInput:
        first, second = first.holder("label"), second.holder("label")
        fix = "Give each visit one."
        if "visit" not in self.spec.columns:
            fix = (
                "Give each speaker one. If the rows are repeated visits, name the column that "
                "tells them apart: `columns: {visit: COLUMN}`."
            )
        return BadInput(
            f"{second.where}: {who} has conflicting labels, '{second['label']}' here and "
            f"'{first['label']}' in row {first.line}. {fix}"
        )
