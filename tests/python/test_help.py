"""Runs the examples that `--help` shows."""

import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from command import BINARY

MODEL = """\
dim batch in 1..8
input image: f32[batch, 16]
weights w = "model.safetensors"
output logits = Linear(image, w, 16)
"""
ONNX_MODEL = """
<ir_version: 10, opset_import: ["": 18]>
model (float[batch, 16] image) => (float[batch, 16] logits) { logits = Relu(image) }
"""
COMMANDS = ["run", "check", "build", "bench", "verify", "inspect", "import", "calibrate", "fmt", "lsp"]


def examples(netrun, command):
    return re.findall(rf"^  netrun ({command} .*)$", netrun(command, "--help").stdout, re.M)


def test_every_command_has_examples(netrun):
    listing = netrun("--help").stdout.split("SUBCOMMANDS:")[1].split("Examples:")[0]
    commands = re.findall(r"^  (\w+)", listing, re.M)
    assert set(commands) >= set(COMMANDS)
    assert [command for command in commands if not examples(netrun, command)] == []


# The language server waits for an editor.
@pytest.mark.parametrize("command", [command for command in COMMANDS if command != "lsp"])
def test_the_examples_run(netrun, command):
    folder = netrun.folder
    netrun.script(MODEL, "model.net")
    save_file({"weight": np.eye(16, dtype="f")}, folder / "model.safetensors")
    onnx.save(onnx.parser.parse_model(ONNX_MODEL), folder / "model.onnx")
    (folder / "photos").mkdir()
    samples = np.random.default_rng(0).normal(size=(4, 8, 16)).astype("f")
    for i, sample in enumerate(samples):
        np.save(folder / f"photos/{i}.npy", sample)
    for name in ["x.npy", "torch.npy"]:
        np.save(folder / name, samples[0])
    netrun("build", "model.net", "-o", "model.engine", "--tune-seconds", 0)
    for example in examples(netrun, command):
        subprocess.run(f"{shlex.quote(str(BINARY))} {example}", shell=True, cwd=folder, check=True)
