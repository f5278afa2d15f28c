"""Runs the built command as a user would."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BINARY = Path(os.environ.get("NETRUN", ROOT / "build/netrun")).resolve()


@dataclass
class Netrun:
    folder: Path
    target = None

    def __call__(self, *arguments, status=0, env=None):
        """Runs the command, checks its exit status, and returns the process with its text output."""
        if self.target and "cuda" in arguments and arguments[0] not in ("calibrate", "check"):
            arguments = (*arguments, "--target", self.target)
        result = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=900,
            check=False,
        )
        assert result.returncode == status, f"exit status {result.returncode}:\n{result.stderr}"
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def script(self, text, name="script.net"):
        path = self.folder / name
        path.write_text(text, encoding="utf-8")
        return path

    def save_inputs(self, inputs):
        """Saves a dictionary of arrays, and returns the arguments that feed them to a network."""
        arguments = []
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.in.npy", array)
            arguments += ["--input", f"{name}={name}.in.npy"]
        return arguments

    def evaluate(self, file, inputs, outputs, *options):
        """Runs `file` on a dictionary of arrays and returns the named outputs as another."""
        arguments = self.save_inputs(inputs)
        for name in outputs:
            arguments += ["--output", f"{name}={name}.out.npy"]
        self("run", file, *arguments, *options)
        return {name: np.load(self.folder / f"{name}.out.npy") for name in outputs}

    def product_precisions(self, *arguments):
        steps = self.json("inspect", *arguments)["steps"]
        return [step["precision"] for step in steps if "conv" in step["name"] or "matmul" in step["name"]]

    def has_8_bit_kernels(self, device):
        """Before Hopper, products of codes are formulas, whose steps show the type of their result."""
        return device == "cpu" or self.target is None


def relative_error(actual, expected):
    """The norm of the difference over the norm of what was expected."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
