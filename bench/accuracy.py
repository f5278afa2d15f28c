"""Calibrates real checkpoints by netrun's defaults, and compares 8 bits with f32 on other inputs.

FOLDER keeps the samples and the ranges files, which later runs and `precisions.py` reuse. All other
arguments go to `netrun calibrate`. The exit status is 1 if a mean cosine is below 0.99.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from real_inputs import CHECKPOINTS, Checkpoint

ROOT = Path(__file__).resolve().parents[1]
BINARY = os.environ.get("NETRUN", str(ROOT / "build/netrun"))
LEAST_COSINE = 0.99


def netrun(command: str, script: str, *arguments: str | Path) -> str:
    words = [BINARY, command, ROOT / "examples" / script, *arguments]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def calibrate(name: str, precision: str, folder: Path, arguments: list[str]) -> Path:
    """Returns the ranges file, which it makes unless it is there."""
    checkpoint, ranges, samples = CHECKPOINTS[name], folder / f"{name}-{precision}.yaml", folder / name
    if ranges.exists():
        return ranges
    samples.mkdir(parents=True, exist_ok=True)
    inputs = checkpoint.inputs("calibration", checkpoint.items)
    for first in range(0, checkpoint.items, checkpoint.batch):
        batch = {port: items[first : first + checkpoint.batch] for port, items in inputs.items()}
        save_file(batch, samples / f"{first:03}.safetensors")
    print(
        netrun(
            "calibrate",
            checkpoint.script,
            "--precision",
            precision,
            "--data",
            samples,
            "-o",
            ranges,
            *arguments,
        )
    )
    return ranges


def results(
    checkpoint: Checkpoint, inputs: Path, file: Path, *arguments: str | Path
) -> dict[str, NDArray[Any]]:
    netrun("run", checkpoint.script, "--input", inputs, "--output", file, *arguments)
    return {name: array.reshape(len(array), -1).astype(np.float64) for name, array in load_file(file).items()}


def measure(name: str, precision: str, ranges: Path, items: int, device: list[str]) -> bool:
    checkpoint, folder = CHECKPOINTS[name], ranges.parent
    inputs = folder / f"{name}-test.safetensors"
    save_file(checkpoint.inputs("test", items), inputs)
    exact = results(checkpoint, inputs, folder / f"{name}-f32.safetensors", "--precision", "f32", *device)
    found = results(
        checkpoint, inputs, folder / f"{name}-{precision}.safetensors", "--ranges", ranges, *device
    )
    passed = True
    for output, b in exact.items():
        a = found[output]
        cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        row = f"{name} in {precision}, {output}: mean cosine {cosines.mean():.4f}, least {cosines.min():.4f}"
        if output == "logits":
            row += f", the same top class for {(a.argmax(1) == b.argmax(1)).sum()} of {len(a)}"
        print(row, flush=True)
        passed &= bool(cosines.mean() >= LEAST_COSINE)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--network", action="append", choices=CHECKPOINTS, help="by default, all")
    parser.add_argument(
        "--precision", choices=["int8", "fp8"], help="by default, int8 for ResNets and fp8 otherwise"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default, the GPU if there is one")
    parser.add_argument("--items", type=int, default=32, help="how many inputs to test on")
    options, arguments = parser.parse_known_args()
    device = ["--device", options.device] if options.device else []
    passed = []
    for name in options.network or CHECKPOINTS:
        precision = options.precision or CHECKPOINTS[name].precision
        ranges = calibrate(name, precision, options.folder, arguments + device)
        passed.append(measure(name, precision, ranges, options.items, device))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
