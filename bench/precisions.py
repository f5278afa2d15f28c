"""Times networks in 8 bits beside f16, on seeded weights.

A CASE is a network and a batch size, as in `resnet50:128`; without any, those that have a target run. A
network with a real checkpoint takes the ranges, and so the mix of precisions, that `accuracy.py` leaves in
FOLDER. All other arguments go to `netrun bench`. Where no layer takes 8 bits, the two plans are the same.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from accuracy import calibrate, netrun
from real_inputs import CHECKPOINTS, SIDE

TOKENS = 128
# The time to reach on an H100, in ms.
TARGETS = {"resnet50:128": 1.80, "bert_base:32": 1.00, "vit_b_16:64": 2.95}
# These have no checkpoint on the hub.
SEEDED = ["mobilenet_v2", "efficientnet_b0"]


def seeded_ranges(name: str, folder: Path) -> Path:
    ranges, samples = folder / f"{name}-int8.yaml", folder / name
    samples.mkdir(parents=True, exist_ok=True)
    np.save(
        samples / "noise.npy", np.random.default_rng(0).normal(size=(1, 3, SIDE, SIDE)).astype(np.float16)
    )
    if not ranges.exists():
        netrun("calibrate", f"{name}.net", "--data", samples, "--min-cosine", "0", "-o", ranges)
    return ranges


def shape_arguments(script: str, batch: int, folder: Path) -> list[str | Path]:
    """Sentences have no padding, which netrun would skip."""
    ports = json.loads(netrun("check", script, "--weights", "random", "--json"))["inputs"]
    if ports[0]["name"] != "input_ids":
        return ["--dim", f"batch={batch}"]
    inputs = {port["name"]: np.ones((batch, TOKENS), np.int64) for port in ports}
    inputs["input_ids"] = np.random.default_rng(0).integers(0, 30000, (batch, TOKENS))
    save_file(inputs, folder / "sentences.safetensors")
    return ["--input", folder / "sentences.safetensors"]


def measure(case: str, folder: Path, extra: list[str]) -> None:
    name, batch = case.split(":")
    if name in SEEDED:
        script, ranges = f"{name}.net", seeded_ranges(name, folder)
    else:
        script, ranges = CHECKPOINTS[name].script, calibrate(name, CHECKPOINTS[name].precision, folder, [])
    arguments = ["--weights", "random", "--json", *shape_arguments(script, int(batch), folder), *extra]
    wide, narrow = (
        json.loads(netrun("bench", script, *arguments, *more))["median_ms"]
        for more in ([], ["--ranges", str(ranges)])
    )
    row = f"{case}: f16 {wide:.3f} ms, 8 bits {narrow:.3f} ms, {wide / narrow:.2f} times as fast"
    print(row + (f" (target {TARGETS[case]:.2f} ms)" if case in TARGETS else ""), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        usage="%(prog)s FOLDER [CASE ...] [options]",
        description=__doc__,
        epilog="networks: " + ", ".join([*CHECKPOINTS, *SEEDED]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    options, words = parser.parse_known_args()
    cases = [word for word in words if ":" in word and word.split(":")[0] in [*CHECKPOINTS, *SEEDED]]
    for case in cases or TARGETS:
        measure(case, options.folder, [word for word in words if word not in cases])
    return 0


if __name__ == "__main__":
    sys.exit(main())
