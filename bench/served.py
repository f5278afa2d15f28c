"""Times `netrun serve` through Triton's HTTP client, beside direct calls of the same engine, on the CPU.

Each request is one item. Each client sends its next when it has its answer, and all share the server's cores.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import tritonclient.http as triton

import netrun

ROOT = Path(__file__).resolve().parents[1]
BINARY = os.environ.get("NETRUN", ROOT / "build/netrun")
SCRIPT = ROOT / "examples/pretrained/minilm.net"

# Makes one call, and returns the size of the batch in which it ran.
Call = Callable[[], int]
Inputs = dict[str, np.ndarray]


def sentences(count: int, tokens: int) -> Inputs:
    ids = np.random.default_rng().integers(30000, size=(count, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def direct(engine: netrun.Engine, inputs: Inputs) -> Call:
    return lambda: len(engine.run(inputs)["embedding"])


def remote(address: str, tokens: int) -> Call:
    client, inputs = triton.InferenceServerClient(address), sentences(1, tokens)
    tensors = [triton.InferInput(name, x.shape, "INT64").set_data_from_numpy(x) for name, x in inputs.items()]
    return lambda: int(client.infer("model", tensors).get_response()["parameters"]["batch_size"])


def measure(
    title: str, make_call: Callable[[], Call], seconds: float, clients: int = 1, items: int = 1
) -> None:
    """The first third of the time warms up."""
    start = time.perf_counter() + seconds / 2

    def keep_calling(_: int) -> list[tuple[float, int]]:
        call, samples = make_call(), []
        while (before := time.perf_counter()) < start + seconds:
            batch = call()
            if before >= start:
                samples.append((time.perf_counter() - before, batch))
        return samples

    with ThreadPoolExecutor(clients) as pool:
        latencies, batches = np.concatenate(list(pool.map(keep_calling, range(clients)))).T
    median, p99 = 1000 * np.percentile(latencies, [50, 99])
    rate = items * len(latencies) / seconds
    print(f"{title:24}{rate:10.0f}{median:12.1f}{p99:10.1f}{batches.mean():12.1f}", flush=True)


@contextmanager
def served(engine: netrun.Engine, workers: int) -> Iterator[str]:
    """Gives the address of a running server."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.engine")
        engine.save(path)
        command = [str(BINARY), "serve", str(path), "--device=cpu", "--port=0", f"--workers={workers}"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            assert server.stdout
            yield next(found[1] for line in server.stdout if (found := re.search(r"at http://(\S+)", line)))
        finally:
            server.terminate()
            server.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    engine = netrun.load(SCRIPT, device="cpu", weights="random", precision="f32", tune_seconds=0)
    print(f"{'':24}{'items/s':>10}{'median, ms':>12}{'p99, ms':>10}{'mean batch':>12}")
    for batch in [1, options.clients]:
        inputs = sentences(batch, options.tokens)
        measure(f"direct, batch {batch}", partial(direct, engine, inputs), options.seconds, items=batch)
    with served(engine, options.workers) as address:
        for clients in [1, options.clients]:
            measure(
                f"served, clients: {clients}",
                partial(remote, address, options.tokens),
                options.seconds,
                clients,
            )


if __name__ == "__main__":
    main()
