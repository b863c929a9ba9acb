"""What was found in one recording: its voices' turns, and which of them to keep."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from depool_ray.voices.diarization import DOUBTFUL, Diarized

# A longer pause ends a turn, since it may hold a question too soft to be detected.
LONGEST_PAUSE_SECONDS = 2.0
# The participant's turns take in this much of the pauses around them, but at most half of each.
MARGIN_SECONDS = 0.5
# Where another voice follows with no pause, they may overlap, so this much is given up.
OVERLAP_SECONDS = 0.15


class VoiceTurn(NamedTuple):
    """One voice's speech until another's, in seconds of the recording."""

    start: float
    end: float
    voice: int
    """Numbered from 0 by who speaks first, or DOUBTFUL."""

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start


@dataclass(frozen=True)
class Interview:
    """A recording's turns in order, and the participant's voice, or None if that cannot be told."""

    turns: list[VoiceTurn]
    participant: int | None

    @classmethod
    def of(cls, found: Diarized, participant: int | None) -> "Interview":
        """Join the labelled stretches into turns."""
        turns: list[VoiceTurn] = []
        times = zip(found.prints.starts.tolist(), found.prints.ends.tolist(), strict=True)
        for (start, end), voice in zip(times, found.labels.tolist(), strict=True):
            last = turns[-1] if turns else None
            if last and last.voice == voice and start - last.end <= LONGEST_PAUSE_SECONDS:
                start = turns.pop().start
            turns.append(VoiceTurn(round(start, 3), round(end, 3), voice))
        return cls(turns, participant)

    @property
    def voices(self) -> int:
        """How many people speak."""
        return max((turn.voice for turn in self.turns), default=DOUBTFUL) + 1

    def seconds_of(self, voice: int) -> float:
        """The length of all of a voice's turns."""
        return sum(turn.seconds for turn in self.turns if turn.voice == voice)

    def turns_of(self, voice: int, length: float = math.inf) -> list[VoiceTurn]:
        """A voice's turns as a model should hear them, in a recording of `length` seconds."""
        ends = [-math.inf, *(turn.end for turn in self.turns[:-1])]
        starts = [*(turn.start for turn in self.turns[1:]), math.inf]
        kept = []
        for turn, previous_end, next_start in zip(self.turns, ends, starts, strict=False):
            start = max(turn.start - _margin(turn.start - previous_end), 0)
            end = min(turn.end + _margin(next_start - turn.end), length)
            if turn.voice == voice and end > start:
                kept.append(VoiceTurn(round(start, 3), round(end, 3), voice))
        return kept

    def turns_beside(self, voice: int) -> list[VoiceTurn]:
        """The other voices' turns. They end with their speech, so that answer delays are right."""
        return [turn for turn in self.turns if turn.voice not in (voice, DOUBTFUL)]

    def interruptions_of(self, voice: int) -> list[VoiceTurn]:
        """The doubtful stretches that lie between two of a voice's turns."""
        found = []
        for before, turn, after in zip(self.turns, self.turns[1:], self.turns[2:], strict=False):
            if turn.voice == DOUBTFUL and before.voice == after.voice == voice:
                found.append(turn)
        return found


def _margin(pause: float) -> float:
    return min(pause / 2, MARGIN_SECONDS) if pause > 0 else -OVERLAP_SECONDS
