"""The interviewers of a study: voices that recur in the recordings of several speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from depool_ray.voices.scale import Scale, Voice, drifted, join_alike, pooled

# The chance that a voice which is not the participant's is none of the known interviewers.
STRANGER = 0.15
RECOGNISED = 1
"""Above this value of `recognise`, a voice counts as a known interviewer's."""
# Voices with a smaller chance of being an interviewer's are left out.
LEAST_CHANCE = 0.3
# These bound the time that a large study takes.
MOST_VOICES = 400
MOST_INTERVIEWERS = 30


@dataclass(frozen=True)
class Interviewers:
    """Each one's voice, pooled over recordings, and in how many of them they probably speak."""

    voices: Voice = field(default_factory=lambda: np.zeros((0, 0)))
    recordings: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def recurring(self) -> "Interviewers":
        """Only those heard more than once. Any other may be a participant."""
        return Interviewers(self.voices[self.recordings > 1], self.recordings[self.recordings > 1])

    def recognise(self, voices: Voice, scale: Scale) -> np.ndarray:
        """The log of how much likelier each voice is as an interviewer's than as just anyone's."""
        if not len(self.voices):
            return np.zeros(voices.shape[:-1])
        # To be like a voice that was heard once may be chance.
        trust = self.recordings / (self.recordings + 1)
        evidence = trust * scale.evidence(voices[..., None, :], self.voices)
        shares = (1 - STRANGER) * self.recordings / self.recordings.sum()
        as_any_of_them = np.logaddexp.reduce(evidence + np.log(shares), axis=-1)
        return np.logaddexp(np.log(STRANGER), as_any_of_them)


def interviewers_for_each(
    speakers: Sequence[str], voices: Sequence[Voice], chances: Sequence[np.ndarray], scale: Scale
) -> dict[str | None, Interviewers]:
    """For each speaker, the interviewers in the others' recordings: one recurs in one's own visits.

    For each recording there is its speaker, its voices, and each one's chance of being theirs.
    Under None are those of all recordings.
    """
    weights = 1 - np.concatenate(chances)
    likely = np.flatnonzero(weights > LEAST_CHANCE)
    if not len(likely):
        return dict.fromkeys([None, *speakers], Interviewers())
    likely = likely[:: len(likely) // MOST_VOICES + 1]
    owners = np.repeat(speakers, [len(own) for own in voices])[likely]
    candidates = drifted(np.concatenate(voices)[likely])
    labels = join_alike(candidates, scale.evidence)
    interviewers: dict[str | None, Interviewers] = {}
    for speaker in {None, *speakers}:
        is_elsewhere = owners != speaker
        recordings = np.bincount(labels, weights[likely] * is_elsewhere)
        busiest = np.argsort(-recordings)[: min(MOST_INTERVIEWERS, np.count_nonzero(recordings))]
        sums = pooled(candidates * is_elsewhere[:, None], labels)
        interviewers[speaker] = Interviewers(sums[busiest], recordings[busiest])
    return interviewers
