"""Checks and times single layers and reformats on tensors that are larger than L2, beside a plain copy.

A WORD selects the cases whose names contain it. Rates are GB/s of input plus output, as stored.
Several cases are tuned and checked at once, and then each is timed alone.
The exit status is 1 if a case fails or its result differs from PyTorch's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

import peer
from models import BINARY

Layer = Callable[[torch.Tensor], torch.Tensor]
TYPES = {"f32": torch.float32, "f16": torch.float16, "i8": torch.int8}
IMAGES, VOLUMES = (128, 64, 112, 112), (8, 64, 32, 80, 80)


@dataclass
class Case:
    name: str
    shape: tuple[int, ...]
    source: str = "linear"
    result: str = "linear"
    expression: str = "x"
    layer: Layer = torch.clone
    type: str = "f16"

    def script(self) -> str:
        return (
            f"input x: {self.type}{list(self.shape)} @format({self.source})\n"
            f"output y = {self.expression} @format({self.result})\n"
        )


def max_pool(shape: tuple[int, ...], layout: str, window: int, stride: int) -> Case:
    pool = getattr(F, f"max_pool{len(shape) - 2}d")
    name = f"max {'x'.join([str(window)] * (len(shape) - 2))}/{stride}, {layout}"
    expression = f"max_pool(x, {window}, stride = {stride}, pad = {(window - 1) // 2})"
    return Case(name, shape, layout, layout, expression, lambda x: pool(x, window, stride, (window - 1) // 2))


def average_pool(shape: tuple[int, ...], layout: str, window: int, stride: int) -> Case:
    name, pad = f"average {window}x{window}/{stride}, {layout}", (window - 1) // 2
    expression = f"avg_pool(x, {window}, stride = {stride}, pad = {pad}, exclude_pad = true)"
    return Case(name, shape, layout, layout, expression, lambda x: average(x, window, stride))


def average(x: torch.Tensor, window: int, stride: int) -> torch.Tensor:
    return F.avg_pool2d(x, window, stride, (window - 1) // 2, count_include_pad=False)


def global_average(shape: tuple[int, ...], layout: str) -> Case:
    name, expression = f"global average, {layout}", "mean(x, axes = [2, 3], keep = true)"
    return Case(name, shape, layout, layout, expression, lambda x: F.adaptive_avg_pool2d(x, 1))


def total(name: str, shape: tuple[int, ...], axes: list[int]) -> Case:
    expression = f"mean(x * x, axes = {axes})"
    return Case(name, shape, expression=expression, layer=lambda x: (x * x).mean(axes))


def reformats(shape: tuple[int, ...], first: str, others: list[str], type_name: str = "f16") -> list[Case]:
    pairs = [pair for other in others for pair in [(first, other), (other, first)]]
    return [Case(f"{a} to {b}", shape, a, b, type=type_name) for a, b in pairs]


def blend(x: torch.Tensor) -> torch.Tensor:
    return torch.lerp(F.max_pool2d(x, 3, 2, 1), average(x, 3, 2), 0.3)


SUITES = {
    "pools": [
        max_pool(IMAGES, "hwc", 3, 2),
        max_pool(IMAGES, "linear", 3, 2),
        average_pool((256, 288, 35, 35), "hwc", 3, 1),
        Case("blend 3x3/2, hwc", IMAGES, "hwc", "hwc", "blend_pool(x, 3, 2, 0.3, pad = 1)", blend),
        max_pool((256, 512, 20, 20), "hwc", 13, 1),
        max_pool((8, 64, 32, 112, 112), "linear", 3, 2),
        global_average((1024, 2048, 7, 7), "hwc"),
    ],
    "reformats": [
        *reformats(
            IMAGES, "linear", ["hwc", "hwc8", "hwc16", "chw2", "chw4", "chw16", "chw32", "dla_linear"]
        ),
        *reformats(VOLUMES, "linear", ["dhwc", "dhwc8", "cdhw32"]),
        *reformats((512, 3, 224, 224), "linear", ["dla_hwc4"]),
        *reformats(IMAGES, "hwc8", ["chw2", "chw32"]),
    ],
    "others": [
        max_pool((512, 96, 53, 53), "linear", 3, 2),
        max_pool((256, 200, 37, 37), "hwc", 3, 1),
        max_pool(IMAGES, "linear", 2, 2),
        max_pool(IMAGES, "chw32", 3, 2),
        max_pool((256, 512, 19, 19), "hwc", 5, 1),
        max_pool((256, 512, 20, 20), "linear", 9, 1),
        max_pool((8, 64, 32, 80, 80), "dhwc8", 3, 1),
        average_pool((256, 288, 35, 35), "linear", 3, 1),
        average_pool((64, 64, 100, 100), "hwc", 7, 1),
        global_average((1024, 2048, 7, 7), "linear"),
        global_average((8, 96, 320, 320), "hwc"),
        total("mean of all", IMAGES, [0, 1, 2, 3]),
        total("mean of channels", IMAGES, [0, 2, 3]),
        total("mean of columns", (1_000_000, 96), [0]),
        *reformats((512, 3, 224, 224), "linear", ["hwc", "hwc8"]),
        *reformats((1024, 2048, 7, 7), "linear", ["hwc8"]),
        *reformats((512, 1000, 14, 14), "linear", ["hwc"]),
        *reformats((256, 288, 35, 35), "linear", ["chw32"]),
        *reformats((511, 63, 57, 57), "linear", ["hwc"]),
        *reformats((256, 64, 112, 112), "linear", ["chw4", "chw32"], "i8"),
        *reformats((64, 64, 112, 112), "linear", ["hwc"], "f32"),
    ],
}
COPY = Case("copy", IMAGES)


def netrun(*arguments: object) -> dict:  # type: ignore[type-arg]
    process = subprocess.run([BINARY, *map(str, arguments), "--json"], capture_output=True, text=True)
    if process.returncode != 0:
        raise RuntimeError(process.stderr)
    return dict(json.loads(process.stdout))


def peer_graphs(case: Case, x: torch.Tensor) -> list[torch.cuda.CUDAGraph]:
    """PyTorch eager and compiled, if it has both formats."""
    formats = {"linear": torch.contiguous_format, "hwc": torch.channels_last}
    if case.source not in formats or case.result not in formats:
        return []
    x = x.contiguous(memory_format=formats[case.source])

    def reformat(x: torch.Tensor) -> torch.Tensor:
        return x.contiguous(memory_format=formats[case.result])

    layer = case.layer if case.source == case.result else reformat
    torch.compiler.reset()
    graphs = []
    for forward in (layer, torch.compile(layer)):
        graphs.append(peer.capture(forward, (x,)))
        vars(graphs[-1])["keep_alive"] = forward, x
    return graphs


class Inputs:
    """One tensor and one file for each shape and type."""

    def __init__(self, cases: list[Case], folder: Path) -> None:
        self.known: dict[tuple[tuple[int, ...], str], tuple[torch.Tensor, Path]] = {}
        for shape, name in dict.fromkeys((case.shape, case.type) for case in cases):
            x = (torch.randn(shape, device="cuda") * (30 if name == "i8" else 1)).to(TYPES[name])
            self.known[shape, name] = x, folder / f"x{len(self.known)}.safetensors"
            save_file({"x": x}, self.known[shape, name][1])

    def of(self, case: Case) -> tuple[torch.Tensor, Path]:
        return self.known[case.shape, case.type]


def prepare(case: Case, engine: Path, given: Path) -> int:
    """Builds the engine, leaves its result beside it, and returns the bytes of its input and output."""
    script = engine.with_suffix(".net")
    script.write_text(case.script())
    netrun("build", script, "--device", "cuda", "-o", engine)
    netrun("run", engine, "--input", given, "--output", engine.with_suffix(".safetensors"))
    return sum(tensor["bytes"] for tensor in netrun("inspect", script, "--target", "sm_90")["tensors"])


def is_right(case: Case, x: torch.Tensor, result: Path) -> bool:
    actual, expected = load_file(result, "cuda")["y"].float(), case.layer(x.float())
    result.unlink()
    # One rounding to f16, of a value that was worked out in f32.
    return actual.shape == expected.shape and torch.allclose(actual, expected, rtol=2**-10, atol=1e-6)


def measure(cases: list[Case], folder: Path, with_peer: bool, jobs: int) -> bool:
    """Prints a row for each case, of which the first is the copy, and says whether all are right."""
    inputs, engines = Inputs(cases, folder), [folder / f"{number}.engine" for number in range(len(cases))]
    with ThreadPoolExecutor(jobs) as pool:
        sizes = pool.map(prepare, cases, engines, [inputs.of(case)[1] for case in cases])
        peers = [peer_graphs(case, inputs.of(case)[0]) if with_peer else [] for case in cases]
    copy_rate, passed = None, True
    for case, engine, stored, graphs in zip(cases, engines, sizes, peers, strict=True):
        x, given = inputs.of(case)
        right = is_right(case, x, engine.with_suffix(".safetensors"))
        rate = stored / netrun("bench", engine, "--input", given)["median_ms"] / 1e6
        theirs = f"{stored / min(map(peer.median_ms, graphs)) / 1e6:.0f}" if graphs else "-"
        copy_rate, passed = copy_rate or rate, passed and right
        label, rates = f"{case.name}: {case.type}{list(case.shape)}", f"{rate:8.0f}{rate / copy_rate:9.0%}"
        print(f"{label:50}{rates}{theirs:>9}  {'ok' if right else 'WRONG'}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--suite", choices=SUITES, action="append", help="only these; by default all")
    parser.add_argument("--peer", action="store_true", help="also time PyTorch, eager and compiled")
    parser.add_argument("--jobs", type=int, default=4, help="how many cases to tune and check at once")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this PyTorch finds no GPU")
    cases = [case for suite in options.suite or SUITES for case in SUITES[suite]]
    cases = [case for case in cases if any(word in case.name for word in options.words or [""])]
    if not cases:
        parser.error("no case has such a name")

    print(f"{torch.cuda.get_device_name():50}{'GB/s':>8}{'of copy':>9}{'PyTorch':>9}  check")
    with tempfile.TemporaryDirectory() as folder:
        return 0 if measure([COPY, *cases], Path(folder), options.peer, options.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
