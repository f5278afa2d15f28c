"""What the tests of netrun on Ray share. They look only at processes that they started."""

import ipaddress
import os
import re
import secrets
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

from command import BINARY, ROOT

MANUAL = (ROOT / "docs/serving.md").read_text("utf-8")
PATIENCE_SECONDS = 300

# Each Python process of a run loads this. It notes the hosts that the process names, and stops it short of
# any but loopback.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as hosts:
        print(host, file=hosts)
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise PermissionError(f"the test allows no contact with {host}")

sys.addaudithook(watch)
"""


def snippets(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.M | re.S)


def infer(client, model, inputs, binary=True, **options):
    tensors = [
        triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in inputs.items()
    ]
    return client.infer(model, tensors, **options)


def connect(address):
    return triton.InferenceServerClient(address, network_timeout=PATIENCE_SECONDS)


def sample_ids(seed, rows=1, tokens=5):
    return np.random.default_rng(seed).integers(1000, size=(rows, tokens))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


@contextmanager
def watched_environment():
    """For a Ray with its own folder and token. On leaving, checks that it named no host but loopback."""
    # Not under pytest's folder, where the paths of Ray's sockets would be too long.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(WATCHER)
        paths = os.pathsep.join([folder, str(BINARY.parent / "python")])
        # On a busy machine, Ray Serve would give up on its proxy before that has started.
        patience = {"RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": str(PATIENCE_SECONDS)}
        yield (
            os.environ
            | patience
            | {"PYTHONPATH": paths, "RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex()}
        )
        hosts = set(Path(folder, "hosts").read_text().split())
        assert {"127.0.0.1"} <= hosts <= {"127.0.0.1", "::1", "localhost"}


def family(process):
    return [process, *process.children(recursive=True)]


def titled(process, text):
    """Ray puts the name of an actor in its process's title."""
    found = []
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            if text in " ".join(member.cmdline()):
                found.append(member)
    return found


def check_sockets(process):
    """Returns how many sockets listen."""
    listening = 0
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            for each in member.net_connections("inet"):
                listening += each.status == psutil.CONN_LISTEN
                for end in filter(None, [each.laddr, each.raddr]):
                    address = ipaddress.ip_address(end.ip.removeprefix("::ffff:"))
                    assert address.is_loopback, f"{member.cmdline()} has {each}"
    return listening


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def started(command, **options):
    """A process that does not outlive the block, and nor do its descendants."""
    process = psutil.Popen(command, text=True, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in family(process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@contextmanager
def served(*arguments, **options):
    """Runs `netrun serve` on a free port, and checks that it ends cleanly. Gives its process and address."""
    with started([BINARY, "serve", *arguments, "--port", "0"], stdout=subprocess.PIPE, **options) as process:
        line = next((line for line in process.stdout if line.startswith("Serving")), None)
        assert line, "the server did not start"
        yield process, re.search(r"http://(\S+)", line)[1]
        members = family(process)
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 0
        wait_until(lambda: not any(map(is_alive, members)))
