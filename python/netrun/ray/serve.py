"""A Ray Serve deployment with an engine in each replica, which batches the requests that wait for it."""

import asyncio
import os
from collections.abc import Sequence

from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle
from starlette.applications import Starlette

import netrun
from netrun.ray.batching import Answer, Batcher, EngineFailed, Outcome
from netrun.ray.cluster import confine_replica
from netrun.ray.endpoint import MAX_REQUEST_BYTES, Endpoint, Refusal, Reply
from netrun.ray.signature import Signature, Tensors
from netrun.ray.workers import Network, Workers, plan_workers

# The requests that one worker may hold, and that may wait for a worker. Any more are refused.
MAX_REQUESTS_PER_WORKER = 512
MAX_WAITING_REQUESTS = 1024
# A request that kills its worker must not go on to kill them all, again and again.
MAX_ATTEMPTS = 3
READY_SECONDS = 5


def application(
    network: Network,
    name: str,
    *,
    max_batch: int | None = None,
    max_delay_ms: float = 0,
    max_request_bytes: int = MAX_REQUEST_BYTES,
    device: str | None = None,
    workers: int | None = None,
    threads: int | None = None,
    plugins: Sequence[str | os.PathLike[str]] = (),
) -> serve.Application:
    """For `ray.serve.run`. It answers the KServe v2 protocol as the model `name`, on Ray Serve's own port."""
    plan = plan_workers(network, device=device, count=workers, threads=threads, plugins=plugins)
    return bind(plan, name, max_batch, max_delay_ms, max_request_bytes)


def bind(
    workers: Workers, name: str, max_batch: int | None, max_delay_ms: float, max_request_bytes: int
) -> serve.Application:
    if not name or "/" in name:
        raise ValueError(f"'{name}' cannot name a model, since it must be one part of a URL's path")
    if max_batch is not None and max_batch < 1:
        raise ValueError(f"the maximum batch must be at least 1, not {max_batch}")
    deployment = serve.deployment(
        serve.ingress()(Replica),
        num_replicas=workers.count,
        ray_actor_options=workers.options,
        max_ongoing_requests=MAX_REQUESTS_PER_WORKER,
        max_queued_requests=MAX_WAITING_REQUESTS,
        max_constructor_retry_count=3,
        health_check_period_s=1,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config={"log_level": "WARNING", "enable_access_log": False},
    )
    return deployment.bind(workers, name, max_batch, max_delay_ms, max_request_bytes)


class Replica:
    def __init__(
        self, workers: Workers, name: str, max_batch: int | None, max_delay_ms: float, max_request_bytes: int
    ) -> None:
        confine_replica()
        self._batcher = Batcher(workers.load_engine(), max_batch)
        self._app = Endpoint(name, self._batcher.signature, self, max_request_bytes).app()
        self._failure: EngineFailed | None = None
        self._run_batch.set_max_batch_size(min(self._batcher.max_batch, MAX_REQUESTS_PER_WORKER))
        self._run_batch.set_batch_wait_timeout_s(max_delay_ms / 1000)

    def __serve_build_asgi_app__(self) -> Starlette:
        return self._app

    async def infer(self, inputs: Tensors) -> Reply | Refusal:
        try:
            outcome: Outcome = await self._run_batch(inputs)
        except EngineFailed as failure:
            self._failure = failure
            return Refusal(503, f"the worker's engine has failed: {failure}")
        if not isinstance(outcome, Answer):
            return Refusal(503 if isinstance(outcome, netrun.OutOfMemory) else 400, str(outcome))
        worker = serve.get_replica_context().replica_tag
        return Reply(outcome.outputs, {"batch_size": outcome.batch_size, "worker": worker})

    async def is_ready(self) -> bool:
        return self._failure is None

    async def signature(self) -> Signature:
        return self._batcher.signature

    async def check_health(self) -> None:
        """Ray Serve replaces a replica in which this raises."""
        if self._failure:
            raise self._failure

    @serve.batch  # type: ignore[untyped-decorator]
    async def _run_batch(self, requests: list[Tensors]) -> list[Outcome]:
        # The next batch gathers while this one runs.
        return await asyncio.to_thread(self._batcher.run, requests)


class Replicas:
    """Calls a running application. A run changes nothing, so one whose worker dies goes to another."""

    def __init__(self, handle: DeploymentHandle) -> None:
        self._infer = handle.options(method_name="infer")
        self._is_ready = handle.options(method_name="is_ready")

    async def infer(self, inputs: Tensors) -> Reply | Refusal:
        for _ in range(MAX_ATTEMPTS):
            try:
                reply: Reply | Refusal = await self._infer.remote(inputs)
                return reply
            except RayActorError:
                continue
            except BackPressureError:
                return Refusal(503, f"the server is busy: {MAX_WAITING_REQUESTS} requests wait for a worker")
            except DeploymentUnavailableError:
                return Refusal(503, "no worker could be started")
        return Refusal(503, f"the request's worker died, {MAX_ATTEMPTS} times")

    async def is_ready(self) -> bool:
        try:
            return bool(await asyncio.wait_for(self._is_ready.remote(), READY_SECONDS))
        except (asyncio.TimeoutError, RayActorError, BackPressureError, DeploymentUnavailableError):
            return False
