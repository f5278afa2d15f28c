"""`netrun serve` and the Ray Data stage on a real Ray with two CPU workers, and their examples.

Ray takes many seconds to start, so each of the two long tests goes through several checks.
"""

import re
import shlex
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from netrun import load
from netrun.ray.workers import plan_workers
from serving import (
    PATIENCE_SECONDS,
    check_sockets,
    connect,
    infer,
    sample_ids,
    served,
    snippets,
    started,
    titled,
    wait_until,
    watched_environment,
)

CLIENTS = 8


@pytest.fixture
def script(netrun):
    return netrun.script(snippets("net")[0], "embed.net")


def ask(client, engine, ids):
    """Checks the answer against a direct call, and returns its parameters."""
    result = infer(client, "embed", {"ids": ids})
    np.testing.assert_allclose(result.as_numpy("embedding"), engine(ids), rtol=1e-5, atol=1e-6)
    return result.get_response()["parameters"]


def check_bad_requests_fail_alone(address, engine):
    def send(number):
        client, sizes = connect(address), []
        for turn in range(12):
            ids = sample_ids([number, turn])
            if number == 0:
                with pytest.raises(InferenceServerException, match=r"(?s)\[400\].*out of range"):
                    infer(client, "embed", {"ids": ids + 1000})
            else:
                sizes.append(ask(client, engine, ids)["batch_size"])
        return sizes

    with ThreadPoolExecutor(CLIENTS) as pool:
        assert max(size for sizes in pool.map(send, range(CLIENTS)) for size in sizes) > 1


def check_a_killed_worker_loses_nothing(process, address, engine):
    workers, done = set(), threading.Event()

    def send(number):
        client, turn = connect(address), 0
        while not done.is_set():
            workers.add(ask(client, engine, sample_ids([number, turn]))["worker"])
            turn += 1

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(send, number) for number in range(CLIENTS)]
        try:
            wait_until(lambda: len(workers) == 2 or any(client.done() for client in clients))
            victim, _ = titled(process, "ServeReplica")
            victim.kill()
            wait_until(lambda: len(workers) == 3 or any(client.done() for client in clients))
        finally:
            done.set()
    for client in clients:
        client.result()
    assert len(workers) == 3


def test_the_server(script):
    engine = load(script, device="cpu")
    command = shlex.split(re.search(r"\$ netrun serve (.*)", snippets("console")[0])[1])
    # With the delay, requests share batches and a worker always holds some.
    command += ["--max-delay-ms", "100", "--max-request-bytes", "10000"]
    (script.parent / "numpy.py").write_text("raise SystemExit('imported from the working directory')")
    with watched_environment() as env, served(*command, cwd=script.parent, env=env) as (process, address):
        exec(snippets("python")[0].replace("127.0.0.1:8000", address), {})
        client = connect(address)
        assert client.is_model_ready("embed")
        with pytest.raises(InferenceServerException, match=r"\[413\].*10000 bytes"):
            infer(client, "embed", {"ids": sample_ids(0, 64, 128)})
        check_bad_requests_fail_alone(address, engine)
        check_a_killed_worker_loses_nothing(process, address, engine)
        # At least those of the server, Ray's store and raylet, the controller and two for each worker.
        assert check_sockets(process) >= 8


def test_a_program_with_its_own_ray(script):
    program = [sys.executable, Path(__file__).with_name("ray_program.py")]
    with watched_environment() as env, started(program, cwd=script.parent, env=env) as process:
        assert process.wait(3 * PATIENCE_SECONDS) == 0


def test_a_port_that_is_taken(netrun, script):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = netrun("serve", script, "--device", "cpu", "--port", port, status=1)
    assert f"error: cannot listen on 127.0.0.1, port {port}: Address already in use" in result.stderr


def test_ray_is_optional(netrun, script):
    netrun.script("import sys; sys.modules['ray'] = None", "sitecustomize.py")
    result = netrun("serve", script, "--device", "cpu", status=1, env={"PYTHONPATH": str(netrun.folder)})
    assert "needs 'ray': in netrun's checkout, run pip install '.[ray]'" in result.stderr


@pytest.mark.parametrize(
    "option", ["--port=65536", "--workers=0", "--max-batch=x", "--max-request-bytes=0", "--device=cuda:1"]
)
def test_wrong_options(netrun, script, option):
    assert option.split("=")[0] in netrun("serve", script, option, status=2).stderr


def test_the_examples_in_the_help_reach_python(netrun):
    netrun("build", netrun.script(snippets("net")[0], "model.net"), "-o", "model.engine", "--tune-seconds", 0)
    examples = re.findall(r"^  netrun (serve .*)$", netrun("serve", "--help").stdout, re.M)
    assert examples
    for example in examples:
        words = netrun(*example.split(), env={"NETRUN_PYTHON": "echo"}).stdout.split()
        assert {"netrun.ray", "--name=model"} <= {*words}


@pytest.mark.parametrize(
    ("nodes", "wishes", "expected"),
    [
        ([(16, 4), (8, 2)], {}, (6, "cuda", 1, 0)),
        ([(16, 4), (8, 2)], {"device": "cpu"}, (2, "cpu", None, 8)),
        ([(0, 0), (9, 0)], {"count": 2, "spare_cores": 1}, (2, "cpu", None, 4)),
        ([(2, 0)], {"count": 4}, (4, "cpu", None, 0.5)),
        ([(16, 4)], {"count": 5}, "5 wanted, but Ray has 4"),
        ([(16, 0)], {"device": "cuda"}, "1 wanted, but Ray has 0"),
        ([(3, 0), (3, 0)], {"count": 3, "threads": 2}, "too few cores"),
    ],
)
def test_workers_on_made_up_clusters(monkeypatch, nodes, wishes, expected):
    """Each node is its cores and its GPUs."""
    cluster = SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=lambda: {"GPU": sum(gpus for _, gpus in nodes)},
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": cores}} for cores, _ in nodes],
    )
    monkeypatch.setattr("netrun.ray.workers.ray", cluster)
    options = {"device": None, "count": None, "threads": None, "plugins": []} | wishes
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            plan_workers("model.engine", **options)
    else:
        plan = plan_workers("model.engine", **options)
        assert (plan.count, plan.device, plan.options.get("num_gpus"), plan.options["num_cpus"]) == expected
