"""All that comes before netrun's turn in `networks.py`: its files, PyTorch's results, and PyTorch's times.

PyTorch takes one core a long time to compile, so the work goes to a process for each core. The final timings
wait until every process has finished.
"""

import multiprocessing
import os
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Barrier

import torch
from safetensors.torch import load_file, save_file

import models
import peer
from models import BINARY, NETWORKS, SURVEY, Case


@dataclass
class Prepared:
    case: Case
    root: Path
    peer_ms: float | None = None

    @property
    def folder(self) -> Path:
        """Has the inputs and PyTorch's exact result, which all precisions share, and later netrun's."""
        return self.root / replace(self.case, precision="f16").stem

    @property
    def model_file(self) -> Path:
        """The weights of a script, or an ONNX model. Those of the survey have an open batch size."""
        name = self.case.name
        if NETWORKS[name].script:
            return self.root / f"{name}.safetensors"
        return self.root / f"{name}.onnx" if name in SURVEY else self.folder / "model.onnx"

    @property
    def error_file(self) -> Path:
        """Is written last, so it shows that the case is ready."""
        return self.folder / f"{self.case.precision}.error"

    @property
    def torch_error(self) -> float:
        return float(self.error_file.read_text())

    @property
    def network(self) -> list[str]:
        """The arguments that select it."""
        network = NETWORKS[self.case.name]
        script = [*network.arguments, "--weights"] if network.script else []
        return [*script, str(self.model_file), "--precision", self.case.precision]

    @property
    def inputs(self) -> list[str]:
        return [f"--input={file.stem}={file}" for file in sorted((self.folder / "inputs").iterdir())]


@dataclass
class Worker:
    """The state of one process."""

    gpu: AbstractContextManager[object]
    everyone: Barrier
    graphs: dict[Case, list[torch.cuda.CUDAGraph]] = field(default_factory=dict)
    start: float = field(default_factory=time.monotonic)


worker: Worker


def start_worker(gpu: AbstractContextManager[object], everyone: Barrier, has_peer: bool) -> None:
    global worker
    worker = Worker(gpu, everyone)
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // everyone.parties))
    if has_peer:
        peer.take_turns_when_tuning(gpu)


def wait_for_everyone() -> None:
    worker.everyone.wait()


def write_model(prepared: Prepared, model: torch.nn.Module, inputs: models.Inputs) -> None:
    network, partial = NETWORKS[prepared.case.name], prepared.model_file.with_suffix(".partial")
    if network.script:
        save_file(model.state_dict(), partial)
    else:
        open_batch = prepared.case.name in SURVEY
        sample = {name: x[:1] for name, x in inputs.items()} if open_batch else inputs
        models.export(model, sample, network.output, partial, open_batch)
    partial.rename(prepared.model_file)


@torch.no_grad()
def write_files(of_network: list[Prepared], device: str) -> None:
    """Writes what netrun needs for the cases of one network, and what to compare its results with."""
    model = models.make_model(of_network[0].case.name, device)
    for prepared in of_network:
        case, folder = prepared.case, prepared.folder
        inputs = models.make_inputs(case.name, case.batch, device, case.tokens)
        if not NETWORKS[case.name].script:
            inputs = models.widened(inputs)
        (folder / "inputs").mkdir(parents=True, exist_ok=True)
        if not prepared.model_file.exists():
            write_model(prepared, model, inputs)
        if not any(folder.glob("*.error")):
            for name, tensor in inputs.items():
                save_file({name: tensor}, folder / "inputs" / f"{name}.safetensors")
            save_file({"exact": models.run_f32(model, inputs).contiguous()}, folder / "exact.safetensors")
        exact = load_file(folder / "exact.safetensors")["exact"]
        error = models.relative_error(models.run_in(model, inputs, case.precision), exact)
        prepared.error_file.write_text(str(error))
    torch.cuda.empty_cache()


def capture_peer(case: Case, methods: list[str]) -> None:
    model = models.make_model(case.name, "cuda")
    inputs = models.make_inputs(case.name, case.batch, "cuda", case.tokens)
    graphs = peer.capture_each(*models.in_precision(model, inputs, case.precision), methods, worker.gpu)
    worker.graphs[case] = graphs
    with worker.gpu:
        glances = [f"{name} {peer.glance_ms(graph):.3f}" for name, graph in zip(methods, graphs, strict=True)]
    seconds = time.monotonic() - worker.start
    print(f"{case}: PyTorch is ready after {seconds:.0f} s; roughly {', '.join(glances)} ms", file=sys.stderr)


def compile_netrun(prepared: Prepared) -> None:
    """Fills netrun's cache with the kernels that it will start from."""
    target = "sm_{}{}".format(*torch.cuda.get_device_capability())
    engine = prepared.root / f"{prepared.case.stem}.engine"
    sizes = [f"--dim=batch={prepared.case.batch}", "--target", target]
    subprocess.run(
        ["nice", BINARY, "build", *prepared.network, *sizes, "-o", engine], capture_output=True, check=False
    )
    engine.unlink(missing_ok=True)


def time_peers() -> dict[Case, float]:
    """Of the cases that this process captured. The barrier gives each process one such job."""
    wait_for_everyone()
    with worker.gpu:
        return {case: peer.fastest_ms(graphs) for case, graphs in worker.graphs.items()}


def report_failures(jobs: dict[str, Future[None]]) -> None:
    for label, job in jobs.items():
        if job.exception():
            print(f"{label}: PyTorch failed: {job.exception()!r}", file=sys.stderr)


def add_peer_times(
    pool: ProcessPoolExecutor, processes: int, ready: list[Prepared], methods: dict[Case, list[str]]
) -> None:
    cases = sorted((each.case for each in ready), key=lambda case: list(NETWORKS).index(case.name))
    captures = {str(case): pool.submit(capture_peer, case, methods[case]) for case in cases if methods[case]}
    # These take up the cores that fall idle while the slowest captures finish.
    compilations = [pool.submit(compile_netrun, each) for each in ready if each.case.name in SURVEY]
    report_failures(captures)
    for compilation in compilations:
        compilation.cancel()
    timings = [pool.submit(time_peers) for _ in range(processes)]
    times = {case: ms for timing in timings for case, ms in timing.result().items()}
    for each in ready:
        each.peer_ms = times.get(each.case)


def prepare_all(methods: dict[Case, list[str]], device: str, root: Path) -> list[Prepared]:
    """Takes the peer's methods for each case, and returns the cases that PyTorch could run.

    What `root` already has for a case is used again.
    """
    has_peer = any(methods.values())
    every = [Prepared(case, root) for case in methods]
    missing = defaultdict(list)
    for prepared in every:
        if not prepared.error_file.exists():
            missing[prepared.case.name].append(prepared)
    if not missing and not has_peer:
        return every

    spawn = multiprocessing.get_context("spawn")
    processes = min(len(every) if has_peer else len(missing), len(os.sched_getaffinity(0)))
    shared = spawn.Lock(), spawn.Barrier(processes), has_peer
    with ProcessPoolExecutor(processes, spawn, start_worker, shared) as pool:
        # A pool starts a process only when all others are busy.
        wait([pool.submit(wait_for_everyone) for _ in range(processes)])
        report_failures({name: pool.submit(write_files, each, device) for name, each in missing.items()})
        ready = [prepared for prepared in every if prepared.error_file.exists()]
        if has_peer:
            add_peer_times(pool, processes, ready, methods)
    return ready
