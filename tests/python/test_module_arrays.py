"""Arrays of NumPy, PyTorch and CuPy on their way into and out of an engine."""

import functools
import gc
import itertools
import sys
import weakref
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
import torch

import netrun as nr

TYPES = {
    "f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn, "i64": np.int64, "i32": np.int32, "i16": np.int16, "i8": np.int8,
    "u64": np.uint64, "u32": np.uint32, "u16": np.uint16, "u8": np.uint8, "bool": np.bool_,
}  # fmt: skip
DOUBLE = "dim n in 0..100\ndim m in 1..100\ninput x: f32[n, m]\noutput y = 2 * x"
LOOKUP = "input i: i64[2]\noutput y = tensor([10.0, 20.0, 30.0], f32)[i]"
UPDATE = "input total: f32[2, 2]\noutput updated = total + 1 @alias(total)"
VARIED = """dim n in 1..9
dim k in 1..9
input x: f32[n]
input total: f32[1]
output y = x[:, none] + full([k], 1, f32)
output updated = total + 1 @alias(total)
"""


@functools.cache
def build(text, device):
    return nr.compile(text, device=device, tune_seconds=0)


@dataclass
class Host:
    """A program that keeps its arrays in one library and place, and has an engine on some device."""

    library: str
    place: str
    device: str

    def build(self, text):
        return build(text, self.device)

    def put(self, values, dtype=np.float32):
        array = np.array(values, dtype)
        if self.library == "torch":
            bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(torch, array.dtype.name)).to(self.place)
        return pytest.importorskip("cupy").asarray(array) if self.library == "cupy" else array

    def get(self, result):
        assert type(result).__module__.startswith(self.library)
        if self.library == "torch":
            assert result.device.type == self.place
            return result.cpu().double().numpy()
        return (result.get() if self.library == "cupy" else result).astype(np.float64)

    def address(self, array):
        if self.library == "torch":
            return array.data_ptr()
        return array.data.ptr if self.library == "cupy" else array.ctypes.data


def hosts(*names):
    cases = [pytest.param(name, marks=[pytest.mark.gpu] if "cuda" in name else []) for name in names]
    return pytest.fixture(params=cases)


IN_PLACE = ["numpy-cpu-cpu", "torch-cpu-cpu", "torch-cuda-cuda", "cupy-cuda-cuda"]


@hosts(*IN_PLACE, "numpy-cpu-cuda", "torch-cpu-cuda")
def host(request):
    return Host(*request.param.split("-"))


@hosts(*IN_PLACE)
def local(request):
    """The arrays lie where the engine runs."""
    return Host(*request.param.split("-"))


def test_every_type(host):
    types = {name: dtype for name, dtype in TYPES.items() if (name, host.library) != ("fp8", "cupy")}
    script = "".join(
        f"input {name}_: {name}[2, 3]\noutput {name}_t = transpose({name}_, [1, 0])\n" for name in types
    )
    values = np.array([[0, 1, 2], [3, 0, 96]])
    inputs = [host.put(values, dtype) for dtype in types.values()]
    for given, result, dtype in zip(inputs, host.build(script)(*inputs), types.values(), strict=True):
        assert result.dtype == given.dtype
        np.testing.assert_array_equal(host.get(result), values.T.astype(dtype).astype(np.float64))


@pytest.mark.parametrize(
    "view",
    [lambda x: x.T, lambda x: x[::2, 1:], lambda x: x[1:], lambda x: x[:, 2:3], lambda x: x[:0]],
    ids=["transposed", "strided", "unaligned", "column", "empty"],
)
def test_views(host, view):
    values = np.arange(35).reshape(7, 5)
    np.testing.assert_array_equal(host.get(host.build(DOUBLE)(view(host.put(values)))), 2 * view(values))


def test_unusual_numpy_arrays(device):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "f4")])
    records["value"] = values
    for array in [
        np.frombuffer(values.tobytes(), np.float32).reshape(2, 3),
        np.frombuffer(b"." + values.tobytes(), np.float32, offset=1).reshape(2, 3),
        np.broadcast_to(values[1], (4, 3)),
        values[::-1, ::-1],
        values.astype(">f4"),
        values.astype(np.float64).T,
        values.astype(ml_dtypes.bfloat16).T,
        records["value"],
        values.tolist(),
    ]:
        np.testing.assert_array_equal(build(DOUBLE, device)(array), 2 * np.asarray(array, np.float32))


