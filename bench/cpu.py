"""Times netrun beside ONNX Runtime on the CPU, in f32, with the same weights, inputs and number of threads.

The two take turns, and each figure is the best of the turns' medians. `error` is the norm of the difference
between their results over the norm of ONNX Runtime's.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from safetensors.torch import save_file

import models
from models import BINARY, NETWORKS

SCRIPTED = [name for name, network in NETWORKS.items() if network.script]
DEFAULT_NETWORKS = ["minilm", "resnet50", "mobilenet_v2"]


def export(name: str, batch: int, folder: Path) -> dict[str, np.ndarray]:
    """Writes the network for both engines, unless the folder has it already, and returns its inputs."""
    inputs = models.make_inputs(name, batch, "cpu")
    wide = models.widened(inputs)
    for key, tensor in inputs.items():
        np.save(folder / f"{key}.npy", tensor.numpy())
    if not (folder / "model.onnx").exists():
        model = models.make_model(name, "cpu")
        save_file(model.state_dict(), folder / "weights.safetensors")
        models.export(model, wide, NETWORKS[name].output, folder / "model.onnx")
    return {key: tensor.numpy() for key, tensor in wide.items()}


def median_ms(run: Callable[[], object], seconds: float = 0.5) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 5:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_netrun(name: str, input_names: list[str], folder: Path, threads: int) -> float:
    network = NETWORKS[name]
    command = [BINARY, "bench", *network.arguments, "--weights", "weights.safetensors", "--json"]
    command += ["--device", "cpu", "--precision", "f32", "--tune-seconds", "0"]
    command += ["--output", f"{network.output}=result.npy"]
    command += [word for key in input_names for word in ("--input", f"{key}={key}.npy")]
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    return float(json.loads(process.stdout)["median_ms"])


def compare(name: str, folder: Path, options: argparse.Namespace) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    inputs = export(name, options.batch, folder)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    # Its threads would otherwise go on spinning during netrun's turn.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings, ["CPUExecutionProvider"])
    turns = [
        (
            time_netrun(name, list(inputs), folder, options.threads),
            median_ms(lambda: session.run(None, inputs)),
        )
        for _ in range(options.turns)
    ]
    ours, theirs = (min(times) for times in zip(*turns, strict=True))
    result, expected = np.load(folder / "result.npy"), session.run(None, inputs)[0]
    error = models.relative_error(torch.tensor(result), torch.tensor(expected))
    print(f"{name:16}{ours:12.2f}{theirs:18.2f}{ours / theirs:8.2f}{error:10.1e}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=DEFAULT_NETWORKS, help=", ".join(SCRIPTED))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--models", type=Path, metavar="FOLDER", help="keep the exported models here")
    options = parser.parse_args()
    print(f"{'network':16}{'netrun, ms':>12}{'ONNX Runtime, ms':>18}{'ratio':>8}{'error':>10}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.networks:
            compare(name, (options.models or Path(scratch)).resolve() / f"{name}-{options.batch}", options)


if __name__ == "__main__":
    main()
