"""Times each family of the library on a small and a large input, beside PyTorch.

PyTorch's time is that of the faster of eager and compiled, from a CUDA graph where it can be captured.
A WORD selects the cases whose names contain it. The exit status is 1 if a result differs from PyTorch's.
"""

import argparse
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Barrier
from types import SimpleNamespace
from typing import Any

# Otherwise an import that looks for the GPU starts CUDA, which no forked process could then use.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

import peer
from layers import netrun

Maker = Callable[[], Tensor]
Tensors = dict[str, Tensor]
# What is wrong with netrun's result, and PyTorch's time in ms.
Outcome = tuple[str | None, float]
Lock = AbstractContextManager[object]
TYPE_NAMES = {torch.float16: "f16", torch.float32: "f32", torch.int64: "i64"}


@dataclass
class Case:
    name: str
    expression: str
    layer: Callable[..., Tensor]
    inputs: dict[str, Maker]
    # Makes a module, which `layer` gets first and whose parameters are the script's weights.
    module: Callable[[], nn.Module] | None = None
    # A layer whose result's size depends on the data can be neither compiled nor captured.
    waits: bool = False


def normal(*shape: int, dtype: torch.dtype = torch.float16) -> Maker:
    return lambda: torch.randn(shape, device="cuda", dtype=dtype)


def integers(limit: int, *shape: int) -> Maker:
    return lambda: torch.randint(limit, shape, device="cuda")


def resize(mode: str, theirs: str, shape: tuple[int, ...], size: int) -> Case:
    layer = partial(F.interpolate, size=size, mode=theirs)
    return Case(f"resize, {mode} to {size}", f'resize(x, {size}, "{mode}")', layer, {"x": normal(*shape)})


