"""The formats. Each reader module has `read(spec, reading) -> Corpus`."""

from importlib import import_module

from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.importers.keep import with_kept_examples
from depool_ray.importers.people import with_people_joined
from depool_ray.study.records import Corpus, Reading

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
    """Read a corpus with the reader of its format, and make one speaker of each person."""
    module, _description = READERS[spec.format]
    corpus = import_module(f"depool_ray.importers.{module}").read(spec, reading)
    if spec.keep and not isinstance(spec, Manifest):  # a manifest's reader chooses among its rows
        corpus = with_kept_examples(corpus, spec.keep, reading)
    return with_people_joined(corpus, spec, reading)
