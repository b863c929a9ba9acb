"""Which columns of a table are features, and what the table adds to its corpus."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusOptions, CorpusSpec, Manifest
from depool_ray.importers.features.cells import (
    FeatureCells,
    Layout,
    mean_of_known,
    read_feature_cells,
)
from depool_ray.importers.features.facts import declared_attributes, read_facts
from depool_ray.importers.features.rows import (
    missing_values,
    rows_by_theme,
    titles_in_option,
    titles_of,
)
from depool_ray.importers.features.targets import IGNORED, THE_LABEL, check_for_targets
from depool_ray.importers.manifest.attributes import Value, Who
from depool_ray.importers.manifest.columns import VOICE_TITLE
from depool_ray.importers.outcomes import (
    may_rate_the_same,
    names_an_outcome,
    names_only_a_circumstance,
)
from depool_ray.importers.tables.table import NoHeader, fold_title
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.records import AS_ATTRIBUTE, Corpus, Example

CLINICAL_SPEAKER_TITLES = ["Participant_ID", "subject id"]
FILE_TITLES = ["file", "filename", "filepath", "path", "recording", "wav", "name"]
AS_FEATURE = "used as a feature"
# Tables are often sorted by diagnosis, so a row's number or a file's can give the label away.
BOOKKEEPING = re.compile(
    r"unnamed\d*|index|(index)?level\d|x|row(id|number)?|no|number|"
    r"(record|subject|participant|patient|speaker)?id|speaker|subject|participant|file(name)?|name|"
    r"(visit|session|fold|split|segment|clip|turn|frame|chunk)(id|index|number)?|frametime|"
    r"(start|end|stop)(time)?|timestamp|theme|corpus"
)


@dataclass(frozen=True)
class TableFeatures:
    """What one table gives one corpus."""

    titles: list[str]
    """Of the columns that are features. They depend on the table alone."""
    rows: dict[str | None, dict[str, np.ndarray]]
    """By theme or under None, and by example id: float32 [rows, columns]. A cell is NaN where the
    example has no value in that column at all."""
    location: Location
    uses: dict[str, str]
    """Of each column, by its title."""
    attributes: Mapping[Who, Mapping[str, Value]]
    """Those that the corpus has from this table alone."""
    ignored: tuple[str, ...]
    """The columns in `ignore` that the corpus has in this table alone."""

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
    choosing = {"visit", "theme", "corpus", *naming, *declared_attributes(spec)}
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


def table_features(
    cells: FeatureCells, corpus: Corpus, spec: CorpusSpec, name: str, problems: list[Problem]
) -> TableFeatures:
    """The features of the corpus with this name. What is left out or missing joins `problems`.

    A column that repeats the label or score raises BadInput.
    """
    by_theme = rows_by_theme(cells, corpus, spec, name, problems)
    label_title = titles_of("label", spec)[0]
    ignore = set(map(fold_title, spec.ignore))
    only_here = ignore - set(map(fold_title, [*corpus.ignored, *corpus.attribute_names]))
    reasons = [_why_no_feature(cells, column) for column in range(len(cells.titles))]
    for column, title in enumerate(cells.titles):
        is_rating = fold_title(title) in ignore and may_rate_the_same(title, label_title)
        if fold_title(title) == fold_title(label_title) and cells.location in corpus.files:
            reasons[column] = THE_LABEL
        elif fold_title(title) in only_here or is_rating:
            reasons[column] = IGNORED
    for rows_of in filter(None, by_theme.values()):
        used = [example for example in corpus.examples if example.id in rows_of]
        means = np.stack([mean_of_known(cells.values[rows_of[example.id]]) for example in used])
        check_for_targets(cells, means, used, reasons, label_title, ignore, problems)
    _note_left_out(cells, reasons, problems)
    columns = [column for column, reason in enumerate(reasons) if reason is None]
    if not columns:
        raise BadInput(f"{cells.name} has no column of numbers that could be a feature. Add one.")
    rows = {theme: _filled(cells, own, columns, problems) for theme, own in by_theme.items()}
    attributes, facts = read_facts(cells, by_theme.values(), corpus, spec, problems)

    uses = dict.fromkeys([*cells.tags, cells.speaker_title], "used to say whose a row is")
    chosen_by = set(map(fold_title, [*spec.keep, "visit", "theme", "corpus"]))
    for title, reason in zip(cells.titles, reasons, strict=True):
        if reason is None:
            uses[title] = AS_FEATURE + (", and as an attribute" if title in facts else "")
        elif title in facts:
            uses[title] = AS_ATTRIBUTE
        elif fold_title(title) not in chosen_by:
            uses[title] = f"not used: it holds {reason}"
    ignored = tuple(title.casefold() for title in cells.tags if fold_title(title) in only_here)
    titles = [cells.titles[column] for column in columns]
    return TableFeatures(titles, rows, cells.location, uses, attributes, ignored)


def with_feature_tables(corpus: Corpus, tables: Collection[TableFeatures]) -> Corpus:
    """The corpus with the attributes, columns and files that its feature tables add."""
    columns = dict(corpus.columns)
    for table in tables:
        for title, use in table.uses.items():
            name = f"{table.location.name}, {title}"
            if table.location not in corpus.files or name not in columns:
                columns[name] = use
            elif use == AS_FEATURE:
                is_rival = columns[name] == AS_ATTRIBUTE
                columns[name] = f"{use}, and as an attribute" if is_rival else use

    def with_facts(example: Example) -> Example:
        attributes = dict(example.attributes)
        for table in tables:
            attributes = {
                **table.attributes.get((example.speaker, example.visit), {}),
                **attributes,
            }
        return replace(example, attributes=attributes)

    return replace(
        corpus.with_each(with_facts) if any(table.attributes for table in tables) else corpus,
        columns=columns,
        files=corpus.files | {table.location for table in tables},
        ignored=(*corpus.ignored, *{name: None for table in tables for name in table.ignored}),
    )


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
