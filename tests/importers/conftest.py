import os
import shutil
from functools import cache

import pytest

from tests.importers.manifests import Shelf
from tests.importers.reading import FORMATS


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A miniature's folder, which must stay unchanged, and what it should give."""

    @cache
    def build(format):
        folder = tmp_path_factory.mktemp(format)
        return folder, FORMATS[format][2](folder)

    return build


@pytest.fixture
def copied(built, tmp_path):
    """A miniature to damage. Its recordings are links, so they may be moved but not written."""

    def link_or_copy(source, target):
        (os.link if source.endswith(".wav") else shutil.copy)(source, target)

    return lambda format: shutil.copytree(
        built(format)[0], tmp_path / "corpus", copy_function=link_or_copy
    )


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)
