import os

import pytest
import torch

from depool_ray import products
from tests import tiny


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """No test touches the user's store, joins their cluster, or lets AWS look for metadata."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEPOOL_RAY_CACHE", str(tmp_path_factory.mktemp("node-cache")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("COLUMNS", "200")
        patch.delenv("RAY_ADDRESS", raising=False)
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """Folders of small random models, by name, made on first use."""
    root = tmp_path_factory.mktemp("checkpoints")

    def folder(name):
        if not (root / name).exists():
            tiny.save_checkpoint(name, root / name)
        return os.fspath(root / name)

    return folder


@pytest.fixture(params=["avx2", "amd-avx512"])
def processor(request, monkeypatch):
    """Each choice of libraries for matrix products, whichever this machine would make."""
    has_avx512 = request.param != "avx2"
    monkeypatch.setattr(products, "prefers_onednn", lambda: has_avx512)
    monkeypatch.setattr(products, "prefers_openblas", lambda: has_avx512)
    monkeypatch.setattr(products, "FEWEST_MULTIPLICATIONS", 0)


@pytest.fixture
def study(tmp_path):
    return tiny.Study(tmp_path)
