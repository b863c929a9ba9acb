"""The columns of a feature table that are rivals: all but its features, and some of those too."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from depool_ray.errors import some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.columns import FEW, MOST_NUMBERED
from depool_ray.importers.features.cells import FeatureCells, declared_columns, titles_of
from depool_ray.importers.features.rows import RowsOf
from depool_ray.importers.features.titles import (
    is_bookkeeping,
    may_be_a_confound,
    names_only_a_circumstance,
)
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import NUMBER, MissingValues
from depool_ray.problems import Problem
from depool_ray.study.records import Corpus, Example, Heading
from depool_ray.study.table import ColumnRole

AS_FEATURE = "used as a feature"


def with_other_columns(
    corpus: Corpus,
    cells: FeatureCells,
    by_theme: Mapping[str | None, RowsOf],
    reasons: Sequence[str | None],
    spec: CorpusSpec,
) -> Corpus:
    """The corpus with the columns that only this table has. `reasons` say why each is no feature.

    A feature is a rival too if it is declared, or titled like `age` or `site`.
    """
    if cells.location in corpus.files:
        return corpus
    table, missing, declared = cells.table, MissingValues.of(spec), declared_columns(spec)
    named = declared | set(map(fold_title, spec.ignore))
    known = {*corpus.headings, *(heading.title for heading in corpus.headings.values())}
    known = set(map(fold_title, [*known, "corpus", "theme", *titles_of("label", spec)]))
    uses = dict.fromkeys(table.titles.values(), "used to say whose a row is")
    headings, texts = dict(corpus.headings), {}
    for column, numbers, reason in zip(cells.columns, cells.values.T, reasons, strict=True):
        title = table.titles[column]
        uses[title] = f"not used: it holds {reason}" if reason else AS_FEATURE
        is_rival = reason or fold_title(title) in declared or names_only_a_circumstance(title)
        if fold_title(title) in known or not is_rival:
            continue
        as_numbers = np.where(np.isnan(numbers), "", numbers.astype(str)).tolist()
        text = [row[column] or number for row, number in zip(table, as_numbers, strict=True)]
        # Tables are often sorted by diagnosis, and a row's number is no confound.
        if (
            is_bookkeeping(title)
            and len(set(text)) > MOST_NUMBERED
            and fold_title(title) not in named
        ):
            continue
        headings[title.casefold()] = Heading(table.name, title, use="" if reason else AS_FEATURE)
        texts[title.casefold()] = ["" if cell in missing else cell for cell in text]

    rows_of: RowsOf = defaultdict(list)
    for own in by_theme.values():
        for example, rows in own.items():
            rows_of[example] += rows

    def with_cells(example: Example) -> Example:
        own = {name: [text[row] for row in rows_of[example.id]] for name, text in texts.items()}
        return replace(example, cells=example.cells | {n: own[n] for n in own if any(own[n])})

    uses = corpus.uses | {f"{table.name}, {title}": use for title, use in uses.items()}
    return replace(corpus.with_each(with_cells), headings=headings, uses=uses)


def without_own_features(corpus: Corpus, own_columns: Collection[str], spec: CorpusSpec) -> Corpus:
    """The corpus without those of its `own_columns` that are only a table backbone's features.

    Otherwise a model would have to beat its own input. What may be a confound stays a rival.
    """
    features = {fold_title(title) for table in corpus.features.values() for title in table.titles}
    features = (features & set(own_columns)) - declared_columns(spec)
    headings, names = dict(corpus.headings), []
    for name, heading in corpus.headings.items():
        if fold_title(name) not in features or heading.role is not ColumnRole.RIVAL:
            continue
        headings[name] = replace(heading, use=AS_FEATURE)
        if not may_be_a_confound(heading.title) and _is_measured(corpus.examples, name):
            headings[name] = replace(heading, role=ColumnRole.ID, use=AS_FEATURE)
            names.append(name)
    problems = list(corpus.problems)
    if names:
        what = f"these columns are a table backbone's features: {some(names, 50)}"
        action = "not used as rivals; to keep one as a rival, leave it out of the feature table"
        problems.append(Problem("label table", what, action))
    return replace(corpus, headings=headings, problems=problems).assuming(features=tuple(names))


def _is_measured(examples: Sequence[Example], name: str) -> bool:
    """Whether a column holds measurements, and not codes that many speakers share."""
    having = [example for example in examples if name in example.cells]
    cells = {cell for example in having for cell in example.cells[name] if cell}
    if len(cells) <= FEW or not all(map(NUMBER.fullmatch, cells)):
        return False
    if all(float(cell).is_integer() for cell in cells):
        return len(cells) > len({example.speaker for example in having}) / 2
    return True
