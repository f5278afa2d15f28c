"""Fixtures for tests that drive the built command."""

import os
from pathlib import Path

import pytest

from command import Netrun

# Side by side, the oracles would each start a thread for every core.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "2")


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="run each property test with this many seeds")
    parser.addoption("--all-models", action="store_true", help="import every real model, not a sample")
    parser.addoption("--model-cache", help="a folder in which to keep the exported models")
    parser.addoption("--target", help="run the GPU as this older architecture, such as sm_80")


def pytest_configure(config):
    Netrun.target = config.getoption("target")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))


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
