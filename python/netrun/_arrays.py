"""What DLPack leaves to each library of arrays: its allocator, its types and its current stream.

The extension calls these. PyTorch and CuPy are imported only once one of their arrays has been seen.
"""

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np

# The array, its capsule or None if netrun lacks its type, and its type if the capsule cannot say it.
Exported = tuple[Any, object | None, str | None]
# The array and its address.
Allocated = tuple[Any, int]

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
    def export(self, value: Any) -> Exported:
        """Neither copies nor waits, unless DLPack cannot describe the array."""
        raise NotImplementedError

    def empty(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Allocated:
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
        try:
            return array, array.__dlpack__(max_version=DLPACK_VERSION), None
        except BufferError:
            return self.export_unusual(array)

    def export_unusual(self, array: Any) -> Exported:
        dtype = array.dtype.newbyteorder("=")
        if dtype not in DTYPES.values():
            return array, None, None
        if dtype != array.dtype or any(stride % dtype.itemsize for stride in array.strides):
            array = array.astype(dtype, order="C")
        type_, stand_in = STAND_INS.get(dtype, (None, dtype))
        return array, array.view(stand_in).__dlpack__(max_version=DLPACK_VERSION), type_

    def empty(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Allocated:
        dtype = DTYPES[type_]
        size = dtype.itemsize
        array = np.ndarray(shape, dtype, None, 0, [stride * size for stride in strides])
        return array, array.ctypes.data


class CuPy(Library):
    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def export(self, value: Any) -> Exported:
        type_, stand_in = STAND_INS.get(value.dtype, (None, None))
        exported = value if stand_in is None else value.view(stand_in)
        # With this stream it orders nothing: the run goes on the current one.
        return value, exported.__dlpack__(stream=-1), type_

    def empty(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Allocated:
        if gpu is None:
            return NUMPY.empty(type_, shape, strides, None)
        if gpu != self.cupy.cuda.runtime.getDevice():
            with self.cupy.cuda.Device(gpu):
                return self.empty(type_, shape, strides, gpu)
        dtype = DTYPES[type_]
        size = dtype.itemsize
        memory = self.cupy.cuda.alloc(math.prod(shape) * size)
        return self.cupy.ndarray(shape, dtype, memory, [stride * size for stride in strides]), memory.ptr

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
        self.device = functools.cache(lambda gpu: torch.device("cpu" if gpu is None else f"cuda:{gpu}"))
        # Unlike `Tensor.__dlpack__`, it is written in C++ and orders no streams.
        self.to_dlpack = torch.utils.dlpack.to_dlpack

    def export(self, value: Any) -> Exported:
        # DLPack has no flag for a negation that is still to be done.
        if value.requires_grad or value.is_neg():
            value = value.detach().resolve_neg()
        return value, self.to_dlpack(value), None

    def empty(self, type_: str, shape: list[int], strides: list[int], gpu: int | None) -> Allocated:
        tensor = self.torch.empty_strided(shape, strides, dtype=self.dtypes[type_], device=self.device(gpu))
        return tensor, tensor.data_ptr()

    def stream(self, gpu: int) -> int:
        # What `torch.compile` and Triton call. `torch.cuda.current_stream` takes microseconds.
        return self.torch._C._cuda_getCurrentRawStream(gpu)

    def to_host(self, value: Any) -> Any:
        return value.cpu()

    def from_bytes(self, raw: Any, type_: str, shape: list[int]) -> Any:
        return self.torch.from_numpy(raw).view(self.dtypes[type_]).reshape(shape)


class Libraries(dict[type, Library]):
    """By the class of an array."""

    def __missing__(self, kind: type) -> Library:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__ if hasattr(base, "__dlpack__")}
        self[kind] = Torch() if "torch" in packages else CuPy() if "cupy" in packages else NUMPY
        return self[kind]


NUMPY = NumPy()
LIBRARIES = Libraries()
