"""Turn files say who speaks when in a recording. This package finds the participant in them.

`read_turn_file` gives the segments of every voice, whatever the format, and `participant.py` keeps
the participant's. No message made here quotes what anyone said.
"""

from depool_ray.importers.turn_files.participant import SeveralVoices
from depool_ray.importers.turn_files.reading import TURN_SUFFIXES, read_turn_file

__all__ = ["TURN_SUFFIXES", "SeveralVoices", "read_turn_file"]
