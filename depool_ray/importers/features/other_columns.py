"""The columns of a feature table that are rivals: all but its features, and some of those too."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from depool_ray.errors import some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.columns import FEW, MOST_NUMBERED
from depool_ray.importers.features.cells import FeatureCells, number_as_text
from depool_ray.importers.features.rows import RowsOf, missing_values, titles_of
from depool_ray.importers.features.titles import (
    BOOKKEEPING,
    RECORDING_TITLE,
    names_a_circumstance,
    names_only_a_circumstance,
)
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import NUMBER
from depool_ray.problems import Problem
from depool_ray.study.records import Corpus, Example, Heading
from depool_ray.study.table import ColumnRole

AS_FEATURE = "used as a feature"
AS_ID = "used to say whose a row is"


def declared_columns(spec: CorpusSpec) -> set[str]:
    """The folded titles that the grid's options take for columns of the study."""
    names = [*spec.categorical, *spec.outcomes, *spec.symptoms, *spec.match, spec.hold_out or ""]
    return set(map(fold_title, names)) - {""}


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
    known = set(map(fold_title, corpus.headings))
    known.update(fold_title(heading.title) for heading in corpus.headings.values())
    known.update(map(fold_title, ["", "corpus", "theme", *titles_of("label", spec)]))
    declared = declared_columns(spec)
    uses = corpus.uses | {
        f"{cells.name}, {one}": AS_ID for one in [cells.speaker_title, *cells.tags]
    }
    headings, texts = dict(corpus.headings), {}
    for column, (title, reason) in enumerate(zip(cells.titles, reasons, strict=True)):
        uses[f"{cells.name}, {title}"] = f"not used: it holds {reason}" if reason else AS_FEATURE
        is_declared = fold_title(title) in declared
        if fold_title(title) in known:
            continue
        if reason or is_declared or names_only_a_circumstance(title):
            text = cells.tags.get(title) or list(map(number_as_text, cells.values[:, column]))
            is_position = (
                BOOKKEEPING.fullmatch(fold_title(title)) and len(set(text)) > MOST_NUMBERED
            )
            if (
                is_position
                and not is_declared
                and fold_title(title) not in map(fold_title, spec.ignore)
            ):
                continue
            headings[title.casefold()] = Heading(
                cells.name, title, use="" if reason else AS_FEATURE
            )
            texts[title.casefold()] = text

    rows_of: RowsOf = defaultdict(list)
    for own in by_theme.values():
        for example, rows in own.items():
            rows_of[example] += rows
    missing = missing_values(spec)

    def with_cells(example: Example) -> Example:
        added = {}
        for name, text in texts.items():
            own = ["" if text[row] in missing else text[row] for row in rows_of[example.id]]
            if any(own):
                added[name] = own
        return replace(example, cells=example.cells | added)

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
        if names_a_circumstance(heading.title) or RECORDING_TITLE.fullmatch(fold_title(name)):
            continue
        if _is_measured(corpus.examples, name):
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