def gathers(rows: int, width: int, count: int) -> list[Case]:
    table, ids = normal(rows, width), integers(rows, count)
    places, values = integers(width, rows, width // 2), normal(rows, width // 2, dtype=torch.float32)
    return [
        Case("gather rows", "take(x, i)", lambda x, i: x[i], {"x": table, "i": ids}),
        Case("gather elements", "gather(x, i, 1)", lambda x, i: x.gather(1, i), {"x": table, "i": places}),
        Case(
            "scatter sums",
            'scatter(x, i, v, 1, "sum")',
            lambda x, i, v: x.scatter_add(1, i, v),
            {"x": normal(rows, width, dtype=torch.float32), "i": places, "v": values},
        ),
    ]


def reductions(rows: int, width: int) -> list[Case]:
    x = {"x": normal(rows, width)}
    return [
        Case("reduce, sum of columns", "sum(x, axes = 0)", lambda x: x.sum(0), x),
        Case("reduce, argmax of rows", "argmax(x, 1)", lambda x: x.argmax(1), x),
    ]


def softmax(*shape: int) -> Case:
    return Case("softmax", "softmax(x)", lambda x: x.softmax(-1), {"x": normal(*shape)})


def orderings(rows: int, width: int, k: int) -> list[Case]:
    x = {"x": normal(rows, width, dtype=torch.float32)}
    return [
        Case(f"top {k}", f"topk(x, {k})[1]", lambda x: x.topk(k)[1], x),
        Case("sort", "argsort(x)", lambda x: x.argsort(stable=True), x),
        Case("scan", "cumsum(x, 1)", lambda x: x.cumsum(1), x),
    ]


def nms(count: int) -> Case:
    def boxes() -> Tensor:
        corners = 600 * torch.rand(count, 2, device="cuda")
        return torch.cat([corners, corners + 20 + 100 * torch.rand_like(corners)], 1)

    def layer(boxes: Tensor, scores: Tensor) -> Tensor:
        from torchvision import ops

        return torch.as_tensor(ops.nms(boxes, scores, 0.5))

    inputs = {"boxes": boxes, "scores": normal(count, dtype=torch.float32)}
    return Case("nms", "nms(boxes, scores, 0.5)[0]", layer, inputs, waits=True)


def einsum(equation: str, left: tuple[int, ...], right: tuple[int, ...]) -> Case:
    inputs = {"a": normal(*left), "b": normal(*right)}
    return Case(
        f"einsum {equation}", f'einsum("{equation}", [a, b])', partial(torch.einsum, equation), inputs
    )


def grid_sample(batch: int, channels: int, size: int) -> Case:
    def grid() -> Tensor:
        maps = torch.eye(2, 3, device="cuda") + 0.1 * torch.randn(batch, 2, 3, device="cuda")
        return F.affine_grid(maps, [batch, 1, size, size], align_corners=False).half()

    inputs = {"x": normal(batch, channels, size, size), "grid": grid}
    return Case("grid sample", "grid_sample(x, grid)", partial(F.grid_sample, align_corners=False), inputs)


def cells(steps: int, batch: int, width: int) -> list[Case]:
    x = {"x": normal(steps, batch, width)}
    return [
        Case(
            f"cell, {name}", f"{name}(x, w, {width})[0]", lambda m, x: m(x)[0], x, partial(kind, width, width)
        )
        for name, kind in {"LSTM": nn.LSTM, "GRU": nn.GRU}.items()
    ]


CASES = [
    resize("linear", "bilinear", (1, 64, 32, 32), 64),
    resize("linear", "bilinear", (16, 64, 128, 128), 256),
    resize("nearest", "nearest", (16, 64, 128, 128), 256),
    resize("cubic", "bicubic", (32, 3, 720, 720), 224),
    *gathers(512, 256, 128),
    *gathers(16384, 1024, 65536),
    *reductions(64, 1000),
    *reductions(16384, 4096),
    softmax(8, 1000),
    softmax(16384, 4096),
    softmax(512, 50257),
    *orderings(8, 1000, 5),
    *orderings(256, 32768, 50),
    nms(300),
    nms(10000),
    einsum("bqhd,bkhd->bhqk", (1, 64, 8, 64), (1, 64, 8, 64)),
    einsum("bqhd,bkhd->bhqk", (16, 512, 16, 64), (16, 512, 16, 64)),
    grid_sample(1, 16, 64),
    grid_sample(16, 64, 160),
    *cells(32, 1, 256),
    *cells(128, 64, 1024),
]


def set_up(number: int) -> tuple[Callable[..., Tensor], Tensors, Tensors]:
    """The layer, its inputs and its weights."""
    case = CASES[number]
    torch.manual_seed(number)
    inputs = {name: make() for name, make in case.inputs.items()}
    if case.module is None:
        return case.layer, inputs, {}
    module = case.module().cuda().half().eval()
    return (
        partial(case.layer, module),
        inputs,
        {name: part.clone() for name, part in module.state_dict().items()},
    )


def check(number: int, folder: Path, layer: peer.Forward, inputs: Tensors, weights: Tensors) -> str | None:
    """Writes the case's files, lets netrun tune it, and says what is wrong with its result."""
    case, stem = CASES[number], folder / str(number)
    lines = [f"input {name}: {TYPE_NAMES[x.dtype]}{list(x.shape)}" for name, x in inputs.items()]
    if weights:
        save_file(weights, f"{stem}.weights.safetensors")
        lines.append(f'weights w = "{number}.weights.safetensors"')
    Path(f"{stem}.net").write_text("\n".join([*lines, f"output y = {case.expression}\n"]))
    save_file(inputs, f"{stem}.safetensors")
    try:
        netrun("bench", f"{stem}.net", "--input", f"{stem}.safetensors", "--output", f"{stem}.y.safetensors")
    except subprocess.CalledProcessError:
        return "fails"

    exact = [x.float() if x.is_floating_point() and not weights else x for x in inputs.values()]
    expected = torch.as_tensor(layer(*exact))
    actual = load_file(f"{stem}.y.safetensors", "cuda")["y"][: len(expected)]
    error = (actual.double() - expected.double()).norm() / expected.double().norm()
    return None if error <= (2e-3 if expected.is_floating_point() else 0) else f"is off by {error:.2g}"


def replays(case: Case, layer: peer.Forward, inputs: tuple[Tensor, ...], gpu: Lock) -> list[Any]:
    """What `peer.median_ms` times: eager, and compiled except where the compiler hands back to eager."""
    if case.waits:
        return [SimpleNamespace(replay=partial(layer, *inputs))]
    forwards = [layer]
    if case.module is None:
        forwards.append(torch.compile(lambda *arguments: layer(*arguments), dynamic=False))
        forwards[-1](*inputs)
    with gpu:
        # A graph keeps neither its code nor its inputs alive.
        return [
            SimpleNamespace(replay=peer.capture(way, inputs).replay, held=(way, inputs)) for way in forwards
        ]


@torch.no_grad()
def work(
    numbers: list[int], folder: Path, with_peer: bool, gpu: Lock, all_ready: Barrier
) -> dict[int, Outcome]:
    faults, graphs = {}, {}
    try:
        peer.take_turns_when_tuning(gpu)
        torch.compiler.config.recompile_limit = len(CASES)
        for number in numbers:
            layer, inputs, weights = set_up(number)
            faults[number] = check(number, folder, layer, inputs, weights)
            graphs[number] = replays(CASES[number], layer, tuple(inputs.values()), gpu) if with_peer else []
    finally:
        all_ready.wait()
    with gpu:
        return {n: (faults[n], min(map(peer.median_ms, graphs[n]), default=math.nan)) for n in numbers}


def prepare(numbers: list[int], folder: Path, with_peer: bool) -> dict[int, Outcome]:
    """Both sides compile on all cores. Forking spares each process the import of PyTorch."""
    fork, jobs = multiprocessing.get_context("fork"), min(len(numbers), os.cpu_count() or 1, 16)
    with fork.Manager() as manager, ProcessPoolExecutor(jobs, fork) as pool:
        turns = manager.Lock(), manager.Barrier(jobs)
        tasks = [pool.submit(work, numbers[job::jobs], folder, with_peer, *turns) for job in range(jobs)]
        return {number: outcome for task in tasks for number, outcome in task.result().items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--no-peer", action="store_true", help="time only netrun")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    numbers = [n for n, case in enumerate(CASES) if any(word in case.name for word in options.words or [""])]
    if not numbers:
        parser.error("no case has such a name")

    with tempfile.TemporaryDirectory() as folder:
        outcomes = prepare(numbers, Path(folder), not options.no_peer)
        print(f"{'':58}{'PyTorch µs':>12}{'netrun':>10}{'speed-up':>10}")
        ratios = []
        for number in numbers:
            (fault, theirs), stem = outcomes[number], Path(folder) / str(number)
            first_input = Path(f"{stem}.net").read_text().splitlines()[0].split(": ")[1]
            print(f"{f'{CASES[number].name}: {first_input}':58}{1000 * theirs:12.1f}", end="")
            if fault is None:
                ms = netrun("bench", f"{stem}.net", "--input", f"{stem}.safetensors")["median_ms"]
                ratios.append(theirs / ms)
            print(f"  netrun {fault}" if fault else f"{1000 * ms:10.1f}{theirs / ms:10.2f}", flush=True)
    print(f"{'geometric mean':80}{math.prod(ratios) ** (1 / max(len(ratios), 1)):10.2f}")
    return 0 if len(ratios) == len(numbers) else 1


if __name__ == "__main__":
    sys.exit(main())