def test_unusual_tensors(device):
    values = torch.arange(6.0, device=device).reshape(2, 3)
    negated = torch.complex(values, values)[:1, 1:2].conj().imag
    for tensor in [torch.nn.Parameter(values), values[1].expand(4, 3), negated]:
        result = build(DOUBLE, device)(tensor)
        assert not result.requires_grad
        assert torch.equal(result, 2 * tensor)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros((1, 1), np.complex64), "'x' has elements of type complex64"),
        (torch.zeros(1, 1, dtype=torch.complex64), "'x' has elements of type torch.complex64"),
        ([["text"]], "'x' has elements of type <U4"),
        (None, "'x' has elements of type object"),
        (np.zeros(3, np.float32), "its rank must be 2, not 1"),
        (np.full((1, 1), 1e300), "which f32 cannot hold"),
    ],
)
def test_bad_inputs(value, message):
    with pytest.raises(nr.Error, match=message):
        build(DOUBLE, "cpu")(value)


def test_an_alias_shows_that_nothing_is_copied(local):
    total = local.put([[1, 2], [3, 4]])
    assert local.address(local.build(UPDATE)(total)) == local.address(total)
    assert local.get(total).tolist() == [[2, 3], [4, 5]]


def test_an_alias_is_updated_even_if_it_had_to_be_copied(host):
    total = host.put([[1, 2], [3, 4]])
    host.build(UPDATE)(total.T)
    assert host.get(total).tolist() == [[2, 3], [4, 5]]


@pytest.mark.parametrize("make", [np.float32, torch.Tensor])
def test_an_alias_is_updated_when_another_input_is_converted(device, make):
    total = make([5])
    assert build(VARIED, device).run({"x": [1.0], "total": total}, {"k": 1})["updated"] is total
    assert total.tolist() == [6]


def test_any_byte_but_zero_is_true(device):
    mask = np.uint8([0, 1, 255]).view(bool)
    assert build("input x: bool[3]\noutput y = cast(x, f32)", device)(mask).tolist() == [0, 1, 1]


def test_a_read_only_array_is_never_updated(device):
    total = np.zeros((2, 2), np.float32)
    total.flags.writeable = False
    assert build(UPDATE, device)(total).all()
    assert not total.any()


def test_results_outlive_later_runs_and_their_engine(host):
    engine = nr.compile(DOUBLE, device=host.device, tune_seconds=0)
    results = [engine(host.put([[number]])) for number in range(20)]
    del engine
    gc.collect()
    assert [host.get(result).item() for result in results] == list(range(0, 40, 2))


def test_a_call_keeps_no_array(host):
    x = host.put([[1.0]])
    before = sys.getrefcount(x)
    result = weakref.ref(host.build(DOUBLE)(x))
    with pytest.raises(nr.Error):
        host.build(DOUBLE)(x, other=x)
    assert result() is None
    assert sys.getrefcount(x) == before


def test_a_fault_is_raised_by_its_own_call(host):
    engine = host.build(LOOKUP)
    with pytest.raises(nr.Error, match="out of range") as caught:
        engine(host.put([0, 3], np.int64))
    assert caught.value.diagnostics[0].line == 2
    assert host.get(engine(host.put([2, 0], np.int64))).tolist() == [30, 10]


def test_extents_from_data(host):
    engine = host.build("input x: f32[4, 2]\noutput y = x[x[:, 0] > 0]")
    for values in [np.array([[1, 2], [-3, 4], [5, 6], [-7, 8]]), np.zeros((4, 2))]:
        np.testing.assert_array_equal(host.get(engine(host.put(values))), values[values[:, 0] > 0])


def test_shape_tensors_stay_on_the_host(host):
    engine = host.build(
        "input x: f32[1, 1]\ninput size: i64[2] @values(1, 6)\noutput y = x + full(size, 1, f32)"
    )
    x = host.put([[4]])
    assert host.get(engine(x, [2, 3])).tolist() == [[5] * 3] * 2
    assert host.get(engine(x, np.array([3, 1, 2])[::2])).tolist() == [[5] * 2] * 3


@pytest.mark.parametrize("format_", ["hwc", "chw4"])
def test_formats(host, format_):
    engine = host.build(f"input x: f32[2, 3, 4, 5] @format({format_})\noutput y = x + 1 @format({format_})")
    values = np.arange(120).reshape(2, 3, 4, 5)
    if format_ == "chw4" and host.place == "cuda":
        with pytest.raises(nr.Error, match="'x' has the format chw4"):
            engine(host.put(values))
    else:
        np.testing.assert_array_equal(host.get(engine(host.put(values))), values + 1)


def test_calls_in_a_row_may_differ_in_anything():
    engine = build(VARIED, "cpu")
    for make, n, k in itertools.product([np.asarray, torch.from_numpy], [2, 3], [4, 5]):
        for names in [["x"], ["x", "total"]]:
            results = engine.run(
                {name: make(np.ones(n if name == "x" else 1, np.float32)) for name in names}, {"k": k}
            )
            assert ("updated" in results) == ("total" in names)
            assert (type(results["y"]), results["y"].tolist()) == (type(make(np.ones(1))), [[2] * k] * n)
