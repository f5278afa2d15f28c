"""The server of `netrun serve`: an HTTP port in this process, in front of Ray Serve's replicas.

Ray Serve's own proxy stays off. It would take in a body of any size before the deployment could refuse it,
and would fail the requests of a worker that dies.
"""

import logging
import os
import socket
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import ray
import uvicorn
from ray import serve
from ray._common.network_utils import build_address
from ray.serve.handle import DeploymentHandle

from netrun.ray import cluster
from netrun.ray.endpoint import MAX_REQUEST_BYTES, Endpoint
from netrun.ray.serve import Replicas, bind
from netrun.ray.workers import plan_workers

# Triton's client fails on a connection that the server closed while it lay idle.
KEEP_ALIVE_SECONDS = 3600
SHUTDOWN_SECONDS = 10


def run(settings: Namespace) -> None:
    """Serves until it is interrupted or terminated."""
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    # Ray's processes would warn the user about their own calls.
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")
    with _listen(settings.host, settings.port) as listener, _connected(settings.address):
        workers = plan_workers(
            _read(settings.engine),
            device=settings.device,
            count=settings.workers,
            threads=settings.threads,
            plugins=settings.plugin,
        )
        name, limit = settings.name, settings.max_request_bytes or MAX_REQUEST_BYTES
        application = bind(workers, name, settings.max_batch, settings.max_delay_ms, limit)
        with _deployed(application, name, is_shared=bool(settings.address)) as handle:
            signature = handle.signature.remote().result()
            config = uvicorn.Config(
                Endpoint(name, signature, Replicas(handle), limit).app(),
                log_level="warning",
                ws="none",
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
            url = f"http://{build_address(*listener.getsockname()[:2])}"
            print(f"Serving '{name}' at {url} (workers: {workers.count}, on {workers.device})", flush=True)
            uvicorn.Server(config).run([listener])


def _read(descriptor: int) -> bytes:
    with os.fdopen(descriptor, "rb") as file:
        return file.read()


def _listen(host: str, port: int) -> socket.socket:
    """Comes before Ray, so that a port that is taken is reported at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ValueError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    try:
        cluster.join(address) if address else cluster.start_local()
        yield
    finally:
        ray.shutdown(wait_for_processes=True)


@contextmanager
def _deployed(application: serve.Application, model: str, is_shared: bool) -> Iterator[DeploymentHandle]:
    """Leaves the cluster as it was found."""
    name = f"netrun-{model}"
    if name in serve.status().applications:
        raise ValueError(
            f"the cluster has an application '{name}' already: delete it, or give another --name"
        )
    serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
    try:
        yield serve.run(application, name=name, route_prefix=None)
    finally:
        serve.delete(name)
        status = serve.status()
        # If it stayed, a later `serve.run` on the cluster would get no HTTP port.
        if is_shared and not status.proxies and not status.applications:
            serve.shutdown()
