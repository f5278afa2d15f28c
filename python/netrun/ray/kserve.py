"""The messages of the KServe v2 inference protocol, with Triton's binary tensors and classification.

Whatever is wrong with a request is a `ValueError` that says so.
"""

import json
import math
import struct
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, TypeVar

import numpy as np

from netrun import Port
from netrun._arrays import DTYPES
from netrun.ray.signature import Array, Signature, Tensors

Json = dict[str, Any]
T = TypeVar("T")

VERSION = "1"
EXTENSIONS = ["binary_tensor_data", "classification", "model_configuration"]
# The protocol's name for each of netrun's types.
DATATYPES = {"bool": "BOOL", "bf16": "BF16", "f16": "FP16", "f32": "FP32", "f64": "FP64"} | {
    f"{ours}{bits}": f"{theirs}{bits}"
    for ours, theirs in [("i", "INT"), ("u", "UINT")]
    for bits in (8, 16, 32, 64)
}
JSON_KINDS = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "an object"}
UNSUPPORTED_PARAMETERS = {"sequence_id": "sequences", "shared_memory_region": "shared memory"}


@dataclass
class Wanted:
    """An output, and the form in which to send it."""

    port: Port
    binary: bool
    classes: int = 0


@dataclass
class Query:
    id: str
    inputs: Tensors
    outputs: list[Wanted]


def check_types(signature: Signature) -> None:
    for port in [*signature.inputs.values(), *signature.outputs.values()]:
        if port.type not in DATATYPES:
            raise ValueError(f"'{port.name}' is {port.type}, which the KServe protocol lacks")


def model_metadata(name: str, signature: Signature) -> Json:
    def describe(ports: dict[str, Port]) -> list[Json]:
        return [
            {"name": port.name, "datatype": DATATYPES[port.type], "shape": _open_shape(port)}
            for port in ports.values()
        ]

    ports = {"inputs": describe(signature.inputs), "outputs": describe(signature.outputs)}
    return {"name": name, "versions": [VERSION], "platform": "netrun", **ports}


def model_config(name: str, signature: Signature) -> Json:
    def describe(ports: dict[str, Port]) -> list[Json]:
        first = 1 if signature.batch else 0
        return [
            {
                "name": port.name,
                "data_type": f"TYPE_{DATATYPES[port.type]}",
                "dims": _open_shape(port)[first:],
            }
            for port in ports.values()
        ]

    ports = {"input": describe(signature.inputs), "output": describe(signature.outputs)}
    return {"name": name, "platform": "netrun", "max_batch_size": signature.max_batch, **ports}


def decode(body: bytes, json_size: int | None, signature: Signature) -> Query:
    """The first `json_size` bytes of the body are JSON, and binary tensors follow."""
    json_size = len(body) if json_size is None else json_size
    if json_size > len(body):
        raise ValueError(f"the JSON is said to have {json_size} bytes, but the body has {len(body)}")
    try:
        message = json.loads(body[:json_size])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the request is not JSON: {error}") from None
    binary = _field(_parameters(message, "the request"), "binary_data_output", bool, "the request", False)
    return Query(
        _field(message, "id", str, "the request", ""),
        _decode_inputs(message, memoryview(body)[json_size:], signature),
        _wanted_outputs(message, binary, signature),
    )


def encode(head: Json, query: Query, outputs: Tensors) -> tuple[bytes, int | None]:
    """The body of the response, and the size of its JSON if binary tensors follow that."""
    entries, chunks = [], []
    for wanted in query.outputs:
        array, datatype = outputs[wanted.port.name], DATATYPES[wanted.port.type]
        if wanted.classes:
            array, datatype = _classify(array, wanted), "BYTES"
        entry: Json = {"name": wanted.port.name, "datatype": datatype, "shape": array.shape}
        if wanted.binary:
            chunks.append(_pack_strings(array) if wanted.classes else array.tobytes())
            entry["parameters"] = {"binary_data_size": len(chunks[-1])}
        else:
            entry["data"] = array.ravel().tolist()
        entries.append(entry)
    text = json.dumps(head | ({"id": query.id} if query.id else {}) | {"outputs": entries}).encode()
    return b"".join([text, *chunks]), len(text) if chunks else None


def _open_shape(port: Port) -> list[int]:
    return [extent if isinstance(extent, int) else -1 for extent in port.shape]


def _field(owner: object, key: str, kind: type[T], where: str, default: T | None = None) -> T:
    if not isinstance(owner, dict):
        raise ValueError(f"{where} must be an object, not {brief(owner)}")
    value = default if owner.get(key) is None else owner[key]
    if value is None:
        raise ValueError(f"{where} has no '{key}'")
    if type(value) is not kind:
        raise ValueError(f"'{key}' of {where} must be {JSON_KINDS[kind]}, not {brief(value)}")
    return value


def _parameters(owner: object, where: str) -> Json:
    parameters: Json = _field(owner, "parameters", dict, where, {})
    for key, feature in UNSUPPORTED_PARAMETERS.items():
        if parameters.get(key):
            raise ValueError(f"{where} has '{key}', but the server does not support {feature}")
    return parameters


