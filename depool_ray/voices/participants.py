"""Which voice in each recording of a study is the participant's.

An interviewer recurs in the recordings of other speakers, and a participant does not. Who talks
more, and who speaks first, is weaker evidence. The scale, the voices and the interviewers are
found in turn, since each sharpens the others.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from depool_ray.voices.diarization import Diarized, diarize
from depool_ray.voices.interview import Interview
from depool_ray.voices.interviewers import RECOGNISED, Interviewers, interviewers_for_each
from depool_ray.voices.prints import Prints
from depool_ray.voices.scale import Scale, Voice, drifted

# To begin with, up to so many stretches in a row are taken for one person's.
FIRST_GROUP = 16
# The evidence that makes two voices of one. At first they are split readily, so that the
# interviewers are found. In the end a stranger needs much, as one person can sound like two.
EAGER, FAIR, STRICT = -3, 3, 18
# A longer recording shows more of someone's moods, so there it takes up to so many times as much.
MOST_STRICTNESS = 2.5
SHORT_SPEECH_SECONDS = 20
# If this share of the interviews hold two strangers, then interviewers just do not recur here.
MOSTLY = 0.6
# The variance of a whole voice's mean, beside that of its prints.
VOICE_DRIFT = 0.04
# Log odds of being the participant: for each doubling of the talking time, and for speaking first.
PER_DOUBLING = 1.4
MOST_FOR_TALKING = 3.5
FOR_SPEAKING_FIRST = -1.2
SURE = 0.9


@dataclass(frozen=True)
class Listener:
    """What was learnt from a study, with which a new recording is heard as its own were."""

    scale: Scale
    interviewers: Interviewers
    tolerance: float

    def interview(self, prints: Prints) -> Interview:
        """Who speaks when in a new speaker's recording, and which voice is theirs."""
        found = diarize(prints, self.scale, self.interviewers, self.tolerance * _strictness(prints))
        return _interview(found, self.scale, self.interviewers)

    def as_lists(self) -> list[Any]:
        """All of it, as JSON can hold it."""
        arrays = [*astuple(self.scale), *astuple(self.interviewers)]
        return [self.tolerance, *(array.tolist() for array in arrays)]

    @classmethod
    def from_lists(cls, lists: list[Any]) -> "Listener":
        """Read what `as_lists` gave."""
        centre, axes, between_people, voices, recordings = map(np.array, lists[1:])
        return cls(Scale(centre, axes, between_people), Interviewers(voices, recordings), lists[0])


def find_participants(
    recordings: Sequence[Prints], speakers: Sequence[str], are_interviews: bool = True
) -> tuple[list[Interview], Listener | None]:
    """Diarize a study's recordings, and pick the participants. `speakers` says whose each is.

    Unless they are known to be interviews, a voice that does not recur always needs much evidence.
    Nothing is learnt from a study without speech.
    """
    groups = []
    for prints in recordings:
        for run in prints.runs():
            groups += np.array_split(prints.values[run], len(run) // FIRST_GROUP + 1)
    if not groups:
        return [Interview([], None) for _ in recordings], None
    scale = Scale.calibrated(groups)
    found = [diarize(prints, scale, Interviewers(), EAGER) for prints in recordings]

    for tolerance in (FAIR, STRICT):
        scale = Scale.calibrated([group for one in found for group in one.groups()] or groups)
        known = _interviewers(found, speakers, scale)
        met = [known[speaker] for speaker in speakers]
        if are_interviews and _share_with_strangers(found, met, scale) > MOSTLY:
            tolerance = FAIR
        found = [
            diarize(prints, scale, interviewers, tolerance * _strictness(prints))
            for prints, interviewers in zip(recordings, met, strict=True)
        ]

    known = _interviewers(found, speakers, scale)
    pairs = zip(found, speakers, strict=True)
    interviews = [_interview(one, scale, known[speaker]) for one, speaker in pairs]
    return interviews, Listener(scale, known[None].recurring(), tolerance)


def _interview(found: Diarized, scale: Scale, known: Interviewers) -> Interview:
    chances = _chances(_log_odds_by_talk(found) - known.recognise(_voices(found, scale), scale))
    return Interview.of(found, int(chances.argmax()) if chances.max(initial=0) >= SURE else None)


def _strictness(prints: Prints) -> float:
    return np.clip(np.sqrt(prints.seconds.sum() / SHORT_SPEECH_SECONDS), 1, MOST_STRICTNESS)


def _share_with_strangers(
    found: Sequence[Diarized], known: Sequence[Interviewers], scale: Scale
) -> float:
    """The share of the recordings with several voices, none of them a known interviewer's."""
    count = 0
    for one, interviewers in zip(found, known, strict=True):
        if one.count > 1:
            count += interviewers.recognise(_voices(one, scale), scale).max() <= RECOGNISED
    return count / len(found)


def _interviewers(
    found: Sequence[Diarized], speakers: Sequence[str], scale: Scale
) -> dict[str | None, Interviewers]:
    """Decide in turn who the interviewers are, and each voice's chance of being a participant."""
    voices = [_voices(one, scale) for one in found]
    by_talk = [_log_odds_by_talk(one) for one in found]
    # Even at first, so that an interviewer who does most of the talking is still found.
    chances = [_chances(np.zeros(one.count)) for one in found]
    known = interviewers_for_each(speakers, voices, chances, scale)
    for _ in range(3):
        chances = [
            _chances(odds - known[speaker].recognise(own, scale))
            for odds, speaker, own in zip(by_talk, speakers, voices, strict=True)
        ]
        known = interviewers_for_each(speakers, voices, chances, scale)
    return known


def _voices(found: Diarized, scale: Scale) -> Voice:
    sums = [scale.place(prints).sum(axis=0) for prints in found.groups()]
    return drifted(np.reshape(sums, (found.count, 1 + len(scale.between_people))), VOICE_DRIFT)


def _log_odds_by_talk(found: Diarized) -> np.ndarray:
    seconds = found.seconds()
    odds = np.maximum(PER_DOUBLING * np.log2(seconds / seconds.max(initial=0)), -MOST_FOR_TALKING)
    odds[:1] += FOR_SPEAKING_FIRST
    return odds


def _chances(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(log_odds - log_odds.max(initial=-np.inf))
    return odds / odds.sum()
