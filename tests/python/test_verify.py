"""`netrun verify` names the line at which a result first goes wrong."""

import numpy as np
import pytest

# Like the first layers of a model that was trained in bf16, `wide` has a few huge channels.
OVERFLOW = """weights w = random
input x: f16[32, 64]
hidden = x |> Linear(w.first, 64) |> relu
wide = matmul(hidden * {gain}, param(w.second.weight, [64, 96]) * {gain}){attribute}
normal = layer_norm(wide)
output y = normal |> Linear(w.third, 16)
"""

KERNEL = '''weights w = random
input x: f16[8, 64]
plugin doubled(x: T[n, c], last) -> y: T[n, c] {{
  cuda(grid = [n], block = 64) """
    if (threadIdx.x <= last) y(blockIdx.x, threadIdx.x) = 2 * float(x(blockIdx.x, threadIdx.x));
    else y(blockIdx.x, threadIdx.x) = 0;
  """
  return 2 * x
}}
a = x |> Linear(w.a, 64) |> doubled({})
b = a |> Linear(w.b, 64) |> doubled({})
output c = b |> Linear(w.c, 64) |> doubled({})
'''


def first_error(result):
    return next(line for line in result.stderr.splitlines() if ": error: " in line)


def test_an_f16_overflow_is_named_where_it_happens(netrun, device):
    script = netrun.script(OVERFLOW.format(gain=300, attribute=""))
    x = np.random.default_rng(0).standard_normal((32, 64)).astype(np.float16)
    assert np.isnan(netrun.evaluate(script, {"x": x}, ["y"], "--device", device)["y"]).any()
    result = netrun("verify", script, "--input", "x=x.in.npy", "--device", device, status=1)
    assert "script.net:4:" in first_error(result)
    assert "overflows f16" in result.stderr


@pytest.mark.parametrize(("gain", "attribute"), [(30, ""), (300, " @precision(f32)")])
def test_the_same_network_passes_without_the_overflow(netrun, device, gain, attribute):
    netrun("verify", netrun.script(OVERFLOW.format(gain=gain, attribute=attribute)), "--device", device)


@pytest.mark.gpu
@pytest.mark.parametrize("faulty", range(3))
def test_a_kernel_that_misses_a_column_is_named(netrun, faulty):
    script = netrun.script(KERNEL.format(*[62 if use == faulty else 63 for use in range(3)]))
    assert f"script.net:{10 + faulty}:" in first_error(netrun("verify", script, "--device", "cuda", status=1))
