from itertools import count

import pytest

from depool_ray.importers.turn_files import read_turn_file
from depool_ray.importers.turn_files.participant import participant_turns, split_by_voice
from depool_ray.store.location import Location


def spans(segments, *voices, problems=None):
    own, others = split_by_voice(segments, voices, "file")
    turns = participant_turns(own, others, "file", [] if problems is None else problems)
    return [(turn.start, turn.end) for turn in turns]


def words(segments, *voices):
    return " ".join(segment.text for segment in split_by_voice(segments, voices, "file")[0])


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes under a name, and reads it as a turn file."""
    folders = count()

    def save_and_read(name, content, **options):
        path = tmp_path / str(next(folders)) / name
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_turn_file(Location.parse(path), **options)

    return save_and_read
