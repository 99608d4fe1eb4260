"""Fixtures for every test_*.py in this folder."""

import shutil
from contextlib import ExitStack

import pytest
from harness import MOCK, RAVELIN, Scratch


@pytest.fixture
def scratch(tmp_path):
    with ExitStack() as cleanup:
        yield Scratch(tmp_path, cleanup)


@pytest.fixture(scope="session")
def ravelin():
    return RAVELIN


@pytest.fixture(scope="session")
def mock():
    return MOCK


@pytest.fixture(scope="session")
def node():
    return shutil.which("node")
