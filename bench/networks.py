"""Checks and times netrun in 16 bits, with the same weights and inputs as PyTorch.

A CASE is a network, as in `resnet50`, or NETWORK:BATCH[xTOKENS][:bf16], as in `resnet50:1` or
`bert_base:4x384:bf16`. Without any, every case that has a target runs. A network without a script in
examples/ is exported to ONNX in f32. All other arguments go to `netrun bench`.

`error` is the norm of the difference from PyTorch's f32 result over that result's norm, and `torch error` is
the same for PyTorch in 16 bits. The exit status is 1 if a case fails or its error is beyond the limit.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import models
import peer
from models import BINARY, ERROR_LIMIT, NETWORKS, Case

COLUMNS = ["ms", "H100 target", "peer ms", "speed-up", "build s", "error", "torch error", "check"]


@dataclass
class Prepared:
    case: Case
    # It has the case's inputs, PyTorch's exact result, and later netrun's.
    folder: Path
    arguments: list[str]
    torch_error: float
    peer_ms: float | None = None


def parse_arguments() -> tuple[argparse.Namespace, list[Case], list[str]]:
    """This program's options, the cases, and what is left for netrun."""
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
        if word in NETWORKS:
            chosen += [Case(word, batch) for batch in NETWORKS[word].targets or [1]]
        elif word.partition(":")[0] not in NETWORKS:
            rest.append(word)
        elif case := Case.parse(word):
            chosen.append(case)
        else:
            parser.error(f"{word}: expected NETWORK:BATCH[xTOKENS][:bf16], with positive numbers")
    if rest and not rest[0].startswith("-"):
        parser.error(f"{rest[0]}: the networks are {', '.join(NETWORKS)}")
    every = [Case(name, batch) for name, network in NETWORKS.items() for batch in network.targets]
    return options, list(dict.fromkeys(chosen)) or every, rest


def write_network(case: Case, model: torch.nn.Module, inputs: models.Inputs, folder: Path) -> list[str]:
    """Returns the arguments that select it."""
    network = NETWORKS[case.name]
    if not network.script:
        models.export(model, inputs, network.output, folder / "model.onnx")
        return [str(folder / "model.onnx")]
    # The first case of a network writes the weights for all.
    weights = folder.parent / f"{case.name}.safetensors"
    try:
        weights.touch(exist_ok=False)
        save_file(model.state_dict(), weights)
    except FileExistsError:
        pass
    return [*network.arguments, "--weights", str(weights)]


@torch.no_grad()
def prepare(case: Case, device: str, methods: list[str], root: Path, turns: peer.Turns) -> Prepared:
    """Writes what netrun needs, works out PyTorch's results, and times PyTorch."""
    with turns.until_all_are_ready():
        folder = root / str(case).replace(":", "-")
        folder.mkdir()
        model = models.make_model(case.name, device)
        inputs = models.make_inputs(case.name, case.batch, device, case.tokens)
        if not NETWORKS[case.name].script:
            inputs = models.widened(inputs)
        arguments = [*write_network(case, model, inputs, folder), "--precision", case.precision]
        arguments += ["--output", f"{NETWORKS[case.name].output}={folder / 'result.safetensors'}"]
        for name, tensor in inputs.items():
            save_file({name: tensor}, folder / f"{name}.safetensors")
            arguments += ["--input", f"{name}={folder / name}.safetensors"]
        exact = models.run_f32(model, inputs).contiguous()
        save_file({"exact": exact}, folder / "exact.safetensors")
        error = models.relative_error(models.run_f16(model, inputs, case.precision), exact)
        graphs = peer.capture_each(*models.in_f16(model, inputs, case.precision), methods, turns)
    with turns.gpu:
        return Prepared(case, folder, arguments, error, min(map(peer.median_ms, graphs), default=None))


def prepare_all(cases: list[Case], device: str, methods: list[str], root: Path) -> list[Prepared]:
    """A process for each, since compiling takes one core a long time. Without a peer, as many as fit."""
    spawn = multiprocessing.get_context("spawn")
    processes = len(cases) if methods else min(len(cases), max(1, spawn.cpu_count() // 2))
    with spawn.Manager() as manager, ProcessPoolExecutor(processes, spawn) as pool:
        turns = peer.Turns(manager.Lock(), manager.Barrier(len(cases) if methods else 1))
        jobs = [pool.submit(prepare, case, device, methods, root, turns) for case in cases]
    for case, job in zip(cases, jobs, strict=True):
        if job.exception():
            print(f"{case}: PyTorch failed: {job.exception()!r}", file=sys.stderr)
    return [job.result() for job in jobs if not job.exception()]


def print_row(label: str, cells: list[str], device: str) -> None:
    aligned = (cell.rjust(max(len(title), 7) + 2) for title, cell in zip(COLUMNS, cells, strict=True))
    print(label.ljust(22) + "".join(aligned), f" {device}", flush=True)


def measure(prepared: Prepared, extra_arguments: list[str], keep: Path | None) -> bool:
    """Runs `netrun bench`, prints the case's row, and says whether it passed."""
    case, folder, peer_ms = prepared.case, prepared.folder, prepared.peer_ms
    command = [BINARY, "bench", *prepared.arguments, "--json", *extra_arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if keep:
        (keep / f"{folder.name}.json").write_text(process.stdout)
        (keep / f"{folder.name}.log").write_text(process.stderr)
    if process.returncode != 0:
        print(f"{case}: netrun ended with status {process.returncode}", flush=True)
        print(process.stderr[-2000:], file=sys.stderr)
        return False

    report = json.loads(process.stdout)
    (result,) = load_file(folder / "result.safetensors").values()
    error = models.relative_error(result, load_file(folder / "exact.safetensors")["exact"])
    passed = error <= ERROR_LIMIT * prepared.torch_error
    print_row(
        str(case),
        [
            f"{report['median_ms']:.3f}",
            f"{case.target_ms:.3f}" if case.target_ms else "-",
            f"{peer_ms:.3f}" if peer_ms else "-",
            f"{peer_ms / report['median_ms']:.2f}" if peer_ms else "-",
            f"{report['build_s']:.1f}",
            f"{error:.5f}",
            f"{prepared.torch_error:.5f}",
            "ok" if passed else "WRONG",
        ],
        report["device"],
    )
    return passed


def main() -> int:
    options, cases, extra_arguments = parse_arguments()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    if options.device:
        extra_arguments += ["--device", options.device]
    with tempfile.TemporaryDirectory() as folder:
        prepared = prepare_all(cases, models.torch_device(options.device), options.peer or [], Path(folder))
        print_row("case", COLUMNS, "device")
        passed = [measure(each, extra_arguments, options.keep) for each in prepared]
    return 0 if sum(passed) == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
