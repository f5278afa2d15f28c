"""A user's program that starts Ray, which `test_ray.py` runs in a folder with the manual's `embed.net`."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import ray.data
from ray import serve

import serving
from netrun.ray.data import infer
from serving import check_sockets, connect, sample_ids, served, snippets, titled, wait_until

ROWS = 2000


def check_each_row_comes_once(engine):
    """A worker is frozen while rows flow, so that it surely holds some when it is killed."""
    gate, ids, results = Path("gate").absolute(), sample_ids(0, ROWS), []

    def look_up(batch):
        while batch["id"][0] >= ROWS // 2 and not gate.exists():
            time.sleep(0.1)
        return batch | {"ids": ids[batch["id"]]}

    def run_job():
        rows = ray.data.range(ROWS, override_num_blocks=20).map_batches(look_up, batch_size=None)
        for batch in infer(rows, engine, workers=2, batch_size=100).iter_batches(batch_size=None):
            results.append(batch)

    def both_workers():
        workers = titled(psutil.Process(), "MapWorker")
        return len(workers) == 2 and workers

    wait_until(lambda: not titled(psutil.Process(), "MapWorker"))
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(run_job)
        try:
            wait_until(lambda: results or job.done())
            victim, _ = wait_until(both_workers)
            check_sockets(psutil.Process())
            victim.suspend()
        finally:
            gate.touch()
        wait_until(lambda: sum(len(batch["id"]) for batch in results) > ROWS * 3 // 4 or job.done())
        victim.kill()
        job.result()
    keys, values = (np.concatenate([batch[name] for batch in results]) for name in ["id", "embedding"])
    assert sorted(keys) == list(range(ROWS))
    expected = np.concatenate([engine(part) for part in np.split(ids[keys], 40)])
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-6)


def check_answer(address, engine):
    ids = sample_ids(1, 3)
    result = serving.infer(connect(address), "embed", {"ids": ids})
    np.testing.assert_allclose(result.as_numpy("embedding"), engine(ids), rtol=1e-5, atol=1e-6)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def main():
    _, data_example, serve_example = snippets("python")
    names = {}
    exec(data_example, names)
    engine = names["engine"]
    for row in names["results"]:
        ids = np.full((1, 1 + row["key"] % 3), row["key"])
        np.testing.assert_allclose(row["embedding"], engine(ids)[0], rtol=1e-5, atol=1e-6)
    check_each_row_comes_once(engine)

    port = free_port()
    exec(serve_example.replace("8000", str(port)), names)
    check_answer(f"127.0.0.1:{port}", engine)
    check_sockets(psutil.Process())
    serve.delete("default")

    cluster = ray.get_runtime_context().gcs_address
    with served("embed.net", "--device", "cpu", "--address", cluster) as (_, address):
        check_answer(address, engine)
        assert list(serve.status().applications) == ["netrun-embed"]
    assert not serve.status().applications
    assert serve.status().proxies, "the command stopped a Ray Serve that was not its own"


if __name__ == "__main__":
    main()
