"""Who speaks when, on prints whose true voices are known."""

import tracemalloc

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from depool_ray.voices.diarization import DOUBTFUL
from depool_ray.voices.interview import Interview, VoiceTurn
from depool_ray.voices.participants import find_participants
from depool_ray.voices.prints import Prints, print_rows
from depool_ray.voices.scale import DRIFT, Scale
from tests.spoken import needs_espeak, recording
from tests.voices.conversations import SIZE, conversation


def kept_of(interview, truth):
    """By person, the share of their speech that is kept."""
    kept, said = {}, {}
    for person, start, end in truth:
        said[person] = said.get(person, 0) + end - start
        for turn in interview.turns_of(interview.participant):
            overlap = max(0, min(end, turn.end) - max(start, turn.start))
            kept[person] = kept.get(person, 0) + overlap
    return {person: kept[person] / said[person] for person in said}


def found_in(study, speakers=None, **options):
    speakers = speakers or [str(number) for number in range(len(study))]
    return find_participants([prints for prints, _ in study], speakers, **options)[0]


def test_evidence_is_the_ratio_of_two_gaussian_densities():
    between = np.array([2.0, 0.3])
    scale = Scale(np.zeros(2), np.eye(2), between)
    one, other = np.random.default_rng(0).normal(size=(2, 5, 2))
    expected = 0
    for axis, variance in enumerate(between):
        means, noise = [one[:, axis].mean(), other[:, axis].mean()], (1 / 5 + DRIFT) * np.eye(2)
        expected += multivariate_normal.logpdf(means, cov=noise + variance)
        expected -= multivariate_normal.logpdf(means, cov=noise + variance * np.eye(2))
    voices = [scale.place(prints).sum(axis=0) for prints in (one, other)]
    assert scale.evidence(*voices) == pytest.approx(expected)


@pytest.mark.parametrize("gap", [0, 0.5])
@pytest.mark.parametrize("interviewers", [1, 3])
def test_the_recurring_voice_is_dropped_though_it_talks_more_and_speaks_second(gap, interviewers):
    study = [
        conversation(*[(n, 3), (100 + n % interviewers, 6)] * 3, gap=gap) for n in range(12)
    ] + [conversation((12, 9), (12, 9))]
    *interviews, alone = found_in(study)
    for person, (interview, (_, truth)) in enumerate(zip(interviews, study, strict=False)):
        kept = kept_of(interview, truth)
        assert kept[person] > 0.8
        assert kept[100 + person % interviewers] < 0.02
    assert (alone.voices, alone.participant) == (1, 0)


def test_a_participant_who_recurs_in_their_own_visits_is_no_interviewer():
    people = [person for person in range(4) for _ in range(4)]
    study = [conversation(*[(100 + n, 2), (one, 8)] * 2, seed=n) for n, one in enumerate(people)]
    interviews = found_in(study, [str(person) for person in people])
    assert [interview.participant for interview in interviews] == [1] * len(study)


def test_where_nobody_recurs_only_a_clear_answerer_is_taken():
    study = [conversation(*[(100 + n, 2), (n, 8)] * 2) for n in range(8)]
    study.append(conversation(*[(108, 5), (8, 5)] * 2))
    study.append(conversation(*[(9, 7), (109, 3)] * 2))
    assert [one.participant for one in found_in(study)] == [1] * 8 + [None, None]


def test_long_recordings_of_one_voice_stay_whole():
    study = [conversation(*[(person, 6)] * 40) for person in range(3)]
    assert [interview.voices for interview in found_in(study)] == [1, 1, 1]


def test_a_new_recording_is_heard_with_the_interviewers_of_the_study():
    study = [conversation(*[(100, 3), (person, 5)] * 2)[0] for person in range(6)]
    _, listener = find_participants(study, list("abcdef"))
    assert listener.interview(conversation(*[(50, 3), (100, 7)] * 2)[0]).participant == 0


def test_recordings_without_speech_have_no_voice():
    silent = Prints.from_rows(np.zeros((1, 2 + SIZE)))
    assert find_participants([silent], ["a"]) == ([Interview([], None)], None)
    spoken, _ = conversation((1, 5))
    assert [one.voices for one in find_participants([silent, spoken], "ab")[0]] == [0, 1]


def test_turns_take_in_pauses_and_keep_clear_of_other_voices():
    turns = [(0.2, 2, 1), (2.4, 4, 0), (4, 7, 1), (10, 11, DOUBTFUL)]
    interview = Interview([VoiceTurn(*turn) for turn in turns], 1)
    assert interview.turns_of(1) == [(0, 2.2, 1), (4.15, 7.5, 1)]
    assert interview.turns_beside(1) == [(2.4, 4, 0)]


@needs_espeak
def test_memory_does_not_grow_with_a_recording_beyond_its_prints():
    def peak(blocks):
        tracemalloc.start()
        rows = print_rows(sound.copy() for _ in range(blocks))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert rows[-1, 1] > (blocks - 1) * len(sound) / 16_000
        return most

    sound, _ = recording(0.5, "one sentence after another", 0.5)
    print_rows([sound])  # loads the detector
    assert peak(12) - peak(2) < sound.nbytes
