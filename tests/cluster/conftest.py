import pytest

from tests.cluster.harness import Sabotaged
from tests.tiny import probabilities


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    return probabilities(Sabotaged(tmp_path_factory.mktemp("undisturbed")).run_serially())


@pytest.fixture
def sabotaged(tmp_path):
    study = Sabotaged(tmp_path)
    yield study
    study.end_processes()
