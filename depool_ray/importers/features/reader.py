"""Which columns of a table are features, and what the table adds to its corpus."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from depool_ray.errors import BadInput, some
from depool_ray.gaps import mean_of_known
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.features.cells import FeatureCells, titles_of
from depool_ray.importers.features.rivals import with_other_columns, without_own_features
from depool_ray.importers.features.rows import RowsOf, rows_by_theme
from depool_ray.importers.features.targets import IGNORED, THE_LABEL, check_for_targets
from depool_ray.importers.features.titles import is_bookkeeping, may_rate_the_same, names_an_outcome
from depool_ray.importers.tables.table import fold_title
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.records import Corpus, TableFeatures


def with_feature_tables(
    corpus: Corpus,
    tables: Mapping[str, FeatureCells],
    spec: CorpusSpec,
    name: str,
    problems: list[Problem],
) -> Corpus:
    """The corpus with this name, with the features and the other columns of each table, by path.

    `problems` are those met in reading the tables.
    """
    own_columns = set(map(fold_title, corpus.headings))
    features = {}
    for path, cells in tables.items():
        by_theme = rows_by_theme(cells, corpus, spec, name, problems)
        reasons = _why_no_features(cells, by_theme, corpus, own_columns, spec, problems)
        columns = [column for column, reason in enumerate(reasons) if reason is None]
        if not columns:
            raise BadInput(f"{cells.table.name} has no column of numbers to be a feature. Add one.")
        rows = {theme: _filled(cells, own, columns, problems) for theme, own in by_theme.items()}
        features[path] = TableFeatures([cells.titles[column] for column in columns], rows)
        corpus = with_other_columns(corpus, cells, by_theme, reasons, spec)
    corpus = replace(
        corpus,
        features=features,
        files=corpus.files | {cells.location for cells in tables.values()},
        problems=[*corpus.problems, *problems],
    )
    return without_own_features(corpus, own_columns, spec)


def _why_no_features(
    cells: FeatureCells,
    by_theme: Mapping[str | None, RowsOf],
    corpus: Corpus,
    own_columns: Collection[str],
    spec: CorpusSpec,
    problems: list[Problem],
) -> list[str | None]:
    """For each column, why it is no feature, or None. One that repeats the target is refused."""
    label_title = titles_of("label", spec)[0]
    ignore = set(map(fold_title, spec.ignore))
    left_out = (ignore - set(own_columns)) | set(map(fold_title, spec.outcomes))
    reasons: list[str | None] = []
    for title, values, is_text in zip(cells.titles, cells.values.T, cells.is_text, strict=True):
        is_rating = fold_title(title) in ignore and may_rate_the_same(title, label_title)
        if fold_title(title) == fold_title(label_title) and cells.location in corpus.files:
            reasons.append(THE_LABEL)
        elif fold_title(title) in left_out or is_rating:
            reasons.append(IGNORED)
        elif is_text:
            reasons.append("text")
        elif is_bookkeeping(title):
            reasons.append("ids, positions or times")
        elif names_an_outcome(title):
            reasons.append("a diagnosis or a questionnaire")
        else:
            reasons.append("no value in most rows" if np.isnan(values).mean() > 0.5 else None)
    for rows_of in filter(None, by_theme.values()):
        used = [example for example in corpus.examples if example.id in rows_of]
        means = np.stack([mean_of_known(cells.values[rows_of[example.id]]) for example in used])
        check_for_targets(cells, means, used, reasons, label_title, ignore, problems)

    titles_with = defaultdict(list)
    for title, reason in zip(cells.titles, reasons, strict=True):
        if reason:
            titles_with[reason].append(title[:60])
    for reason, titles in titles_with.items():
        what = f"these columns hold {reason}: {some(titles, 20)}"
        problems.append(Problem(cells.table.name, what, "not used as features"))
    return reasons


def _filled(
    cells: FeatureCells, rows_of: RowsOf, columns: list[int], problems: list[Problem]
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
        problems.append(Problem(cells.table.name, what, "skipped them", ProblemKind.SKIPPED))
    if gaps_by_column.any():
        titles = [cells.titles[columns[at]] for at in np.flatnonzero(gaps_by_column)]
        what = f"{gaps_by_column.sum()} of its cells have no value, in: {some(titles)}"
        action = "gave each the mean of its example's other rows, or else of the training speakers"
        problems.append(Problem(cells.table.name, what, action, ProblemKind.REPAIRED))
    return features
