"""What DLPack leaves to each library of arrays: its allocator, its types and its current stream.

The extension calls these. PyTorch and CuPy are imported only once one of their arrays has been seen.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import ml_dtypes
import numpy as np

# The array, its capsule or None if netrun lacks its type, and its type if the capsule cannot say it.
Exported = tuple[Any, object | None, str | None]
# Gives a new array and its address.
Maker = Callable[[], tuple[Any, int]]

# NumPy, ml_dtypes and PyTorch agree on these names.
TYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "fp8": "float8_e4m3fn",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "u64": "uint64",
    "u32": "uint32",
    "u16": "uint16",
    "u8": "uint8",
    "bool": "bool",
}
DTYPES = {type_: np.dtype(getattr(ml_dtypes, name, name)) for type_, name in TYPE_NAMES.items()}
# NumPy exports these only as integers of the same size.
STAND_INS = {DTYPES["bf16"]: ("bf16", np.uint16), DTYPES["fp8"]: ("fp8", np.uint8)}
DLPACK_VERSION = (1, 0)


class Library:
    # A capsule of DLPack's functions in C, which then take the place of `export` unless `is_lazy` says so.
    exchange: object | None = None
    is_lazy: Callable[[Any], bool] | None = None

    def export(self, value: Any) -> Exported:
        """Neither copies nor waits, unless DLPack cannot describe the array."""
        raise NotImplementedError

    def maker(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Maker:
        """`strides` count elements, and leave no gaps."""
        raise NotImplementedError

    def stream(self, gpu: int) -> int:
        """The current `cudaStream_t`."""
        raise NotImplementedError

    def to_host(self, value: Any) -> Any:
        return value

    def from_bytes(self, raw: Any, type_: str, shape: list[int]) -> Any:
        return raw.view(DTYPES[type_]).reshape(shape)

    def trim(self, array: Any, shape: list[int]) -> Any:
        """The result that lies at the start of a larger array."""
        return array.reshape(-1)[: math.prod(shape)].reshape(shape)


class NumPy(Library):
    """Also takes whatever NumPy can make an array of."""

    def export(self, value: Any) -> Exported:
        array = np.asarray(value)
        # NumPy takes any byte but 0 as true, and Pillow's masks have 255.
        if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
            array = np.asarray(array.view(np.uint8) != 0)
        try:
            return array, array.__dlpack__(max_version=DLPACK_VERSION), None
        except BufferError:
            if isinstance(value, Mapping):
                raise TypeError("a mapping is not an array; give inputs by name to `run`") from None
            return self.export_unusual(array)

    def export_unusual(self, array: Any) -> Exported:
        dtype = array.dtype.newbyteorder("=")
        if dtype not in DTYPES.values():
            return array, None, None
        if dtype != array.dtype or any(stride % dtype.itemsize for stride in array.strides):
            array = array.astype(dtype, order="C")
        type_, stand_in = STAND_INS.get(dtype, (None, dtype))
        return array, array.view(stand_in).__dlpack__(max_version=DLPACK_VERSION), type_

    def maker(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Maker:
        dtype = DTYPES[type_]
        steps = [stride * dtype.itemsize for stride in strides]

        def make() -> tuple[Any, int]:
            array = np.ndarray(shape, dtype, None, 0, steps)
            return array, array.ctypes.data

        return make


class CuPy(Library):
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def export(self, value: Any) -> Exported:
        # With this stream it orders nothing: the run goes on the current one.
        return value, value.__dlpack__(stream=-1), None

    def maker(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Maker:
        if gpu is None:
            return NUMPY.maker(type_, shape, strides, None)
        cuda, ndarray, dtype = self.cupy.cuda, self.cupy.ndarray, DTYPES[type_]
        extents, size = tuple(shape), math.prod(shape) * dtype.itemsize
        steps = tuple(stride * dtype.itemsize for stride in strides)

        def make_here() -> tuple[Any, int]:
            memory = cuda.alloc(size)
            return ndarray(extents, dtype, memory, steps), memory.ptr

        def make() -> tuple[Any, int]:
            if gpu == cuda.runtime.getDevice():
                return make_here()
            with cuda.Device(gpu):
                return make_here()

        return make

    def stream(self, gpu: int) -> int:
        stream: int = self.cupy.cuda.get_current_stream(gpu).ptr
        return stream

    def to_host(self, value: Any) -> Any:
        return value.get()


class Torch(Library):
    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.dtypes = {type_: getattr(torch, name) for type_, name in TYPE_NAMES.items()}
        self.exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        # DLPack has no flag for a negation that is still to be done.
        self.is_lazy = torch.Tensor.is_neg

    def export(self, value: Any) -> Exported:
        tensor = value.resolve_neg()
        # Unlike `Tensor.__dlpack__`, it orders no streams.
        return tensor, self.torch.to_dlpack(tensor), None  # type: ignore[attr-defined]

    def maker(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Maker:
        empty, dtype = self.torch.empty_strided, self.dtypes[type_]
        device = self.torch.device("cpu") if gpu is None else self.torch.device("cuda", gpu)

        def make() -> tuple[Any, int]:
            tensor = empty(shape, strides, dtype=dtype, device=device)
            return tensor, tensor.data_ptr()

        return make

    def stream(self, gpu: int) -> int:
        # What `torch.compile` and Triton call. `torch.cuda.current_stream` takes microseconds.
        return self.torch._C._cuda_getCurrentRawStream(gpu)

    def to_host(self, value: Any) -> Any:
        return value.cpu()

    def from_bytes(self, raw: Any, type_: str, shape: list[int]) -> Any:
        return self.torch.from_numpy(raw).view(self.dtypes[type_]).reshape(shape)


NUMPY = NumPy()


def find_library(kind: type) -> Library:
    """For the arrays of a class."""
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__ if hasattr(base, "__dlpack__")}
    return Torch() if "torch" in packages else CuPy() if "cupy" in packages else NUMPY
