"""Runs ONNX's own node tests. `python tests/python/onnx_nodes.py --device cuda [WORD...]` lists the outcomes.

Starting a process costs more than such a test, so many run side by side as one model. A model that fails is
halved until the tests at fault stand alone. The outcomes are:

passed   within the test's own tolerance
closer   outside it, but nearer than the test's values to the result of ONNX's reference in f64
refused  with the name of the operator
wrong    any other result
failed   any other error
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from command import BINARY

TYPES = {
    "F64": TensorProto.DOUBLE,
    "F32": TensorProto.FLOAT,
    "F16": TensorProto.FLOAT16,
    "BF16": TensorProto.BFLOAT16,
    "F8_E4M3": TensorProto.FLOAT8E4M3FN,
    "I64": TensorProto.INT64,
    "I32": TensorProto.INT32,
    "I16": TensorProto.INT16,
    "I8": TensorProto.INT8,
    "U64": TensorProto.UINT64,
    "U32": TensorProto.UINT32,
    "U16": TensorProto.UINT16,
    "U8": TensorProto.UINT8,
    "BOOL": TensorProto.BOOL,
}
TRAINING_OR_RANDOM = re.compile(r"training|adagrad|adam|momentum|bernoulli")
NARROW = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
REFUSAL = r"error: unsupported operators?: (.*)"
GROUP_SIZE = 32


def is_in_scope(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    has_our_types = all(port.type.tensor_type.elem_type in TYPES.values() for port in ports)
    return has_our_types and not TRAINING_OR_RANDOM.search(case.name)


def collect():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases(None) if is_in_scope(case)]


def rename(graph, prefix):
    for value in [*graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        value.name = prefix + value.name
    for port in graph.input:
        for axis in port.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_param = prefix + axis.dim_param
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, prefix)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def join(cases):
    """One model, its inputs, and for each case what its outputs should be."""
    model = onnx.ModelProto(ir_version=cases[0].model.ir_version, opset_import=cases[0].model.opset_import)
    inputs, expected = {}, []
    for number, case in enumerate(cases):
        graph = onnx.GraphProto()
        graph.CopyFrom(case.model.graph)
        rename(graph, f"t{number}_")
        model.graph.MergeFrom(graph)
        ((given, wanted),) = case.data_sets
        inputs |= {port.name: as_array(value) for port, value in zip(graph.input, given, strict=False)}
        expected.append(
            {port.name: as_array(value) for port, value in zip(graph.output, wanted, strict=True)}
        )
    return model, inputs, expected


def load(path):
    """NumPy's reader in safetensors knows neither bf16 nor fp8."""
    return {
        name: np.frombuffer(view["data"], helper.tensor_dtype_to_np_dtype(TYPES[view["dtype"]])).reshape(
            view["shape"]
        )
        for name, view in safetensors.deserialize(path.read_bytes())
    }


def difference(actual, expected, case):
    """By the rules of ONNX's own runner."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "iub":
        wrong = actual != expected
    else:
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        wrong = ~np.isclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol, case.atol, equal_nan=True
        )
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} differ: {actual[wrong][0]}, not {expected[wrong][0]}"


def widen(graph):
    for port in [*graph.input, *graph.output]:
        if port.type.tensor_type.elem_type in NARROW:
            port.type.tensor_type.elem_type = TensorProto.DOUBLE
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name in ("to", "softmax_precision") and attribute.i in NARROW:
                attribute.i = TensorProto.DOUBLE
            if attribute.HasField("t") and attribute.t.data_type in NARROW:
                attribute.t.CopyFrom(numpy_helper.from_array(as_array(attribute.t).astype(np.float64)))
            if attribute.HasField("g"):
                widen(attribute.g)


def is_closer(case, results):
    """Whether the results are nearer than the test's own values to what ONNX's reference gives in f64."""
    model, inputs, (expected,) = join([case])
    widen(model.graph)
    wide = {name: x if x.dtype.kind in "iub" else x.astype(np.float64) for name, x in inputs.items()}
    exact = ReferenceEvaluator(model).run(None, wide)

    def error(values):
        pairs = zip(values, exact, strict=True)
        return sum(np.square(np.where(a == b, 0, a.astype(np.float64) - b)).sum() for a, b in pairs)

    with np.errstate(invalid="ignore"):
        return error(results) < error(expected.values())


def judge(case, results, expected):
    fault = next(filter(None, map(difference, results, expected, itertools.repeat(case))), None)
    if fault is None:
        return "passed", ""
    is_rounding = "differ" in fault and all(x.dtype.kind not in "iub" for x in expected)
    return "closer" if is_rounding and is_closer(case, results) else "wrong", fault


def run(cases, device):
    """Each case's outcome and its details."""
    model, inputs, expected = join(cases)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        safetensors.numpy.save_file({name: x.copy() for name, x in inputs.items()}, folder / "in.safetensors")
        given = ["--input", "in.safetensors"] if inputs else []
        command = [BINARY, "model.onnx", *given, "--output", "out.safetensors", "--device", device]
        process = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=900, check=False
        )
        results = load(folder / "out.safetensors") if process.returncode == 0 else None

    if results is not None:
        return {
            case.name: judge(case, [results[name] for name in outputs], list(outputs.values()))
            for case, outputs in zip(cases, expected, strict=True)
        }
    if len(cases) > 1:
        operators = re.search(REFUSAL, process.stderr)
        named = {name.split(".")[-1] for name in operators[1].split(", ")} if operators else set()
        blamed = {
            n for n, case in enumerate(cases) if any(node.op_type in named for node in case.model.graph.node)
        }
        if not 0 < len(blamed) < len(cases):
            blamed = range(len(cases) // 2)
        parts = [[case for n, case in enumerate(cases) if (n in blamed) == side] for side in (True, False)]
        return run(parts[0], device) | run(parts[1], device)
    refusal = re.search(REFUSAL, process.stderr)
    if process.returncode == 1 and refusal:
        return {cases[0].name: ("refused", process.stderr[refusal.start(1) :].strip())}
    return {cases[0].name: ("failed", f"status {process.returncode}: {process.stderr.strip()}")}


def run_all(cases, device, jobs):
    def opsets(case):
        return sorted((opset.domain, opset.version) for opset in case.model.opset_import)

    alike = itertools.groupby(sorted(cases, key=opsets), opsets)
    groups = [group for _, members in alike for group in itertools.batched(members, GROUP_SIZE)]
    with ThreadPoolExecutor(jobs) as pool:
        for outcomes in pool.map(run, groups, itertools.repeat(device)):
            yield from outcomes.items()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD", help="only the tests whose names match one")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    cases = [case for case in collect() if re.search("|".join(options.words), case.name)]
    counts = Counter()
    for name, (outcome, details) in run_all(cases, options.device, options.jobs):
        counts[outcome] += 1
        if outcome != "passed":
            print(f"{name} {outcome}: {' '.join(details.split())}", flush=True)
        if counts.total() % 200 == 0:
            print(f"{counts.total()} done", file=sys.stderr)
    print(f"Of {len(cases)} tests of onnx {onnx.__version__}:", dict(counts))
    return 1 if counts["wrong"] or counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
