import pytest

from depool_ray.corpora.records import Reading
from depool_ray.corpora.registry import read_corpus
from depool_ray.grid.load import load_grid
from depool_ray.scaffold import init_folder
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location


class CorpusFolder:
    """A folder to lay a corpus out in. Its audio files are empty, since nothing decodes them."""

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def put(self, name, content=""):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(content, encoding="utf-8")

    def table(self, name, header, rows, separator=","):
        lines = [header, *(separator.join(map(str, row)) for row in rows)]
        self.put(name, "\n".join(lines) + "\n")

    def init(self):
        self.started = init_folder(self.path)
        self.said = "\n".join(self.started.lines())
        return self.started.draft

    def read(self, *answers, kind="speech"):
        """Puts the answers in place of the ??? in their order, and reads the grid's corpus."""
        grid = self.path / "grid.yaml"
        text = grid.read_text(encoding="utf-8")
        assert text.count(": ???") == len(answers), text
        for answer in answers:
            text = text.replace(": ???", f": {answer}", 1)
        answered = self.path / "answered.yaml"
        answered.write_text(text, encoding="utf-8")
        loaded = load_grid(answered)
        (spec,) = loaded.grid.corpora.values()
        store = FeatureStore(Location.parse(self.path.parent / "store"))
        return read_corpus(spec, Reading(loaded.folder, frozenset({kind}), store))

    def examples(self, *answers):
        """Each example's label and files, by its id."""
        root = Location.parse(self.path)
        return {
            example.id: (example.label, [turn.audio.relative_to(root) for turn in example.turns])
            for example in self.read(*answers).examples
        }


@pytest.fixture
def folder(tmp_path):
    return CorpusFolder(tmp_path / "Our study v1.2")
