"""Times PyTorch at its best: 16 bits, channels last, weights frozen, replayed from one CUDA graph.

Cases compile side by side, in several processes. They take turns on the GPU whenever anything is timed.
"""

import functools
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import nn

from models import batch_norms

Forward = Callable[..., object]

# As in `netrun bench`, a slow network gets fewer replays in a group, and then fewer groups.
GROUP_MS, TOTAL_MS = 200, 1500
# A method that is this much slower than another at a glance needs no closer look.
CLEARLY_SLOWER = 1.2


def run_aside(forward: Forward, inputs: tuple[torch.Tensor, ...], runs: int = 1) -> None:
    """First runs load and compile kernels, for which no turn on the GPU is needed.

    cuDNN's choices are kept for each thread, so those that are made here, untimed, are forgotten.
    """
    torch.backends.cudnn.benchmark = False
    with ThreadPoolExecutor(1) as thread:
        for _ in range(runs):
            thread.submit(torch.no_grad()(lambda: forward(*inputs))).result()
    torch.backends.cudnn.benchmark = True


def eager(model: nn.Module, _inputs: tuple[torch.Tensor, ...]) -> Forward:
    return model


def fused(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> Forward:
    """Eager, or for a CNN TorchScript's folded batch norms and cuDNN's fused conv, add and relu."""
    if not batch_norms(model):
        return model
    forward: Forward = torch.jit.optimize_for_inference(torch.jit.trace(model, inputs, check_trace=False))
    run_aside(forward, inputs, runs=3)
    return forward


def compiled(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> Forward:
    """`torch.compile` with freezing."""
    from torch._inductor import config

    config.freezing = True
    config.compile_threads = 6
    forward = torch.compile(model, dynamic=False)
    forward(*inputs)
    return forward


METHODS = {"eager": eager, "fused": fused, "compile": compiled}


@functools.cache
def pool_owner() -> torch.cuda.CUDAGraph:
    """Keeps a memory pool alive for a process's graphs. With one each, many large cases would not fit."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        vars(graph)["operands"] = torch.zeros(1, device="cuda")
    return graph


def capture(forward: Forward, inputs: tuple[torch.Tensor, ...]) -> torch.cuda.CUDAGraph:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            forward(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool_owner().pool()):
        forward(*inputs)
    return graph


def group_ms(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    """The mean of back-to-back replays, by CUDA events."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / replays


def repeats_within(total_ms: float, each_ms: float, most: int) -> int:
    return max(1, min(most, int(total_ms / each_ms)))


def median_ms(graph: torch.cuda.CUDAGraph) -> float:
    """The median over 15 groups of 20 replays, after one warm group."""
    warm_ms = group_ms(graph, repeats_within(GROUP_MS, group_ms(graph, 1), 20))
    replays = repeats_within(GROUP_MS, warm_ms, 20)
    groups = max(3, repeats_within(TOTAL_MS, warm_ms * replays, 15))
    return statistics.median(group_ms(graph, replays) for _ in range(groups))


def glance_ms(graph: torch.cuda.CUDAGraph) -> float:
    return min(group_ms(graph, 2) for _ in range(2))


def fastest_ms(graphs: list[torch.cuda.CUDAGraph]) -> float:
    glances = [glance_ms(graph) for graph in graphs]
    limit = CLEARLY_SLOWER * min(glances)
    return min(median_ms(graph) for graph, ms in zip(graphs, glances, strict=True) if ms <= limit)


def take_turns_when_tuning(gpu: AbstractContextManager[object]) -> None:
    """Inductor times its candidate kernels, and would choose badly on a busy GPU."""
    from torch._inductor.runtime.benchmarking import benchmarker

    unlocked = benchmarker.benchmark_gpu

    def locked(*args: Any, **kwargs: Any) -> Any:
        with gpu:
            return unlocked(*args, **kwargs)

    benchmarker.benchmark_gpu = locked  # type: ignore[method-assign]


@torch.no_grad()
def capture_each(
    model: nn.Module,
    inputs: tuple[torch.Tensor, ...],
    methods: list[str],
    gpu: AbstractContextManager[object],
) -> list[torch.cuda.CUDAGraph]:
    """A graph for each method, which keeps alive all that it reads."""
    run_aside(model, inputs)
    with gpu:
        model(*inputs).sum().item()  # cuDNN times its algorithms on the first run.
    torch.cuda.empty_cache()
    forwards = [METHODS[method](model, inputs) for method in methods]
    with gpu:
        graphs = [capture(forward, inputs) for forward in forwards]
    torch.cuda.empty_cache()
    for graph in graphs:
        vars(graph)["operands"] = forwards, inputs
    return graphs
