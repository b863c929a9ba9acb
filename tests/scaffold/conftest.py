import zlib

import numpy as np
import pytest
import soundfile

from depool_ray.grid.load import load_grid
from depool_ray.importers.reading import Reading
from depool_ray.importers.registry import read_corpus
from depool_ray.scaffold import init_folder
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location

RATE = 8000


class CorpusFolder:
    """A folder to lay a corpus out in. Most audio files are empty, since nothing decodes them."""

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def put(self, name, content=""):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(content, encoding="utf-8")

    def sound(self, name, seconds, pitch=200):
        """A real recording, for the rules that compare lengths. No two are alike."""
        self.put(name)
        time = np.arange(round(seconds * RATE)) / RATE
        noise = np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.01, len(time))
        soundfile.write(self.path / name, 0.3 * np.sin(2 * np.pi * pitch * time) + noise, RATE)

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
        self.put("answered.yaml", text)
        return self.read_answered("answered.yaml", kind)

    def read_answered(self, name, kind="speech"):
        loaded = load_grid(self.path / name)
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
