"""Turn files say who speaks when in a recording. This package finds the participant in them.

`read_turn_file` gives the segments of every voice, whatever the format. `participant_turns` and
`participant_text` then keep the participant's. No message made here quotes what anyone said.
"""

from depool_ray.importers.turn_files.participant import (
    SeveralVoices,
    VoiceCensus,
    other_text,
    other_voices,
    participant_text,
    participant_turns,
)
from depool_ray.importers.turn_files.reading import TURN_SUFFIXES, read_turn_file, recordings_in
from depool_ray.importers.turn_files.segments import Segment

__all__ = [
    "TURN_SUFFIXES",
    "Segment",
    "SeveralVoices",
    "VoiceCensus",
    "other_text",
    "other_voices",
    "participant_text",
    "participant_turns",
    "read_turn_file",
    "recordings_in",
]