def _by_port(entries: list[object], ports: dict[str, Port], role: str) -> dict[str, Any]:
    named = {}
    for entry in entries:
        name = _field(entry, "name", str, f"an {role}")
        if name not in ports:
            raise ValueError(f"there is no {role} {brief(name)}: the model has {list(ports)}")
        if name in named:
            raise ValueError(f"{role} '{name}' is given twice")
        named[name] = entry
    return named


def _wanted_outputs(message: Json, binary: bool, signature: Signature) -> list[Wanted]:
    entries = _by_port(_field(message, "outputs", list, "the request", []), signature.outputs, "output")
    wanted = []
    for name, entry in entries.items():
        port, where = signature.outputs[name], f"output '{name}'"
        parameters = _parameters(entry, where)
        classes = _field(parameters, "classification", int, where, 0)
        if classes < 0 or (classes and len(port.shape) < (2 if signature.batch else 1)):
            raise ValueError(f"output {port} cannot give {classes} classes")
        wanted.append(Wanted(port, _field(parameters, "binary_data", bool, where, binary), classes))
    return wanted or [Wanted(port, binary) for port in signature.outputs.values()]


def _decode_inputs(message: Json, binary: memoryview, signature: Signature) -> Tensors:
    entries = _by_port(_field(message, "inputs", list, "the request"), signature.inputs, "input")
    if missing := [name for name in signature.inputs if name not in entries]:
        raise ValueError(f"input '{missing[0]}' is missing")
    shapes = {name: _shape(entry, f"input '{name}'") for name, entry in entries.items()}
    signature.check_shapes(shapes)
    inputs = {}
    for name, entry in entries.items():
        elements, binary = _elements(entry, signature.inputs[name], math.prod(shapes[name]), binary)
        inputs[name] = elements.reshape(shapes[name])
    if binary:
        raise ValueError(f"the last {len(binary)} bytes of the body belong to no input")
    return inputs


def _shape(entry: Json, where: str) -> list[int]:
    shape = _field(entry, "shape", list, where)
    if len(shape) > 32 or not all(type(extent) is int and 0 <= extent < 2**63 for extent in shape):
        raise ValueError(f"{brief(shape)} is not a shape for {where}")
    return shape


def _elements(entry: Json, port: Port, count: int, binary: memoryview) -> tuple[Array, memoryview]:
    """An input's `count` elements, and what it leaves of the binary data."""
    where = f"input '{port.name}'"
    datatype, dtype = DATATYPES[port.type], DTYPES[port.type]
    if (given := _field(entry, "datatype", str, where)) != datatype:
        raise ValueError(f"{where} is {datatype}, not {brief(given)}")
    parameters = _parameters(entry, where)
    if "binary_data_size" not in parameters:
        return _from_json(_field(entry, "data", list, where), port, count), binary
    if "data" in entry:
        raise ValueError(f"{where} has both 'data' and 'binary_data_size'")
    size = _field(parameters, "binary_data_size", int, where)
    if size != count * dtype.itemsize:
        raise ValueError(f"the shape of {where} needs {count * dtype.itemsize} bytes, not {brief(size)}")
    if size > len(binary):
        raise ValueError(f"the body ends {size - len(binary)} bytes before the end of {where}")
    if port.type == "bool":
        return np.frombuffer(binary, np.uint8, count) != 0, binary[size:]
    # The JSON before it may have any length.
    return np.require(np.frombuffer(binary, dtype, count), requirements=["ALIGNED"]), binary[size:]


def _from_json(data: list[object], port: Port, count: int) -> Array:
    """Takes a flat or a nested list. NumPy alone would read 1.5 as an integer, and "1" as a number."""
    datatype, dtype = DATATYPES[port.type], DTYPES[port.type]
    values = np.array(data, dtype=object).ravel()
    kinds: set[type] = {bool} if datatype == "BOOL" else {int} if "INT" in datatype else {int, float}
    if not set(map(type, values)) <= kinds:
        wrong = next(value for value in values if type(value) not in kinds)
        raise ValueError(f"input '{port.name}' is {datatype}, but its data has {brief(wrong)}")
    if len(values) != count:
        raise ValueError(f"the shape of input '{port.name}' needs {count} values, not {len(values)}")
    try:
        with np.errstate(over="ignore"):
            wide = values.astype(np.float64 if float in kinds else dtype)
            elements = wide.astype(dtype)
        if np.array_equal(np.isinf(elements), np.isinf(wide)):
            return elements
    except OverflowError:
        pass
    raise ValueError(f"input '{port.name}' has a value beyond the range of {datatype}")


def _classify(scores: Array, wanted: Wanted) -> Array:
    """The best positions on the last axis, each as `score:index` or `score:index:label`."""
    scores = scores.astype(np.float64)
    order = np.argsort(-scores, kind="stable")[..., : wanted.classes]
    labels = wanted.port.labels
    texts = [
        f"{score:f}:{i}:{labels[i]}" if labels else f"{score:f}:{i}"
        for score, i in zip(np.take_along_axis(scores, order, -1).flat, order.flat, strict=True)
    ]
    return np.array(texts, dtype=object).reshape(order.shape)


def _pack_strings(texts: Array) -> bytes:
    encoded = [text.encode() for text in texts.flat]
    return b"".join(struct.pack("<I", len(text)) + text for text in encoded)
