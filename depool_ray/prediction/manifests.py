"""A manifest to score, read by its importer with the options that the run's corpus had."""

from typing import Any

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import Manifest
from depool_ray.grid.schema import Kind
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.importers.tables.cells import JSON_SUFFIXES, UNREAD_FORMATS, WORKBOOK_SUFFIXES
from depool_ray.importers.tables.table import fold_title, read_table
from depool_ray.prediction.items import NewItem
from depool_ray.screen import count, warn
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.study.members import Member
from depool_ray.study.records import Corpus, Example
from depool_ray.study.stored import StoredCorpus

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".dta", *WORKBOOK_SUFFIXES, *JSON_SUFFIXES)
# These decide what is heard or read of a speaker, and name none of the table's columns or people.
CARRIED_OPTIONS = ("audio", "turns", "voice", "time_unit", "encoding", "missing", "person")


def is_table(path: str) -> bool:
    """Whether the file is named like a table, even one that must first be saved otherwise."""
    return path.lower().removesuffix(".gz").endswith((*TABLE_SUFFIXES, *UNREAD_FORMATS))


def manifest_items(
    path: str,
    trained_on: StoredCorpus,
    options: dict[str, Any],
    kinds: frozenset[Kind],
    store: FeatureStore,
) -> list[NewItem]:
    """An item for each speaker or visit. `options` are those of the corpus in the run's grid."""
    location = Location.parse(path)
    spec = _spec_for(location, trained_on, options if options.get("format") == "manifest" else {})
    corpus = read_corpus(spec, Reading(location.parent, kinds, store, needs_labels=False))
    if corpus.rows_filtered:
        warn(f"the run's `keep` leaves out {count(corpus.rows_filtered, 'row')} of {path}.")
    for problem in corpus.problems:
        warn(f"{problem.where}: {problem.what}: {problem.action}.")
    examples = _in_theme(corpus, trained_on.theme)
    return [NewItem(example.id, Member(example)) for example in examples]


def _spec_for(location: Location, trained_on: StoredCorpus, options: dict[str, Any]) -> Manifest:
    """The run's options for this table. Those that name a column which it lacks are passed over."""
    carried = {name: options[name] for name in CARRIED_OPTIONS if name in options}
    columns = {ours: title for ours, title in options.get("columns", {}).items() if ours != "label"}
    speaker = {"speaker": [columns.get("speaker", "speaker"), "speaker"]}
    table = read_table(location, speaker, encoding=options.get("encoding"))
    if "audio" in table.titles and "{audio" not in (options.get("audio") or ""):
        carried["audio"] = None  # the table names its own files

    own_columns = {ours: title for ours, title in columns.items() if table.column_named(title)}
    keep = {}
    for name, values in options.get("keep", {}).items():
        if name in own_columns or table.column_named(name):
            keep[name] = values
    lacking = [f"`keep: {name}`" for name in options.get("keep", {}) if name not in keep]
    for ours, title in columns.items():
        if ours not in own_columns and ours not in table.titles:
            lacking.append(f"`columns: {title}`")
    if lacking:
        warn(f"{location.name} has no column for the run's {some(lacking)}, which is passed over.")

    # What `ignore` names, and was no column, is a tier of the turn files.
    were_columns = {fold_title(column.name) for column in trained_on.columns}
    ignore = []
    for name in options.get("ignore", []):
        if table.column_named(name) or fold_title(name) not in were_columns:
            ignore.append(name)
    own = {"path": location.name, "columns": own_columns, "keep": keep, "ignore": ignore}
    return Manifest.model_validate({"format": "manifest", **carried, **own})


def _in_theme(corpus: Corpus, theme: str | None) -> list[Example]:
    """The examples of the theme that the models were trained on, if the table has themes."""
    if not corpus.themes:
        return corpus.examples
    for name, examples in corpus.themes.items():
        if theme and name.casefold() == theme.casefold():
            return examples
    if theme is None:
        raise BadInput("the table has a column `theme`, and the run had none. Rename the column.")
    raise BadInput(
        f"the models are of the theme '{theme}', which the table lacks. "
        f"{suggest(theme, corpus.themes)} --corpus names other models."
    )
