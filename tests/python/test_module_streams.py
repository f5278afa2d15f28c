"""The order of an engine's runs among the caller's own work on a GPU."""

import numpy as np
import pytest
import torch

import netrun as nr
from test_module_arrays import DOUBLE, LOOKUP, build

pytestmark = pytest.mark.gpu
# For `torch.cuda._sleep`: about a quarter of a second.
CYCLES = 500_000_000


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("is_default", [True, False])
def test_a_run_follows_the_current_stream_without_waiting(library, is_default):
    engine = build(DOUBLE, "cuda")
    stream = torch.cuda.default_stream() if is_default else torch.cuda.Stream()
    x = torch.zeros(4, 4, device="cuda")
    array, current = x, torch.cuda.stream(stream)
    if library == "cupy":
        cupy = pytest.importorskip("cupy")
        array, current = cupy.from_dlpack(x), cupy.cuda.ExternalStream(stream.cuda_stream)
    torch.cuda.synchronize()
    # The first round loads kernels and allocates, which may wait.
    for cycles in [0, CYCLES]:
        result = None
        with torch.cuda.stream(stream):
            torch.cuda._sleep(cycles)
            x += 1
        with current:
            result = engine(array)
        has_waited = stream.query()
        stream.synchronize()
    assert not has_waited
    assert result.tolist() == [[4] * 4] * 4


def test_a_fault_can_be_left_for_later():
    engine = build(LOOKUP, "cuda")
    engine.run({"i": torch.tensor([0, 3], device="cuda")}, check=False)
    with pytest.raises(nr.Error, match="out of range"):
        engine.check()
    engine.check()


def test_a_graph_captures_a_run_that_can_fault():
    context = build(LOOKUP, "cuda").create_context()
    index = torch.tensor([0, 1], device="cuda")
    context(index)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = context(index + 1) + 1
    index.copy_(torch.tensor([1, -1]))
    graph.replay()
    assert result.tolist() == [31, 11]
    index.fill_(2)
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(nr.Error, match="out of range"):
        context.check()


def test_a_host_output_is_ready_on_return():
    engine = build("input x: f32[4]\noutput y = sum(x) @host", "cuda")
    x = torch.zeros(4, device="cuda")
    engine(x)
    torch.cuda._sleep(CYCLES // 10)
    result = engine(x + 1)
    assert (result.device.type, result.item()) == ("cpu", 4)


def test_arrays_in_the_wrong_place_or_type_are_refused():
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(nr.Error, match="is on GPU 0, but the engine needs it in host memory"):
        build(DOUBLE, "cpu")(x)
    with pytest.raises(nr.Error, match="the types differ"):
        build(DOUBLE, "cpu")(x.half())
    with pytest.raises(nr.Error, match="the types differ"):
        build(DOUBLE, "cuda")(x.half())
    with pytest.raises(nr.Error, match="'a' is in host memory"):
        build("input a: f32[2, 2]\ninput b: f32[2, 2]\noutput y = a + b", "cuda")(np.ones((2, 2), "f4"), x)
