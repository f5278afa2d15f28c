"""How many workers there are, what each reserves, and how it gets its engine."""

import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

import netrun

# An engine, which is sent to the workers, or a file that every one of them can read.
Network = netrun.Engine | str | os.PathLike[str]


@dataclass(frozen=True)
class Workers:
    count: int
    device: str
    # Ray's options for each one's actor.
    options: dict[str, Any]
    source: "ray.ObjectRef[bytes] | Path"
    plugins: tuple[Path, ...]

    def load_engine(self) -> netrun.Engine:
        """To be called in a worker, to which Ray shows only its own GPU."""
        for library in self.plugins:
            netrun.load_plugins(library)
        if isinstance(self.source, Path):
            return netrun.load(self.source, device=self.device)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "network.engine")
            path.write_bytes(ray.get(self.source))
            return netrun.load(path, device=self.device)


def plan_workers(
    network: Network | bytes,
    *,
    device: str | None,
    count: int | None,
    threads: int | None,
    plugins: Sequence[str | os.PathLike[str]],
    spare_cores: int = 0,
) -> Workers:
    """One for each GPU, or on the CPU one for each node. `spare_cores` of each node stay free."""
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running: call netrun.ray.cluster.start_local() or ray.init() first")
    for name, value in [("workers", count), ("threads", threads)]:
        if value is not None and value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")
    gpus = int(ray.cluster_resources().get("GPU", 0))
    if device is None and isinstance(network, netrun.Engine):
        device = network.device.partition(":")[0]
    device = device or ("cuda" if gpus else "cpu")
    if device == "cuda":
        count = count or max(gpus, 1)
        if count > gpus:
            raise ValueError(f"each worker needs a GPU of its own: {count} wanted, but Ray has {gpus}")
        options: dict[str, Any] = {"num_gpus": 1, "num_cpus": threads or 0}
    elif device == "cpu":
        count, cores = _share_cores(count, threads, spare_cores)
        # Ray would set this too, but only after the process has started and may have loaded OpenMP.
        variables = {"OMP_NUM_THREADS": str(max(int(cores), 1))}
        options = {"num_cpus": cores, "runtime_env": {"env_vars": variables}}
    else:
        raise ValueError(f"the device is 'cpu' or 'cuda', not '{device}': Ray gives each worker its GPU")
    libraries = tuple(Path(library).absolute() for library in plugins)
    return Workers(count, device, options, _publish(network), libraries)


def _share_cores(count: int | None, threads: int | None, spare_cores: int) -> tuple[int, float]:
    nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    free = [max(cores - spare_cores, 0) for cores in nodes if cores] or [0]
    count = count or len(free)
    if threads:
        if sum(cores // threads for cores in free) < count:
            raise ValueError(f"Ray has too few cores for {count} workers with {threads} threads each")
        return count, threads
    share = min(free) / math.ceil(count / len(free))
    # Ray takes fractions only below 1, and adds them up in fixed point.
    return count, math.floor(share) or math.floor(share * 1024) / 1024


def _publish(network: Network | bytes) -> "ray.ObjectRef[bytes] | Path":
    if isinstance(network, netrun.Engine):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "network.engine")
            network.save(path)
            network = path.read_bytes()
    return ray.put(network) if isinstance(network, bytes) else Path(network).absolute()
