"""`netrun calibrate`, and the files that `--ranges` reads."""

import struct

import numpy as np
import pytest
import yaml
from PIL import Image
from safetensors.numpy import save_file

import accuracy
from command import ROOT, relative_error

ONE_LAYER = """
    dim rows in 1..4096
    input x: f16[rows, 64]
    weights w = random
    hidden = relu(x |> Linear(w.first, 64)) @name("block/1: relu")
    output y = hidden |> Linear(w.second, 64)
"""


def save_samples(netrun, arrays):
    (netrun.folder / "data").mkdir()
    for i, array in enumerate(arrays):
        np.save(netrun.folder / f"data/{i:02}.npy", array.astype(np.float16))


def calibrate(netrun, script, *options):
    report = netrun.json("calibrate", script, "--data", "data", "-o", "ranges.yaml", *options)
    return report, yaml.safe_load((netrun.folder / "ranges.yaml").read_text())


def precisions(netrun, *arguments):
    steps = netrun.json("inspect", *arguments, "--device", "cpu")["steps"]
    return [step["precision"] for step in steps if step["provider"] == "onednn"]


def test_methods(netrun, device):
    # Later samples are larger, so the histogram has to grow.
    samples = [np.random.default_rng(i).normal(0, 1 + i / 2, (500, 64)).astype(np.float16) for i in range(3)]
    samples[1][0, 0] = 60
    save_samples(netrun, samples)

    def range_by(*options):
        _, file = calibrate(
            netrun, netrun.script(ONE_LAYER), "--min-cosine", "0", "--device", device, *options
        )
        return file["ranges"]["first.input"]

    assert range_by("--method", "min_max") == pytest.approx([np.min(samples), 60])
    limit = np.percentile(np.abs(np.float64(samples)), 99)
    assert range_by("--percentile", "99") == pytest.approx([-limit, limit], abs=64 / 4096)
    # It clips the outlier, and keeps the bulk.
    assert limit < range_by("--method", "entropy")[1] < 12


def test_the_harmful_layer_is_kept(netrun, device):
    """One tensor has a huge channel that its layer ignores, and that leaves no steps for the others."""
    rng = np.random.default_rng(0)
    weights = {f"{i}.weight": rng.normal(0, 1 / 8, (64, 64)).astype(np.float32) for i in range(6)}
    weights["2.weight"][0] *= 300
    weights["3.weight"][:, 0] = 0
    save_file(weights, netrun.folder / "w.safetensors")
    script = netrun.script("""
        input x: f16[8, 64]
        weights w = "w.safetensors"
        for i in range(6) { x = Linear(x, w[i], 64) }
        output y = x
    """)
    save_samples(netrun, rng.normal(0, 1, (12, 8, 64)))
    report, file = calibrate(netrun, script, "--device", device)
    assert (report["observed"], report["held_out"], report["layers"]) == (9, 3, 6)
    assert file["keep"] == [layer["name"] for layer in report["kept"]] == ["3"]
    assert report["kept"][0]["error_share"] > 0.9 and report["kept"][0]["line"] == 4
    assert report["cosine_with_none_kept"] < 0.9 and report["cosine"] >= 0.99

    x = expected = rng.normal(0, 1, (8, 64)).astype(np.float16)
    for kernel in weights.values():
        expected = expected @ kernel.T
    found = netrun.evaluate(script, {"x": x}, ["y"], "--ranges", "ranges.yaml", "--device", device)["y"]
    assert relative_error(found, expected) < 0.05
    # A GPU finds layers this small faster in f16.
    assert (
        device == "cuda"
        or precisions(netrun, script, "--ranges", "ranges.yaml") == ["i8"] * 3 + ["f16"] + ["i8"] * 2
    )

    strict, _ = calibrate(netrun, script, "--device", device, "--min-cosine", "0.9997")
    assert 1 < len(strict["kept"]) < 6 and strict["cosine"] >= 0.9997


def test_a_budget_that_cannot_be_met_fails(netrun):
    save_samples(netrun, np.random.default_rng(0).normal(0, 1, (4, 8, 64)))
    script = netrun.script(ONE_LAYER.rstrip() + " @precision(fp8)")
    result = netrun(
        "calibrate", script, "--data", "data", "-o", "r.yaml", "--min-cosine", "0.99999", status=1
    )
    assert "@precision" in result.stderr


def test_a_folder_of_photos(netrun):
    for i, size in enumerate([(20, 30), (24, 24), (20, 30)]):
        (netrun.folder / f"data/class{i}").mkdir(parents=True)
        pixels = np.random.default_rng(i).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(netrun.folder / f"data/class{i}/photo.png")
    (netrun.folder / "data/labels.txt").write_text("not a sample")
    (netrun.folder / "data/._photo.png").write_text("nor this")
    script = netrun.script("""
        precision fp8
        dim height in 1..99
        dim width in 1..99
        input photo: u8[height, width, 3]
        weights w = random
        x = transpose(photo[none] / 255, [0, 3, 1, 2]) |> Conv(w.stem, 16, 3) |> relu
        output y = x |> Conv(w.conv, 16, 3) |> mean(axes = [2, 3])
    """)
    report, file = calibrate(netrun, script)
    assert (report["observed"], report["held_out"]) == (2, 1)
    assert file["precision"] == "fp8" and list(file["ranges"]) == ["conv.input"]


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ([], [], "holds no images"),
        ([np.ones((2, 64))], [], "a second sample"),
        ([np.ones((2, 63))] * 2, [], "00.npy"),
        ([np.full((2, 64), np.inf)] * 2, [], "'first.input' holds NaN or an infinity"),
        ([np.ones((2, 64))] * 2, ["--min-cosine", "2"], "between 0 and 1"),
        ([np.ones((2, 64))] * 2, ["--precision", "f16"], "no layer can run in 8 bits"),
    ],
)
def test_bad_samples(netrun, samples, options, message):
    save_samples(netrun, samples)
    result = netrun(
        "calibrate", netrun.script(ONE_LAYER), "--data", "data", "-o", "r.yaml", *options, status=1
    )
    assert message in result.stderr and not (netrun.folder / "r.yaml").exists()


