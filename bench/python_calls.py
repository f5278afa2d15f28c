"""Times what a call from Python adds to the same call in C++, on networks that do next to nothing.

Needs `make build TARGET=embedding_bench`, and `build/python` on PYTHONPATH.
"""

import importlib.util
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import netrun

EMBEDDING_BENCH = Path(__file__).resolve().parents[1] / "build/bench/embedding_bench"
SCRIPTS = {
    "1 in, 1 out": "dim n in 1..8\ninput x: f32[n, 3, 4, 4]\noutput y = x + 1",
    "3 in, 2 out": "dim n in 1..8\n"
    + "".join(f"input {name}: f32[n, 3, 4, 4]\n" for name in "abc")
    + "output y = a + b\noutput z = b * c",
}


def time_cpp(engine: netrun.Engine) -> dict[str, float]:
    """Microseconds, by the label of each line."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if engine.device == "cpu" else {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.engine"
        engine.save(path)
        report = subprocess.check_output([EMBEDDING_BENCH, path], env=os.environ | hidden, text=True)
    return {label: float(us) for label, us in re.findall(r"^(.*?) +([\d.]+) us$", report, re.M)}


def time_python(engine: netrun.Engine, batches: list[list[Any]]) -> float:
    """The host's time for a call, with making its outputs and dropping them. The batches take turns."""
    samples = []
    for inputs in batches * (3000 // len(batches)):
        if engine.device != "cpu":
            torch.cuda.synchronize()
        start = time.perf_counter()
        engine(*inputs)
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples)


def libraries(device: str) -> dict[str, Callable[[Any], Any]]:
    makers: dict[str, Callable[[Any], Any]] = {
        "NumPy": np.asarray,
        "PyTorch": lambda array: torch.tensor(array, device=device),
    }
    if device == "cuda" and importlib.util.find_spec("cupy"):
        import cupy

        makers["CuPy"] = cupy.asarray
    return makers


def main() -> None:
    print("device  ports         arrays      C++ µs  Python   added  if shapes alternate")
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        for ports, script in SCRIPTS.items():
            engine = netrun.compile(script, device=device, tune_seconds=0)
            lines = time_cpp(engine)
            for library, make in libraries(device).items():
                copies = device == "cuda" and library == "NumPy"
                cpp = (
                    lines["run, with copies"]
                    if copies
                    else lines["prepare, known"] + lines["enqueue, host time"]
                )
                batches = [[make(np.ones((n, 3, 4, 4), np.float32)) for _ in engine.inputs] for n in (1, 2)]
                python, varied = time_python(engine, batches[:1]), time_python(engine, batches)
                figures = f"{cpp:8.1f}{python:8.1f}{python - cpp:8.1f}{varied - cpp:21.1f}"
                print(f"{device:8}{ports:14}{library:10}{figures}")


if __name__ == "__main__":
    main()
