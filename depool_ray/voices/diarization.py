"""Who speaks when in one recording.

Its speech is cut into phrases, which are joined into voices. Each stretch then goes to the voice
that it and its neighbours fit, unless that is in doubt. `make bench-turns` measures the result.
"""

from dataclasses import dataclass

import numpy as np

from depool_ray.voices.interviewers import RECOGNISED, Interviewers
from depool_ray.voices.prints import Prints
from depool_ray.voices.scale import Scale, Voice, drifted, join_alike, pooled

LONGEST_PHRASE_SECONDS = 2.0
SHORTEST_PHRASE_SECONDS = 0.5
# The prints of one phrase share its pitch and effort, which adds this variance to their mean.
PHRASE_DRIFT = 0.2
# Voices are looked for among this many phrases, spread over the recording. The rest join them.
MOST_PHRASES = 120
MOST_VOICES = 4
# Phrases are first joined only on this much evidence, so that they can still change sides.
FIRST_EVIDENCE = 6
# Sounding like an interviewer counts this many times, since it tells what to listen for.
RECOGNITION_WEIGHT = 3
# Less is a laugh or a cough as often as a person. A known interviewer needs only the seconds.
LEAST_VOICE_SECONDS = 1.0
LEAST_VOICE_SHARE = 0.1
# Anything shorter that runs into other speech without a pause may be part of its sentence.
LONGEST_PART_SECONDS = 2.1
# The chance that another voice may take over: at a pause, between phrases, and between stretches.
CHANGE_AT_PAUSE = 0.5
CHANGE_AT_PHRASE = 0.3
CHANGE_AT_STRETCH = 0.03
# Neighbouring prints are not independent, so each one's evidence counts by this share.
INDEPENDENCE = 0.5
SURE = 0.7
DOUBTFUL = -1
"""The label of a stretch that is given to nobody."""


@dataclass(frozen=True)
class Diarized:
    """The voices of one recording, numbered from 0 in the order in which they first speak."""

    prints: Prints
    labels: np.ndarray
    """For each stretch, the number of its voice, or DOUBTFUL."""

    @property
    def count(self) -> int:
        """How many voices there are."""
        return int(self.labels.max(initial=DOUBTFUL)) + 1

    def seconds(self) -> np.ndarray:
        """How long each voice speaks."""
        return np.array([self.prints.seconds[self.labels == n].sum() for n in range(self.count)])

    def groups(self) -> list[np.ndarray]:
        """The prints of each voice."""
        return [self.prints.values[self.labels == number] for number in range(self.count)]


def diarize(prints: Prints, scale: Scale, known: Interviewers, tolerance: float) -> Diarized:
    """Find the voices. Two strangers are one, unless the evidence against that is over `tolerance`.

    The more one of them sounds like a `known` interviewer, the less is tolerated.
    """
    if not len(prints.starts):
        return Diarized(prints, np.zeros(0, int))

    def likeness(one: Voice, others: Voice) -> np.ndarray:
        apart = np.maximum(known.recognise(one, scale), known.recognise(others, scale))
        together = known.recognise(one + others, scale)
        tolerated = np.clip(tolerance - RECOGNITION_WEIGHT * apart, min(tolerance, 0), tolerance)
        return scale.evidence(one, others) + tolerated + RECOGNITION_WEIGHT * (together - apart)

    stretches = scale.place(prints.values)
    parts = [part for run in prints.runs() for part in _phrases(run, prints, scale)]
    phrases = np.array([drifted(stretches[part].sum(axis=0), PHRASE_DRIFT) for part in parts])
    sample = np.unique(np.linspace(0, len(parts) - 1, MOST_PHRASES).round().astype(int))
    labels = np.full(len(parts), DOUBTFUL)
    labels[sample] = join_alike(
        phrases[sample], lambda a, b: scale.evidence(a, b) - FIRST_EVIDENCE, MOST_VOICES
    )

    pauses = prints.pauses[[part[-1] for part in parts[:-1]]]
    changes = np.where(pauses > 0, CHANGE_AT_PAUSE, CHANGE_AT_PHRASE)
    for _ in range(2):
        for _ in range(2):
            labels = _best_fitting(phrases, labels, changes, scale, known)
        labels = join_alike(pooled(phrases, labels), likeness)[labels]

    lengths = np.array([prints.seconds[part].sum() for part in parts])
    is_stranger = known.recognise(pooled(phrases, labels), scale) <= RECOGNISED
    labels = _without_changes_of_pitch(labels, lengths, pauses, is_stranger)

    voices, seconds = pooled(phrases, labels), np.bincount(labels, lengths)
    is_known = known.recognise(voices, scale) > RECOGNISED
    is_person = is_known | (seconds >= LEAST_VOICE_SHARE * seconds.sum())
    is_person &= seconds >= min(LEAST_VOICE_SECONDS, seconds.max())
    return Diarized(prints, _sure_labels(prints, voices, is_person, scale))


