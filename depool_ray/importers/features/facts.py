"""What a feature table says of its speakers, such as their age: a rival as much as a feature."""

from collections.abc import Iterable, Mapping, Sequence

from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.features.cells import FeatureCells
from depool_ray.importers.features.rows import RowsOf, missing_values
from depool_ray.importers.manifest.attributes import Attributes, Value, Who
from depool_ray.importers.outcomes import names_only_a_circumstance
from depool_ray.importers.tables.table import Row, Table, fold_title
from depool_ray.problems import Problem
from depool_ray.study.records import AS_ATTRIBUTE, Corpus


def declared_attributes(spec: CorpusSpec) -> set[str]:
    """The folded titles that the grid's options take for attributes."""
    return set(
        map(fold_title, [*spec.categorical, *spec.symptoms, *spec.match, spec.hold_out or ""])
    ) - {""}


def read_facts(
    cells: FeatureCells,
    rows: Iterable[RowsOf],
    corpus: Corpus,
    spec: CorpusSpec,
    problems: list[Problem],
) -> tuple[Mapping[Who, Mapping[str, Value]], Sequence[str]]:
    """The attributes that only this table has, and the titles of their columns."""
    if cells.location in corpus.files:
        return {}, []
    known = set(map(fold_title, [*corpus.attribute_names, *spec.ignore]))
    declared = declared_attributes(spec)
    titles = {}
    for title in cells.tags:
        is_fact = names_only_a_circumstance(title) or fold_title(title) in declared
        if is_fact and fold_title(title) not in known and title != cells.speaker_title:
            titles[title.casefold()] = title
    if not titles:
        return {}, []

    table = Table(cells.name, ",", titles)
    rows_of: dict[Who, list[Row]] = {(one.speaker, one.visit): [] for one in corpus.examples}
    for positions_of in rows:
        for example in corpus.examples:
            for at in positions_of.get(example.id, ()):
                row = Row(table, at, {key: cells.tags[title][at] for key, title in titles.items()})
                table.rows.append(row)
                rows_of[example.speaker, example.visit].append(row)
    attributes = Attributes(table, rows_of, [], corpus.examples, missing_values(spec), problems)
    categorical = set(map(fold_title, spec.categorical))
    used = []
    for key, title in titles.items():
        if attributes.read(key, fold_title(title) in categorical) == AS_ATTRIBUTE:
            used.append(title)
    return attributes.of, used
