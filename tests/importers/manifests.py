"""A manifest on disk, read without planning. Readers never open audio, so recordings are empty."""

from depool_ray.grid.corpus_options import Manifest
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.tasks import task_named


class Shelf:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Location.parse(path)

    def touch(self, *names):
        for name in names:
            self.write(name)

    def read(self, table, kinds=("speech",), task="binary", path="table.csv", **options):
        self.write(path, table)
        folder = Location.parse(self.folder)
        reading = Reading(
            folder, frozenset(kinds), FeatureStore(folder / "store"), task=task_named(task)
        )
        return read_corpus(Manifest(format="manifest", path=path, **options), reading)

    def files(self, corpus):
        """Each example's recordings, in order."""
        folder = Location.parse(self.folder)
        return {
            example.id: [turn.audio.relative_to(folder) for turn in example.turns]
            for example in corpus.examples
        }


def spans(corpus):
    return {e.id: [(turn.start, turn.end) for turn in e.turns] for e in corpus.examples}


def listed(corpus):
    return [(problem.where, problem.kind) for problem in corpus.problems]
