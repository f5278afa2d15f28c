"""Past each limit, the command refuses by name, within 2 GB of memory."""

import io
import json
import re
import resource
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import onnx
import pytest
from PIL import Image

from command import BINARY, ROOT

START = "input x: f32[4]\nweights w = random\n"
ALL_TOO_LONG = "the total length of the script's lists is past the limit"
SCRIPTS = {
    "endless while": ("while true { x = x + 1 }", "gave up after 10000 rounds"),
    "nested loops": ("r = range(100000)\nfor i in r { for j in r {} }", "gave up after 20000000 steps"),
    "endless recursion": ("layer f(x) = f(x + 1)\nx = f(x)", "does a layer call itself without end"),
    "import of itself": ('import "script.net"', "imports itself"),
    "many operations": ("while true { for i in range(99) { x = -x } }", "limit of 200000 operations"),
    "doubling string": ('s = "a"\nfor i in range(99) { s = s + s }', "limit of 1000000 items"),
    "doubling list": ("a = [1]\nfor i in range(30) { a = [a, a, a] }\nb = a == a", "limit of 1000000 items"),
    "repeated string": ('a = ["a" * 1000000] * 1000000', "limit of 1000000 items"),
    "many strings": ('s = "a" * 1000000\na = [s for i in range(1000000)]', "gave up after|" + ALL_TOO_LONG),
    "many lists": ("a = [range(1000000) for i in range(1000)]", ALL_TOO_LONG),
    "long scope": ('s = "a" * 1000000\nwhile true { w = w[s] }', ALL_TOO_LONG),
    "deep list": ("a = []\nfor i in range(99) { a = [a] }", "limit of 32 levels"),
    "deep formula": (
        "layer f(v) { for i in range(2000) { v = v + 1 }; return v }\nz[i] = f(x[i])",
        "limit of 1000 operations in a row",
    ),
    "doubling extent": (
        "dim n in 1..999\nk = n\nfor i in range(99) { k = k - minimum(k, 2) }",
        "limit of 20000 symbols",
    ),
    "deep brackets": ("a = " + "(" * 100_000 + ")" * 100_000, "nested too deeply"),
    "chains in chains": ("a = " + "1 < (" * 30 + "1" + ") < 1" * 30, "limit of 1000000 tokens"),
    "many tokens": ("a = [" + "1," * 2_000_000 + "]", "limit of 1000000 tokens"),
    "long file": ("#" * 33_000_000, "limit of 32000000 bytes"),
    "many errors": ("while true { for i in range(9999) { x = nothing } }", "has occurred 1000 times"),
    "errors in one long line": ("a = b; " * 2000 + "#" * 10_000_000, "has occurred 1000 times"),
    "long names": ("a" * 100_000 + " = 1\nb = " + "a" * 99_999, "nothing is named"),
    "many axes": ("a = reshape(x[0], [1] * 100000)", "limit of 64 axes"),
    "huge input": ("input z: f32[1000000, 1000000]", "limit of 256000000000 bytes"),
    "huge weight": ("a = param(w.a, [1000000, 1000000])", "limit of 256000000000 bytes"),
    "endless import": ('import "/dev/zero"', "limit of 32000000 bytes"),
    "endless weights": ('weights v = "/dev/zero"', "limit of 1000000000 bytes"),
}


