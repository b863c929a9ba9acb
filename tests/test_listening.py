"""`check --listen` writes what the grid would use, and touches nothing of the user's."""

import json

import numpy as np
import pytest
import soundfile

from tests.tiny import invoke

RATE = 16_000
IDS = ["../up", "a/b", "A_b", "con", *(f"p{n:02}" for n in range(16))]


@pytest.fixture
def calls(tmp_path):
    """Stereo calls of noise. The participant is on the right, from 1 s to 5 s."""
    rows = ["speaker,label,file,start,end"]
    for n, name in enumerate(IDS):
        sound = np.random.default_rng(n).uniform(-0.5, 0.5, (6 * RATE, 2))
        soundfile.write(tmp_path / f"{n}.wav", sound, RATE)
        rows.append(f"{name},{n % 2},{n}.wav,1,5")
    (tmp_path / "t.csv").write_text("\n".join(rows))

    def listen(folder, backbone="mfcc", **options):
        corpus = {"format": "manifest", "path": "t.csv", "audio": "{file}", "channel": "right"}
        grid = {"corpora": {"c": corpus | options}, "backbones": [backbone], "heads": ["linear"]}
        (tmp_path / "grid.yaml").write_text(json.dumps(grid))
        places = ["--store", tmp_path / ".store", "--out", tmp_path / "run"]
        return invoke("check", tmp_path / "grid.yaml", *places, "--listen", tmp_path / folder)

    return listen


# Four seconds hold one clip of three, and a yardstick hears them all.
@pytest.mark.parametrize(("backbone", "end"), [("mfcc", 4), ("acoustic", 5)])
def test_an_excerpt_is_what_the_backbone_hears(calls, tmp_path, backbone, end):
    assert calls("heard", backbone).exit_code == 0
    names = {file.stem for file in (tmp_path / "heard").iterdir()}
    assert len(names) == 6
    assert {"_._up", "a_b", "p14", "p15"} <= names
    excerpt, rate = soundfile.read(tmp_path / "heard/p15.wav")
    whole, _ = soundfile.read(tmp_path / "19.wav")
    assert rate == RATE
    np.testing.assert_allclose(excerpt, whole[RATE : end * RATE, 1], atol=1e-4)


def test_only_our_own_excerpts_are_overwritten(calls, tmp_path):
    calls("heard")
    right = (tmp_path / "heard/p14.wav").read_bytes()
    assert calls("heard", channel="left").exit_code == 0
    left = (tmp_path / "heard/p14.wav").read_bytes()
    assert left != right

    theirs = (tmp_path / "3.wav").read_bytes()
    (tmp_path / "heard/p15.wav").write_bytes(theirs)
    result = calls("heard")
    assert (result.exit_code, "p15.wav" in result.stderr) == (2, True)
    assert [(tmp_path / f"heard/p{n}.wav").read_bytes() for n in (14, 15)] == [left, theirs]


def test_excerpts_are_not_put_where_the_grid_would_read_them(calls, tmp_path):
    assert calls("heard", audio="**/{file}").exit_code == 2
    assert not (tmp_path / "heard").exists()
