"""Which columns of a table are features, and the refusal of those that repeat the target."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from depool_ray.corpora.features.cells import (
    FeatureCells,
    Layout,
    mean_of_known,
    read_feature_cells,
)
from depool_ray.corpora.features.rows import (
    missing_values,
    rows_by_theme,
    titles_in_option,
    titles_of,
)
from depool_ray.corpora.manifest.columns import VOICE_TITLE
from depool_ray.corpora.outcomes import names_an_outcome
from depool_ray.corpora.records import Corpus, Example
from depool_ray.corpora.tables.table import fold_title
from depool_ray.errors import BadInput, Complaints, some
from depool_ray.grid.corpus_options import CorpusOptions, CorpusSpec, Manifest
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location

CLINICAL_SPEAKER_TITLES = ["Participant_ID", "subject id"]
# Tables are often sorted by diagnosis, so a row's number or a file's can give the label away.
BOOKKEEPING = re.compile(
    r"unnamed\d*|index|level\d|x|row(id|number)?|no|number|"
    r"(record|subject|participant|patient|speaker)?id|speaker|subject|participant|file(name)?|name|"
    r"(visit|session|fold|split|segment|clip|turn|frame|chunk)(id|index|number)?|frametime|"
    r"(start|end|stop)(time)?|timestamp|theme|corpus"
)

COPY_CORRELATION = 0.9999
# Most of thousands of columns are far from the targets' order, and need no sorting to show it.
WORTH_SORTING = 0.2
FEWEST_EXAMPLES = 5
BY_CHANCE = 1e-3
"""An order is no accident if any of a table's columns would have it this rarely."""


@dataclass(frozen=True)
class TableFeatures:
    """What one table gives one corpus."""

    titles: list[str]
    """Of the columns that are features. They depend on the table alone."""
    rows: dict[str | None, dict[str, np.ndarray]]
    """By theme or under None, and by example id: float32 [rows, columns]. A cell is NaN where the
    example has no value in that column at all."""

    def of(self, example: Example, theme: str | None) -> np.ndarray | None:
        """The example's rows in this theme, if it has any."""
        return self.rows[theme if theme in self.rows else None].get(example.id)


def read_feature_table(
    location: Location, spec: CorpusSpec, partners: Sequence[CorpusSpec], problems: list[Problem]
) -> FeatureCells:
    """Read a table for the corpus of `spec`.

    `partners` are the corpora that share its models. What names their speakers, visits or themes
    is no feature here either.
    """
    speaker_titles = titles_of("speaker", spec)
    if not isinstance(spec, Manifest):
        speaker_titles += CLINICAL_SPEAKER_TITLES
    naming = set()
    for one, column in product([spec, *partners], ("speaker", "visit", "theme")):
        if isinstance(one, Manifest) and column in one.columns:
            naming.update([column, fold_title(one.columns[column])])
    choosing = {"visit", "theme", "corpus", *naming}
    for column in spec.keep:
        choosing.update(map(fold_title, titles_in_option(column, spec)))

    def is_tag(title: str) -> bool:
        return fold_title(title) in choosing or bool(VOICE_TITLE.fullmatch(fold_title(title)))

    location.check_reachable()
    return read_feature_cells(
        location,
        Layout(speaker_titles, is_tag, naming),
        missing_values(spec),
        spec.encoding if isinstance(spec, CorpusOptions) else None,
        problems,
    )


def table_features(
    cells: FeatureCells, corpus: Corpus, spec: CorpusSpec, name: str, problems: list[Problem]
) -> TableFeatures:
    """The features of the corpus with this name. What is left out or missing joins `problems`.

    A column that repeats the label or score raises BadInput.
    """
    by_theme = rows_by_theme(cells, corpus, spec, name, problems)
    reasons = [_why_no_feature(cells, column) for column in range(len(cells.titles))]
    for rows_of in filter(None, by_theme.values()):
        used = [example for example in corpus.examples if example.id in rows_of]
        means = np.stack([mean_of_known(cells.values[rows_of[example.id]]) for example in used])
        check_for_targets(cells, means, used, reasons, titles_of("label", spec)[0], problems)
    _note_left_out(cells, reasons, problems)
    columns = [column for column, reason in enumerate(reasons) if reason is None]
    if not columns:
        raise BadInput(f"{cells.name} has no column of numbers that could be a feature. Add one.")
    rows = {theme: _filled(cells, own, columns, problems) for theme, own in by_theme.items()}
    return TableFeatures([cells.titles[column] for column in columns], rows)


def _why_no_feature(cells: FeatureCells, column: int) -> str | None:
    title = cells.titles[column]
    if cells.is_text[column]:
        return "text"
    if not title or BOOKKEEPING.fullmatch(fold_title(title)):
        return "ids, positions or times"
    if names_an_outcome(title):
        return "a diagnosis or a questionnaire"
    if np.isnan(cells.values[:, column]).mean() > 0.5:
        return "no value in most rows"
    return None


def _note_left_out(
    cells: FeatureCells, reasons: Sequence[str | None], problems: list[Problem]
) -> None:
    titles_of = defaultdict(list)
    for title, reason in zip(cells.titles, reasons, strict=True):
        if reason:
            titles_of[reason].append(title[:60] or "(untitled)")
    for reason, titles in titles_of.items():
        what = f"these columns hold {reason}: {some(titles, 20)}"
        problems.append(Problem(cells.name, what, "not used as features", ProblemKind.NOTE))


