"""Times PyTorch at its best: f16, channels last, weights frozen, replayed from one CUDA graph.

Cases compile side by side, one process each. They take turns on the GPU whenever anything is timed, and the
final timings wait until every process has finished compiling.
"""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from threading import Barrier
from typing import Any

import torch
from torch import nn

import models

Forward = Callable[..., object]


def fused(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> Forward:
    """Eager, or for a CNN TorchScript's folded batch norms and cuDNN's fused conv, add and relu."""
    if not any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
        return model
    return torch.jit.optimize_for_inference(torch.jit.trace(model, inputs))


def compiled(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> Forward:
    """`torch.compile` with freezing."""
    from torch._inductor import config

    config.freezing = True
    forward = torch.compile(model)
    forward(*inputs)
    return forward


METHODS = {"fused": fused, "compile": compiled}


def capture(forward: Forward, inputs: tuple[torch.Tensor, ...]) -> torch.cuda.CUDAGraph:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward(*inputs)
    return graph


def median_ms(graph: torch.cuda.CUDAGraph) -> float:
    """The median over 15 groups of 20 back-to-back replays, by CUDA events, after one warm group."""
    times: list[float] = []
    for _ in range(16):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(20):
            graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 20)
    return statistics.median(times[1:])


def take_turns_when_tuning(gpu: AbstractContextManager[object]) -> None:
    """Inductor times its candidate kernels, and would choose badly on a busy GPU."""
    from torch._inductor.runtime.benchmarking import benchmarker

    unlocked = benchmarker.benchmark_gpu

    def locked(*args: Any, **kwargs: Any) -> Any:
        with gpu:
            return unlocked(*args, **kwargs)

    benchmarker.benchmark_gpu = locked  # type: ignore[method-assign]


@torch.no_grad()
def time_case(
    name: str, batch: int, methods: list[str], gpu: AbstractContextManager[object], all_ready: Barrier
) -> float:
    try:
        torch.backends.cudnn.benchmark = True
        take_turns_when_tuning(gpu)
        model, inputs = models.in_f16(
            models.make_model(name, "cuda"), models.make_inputs(name, batch, "cuda")
        )
        with gpu:
            model(*inputs).cpu()  # cuDNN times its algorithms on the first run.
        forwards = [METHODS[method](model, inputs) for method in methods]
        with gpu:
            graphs = [capture(forward, inputs) for forward in forwards]
    finally:
        all_ready.wait()
    with gpu:
        return min(median_ms(graph) for graph in graphs)


def time_cases(cases: list[tuple[str, int]], methods: list[str]) -> list[float]:
    """For each network and batch size, the time in ms of the fastest of the methods."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(len(cases), spawn) as pool:
        gpu, all_ready = manager.Lock(), manager.Barrier(len(cases))
        timings = [pool.submit(time_case, name, batch, methods, gpu, all_ready) for name, batch in cases]
        return [timing.result() for timing in timings]
