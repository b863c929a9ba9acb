"""A recording that is replaced while the real command runs."""

import numpy as np
import pytest
import soundfile

import depool_ray
from tests.tiny import voice

pytestmark = pytest.mark.slow
MEDDLER = '''
import os
import sys
from contextlib import suppress

import torch


class Meddler(torch.nn.Module):
    """Replaces a recording as a worker loads it, which is after the job was planned."""

    def __init__(self, new, old):
        super().__init__()
        if "depool_ray.pipeline" not in sys.modules:
            with suppress(FileNotFoundError):
                os.replace(new, old)

    def forward(self, clips):
        return clips[:, None, :8]
'''


def test_the_job_plans_again_and_stores_nothing_under_the_old_digest(study):
    old, new = study.folder / "audio/0003.wav", study.folder / "new.wav"
    content, samples = old.read_bytes(), voice(99, 3)
    soundfile.write(new, samples, 16_000, "FLOAT")
    (study.folder / "mine.py").write_text(MEDDLER)
    arguments = {"new": str(new), "old": str(old)}
    study.set(backbones=[{"name": "mine", "source": "./mine.py:Meddler", "args": arguments}])

    log = study.finish(study.start("--set=resources.extract.max_workers=1", command="extract"))
    assert "0003.wav changed" in log
    features = depool_ray.read_features(study.path, "clinic", "mine", study.store)["0003"]
    expected = (samples - samples.mean()) / samples.std()
    np.testing.assert_allclose(features[0, 0], expected[:8], atol=1e-5)
    old.write_bytes(content)
    (missing,) = study.work().extractions
    assert len(missing.sources) == 1
