"""Fixtures for tests that drive the built command."""

from pathlib import Path

import pytest
from command import Netrun


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has no NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Runs the test once for each value of `--device`."""
    return request.param


@pytest.fixture
def netrun(tmp_path):
    """The command, working in the test's own empty folder."""
    return Netrun(tmp_path)
