"""trtexec's flags on `build` and `bench`."""

import time

import numpy as np
import onnx
import pytest
from onnx import parser

MODEL = """<ir_version: 10, opset_import: ["" : 18]>
model (float[batch, 3] x, float[3, width] w) => (float[batch, width] y) { y = MatMul(x, w) }"""
QUICK = ["--device", "cpu", "--tune-seconds", "0"]


@pytest.fixture(autouse=True)
def model(netrun):
    onnx.save(parser.parse_model(MODEL), netrun.folder / "model.onnx")


def test_build_then_bench(netrun):
    shapes = ["--minShapes=x:2x3", "--optShapes=x:4x3,'w':3x5", "--maxShapes=x:9x3"]
    netrun(
        "build",
        "--onnx=model.onnx",
        "--fp16",
        "--saveEngine=model.engine",
        "--skipInference",
        *shapes,
        *QUICK,
    )
    steps = netrun.json("inspect", "model.engine", "--device", "cpu")["steps"]
    assert "f16" in [step["precision"] for step in steps]

    x, w = np.arange(21, dtype=np.float32).reshape(7, 3), np.arange(15, dtype=np.float32).reshape(3, 5)
    x.tofile(netrun.folder / "x.dat")
    w.tofile(netrun.folder / "w.bin")
    engine = ["bench", "--loadEngine=model.engine", *QUICK]
    netrun(*engine, "--shapes=x:7x3", "--loadInputs=x:x.dat,w:w.bin", "--output", "y.npy")
    np.testing.assert_array_equal(np.load(netrun.folder / "y.npy"), x @ w)
    for outside in ["x:1x3", "x:10x3", "w:3x6"]:
        netrun(*engine, f"--shapes={outside}", status=1)


def test_bench_effort(netrun):
    bench = ["bench", "--onnx=model.onnx", "--shapes=x:2x3,w:3x4", *QUICK]
    assert netrun.json(*bench, "--iterations=1234", "--saveEngine=timed.engine")["runs"] >= 1234
    assert netrun.json("bench", "--loadEngine=timed.engine", *QUICK)["runs"] < 1234
    start = time.monotonic()
    netrun(*bench, "--warmUp=200", "--duration=0.2")
    assert time.monotonic() - start >= 0.4


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--shapes=x:2,3"], 2, "takes NAME:VALUE"),
        (["--shapes=x:2*3"], 2, "takes shapes such as"),
        (["--shapes=z:2x3"], 1, "the inputs are x, w"),
        (["--shapes=x:2x4"], 1, "does not suit the input 'x' [batch, 3]"),
        (["--minShapes=x:1x3"], 2, "needs --optShapes too"),
        (["--optShapes=x:1x3", "--minShapes=x:2x3", "--maxShapes=x:4x3"], 1, "outside its range"),
        (["--shapes=x:2x3", "--dim", "batch=3"], 2, "disagree"),
        (["--fp16", "--bf16"], 2, "choose one precision"),
        (["--sparsity=enable"], 2, "--sparsity"),
    ],
)
def test_misuse(netrun, flags, status, message):
    assert message in netrun("bench", "--onnx=model.onnx", *flags, *QUICK, status=status).stderr