def refusal(netrun, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
        # Only so that a hang is a failure.
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    result = subprocess.run(
        [BINARY, *arguments], cwd=netrun.folder, capture_output=True, text=True, preexec_fn=cap, check=False
    )
    assert result.returncode == 1, result.stderr[-2000:]
    assert "memory" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(netrun, name):
    text, message = SCRIPTS[name]
    netrun.script(f"{START}{text}\noutput y = x")
    assert re.search(message, refusal(netrun, "check", "script.net"))


def test_a_long_chain_or_a_cycle_of_imports(netrun):
    for i in range(1000):
        netrun.script(f'import "{i + 1}.net"', f"{i}.net")
    assert "nested too deeply" in refusal(netrun, "check", "0.net")
    netrun.script('import "./0.net"', "9.net")
    assert "imports itself" in refusal(netrun, "check", "0.net")


MODELS = {
    "a function that calls itself twice": (
        "y = own.f(x)",
        '<domain: "own"> f (a) => (c) { b = own.f(a)\nc = own.f(a) }',
        "past the limit of 64; does one call itself without end",
    ),
    "a huge constant": (
        """size = Constant<value_ints = [1000000, 1000000]>()
           all = ConstantOfShape<value = int64[1] {0}>(size)
           total = ReduceSum<keepdims = 0>(all)
           axes = Constant<value_ints = [0]>()
           axis = Unsqueeze(total, axes)
           y = ReduceMax(x, axis)""",
        "",
        "known only at run time",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_onnx_model(netrun, name):
    nodes, functions, message = MODELS[name]
    head = '<ir_version: 9, opset_import: ["": 18, "own": 1]> g (float[4] x) => (float[?] y)'
    onnx.save(onnx.parser.parse_model(f"{head} {{ {nodes} }} {functions}"), netrun.folder / "m.onnx")
    assert re.search(message, refusal(netrun, "check", "m.onnx"))


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": True, "shape": shape})
    return file.getvalue() + b"1"


def safetensors(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


def npz_of_claimed_size(size):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", npy((1,)))
        archive.getinfo("a.npy").file_size = size
    return file.getvalue()


def image_of_claimed_size(form, side):
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, form, progressive=True)
    data = bytearray(file.getvalue())
    if form == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc2") + 5, side, side)
    else:
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return data


TERABYTE = 10**12
HEADERS = {
    "big.npy": (lambda: npy((TERABYTE,)), "cut short by 999999999999 bytes"),
    "axes.npy": (lambda: npy((1,) * 65), "65 axes, and the limit is 64"),
    "big.png": (lambda: image_of_claimed_size("PNG", 600_000), "more than the limit of 250000000"),
    "big.jpg": (lambda: image_of_claimed_size("JPEG", 65_000), "more than the limit of 250000000"),
    "big.safetensors": (
        lambda: safetensors({"a": {"dtype": "U8", "shape": [TERABYTE], "data_offsets": [0, TERABYTE]}}),
        "cut short by 1000000000000 bytes",
    ),
    "header.safetensors": (lambda: struct.pack("<Q", TERABYTE) + b"{}", "cut short, inside its header"),
    "long.safetensors": (lambda: safetensors({"a": "a" * 33_000_000}), "limit of 32000000 bytes"),
    "big.npz": (lambda: npz_of_claimed_size(TERABYTE), "its size is damaged"),
    "big.wts": (lambda: f"1\na {TERABYTE} 0".encode(), "cut short inside"),
}


@pytest.mark.parametrize("name", HEADERS)
def test_a_header_that_claims_too_much(netrun, name):
    make, message = HEADERS[name]
    (netrun.folder / name).write_bytes(make())
    script = netrun.script("input x: u8[8, 8, 3]\nweights w = random\noutput y = x")
    option = "--input" if name.endswith((".npy", ".png", ".jpg")) else "--weights"
    assert message in refusal(netrun, "check", script, option, name)


def test_an_initializer_that_claims_too_much(netrun):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float x) => (float[?] y) <float[1] w = {1}>'
    model = onnx.parser.parse_model(text + "{ y = Add(x, w) }")
    model.graph.initializer[0].dims[0] = TERABYTE // 4
    onnx.save(model, netrun.folder / "m.onnx")
    assert "instead of 250000000000" in refusal(netrun, "check", "m.onnx")


def test_an_engine_that_claims_too_much(netrun):
    netrun("build", netrun.script(START + "output y = x"), "--device", "cpu", "-o", "a.engine")
    engine = netrun.folder / "a.engine"
    data = engine.read_bytes()
    engine.write_bytes(data.replace(struct.pack("<Q", len(data)), struct.pack("<Q", TERABYTE), 1))
    assert f"it has {len(data)} of its {TERABYTE} bytes" in refusal(netrun, "check", engine)


def test_the_manual_states_each_limit():
    limits = re.findall(r"constexpr \S+ (\w+) = ([\d']+);", (ROOT / "ir/limits.h").read_text("utf-8"))
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text("utf-8"), re.M)
    assert limits
    assert dict(rows) == {name: value.replace("'", ",") for name, value in limits}
