"""Checks and times netrun, with the same weights and inputs as PyTorch.

A CASE is a network, as in `resnet50`, or NETWORK:BATCH[xTOKENS][:PRECISION], as in `resnet50:1` or
`bert_base:4x384:bf16`. The precision is f16, bf16, tf32 or f32. `survey` stands for eleven convolutional
networks of different kinds, as in `survey:32`. Without any case, every one that has a target runs. A network
without a script in examples/ is exported to ONNX in f32. All other arguments go to `netrun bench`.

`error` is the norm of the difference from PyTorch's f32 result over that result's norm, and `torch error` is
the same for PyTorch in the case's precision. The exit status is 1 if a case fails or its error is beyond the
limit.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from itertools import chain
from pathlib import Path

from safetensors.torch import load_file

import models
import peer
from models import BINARY, ERROR_LIMIT, F32_ERROR_LIMIT, NETWORKS, SURVEY, Case
from preparation import Prepared, prepare_all

COLUMNS = ["ms", "H100 target", "peer ms", "speed-up", "build s", "error", "torch error", "check"]


def spell_out_survey(word: str) -> list[str]:
    name, colon, rest = word.partition(":")
    return [each + colon + rest for each in SURVEY] if name == "survey" else [word]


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
        "--uncompiled",
        action="append",
        default=[],
        choices=NETWORKS,
        metavar="NETWORK",
        help="time PyTorch eagerly on a network that takes it too long to fuse or compile",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="save all that netrun prints for each case"
    )
    parser.add_argument(
        "--work", type=Path, metavar="FOLDER", help="keep models and expected results there, and reuse them"
    )
    options, words = parser.parse_known_args()
    if options.peer and models.torch_device(options.device) == "cpu":
        parser.error("--peer times CUDA graphs, so it needs a GPU and a CUDA build of PyTorch")

    chosen, rest = [], []
    for word in chain.from_iterable(map(spell_out_survey, words)):
        if word in NETWORKS:
            chosen += [Case(word, batch) for batch in NETWORKS[word].targets or [1]]
        elif word.partition(":")[0] not in NETWORKS:
            rest.append(word)
        elif case := Case.parse(word):
            chosen.append(case)
        else:
            parser.error(f"{word}: expected NETWORK:BATCH[xTOKENS][:PRECISION], with positive numbers")
    if rest and not rest[0].startswith("-"):
        parser.error(f"{rest[0]}: the networks are {', '.join(NETWORKS)}")
    every = [Case(name, batch) for name, network in NETWORKS.items() for batch in network.targets]
    return options, list(dict.fromkeys(chosen)) or every, rest


def peer_methods(options: argparse.Namespace, case: Case) -> list[str]:
    return ["eager"] if options.peer and case.name in options.uncompiled else options.peer or []


def print_row(label: str, cells: list[str], device: str) -> None:
    aligned = (cell.rjust(max(len(title), 7) + 2) for title, cell in zip(COLUMNS, cells, strict=True))
    print(label.ljust(24) + "".join(aligned), f" {device}", flush=True)


def measure(prepared: Prepared, extra_arguments: list[str], keep: Path | None) -> float | None:
    """Runs `netrun bench` and prints the case's row. Returns its time in ms, if it passed."""
    case, peer_ms, result_file = prepared.case, prepared.peer_ms, prepared.folder / "result.safetensors"
    output = f"{NETWORKS[case.name].output}={result_file}"
    command = [
        BINARY,
        "bench",
        *prepared.network,
        *prepared.inputs,
        "--output",
        output,
        "--json",
        *extra_arguments,
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if keep:
        (keep / f"{case.stem}.json").write_text(process.stdout)
        (keep / f"{case.stem}.log").write_text(process.stderr)
    if process.returncode != 0:
        print(f"{case}: netrun ended with status {process.returncode}", flush=True)
        print(process.stderr[-2000:], file=sys.stderr)
        return None

    report = json.loads(process.stdout)
    (result,) = load_file(result_file).values()
    error = models.relative_error(result, load_file(prepared.folder / "exact.safetensors")["exact"])
    passed = error <= (F32_ERROR_LIMIT if case.precision == "f32" else ERROR_LIMIT * prepared.torch_error)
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
    return report["median_ms"] if passed else None


def print_means(speed_ups: dict[Case, float]) -> None:
    alike = defaultdict(list)
    for case, speed_up in speed_ups.items():
        alike[case.precision, case.batch].append(speed_up)
    for (precision, batch), each in alike.items():
        if len(each) > 1:
            figures = f"geometric mean {statistics.geometric_mean(each):.2f}, least {min(each):.2f}"
            print(f"{precision}, batch {batch}: {len(each)} speed-ups, {figures}")


def main() -> int:
    options, cases, extra_arguments = parse_arguments()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    if options.device:
        extra_arguments += ["--device", options.device]
    with tempfile.TemporaryDirectory() as folder:
        device = models.torch_device(options.device)
        methods = {case: peer_methods(options, case) for case in cases}
        prepared = prepare_all(methods, device, options.work or Path(folder))
        print_row("case", COLUMNS, "device")
        passed = [(each, ms) for each in prepared if (ms := measure(each, extra_arguments, options.keep))]
    print_means({each.case: each.peer_ms / ms for each, ms in passed if each.peer_ms})
    compared = [each for each, _ in passed if each.peer_ms or not methods[each.case]]
    return 0 if len(compared) == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
