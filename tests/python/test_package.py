"""Builds `examples/embedding` outside the checkout, as a host program's project would be."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from command import EXAMPLES, ROOT, relative_error

SCRIPT = """input image: f32[2, 3]
output logits = matmul(image, tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], f32)) |> relu
"""


def call(*command, folder=None):
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def setting(name):
    """What netrun's own build was configured with."""
    return re.search(rf"^{name}:\w+=(.*)$", (ROOT / "build/CMakeCache.txt").read_text(), re.M)[1]


def build_host(folder, *options):
    shutil.copytree(EXAMPLES / "embedding", folder / "host")
    tools = [f"-D{name}={setting(name)}" for name in ["CMAKE_CXX_COMPILER", "CMAKE_MAKE_PROGRAM"]]
    call(
        setting("CMAKE_COMMAND"), "-S", "host", "-B", "build", "-G", "Ninja", *tools, *options, folder=folder
    )
    call(setting("CMAKE_COMMAND"), "--build", "build", "-j", str(os.cpu_count()), folder=folder)


def check_host(folder):
    image = np.array([[1, -2, 3], [-4, 0, 1]], np.float32)
    expected = np.maximum(image @ np.arange(1, 7).reshape(3, 2), 0)
    np.save(folder / "cat.npy", image)
    (folder / "resnet50.net").write_text(SCRIPT)
    for program in ["from_script", "from_engine"]:
        call(folder / "build" / program, folder=folder)
        assert relative_error(np.load(folder / "logits.npy"), expected) < 1e-6
        (folder / "logits.npy").unlink()
        (folder / "resnet50.net").unlink(missing_ok=True)
    libraries = call("ldd", folder / "build/from_engine")
    assert "libnetrun_runtime" in libraries
    assert "libnetrun_frontend" not in libraries
    assert "antlr4" not in libraries
    return libraries


def test_installed_package_works_after_it_is_moved(tmp_path):
    call(setting("CMAKE_COMMAND"), "--install", ROOT / "build", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    build_host(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert str(ROOT / "build") not in check_host(tmp_path)
    call(prefix / "bin/netrun", "resnet50.engine", folder=tmp_path)
    call(
        "env", "PATH=", prefix / "bin/netrun", "inspect", "resnet50.engine", "--svg", "a.svg", folder=tmp_path
    )


@pytest.mark.skipif(
    "NETRUN_TEST_FETCH" not in os.environ, reason="rebuilds netrun; `make test-fetch` runs it"
)
def test_fetched_project_is_optimised_and_has_no_tests(tmp_path):
    options = [f"-DNETRUN_GIT=file://{ROOT}", f"-DCMAKE_PREFIX_PATH={setting('CMAKE_PREFIX_PATH')}"]
    build_host(tmp_path, *options)
    check_host(tmp_path)
    entries = json.loads((tmp_path / "build/compile_commands.json").read_text())
    assert entries
    for entry in entries:
        assert re.search(r" -O[123] ", entry["command"]), entry["file"]
        assert "-Werror" not in entry["command"]
        assert "/netrun-src/tests/" not in entry["file"]