def _filled(
    cells: FeatureCells,
    rows_of: dict[str, list[int]],
    columns: list[int],
    problems: list[Problem],
) -> dict[str, np.ndarray]:
    """Give a missing cell the mean of its example's other rows.

    Where there is none it stays NaN, and each trial fills it from its own training speakers.
    """
    features = {}
    empty_rows = 0
    gaps_by_column = np.zeros(len(columns), dtype=int)
    for example_id, positions in rows_of.items():
        rows = cells.values[positions][:, columns]
        has_values = ~np.isnan(rows).all(axis=1)
        empty_rows += int((~has_values).sum())
        rows = rows[has_values]
        if len(rows):
            gaps = np.isnan(rows)
            gaps_by_column += gaps.sum(axis=0)
            features[example_id] = np.where(gaps, mean_of_known(rows), rows).astype(np.float32)
    if empty_rows:
        what = f"{empty_rows} of its rows have no values"
        problems.append(Problem(cells.name, what, "skipped them", ProblemKind.SKIPPED))
    if gaps_by_column.any():
        titles = [cells.titles[columns[at]] for at in np.flatnonzero(gaps_by_column)]
        what = f"{gaps_by_column.sum()} of its cells have no value, in: {some(titles)}"
        action = "gave each the mean of its example's other rows, or else of the training speakers"
        problems.append(Problem(cells.name, what, action, ProblemKind.REPAIRED))
    return features


def check_for_targets(
    cells: FeatureCells,
    means: np.ndarray,
    examples: Sequence[Example],
    reasons: Sequence[str | None],
    label_title: str,
    problems: list[Problem],
) -> None:
    """Raise BadInput for each column that repeats the examples' label or score.

    `means` is [examples, columns], with NaN for no value. `reasons` say why a column is no
    feature, or are None. A feature that merely parts the classes perfectly joins `problems`.
    """
    labels = np.array([example.label for example in examples], dtype=float)  # None becomes NaN
    scores = np.array([example.score for example in examples], dtype=float)
    complaints = Complaints()
    perfect = []
    for column, title in enumerate(cells.titles):
        if cells.is_text[column]:
            continue
        values = means[:, column]
        repeated = None
        if _is_rescaled(values, labels):
            repeated = "the label"
        elif _is_rescaled(values, scores):
            repeated = "the score"
        elif reasons[column]:
            continue
        elif fold_title(title) == fold_title(label_title):
            repeated = "the title of the corpus's label"
        elif _has_same_order(values, scores, len(cells.titles)):
            repeated = "the score"
        elif _has_same_order(values, labels, len(cells.titles)):
            # Measurements of a voice have decimals. Whole numbers are a questionnaire's total.
            if np.nanmax(values % 1) == 0:
                repeated = "the score that the label was cut from"
            else:
                perfect.append(title)
        if repeated:
            complaints.add(
                f"{cells.name}: the column '{title[:60]}' repeats {repeated}, so any model would "
                "seem to work. Remove it from the table."
            )
    complaints.raise_any()
    if perfect:
        what = f"these columns each part the classes without one error: {some(perfect)}"
        action = "used them; make sure that they were not made from the labels"
        problems.append(Problem(cells.name, what, action, ProblemKind.NOTE))


def _both_present(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The examples that have both. None if they are few, or if either does not vary."""
    present = ~(np.isnan(values) | np.isnan(targets))
    values, targets = values[present], targets[present]
    if len(values) < FEWEST_EXAMPLES or np.ptp(values) == 0 or np.ptp(targets) == 0:
        return None
    return values, targets


def _correlation(values: np.ndarray, targets: np.ndarray) -> float:
    """The size of Pearson's r, whatever its sign."""
    values = values - values.mean()
    targets = targets - targets.mean()
    return float(abs(values @ targets) / math.sqrt((values @ values) * (targets @ targets)))


def _is_rescaled(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the values are the targets times a number, which may be negative, plus another."""
    pair = _both_present(values, targets)
    return pair is not None and _correlation(*pair) > COPY_CORRELATION


def _has_same_order(values: np.ndarray, targets: np.ndarray, columns: int) -> bool:
    """Whether the values only rise, or only fall, with the targets, beyond what chance would give.

    That holds for a score's logarithm or bands, and for the score that a label was cut from.
    """
    pair = _both_present(values, targets)
    if pair is None or _correlation(*pair) < WORTH_SORTING:
        return False
    # Cut at each step of the side with fewer steps: the other side must not overlap across it.
    coarse, fine = sorted(pair, key=lambda side: len(np.unique(side)))
    group_sizes = np.unique(coarse, return_counts=True)[1]
    steps = np.cumsum(group_sizes)[:-1]
    for direction in (1, -1):
        in_order = (direction * fine)[np.lexsort((direction * fine, coarse))]
        if (in_order[steps] > in_order[steps - 1]).all():
            log_orders = math.lgamma(len(coarse) + 1) - sum(map(math.lgamma, group_sizes + 1))
            return math.log(2 * columns) - log_orders < math.log(BY_CHANCE)
    return False