def test_a_tensorrt_cache_is_read(netrun):
    scales = {"x": 4 / 127, "(Unnamed Layer* 1) [Constant]_output": 1, "block/1: relu": 2 / 127}
    lines = [f"{name}: {struct.pack('>f', scale).hex()}" for name, scale in scales.items()]
    (netrun.folder / "cache").write_bytes("\r\n".join(["TRT-8601-EntropyCalibration2", *lines, ""]).encode())
    netrun.script("version: 1\nprecision: int8\nranges: {x: [-4, 4], second.input: [0, 2]}", "ranges.yaml")
    script, x = (
        netrun.script(ONE_LAYER),
        {"x": np.random.default_rng(0).normal(0, 1, (9, 64)).astype(np.float16)},
    )
    cached, stated, plain = (
        netrun.evaluate(script, x, ["y"], "--device", "cpu", *options)["y"]
        for options in (["--ranges", "cache"], ["--ranges", "ranges.yaml"], [])
    )
    assert relative_error(cached, stated) < relative_error(plain, stated) / 5
    assert precisions(netrun, script, "--ranges", "cache") == ["i8", "i8"]
    assert precisions(netrun, script, "--ranges", "cache", "--precision", "f16") == ["f16", "f16"]


def test_an_engine_keeps_its_ranges(netrun):
    netrun.script("version: 1\nprecision: fp8\nkeep: [first]\nranges: {second.input: [0, 2]}", "ranges.yaml")
    netrun("build", netrun.script(ONE_LAYER), "--ranges", "ranges.yaml", "-o", "a.engine", "--device", "cpu")
    assert precisions(netrun, "a.engine", "--dim", "rows=7") == ["f16", "fp8"]
    assert "fixed when it was built" in netrun("a.engine", "--ranges", "ranges.yaml", status=1).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ranges: {}", ":1:1: error: this is not a ranges file"),
        ("version: 2", "of version 1"),
        ("version: 1\nranges: [", "neither valid YAML"),
        ("version: 1\nkept: [first]", ":2:1: error: the keys of a ranges file"),
        ("version: 1\nprecision: f16", "int8 or fp8"),
        ("version: 1\nranges:\n  x: 4", ":3:3: error: a range is two numbers"),
        ("version: 1\nranges:\n  x: [1, -1]", "least value first"),
        ("version: 1\nranges:\n  x: [0, .inf]", "must be finite"),
        ("version: 1\nranges:\n  x: [0, 1]\n  x: [0, 2]", "'x' has a range already"),
        ("version: 1\nranges:\n  x: [0, 1]\n  first.input: [0, 2]", "under another name"),
        ("version: 1\nranges:\n  third.input: [0, 1]", "no float tensor named 'third.input'"),
        ("version: 1\nkeep: [third]", "no layer named 'third'"),
        ("version: 1\nprecision: int8\nranges:\n  x: [0, 1]", "need a range for 'second.input'"),
        ("TRT-8601-EntropyCalibration2\nx: 3c01zz14", ":2:1: error: a line of a calibration cache"),
    ],
)
def test_bad_ranges_files(netrun, text, message):
    assert (
        message
        in netrun(netrun.script(ONE_LAYER), "--ranges", netrun.script(text, "r.yaml"), status=1).stderr
    )


@pytest.mark.parametrize(("name", "precision"), [("resnet18", "int8"), ("minilm", "fp8")])
def test_real_checkpoints_keep_their_accuracy(tmp_path, name, precision):
    on_cpu = ["--device", "cpu"]
    assert accuracy.measure(name, precision, accuracy.calibrate(name, precision, tmp_path, on_cpu), 8, on_cpu)


NETWORKS = sorted((ROOT / "tests/python/networks").glob("*.net"))


@pytest.mark.parametrize("script", NETWORKS, ids=lambda path: path.stem)
def test_networks_of_many_families_verify(netrun, script, seed):
    """The end-to-end limit is a few times the error of rounding each tensor and kernel, unfused."""
    precision = ["int8", "fp8"][(NETWORKS.index(script) + seed) % 2]
    rng, inputs = np.random.default_rng(seed), {}
    for port in netrun.json("inspect", script, "--device", "cpu")["tensors"][
        : len(netrun.json("check", script)["inputs"])
    ]:
        is_float = port["type"] in ("f16", "f32")
        values = rng.normal(size=port["shape"]) if is_float else rng.integers(1, 9, port["shape"])
        inputs[port["name"]] = values.astype(
            np.float32 if is_float else bool if port["type"] == "bool" else np.uint8
        )
    (netrun.folder / "data").mkdir()
    save_file(inputs, netrun.folder / "data/0.safetensors")
    calibrate(netrun, script, "--precision", precision, "--min-cosine", "0", "--device", "cpu")
    netrun("verify", script, "--ranges", "ranges.yaml", "--input", "data/0.safetensors", "--device", "cpu")
