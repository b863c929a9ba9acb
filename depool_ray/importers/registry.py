"""The formats, and the steps that they share. Each reader has `read(spec, reading) -> Corpus`."""

from dataclasses import replace
from importlib import import_module

from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.importers.columns import with_typed_columns
from depool_ray.importers.declared import with_declarations
from depool_ray.importers.features.cells import read_feature_table
from depool_ray.importers.features.reader import with_feature_tables
from depool_ray.importers.implied import with_shares_filled, with_visits
from depool_ray.importers.keep import with_kept_examples
from depool_ray.importers.people import with_people_joined
from depool_ray.importers.reading import Reading
from depool_ray.importers.splits import with_given_folds
from depool_ray.importers.tables.table import fold_title
from depool_ray.problems import Problem
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus

# Each format's module, and its line in `depool-ray list`.
READERS = {
    "manifest": ("manifest.reader", "your own recordings or texts, listed in a table"),
    "synthetic": ("named.synthetic", "generated voices and sentences with a planted effect"),
    "e-daic": ("named.edaic", "E-DAIC (AVEC 2019): speech and whole transcripts"),
    "daic-woz": ("named.daic_woz", "DAIC-WOZ (AVEC 2017): speech, transcripts and twelve themes"),
    "modma": ("named.modma", "MODMA audio: Mandarin speech"),
    "androids": ("named.androids", "Androids: Italian speech"),
    "eatd": ("named.eatd", "EATD: Mandarin speech and transcripts"),
}


def read_corpus(spec: CorpusSpec, reading: Reading) -> Corpus:
    """Import a corpus: all its tables, with one speaker for each person and each column typed."""
    # The tables of features come first, since `keep` may name a column that only they have.
    problems: list[Problem] = []
    tables = {}
    for path in reading.feature_tables:
        tables[path] = read_feature_table(Location.parse(path), spec, reading.partners, problems)
    titles = frozenset(fold_title(title) for cells in tables.values() for title in cells.titles)
    is_by_file = any(cells.is_by_file for cells in tables.values())
    reading = replace(reading, feature_titles=titles, needs_owners=is_by_file)

    module, _description = READERS[spec.format]
    corpus = import_module(f"depool_ray.importers.{module}").read(spec, reading)
    if spec.keep and not isinstance(spec, Manifest):  # a manifest's reader chooses among its rows
        corpus = with_kept_examples(corpus, spec.keep, reading)
    corpus = with_people_joined(corpus, spec, reading)
    corpus = with_feature_tables(corpus, tables, spec, reading.name, problems)
    corpus = with_shares_filled(with_visits(corpus))
    # Rows may share a turn file, and one table may be both the manifest and a backbone.
    corpus = replace(corpus, problems=list(dict.fromkeys(corpus.problems)))
    if not reading.needs_labels:
        return corpus
    corpus = with_typed_columns(with_declarations(corpus, spec), spec)
    class_names = (corpus.class_names or reading.task.classes) if reading.task.classes else ()
    corpus = replace(corpus, class_names=class_names)
    return with_given_folds(corpus, spec, reading)
