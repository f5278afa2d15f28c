"""Times PyTorch at its best: 16 bits, channels last, weights frozen, replayed from one CUDA graph.

Cases compile side by side, one process each. They take turns on the GPU whenever anything is timed, and the
final timings wait until every process has finished compiling.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from threading import Barrier
from typing import Any

import torch
from torch import nn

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
    config.compile_threads = torch.get_num_threads()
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


@dataclass
class Turns:
    """What the processes share."""

    gpu: AbstractContextManager[object]
    all_ready: Barrier

    @contextmanager
    def until_all_are_ready(self) -> Iterator[None]:
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // self.all_ready.parties))
        try:
            yield
        finally:
            self.all_ready.wait()


@torch.no_grad()
def capture_each(
    model: nn.Module, inputs: tuple[torch.Tensor, ...], methods: list[str], turns: Turns
) -> list[torch.cuda.CUDAGraph]:
    """A graph for each method, which keeps alive all that it reads."""
    if not methods:
        return []
    torch.backends.cudnn.benchmark = True
    take_turns_when_tuning(turns.gpu)
    with turns.gpu:
        model(*inputs).cpu()  # cuDNN times its algorithms on the first run.
    forwards = [METHODS[method](model, inputs) for method in methods]
    with turns.gpu:
        graphs = [capture(forward, inputs) for forward in forwards]
    for graph in graphs:
        vars(graph)["operands"] = forwards, inputs
    return graphs
