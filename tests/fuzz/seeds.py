"""Makes each fuzzer's first inputs and its dictionary, from the repository and the onnx package."""

import copy
import functools
import io
import itertools
import json
import re
import subprocess
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

ROOT = Path(__file__).resolve().parents[2]
TYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1"]
SHAPES: list[tuple[int, ...]] = [(), (0,), (3,), (2, 3), (2, 0, 3), (1, 2, 1, 2)]
CPU_BUILD = ["--device", "cpu", "--providers", "netrun", "--tune-seconds", "0", "--no-timing-cache"]


def netrun(output: Path, *arguments: str | Path) -> Iterator[bytes]:
    """Gives the file that the command writes, unless it refuses."""
    command = [ROOT / "build/netrun", *arguments, output]
    if subprocess.run(command, capture_output=True, check=False).returncode == 0:
        yield output.read_bytes()


def arrays() -> dict[str, np.typing.NDArray[np.generic]]:
    return {code: np.ones(shape, code) for code, shape in zip(TYPES, itertools.cycle(SHAPES))}


def npy(_: Path) -> Iterator[bytes]:
    for array, order, version in itertools.product(arrays().values(), "<>", [1, 2, 3]):
        file = io.BytesIO()
        stored = array.astype(array.dtype.newbyteorder(order), order="F" if version == 1 else "C")
        np.lib.format.write_array(file, stored, (version, 0))
        yield file.getvalue()


def tensor_files(_: Path) -> Iterator[bytes]:
    for pair in itertools.pairwise(arrays().items()):
        yield safetensors.numpy.save(dict(pair), metadata={"format": "pt"})
    yield json.dumps({"metadata": {}, "weight_map": {"a": "one.safetensors"}}).encode()


def wts(_: Path) -> Iterator[bytes]:
    yield b"2\nfc.weight 2 3f800000 40000000\nfc.bias 1 0\n"
    yield b"\xef\xbb\xbf1\r\nempty 0\r\n"


def documented_scripts() -> Iterator[str]:
    for page in sorted(ROOT.glob("docs/*.md")):
        yield from re.findall(r"^```net\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@functools.cache
def node_tests() -> list[tuple[onnx.ModelProto, onnx.ModelProto]]:
    """ONNX's own tests of its operators, each as it is and with constants for its small inputs."""
    with warnings.catch_warnings(action="ignore"):
        return [(case.model, with_constants(case)) for case in collect_testcases(None) if case.model]


def with_constants(case: TestCase) -> onnx.ModelProto:
    """The importer needs to know the inputs that are axes or extents."""
    assert case.model and case.data_sets
    model = copy.deepcopy(case.model)
    for port, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
        if isinstance(value, np.ndarray | np.generic) and value.size <= 8:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
    return model


def imported_scripts(scratch: Path) -> Iterator[bytes]:
    """A small script for each operator. Between them they call most of the library."""
    by_operator = {
        model.graph.node[0].op_type: model for _, model in node_tests() if len(model.graph.node) == 1
    }
    for model in by_operator.values():
        onnx.save(model, scratch / "imported.onnx")
        for script in netrun(scratch / "imported.net", "import", scratch / "imported.onnx", "-o"):
            yield script.replace(b'"imported.safetensors"', b"random")


def scripts(scratch: Path) -> Iterator[bytes]:
    """Long scripts come in pieces, since a fuzzer is as quick as its inputs are small."""
    texts = list(documented_scripts())
    for path in sorted([*ROOT.glob("examples/**/*.net"), *ROOT.glob("tests/**/*.net")]):
        texts += path.read_text("utf-8").split("#---\n")
    for text in texts:
        statements = re.split(r"^(?=\w)", re.sub(r"^#.*\n", "", text, flags=re.M), flags=re.M)
        head = [line for line in statements if re.match("dim|input|weights|const|precision|import", line)]
        body = [line for line in statements if line not in head]
        yield "".join(statements).encode()
        if len(body) > 12:
            yield from ("".join(head + body[i : i + 4]).encode() for i in range(0, len(body), 4))
    yield from imported_scripts(scratch)


def models(scratch: Path) -> Iterator[bytes]:
    yield from (model.SerializeToString() for pair in node_tests() for model in pair)
    for path in sorted(ROOT.glob("tests/python/test_onnx_*.py")):
        yield from models_in(path.read_text("utf-8"))
    external = copy.deepcopy(next(model for _, model in node_tests() if model.graph.initializer))
    onnx.save(external, scratch / "external.onnx", save_as_external_data=True, size_threshold=0)
    yield (scratch / "external.onnx").read_bytes()


def models_in(source: str) -> Iterator[bytes]:
    """The tests write their models in ONNX's text format."""
    for text in re.findall(r'"""([^>]*?=>.*?)"""', source, re.S):
        try:
            model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "local": 1]>\n{text}')
        except onnx.parser.ParseError:
            continue
        yield model.SerializeToString()


def engines(scratch: Path) -> Iterator[bytes]:
    files = sorted([*ROOT.glob("tests/ranges/networks/*.net"), ROOT / "tests/fuzz/replayed.net"])
    for text in [*documented_scripts(), *(path.read_text("utf-8") for path in files)]:
        if "hf://" not in text:
            (scratch / "built.net").write_text(text, "utf-8")
            yield from netrun(scratch / "built.engine", "build", scratch / "built.net", *CPU_BUILD, "-o")


def tactics(scratch: Path) -> Iterator[bytes]:
    build = ["build", ROOT / "tests/fuzz/replayed.net", *CPU_BUILD, "-o", scratch / "built.engine"]
    yield from netrun(scratch / "tactics.yaml", *map(str, build), "--save-tactics")


def dictionary(sources: list[str]) -> str:
    """The short strings in a reader's sources are the words of its format."""
    paths = sorted(path for pattern in sources for path in ROOT.glob(pattern))
    text = "".join(path.read_text("utf-8") for path in paths)
    words = set(re.findall(r"""(?:["']|^layer )([^\s"'\\]{1,24}?)["'(]""", text, re.M | re.A))
    return "".join(f'"{word}"\n' for word in sorted(words) if word.isascii())


# For each target: what makes its seeds, the sources of its words, and its longest input in bytes.
TARGETS: dict[str, tuple[Callable[[Path], Iterator[bytes]], list[str], int]] = {
    "script": (
        scripts,
        [
            "grammar/Net.g4",
            "frontend/interpreter/*.cpp",
            "frontend/operations/*.cpp",
            "frontend/library/*.net",
        ],
        4096,
    ),
    "onnx": (models, ["frontend/onnx/**/*.cpp"], 4096),
    "engine": (engines, ["ir/**/op.cpp", "ir/type.cpp", "ir/calls.cpp", "backend/**/plan_image.cpp"], 65536),
    "tactics": (tactics, ["backend/**/tactics_file.cpp"], 4096),
    "npy": (npy, ["io/npy.cpp"], 1024),
    "safetensors": (tensor_files, ["io/safetensors.cpp"], 1024),
    "wts": (wts, ["io/wts.cpp"], 1024),
}
