"""The commonest mistakes each give one located message, before anything is compiled."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file

SCRIPT = """\
input image: f16[1, 3, 8, 8]
weights w = "model.safetensors"
x = image |> Conv(w.stem, 16, 3) |> relu
output logits = x |> mean(axes = [2, 3]) |> Linear(w.head, 10)
"""

# What changes in the script, the line that the message points at, and what it must say.
MISTAKES = {
    "weight shape": (("16, 3)", "16, 5)"), 3, ["stem.weight", "[16, 3, 3, 3]", "[16, 3, 5, 5]"]),
    "misspelt layer": (("relu", "rellu"), 3, ["rellu", "relu"]),
    "NumPy's type": (("f16", "float16"), 1, ["float16", "'f16'"]),
    "misspelt weight": (("w.head", "w.haed"), 4, ["haed", "head"]),
    "missing file": (("model.", "modle."), 2, ["modle.safetensors"]),
    "input shape": (("8, 8]", "9, 9]"), 1, ["image", "[1, 3, 9, 9]", "[1, 3, 8, 8]"]),
}
OWN_CACHE = {"NETRUN_CACHE_DIR": "cache"}
BUILD = ["build", "script.net", "--target", "sm_90", "-o", "model.engine"]


@pytest.fixture
def run(netrun):
    """Writes the script's weights and an input, and returns the arguments that run it."""
    shapes = {"stem.weight": (16, 3, 3, 3), "head.weight": (10, 16)}
    weights = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    save_file(weights, netrun.folder / "model.safetensors")
    return ["run", "script.net", *netrun.save_inputs({"image": np.ones((1, 3, 8, 8), np.float16)})]


def compiled_something(netrun):
    return any(path.is_file() for path in (netrun.folder / "cache").rglob("*"))


def check_mistake(netrun, mistake, *arguments):
    change, line, mentions = MISTAKES[mistake]
    netrun.script(SCRIPT.replace(*change))
    result = netrun(*arguments, status=1, env=OWN_CACHE)
    (message,) = [text for text in result.stderr.splitlines() if "error:" in text]
    assert re.match(rf"script\.net:{line}:\d+: error: ", message)
    for mention in mentions:
        assert mention in result.stderr
    assert result.stdout == ""
    assert not compiled_something(netrun)


def test_without_a_mistake_the_script_runs_and_compiles(netrun, run):
    netrun.script(SCRIPT)
    assert "432" in netrun(*run, "--device", "cpu").stdout  # 27 taps in each of 16 channels
    netrun(*BUILD, env=OWN_CACHE)
    assert compiled_something(netrun)


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_run_gives_one_located_message(netrun, device, run, mistake):
    check_mistake(netrun, mistake, *run, "--device", device)


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("mistake", [name for name in MISTAKES if name != "input shape"])
def test_a_build_gives_one_located_message(netrun, mistake):
    check_mistake(netrun, mistake, *BUILD)
