"""`timing`: pauses, lengths of utterances, the delay before an answer, and speech rate.

An utterance is a stretch of speech between pauses. Silence before the first word of a recording
and after its last is no pause, since it shows only when someone pressed a button.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from depool_ray.audio import speech_detector
from depool_ray.audio.windows import RATE, Span
from depool_ray.backbones.words import count_words
from depool_ray.backbones.yardsticks.yardstick import HeardTurn, Yardstick

SHORTEST_PAUSE = speech_detector.SHORTEST_PAUSE_MS / 1000
# A longer gap between two turns more likely holds something that the corpus left out.
LONGEST_UNHEARD_GAP = 10.0

COLUMNS = (
    "pause share",
    "pauses per minute",
    "pause mean",
    "pause median",
    "pause deviation",
    "utterance mean",
    "utterance median",
    "utterance deviation",
    "answer delay mean",
    "answer delay median",
    "answer delay deviation",
    "speech rate",
    "articulation rate",
)


class _Speech(NamedTuple):
    """A stretch of the participant's speech, in seconds of its recording."""

    start: float
    end: float
    turn: int


def compute(turns: Iterable[HeardTurn], text: str) -> np.ndarray:
    """Return the value of each column: lengths in seconds, and rates in words a second."""
    speech_of: dict[str, list[_Speech]] = defaultdict(list)
    others_of: dict[str, Sequence[Span]] = {}
    for number, turn in enumerate(turns):
        recording, offset = turn.span.digest, turn.span.start
        others_of[recording] = turn.others
        for start, end in speech_detector.speech_in(turn.blocks, turn.span.samples):
            speech_of[recording].append(_Speech(offset + start / RATE, offset + end / RATE, number))

    utterances, pauses, delays = [], [], []
    for recording, speech in speech_of.items():
        speech.sort()
        own_utterances, own_pauses = _utterances_and_pauses(speech, others_of[recording])
        utterances += own_utterances
        pauses += own_pauses
        delays += _answer_delays(speech, others_of[recording])
    if not utterances:
        return np.full(len(COLUMNS), np.nan)

    speaking = sum(utterances)
    with_pauses = speaking + sum(pauses)
    words = count_words(text) or np.nan
    values = [sum(pauses) / with_pauses, 60 * len(pauses) / with_pauses]
    values += [*_summary(pauses), *_summary(utterances), *_summary(delays)]
    return np.array([*values, words / with_pauses, words / speaking])


def _utterances_and_pauses(
    speech: Sequence[_Speech], others: Sequence[Span]
) -> tuple[list[float], list[float]]:
    """Return the lengths of both in one recording."""
    utterances, pauses = [speech[0].end - speech[0].start], []
    for before, after in pairwise(speech):
        gap = after.start - before.end
        if gap < SHORTEST_PAUSE:  # one utterance, which the corpus cut into two turns
            utterances[-1] += max(0, after.end - before.end)
            continue
        utterances.append(after.end - after.start)
        # Where the other voices are not marked, a gap between turns may hold an interviewer.
        nobody_speaks = bool(others) and not _within(others, before.end, after.start)
        if before.turn == after.turn or (nobody_speaks and gap <= LONGEST_UNHEARD_GAP):
            pauses.append(gap)
    return utterances, pauses


def _answer_delays(speech: Sequence[_Speech], others: Sequence[Span]) -> list[float]:
    """Return the time from the end of each question to the participant's next speech."""
    delays = []
    ends = [-np.inf, *(stretch.end for stretch in speech)]
    for previous_end, answer in zip(ends, speech, strict=False):
        asked = _within(others, previous_end, answer.start)
        if not asked:
            continue
        waited = min(other.start for other in asked) - previous_end
        delay = answer.start - max(other.start + other.seconds for other in asked)
        was_spoken_over = max(waited, delay) < SHORTEST_PAUSE  # an "mm-hm", and no question
        if not was_spoken_over and delay <= LONGEST_UNHEARD_GAP:
            delays.append(delay)
    return delays


def _within(others: Sequence[Span], start: float, end: float) -> list[Span]:
    """Return the other voices' turns that lie mostly in this gap."""
    return [other for other in others if start < other.start + other.seconds / 2 < end]


def _summary(lengths: Sequence[float]) -> list[float]:
    """Return the mean, median and standard deviation, each NaN if there are too few lengths."""
    if not lengths:
        return [np.nan] * 3
    deviation = np.std(lengths, ddof=1) if len(lengths) > 1 else np.nan
    return [float(value) for value in (np.mean(lengths), np.median(lengths), deviation)]


TIMING = Yardstick(
    name="timing",
    revision=f"1.{speech_detector.REVISION}",
    reads="audio",
    columns=COLUMNS,
    compute=compute,
    summary="pauses, lengths of utterances, the delay before an answer, and speech rate",
    method="Timing features ({names}) were the lengths of utterances and of pauses of at least "
    "0.2 s, found with Silero VAD, with the delay before an answer where the interviewer's turns "
    "were known, and words a second where there was a text.",
    also_reads_text=True,
    also_reads_other_turns=True,
)
