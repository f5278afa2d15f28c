"""Checks and times netrun in f16, with the same weights and inputs as PyTorch.

A CASE is a network, as in `resnet50`, or a network and a batch size, as in `resnet50:1`. Without any, every
case that has a target runs. All other arguments go to `netrun bench`.

`error` is the norm of the difference from PyTorch's f32 result over that result's norm, and `torch error` is
the same for PyTorch in f16. The exit status is 1 if a case fails or its error is beyond the limit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import models
import peer
from models import ERROR_LIMIT, NETWORKS

BINARY = os.environ.get("NETRUN", str(models.EXAMPLES.parent / "build/netrun"))
COLUMNS = ["ms", "H100 target", "peer ms", "speed-up", "build s", "error", "torch error", "check"]


@dataclass
class Case:
    label: str
    target_ms: float | None
    arguments: list[str]
    result_file: Path
    exact: torch.Tensor
    torch_error: float
    peer_ms: float | None = None


def parse_arguments() -> tuple[argparse.Namespace, list[tuple[str, int]], list[str]]:
    """This program's options, the networks with their batch sizes, and what is left for netrun."""
    parser = argparse.ArgumentParser(
        usage="%(prog)s [CASE ...] [options]",
        description=__doc__,
        epilog="networks: " + ", ".join(NETWORKS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default, the GPU if there is one")
    parser.add_argument(
        "--peer",
        action="append",
        choices=peer.METHODS,
        help="also time PyTorch by this method; if given twice, the faster counts",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="save all that netrun prints for each case"
    )
    options, words = parser.parse_known_args()
    if options.peer and models.torch_device(options.device) == "cpu":
        parser.error("--peer times CUDA graphs, so it needs a GPU and a CUDA build of PyTorch")

    chosen, rest = [], []
    for word in words:
        name, _, batch = word.partition(":")
        if name not in NETWORKS:
            rest.append(word)
        elif not batch:
            chosen += [(name, size) for size in NETWORKS[name].targets or [1]]
        elif batch.isdecimal() and int(batch) > 0:
            chosen.append((name, int(batch)))
        else:
            parser.error(f"{word}: the batch size must be a positive number")
    if rest and not rest[0].startswith("-"):
        parser.error(f"{rest[0]}: the networks are {', '.join(NETWORKS)}")
    every = [(name, batch) for name, network in NETWORKS.items() for batch in network.targets]
    return options, list(dict.fromkeys(chosen)) or every, rest


def prepare(name: str, batches: list[int], device: str, folder: Path) -> list[Case]:
    """Writes one network's weights and inputs, and works out PyTorch's results."""
    network, model = NETWORKS[name], models.make_model(name, device)
    weights = folder / f"{name}.safetensors"
    save_file(model.state_dict(), weights)
    cases = []
    for batch in batches:
        inputs = models.make_inputs(name, batch, device)
        result_file = folder / f"{name}-{batch}-result.safetensors"
        arguments = [*network.arguments, "--weights", str(weights)]
        arguments += ["--output", f"{network.output}={result_file}"]
        for input_name, tensor in inputs.items():
            file = folder / f"{name}-{batch}-{input_name}.safetensors"
            save_file({input_name: tensor}, file)
            arguments += ["--input", f"{input_name}={file}"]
        exact = models.run_f32(model, inputs)
        torch_error = models.relative_error(models.run_f16(model, inputs), exact)
        cases.append(
            Case(f"{name}:{batch}", network.targets.get(batch), arguments, result_file, exact, torch_error)
        )
    return cases


def print_row(label: str, cells: list[str], device: str) -> None:
    aligned = (cell.rjust(max(len(title), 7) + 2) for title, cell in zip(COLUMNS, cells, strict=True))
    print(label.ljust(20) + "".join(aligned), f" {device}", flush=True)


def measure(case: Case, extra_arguments: list[str], keep: Path | None) -> bool:
    """Runs `netrun bench`, prints the case's row, and says whether it passed."""
    command = [BINARY, "bench", *case.arguments, "--json", *extra_arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if keep:
        stem = case.label.replace(":", "-")
        (keep / f"{stem}.json").write_text(process.stdout)
        (keep / f"{stem}.log").write_text(process.stderr)
    if process.returncode != 0:
        print(f"{case.label}: netrun ended with status {process.returncode}", flush=True)
        print(process.stderr[-2000:], file=sys.stderr)
        return False

    report = json.loads(process.stdout)
    (result,) = load_file(case.result_file).values()
    error = models.relative_error(result, case.exact)
    passed = error <= ERROR_LIMIT * case.torch_error
    print_row(
        case.label,
        [
            f"{report['median_ms']:.3f}",
            f"{case.target_ms:.3f}" if case.target_ms else "-",
            f"{case.peer_ms:.3f}" if case.peer_ms else "-",
            f"{case.peer_ms / report['median_ms']:.2f}" if case.peer_ms else "-",
            f"{report['build_s']:.1f}",
            f"{error:.5f}",
            f"{case.torch_error:.5f}",
            "ok" if passed else "WRONG",
        ],
        report["device"],
    )
    return passed


def main() -> int:
    options, chosen, extra_arguments = parse_arguments()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    if options.device:
        extra_arguments += ["--device", options.device]
    device = models.torch_device(options.device)
    batches = {name: [batch for other, batch in chosen if other == name] for name, _ in chosen}
    with tempfile.TemporaryDirectory() as folder:
        cases = [case for name in batches for case in prepare(name, batches[name], device, Path(folder))]
        torch.cuda.empty_cache()
        if options.peer:
            in_order = [(name, batch) for name in batches for batch in batches[name]]
            for case, ms in zip(cases, peer.time_cases(in_order, options.peer), strict=True):
                case.peer_ms = ms
        print_row("case", COLUMNS, "device")
        passed = [measure(case, extra_arguments, options.keep) for case in cases]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
