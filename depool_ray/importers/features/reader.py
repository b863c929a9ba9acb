"""Which columns of a table are features, and what the table adds to its corpus."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from depool_ray.errors import BadInput, some
from depool_ray.gaps import mean_of_known
from depool_ray.grid.corpus_options import CorpusOptions, CorpusSpec, Manifest
from depool_ray.importers.features.cells import (
    FeatureCells,
    Layout,
    read_feature_cells,
)
from depool_ray.importers.features.other_columns import (
    declared_columns,
    with_other_columns,
    without_own_features,
)
from depool_ray.importers.features.rows import (
    RowsOf,
    missing_values,
    rows_by_theme,
    titles_in_option,
    titles_of,
)
from depool_ray.importers.features.targets import IGNORED, THE_LABEL, check_for_targets
from depool_ray.importers.features.titles import (
    BOOKKEEPING,
    may_rate_the_same,
    names_an_outcome,
    names_only_a_circumstance,
)
from depool_ray.importers.manifest.columns import VOICE_TITLE
from depool_ray.importers.tables.table import NoHeader, fold_title
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, TableFeatures

CLINICAL_SPEAKER_TITLES = ["Participant_ID", "subject id"]
FILE_TITLES = ["file", "filename", "filepath", "path", "recording", "wav", "name"]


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
    choosing = {"visit", "theme", "corpus", *naming, *declared_columns(spec)}
    choosing.update(map(fold_title, spec.ignore))
    for column in spec.keep:
        choosing.update(map(fold_title, titles_in_option(column, spec)))

    def is_tag(title: str) -> bool:
        if fold_title(title) in choosing or VOICE_TITLE.fullmatch(fold_title(title)):
            return True
        return names_only_a_circumstance(title)

    def read(id_titles: Sequence[str]) -> FeatureCells:
        encoding = spec.encoding if isinstance(spec, CorpusOptions) else None
        layout = Layout(id_titles, is_tag, naming)
        return read_feature_cells(location, layout, missing_values(spec), encoding, problems)

    location.check_reachable()
    try:
        return read(speaker_titles)
    except NoHeader as no_speakers:
        try:
            return replace(read([*titles_of("audio", spec), *FILE_TITLES]), is_by_file=True)
        except NoHeader:
            raise no_speakers from None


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
            raise BadInput(
                f"{cells.name} has no column of numbers that could be a feature. Add one."
            )
        rows = {theme: _filled(cells, own, columns, problems) for theme, own in by_theme.items()}
        features[path] = TableFeatures([cells.titles[column] for column in columns], rows)
        corpus = with_other_columns(corpus, cells, by_theme, reasons, spec)
    corpus = replace(
        corpus,
        features=features,
        files=corpus.files | {cells.location for cells in tables.values()},
        problems=[*corpus.problems, *dict.fromkeys(problems)],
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
    reasons = [_why_no_feature(cells, column) for column in range(len(cells.titles))]
    for column, title in enumerate(cells.titles):
        is_rating = fold_title(title) in ignore and may_rate_the_same(title, label_title)
        if fold_title(title) == fold_title(label_title) and cells.location in corpus.files:
            reasons[column] = THE_LABEL
        elif fold_title(title) in left_out or is_rating:
            reasons[column] = IGNORED
    for rows_of in filter(None, by_theme.values()):
        used = [example for example in corpus.examples if example.id in rows_of]
        means = np.stack([mean_of_known(cells.values[rows_of[example.id]]) for example in used])
        check_for_targets(cells, means, used, reasons, label_title, ignore, problems)
    _note_left_out(cells, reasons, problems)
    return reasons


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