def _phrases(run: np.ndarray, prints: Prints, scale: Scale) -> list[np.ndarray]:
    """Divide speech that has no pause into phrases, wherever the voice changes most."""
    phrases, waiting = [], [run]
    while waiting:
        part = waiting.pop()
        starts, end = prints.starts[part], prints.ends[part[-1]]
        shorter_sides = np.minimum(starts - starts[0], end - starts)
        cuts = np.flatnonzero(shorter_sides >= SHORTEST_PHRASE_SECONDS)
        if end - starts[0] <= LONGEST_PHRASE_SECONDS or not len(cuts):
            phrases.append(part)
            continue
        # A phrase's length on each side of a cut is compared.
        reach = round(len(part) * LONGEST_PHRASE_SECONDS / (end - starts[0]))
        sums = np.cumsum(np.pad(scale.place(prints.values[part]), [(1, 0), (0, 0)]), axis=0)
        before = sums[cuts] - sums[np.maximum(cuts - reach, 0)]
        after = sums[np.minimum(cuts + reach, len(part))] - sums[cuts]
        cut = cuts[scale.evidence(before, after).argmin()]
        waiting += [part[cut:], part[:cut]]
    return phrases


def _best_fitting(
    phrases: Voice, labels: np.ndarray, changes: np.ndarray, scale: Scale, known: Interviewers
) -> np.ndarray:
    """Give each phrase to the voice that it fits best, leaving its own prints out of that voice."""
    is_labelled = labels != DOUBTFUL
    voices = list(pooled(phrases[is_labelled], labels[is_labelled]))
    if len(known.voices):
        voices.append(np.zeros_like(voices[0]))  # for an interviewer who has not been found yet
    fits = []
    for number, voice in enumerate(voices):
        rest = voice - phrases * (labels == number)[:, None]
        recognised = known.recognise(rest + phrases, scale) - known.recognise(rest, scale)
        talkativeness = np.log(rest[:, 0] + 3)  # as if each had said one phrase more
        fits.append(INDEPENDENCE * (scale.evidence(phrases, rest) + recognised + talkativeness))
    best = _in_context(np.column_stack(fits), changes).argmax(axis=1)
    return np.unique(best, return_inverse=True)[1]


def _without_changes_of_pitch(
    labels: np.ndarray, lengths: np.ndarray, pauses: np.ndarray, is_stranger: np.ndarray
) -> np.ndarray:
    """Join a stranger to the one whose sentences they mostly just begin or finish.

    Pitch falls through a sentence, and a high voice's prints change with it as if it were another.
    """
    firsts = np.flatnonzero(np.append(True, (labels[1:] != labels[:-1]) | (pauses > 0)))
    voices, seconds = labels[firsts], np.add.reduceat(lengths, firsts)
    follows_at_once = np.append(False, pauses[firsts[1:] - 1] <= 0)
    beside = np.zeros((len(is_stranger), len(is_stranger)))
    for piece in np.flatnonzero(seconds < LONGEST_PART_SECONDS):
        if follows_at_once[piece]:
            beside[voices[piece], voices[piece - 1]] += seconds[piece]
        elif piece + 1 < len(firsts) and follows_at_once[piece + 1]:
            beside[voices[piece], voices[piece + 1]] += seconds[piece]

    joined = np.arange(len(is_stranger))
    for voice, in_all in enumerate(np.bincount(voices, seconds)):
        other = beside[voice].argmax()
        if is_stranger[voice] and is_stranger[other] and beside[voice].sum() > in_all / 2:
            joined[joined == joined[voice]] = joined[other]
    return np.unique(joined[labels], return_inverse=True)[1]


def _sure_labels(prints: Prints, voices: Voice, is_person: np.ndarray, scale: Scale) -> np.ndarray:
    """Each stretch's voice, where that is sure and a person's, numbered by who speaks first."""
    stretches = scale.place(prints.values)
    fits = np.column_stack([scale.evidence(stretches, voice) for voice in voices])
    changes = np.where(prints.pauses > 0, CHANGE_AT_PAUSE, CHANGE_AT_STRETCH)
    chances = _in_context(INDEPENDENCE * fits, changes)
    best = chances.argmax(axis=1)
    is_sure = (chances.max(axis=1) > SURE) & is_person[best]
    labels = np.full(len(best), DOUBTFUL)
    for number, voice in enumerate(dict.fromkeys(best[is_sure])):
        labels[is_sure & (best == voice)] = number
    return labels


def _in_context(fits: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The chance of each voice at each step, from log likelihoods as `[steps, voices]`.

    This is the forward-backward algorithm, for all steps at once. Each round carries what is known
    one step further, and ten steps away it no longer matters.
    """
    likelihoods = np.exp(fits - fits.max(axis=1, keepdims=True)) + 1e-9
    change = changes[:, None]
    forward, backward = np.ones_like(fits), np.ones_like(fits)
    for _ in range(10):
        forward[1:] = (1 - change) * _shares(forward * likelihoods)[:-1] + change / fits.shape[1]
        backward[:-1] = (1 - change) * _shares(backward * likelihoods)[1:] + change / fits.shape[1]
    return _shares(forward * likelihoods * backward)


def _shares(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)
