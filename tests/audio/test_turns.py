"""Channels and times of turns, against the recordings that they name."""

import numpy as np
import pytest

from depool_ray.audio.windows import spans_key
from depool_ray.errors import BadInput
from depool_ray.problems import ProblemKind
from tests.audio.files import encoded, planned, samples_of, sweep

SOUND = sweep(20)


def test_a_chosen_channel_is_read_alone_under_its_own_key(tmp_path):
    sides = np.stack([SOUND, SOUND[::-1]], 1)
    (tmp_path / "a.wav").write_bytes(encoded(sides, subtype="FLOAT"))
    keys = set()
    for channel, expected in [(0, sides[:, 0]), (1, sides[:, 1]), ("mix", sides.mean(1))]:
        spans, problems = planned(tmp_path / "a.wav", turns=[{"channel": channel}])
        np.testing.assert_allclose(samples_of(spans), expected, atol=1e-6)
        assert problems == []
        keys.add(spans_key(spans))
    assert len(keys) == 3


def test_any_channel_of_a_mono_file_keeps_the_key_of_the_file(tmp_path):
    whole, _ = planned(tmp_path / "a.wav", encoded(SOUND))
    assert planned(tmp_path / "a.wav", turns=[{"channel": 0}]) == (whole, [])
    spans, (problem,) = planned(tmp_path / "a.wav", turns=[{"channel": 1}])
    assert spans == whole
    assert "is mono" in problem.what


def test_a_channel_that_the_file_lacks_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"0 to 1.*channel 2"):
        planned(tmp_path / "b.wav", encoded(np.stack([SOUND, SOUND], 1)), [{"channel": 2}])


def test_times_in_samples_count_at_the_rate_of_the_recording(tmp_path):
    content = encoded(sweep(5, 44_100), rate=44_100)
    turn = {"start": 12_345, "end": 200_001, "in_samples": True}
    (span,), problems = planned(tmp_path / "a.wav", content, [turn])
    assert (span.first, span.frames, problems) == (12_345, 187_656, [])


@pytest.mark.parametrize("seconds", [[(2, 20)], [(0, 14), (0, 15)], [(0, 4), (5, 9), (12, 19.5)]])
@pytest.mark.parametrize(
    ("factor", "advice"),
    [(1000, "`time_unit: ms`"), (16_000, "`time_unit: samples`"), (16, "`time_unit: samples`")],
)
def test_times_in_another_unit_are_refused_with_the_likely_one(tmp_path, seconds, factor, advice):
    turns = [{"start": start * factor, "end": end * factor} for start, end in seconds]
    with pytest.raises(BadInput, match=advice):
        planned(tmp_path / "a.wav", encoded(SOUND), turns)


def test_times_that_fit_in_no_unit_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"2 of 2.*time_unit"):
        planned(tmp_path / "a.wav", encoded(SOUND), [{"start": 4e7}, {"start": 9e7}])


def test_a_few_turns_past_the_end_are_repairs(tmp_path):
    times = [(0, 4), (4, 8), (8, 12), (16, 999), (25, 30)]
    turns = [{"start": start, "end": end} for start, end in times]
    spans, problems = planned(tmp_path / "a.wav", encoded(SOUND), turns)
    assert [span.seconds for span in spans] == [4, 4, 4, 4]
    assert [problem.kind for problem in problems] == [ProblemKind.REPAIRED, ProblemKind.SKIPPED]


def test_one_generous_end_for_all_turns_is_trimmed(tmp_path):
    spans, _ = planned(tmp_path / "a.wav", encoded(SOUND), [{"start": 1, "end": 300}])
    assert spans[0].seconds == 19
