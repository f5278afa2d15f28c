"""Shows how the CPU time and peak memory of `check` and `build` grow with a network's layers and weights.

Each case runs at one size and at ten times that, so a ratio of 10 or less is in proportion. Kernels are
compiled beforehand and nothing is tuned, since those costs follow the kinds of layer and would hide the rest.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

BINARY = Path(os.environ.get("NETRUN", Path(__file__).resolve().parents[1] / "build/netrun")).resolve()
UNTUNED = ["-o", "out.engine", "--tune-seconds", "0"]
COMMANDS = {
    "check": ["check"],
    "cpu": ["build", "--device", "cpu", *UNTUNED],
    "sm_90": ["build", "--target", "sm_90", *UNTUNED],
}

CONVOLUTIONS = """
input x: f16[1, 64, 14, 14]
weights w = random
for i in range({}) {{ x = relu(x + (x |> Conv(w[i].conv, 64, 3, pad = 1) |> BatchNorm(w[i].norm))) }}
output y = x
"""
# Each block has five layers with weights.
ATTENTION = """
input x: f16[1, 64, 128]
weights w = random
layer heads(x, w) = x |> Linear(w, 128) |> reshape([1, 64, 2, 64]) |> transpose([0, 2, 1, 3])
for i in range({} // 5) {{
  mixed = attention(heads(x, w[i].q), heads(x, w[i].k), heads(x, w[i].v))
  mixed = mixed |> transpose([0, 2, 1, 3]) |> reshape([1, 64, 128]) |> Linear(w[i].out, 128)
  x = LayerNorm(x + mixed, w[i].norm)
}}
output y = x
"""
PRODUCTS = """
precision f16
input x: f16[8, {1}]
weights w = "weights.safetensors"
for i in range({0}) {{ x = x |> Linear(w[i], {1}) |> relu }}
output y = x
"""


def write_weights(folder: Path, megabytes: int) -> str:
    """Writes f32 matrices one by one, since a child's peak memory is at least that of this process."""
    layers = 48
    width = round((megabytes * 1e6 / 4 / layers) ** 0.5 / 64) * 64
    size = 4 * width * width
    header = {
        f"{i}.weight": {"dtype": "F32", "shape": [width, width], "data_offsets": [i * size, (i + 1) * size]}
        for i in range(layers)
    }
    text = json.dumps(header).encode().ljust(8184)
    row = np.random.default_rng(0).normal(0, width**-0.5, width * 64).astype(np.float32)
    with (folder / "weights.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shift in range(layers * width // 64):
            file.write(np.roll(row, shift).tobytes())
    return PRODUCTS.format(layers, width)


# What writes the script for a size, and the smaller size.
CASES: dict[str, tuple[Callable[[Path, int], str], int]] = {
    "convolutions": (lambda _, layers: CONVOLUTIONS.format(layers), 100),
    "attention": (lambda _, layers: ATTENTION.format(layers), 100),
    "megabytes": (write_weights, 200),
}


def measure(folder: Path, arguments: list[str]) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of one command."""
    process = subprocess.Popen(
        [BINARY, *arguments, "model.net"], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert process.stderr is not None
    messages = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(messages)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def run_case(name: str, size: int, commands: list[str]) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "model.net").write_text(CASES[name][0](folder, size))
        if "sm_90" in commands:
            measure(folder, COMMANDS["sm_90"])
        return {command: measure(folder, COMMANDS[command]) for command in commands}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="by default all")
    parser.add_argument("--command", action="append", choices=COMMANDS, help="by default all")
    arguments = parser.parse_args()
    commands = arguments.command or list(COMMANDS)

    print("| Case | Command | CPU seconds | Ratio | Peak MB | Ratio |\n|---|---|---|---|---|---|")
    for name in arguments.case or CASES:
        size = CASES[name][1]
        small, large = run_case(name, size, commands), run_case(name, 10 * size, commands)
        for command in commands:
            (seconds, peak), (more_seconds, more_peak) = small[command], large[command]
            print(
                f"| {name}: {size}, {10 * size} | {command} "
                f"| {seconds:.2f}, {more_seconds:.2f} | {more_seconds / seconds:.1f} "
                f"| {peak:.0f}, {more_peak:.0f} | {more_peak / peak:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
