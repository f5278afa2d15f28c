"""The command's options, output, messages and exit statuses."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from command import BINARY

AFFINE = """\
const gain = 2
dim n in 1..64 @tune(2, 4)
input x: f32[n, 3]
output y = gain * x + 1
"""
PAIR = """\
input a: f32[2]
input b: f32[2]
output total = a + b
output less = a < b
"""
CONVOLUTION = """\
dim batch in 1..8 @tune(2)
input x: f16[batch, 16, 8, 8]
weights w = random
layer Block(x, w) = x |> Conv(w, 16, 3, pad = 1) |> relu
h = Block(x, w.first)
output y = Block(h, w.second)
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def affine(netrun, tmp_path):
    np.save(tmp_path / "x.npy", X)
    return netrun.script(AFFINE).name


def only_error(result):
    assert result.stdout == ""
    [line] = [line for line in result.stderr.splitlines() if "error:" in line]
    return line


def test_run_prints_results_and_says_where(netrun, affine, device):
    result = netrun(affine, "--input", "x.npy", "--device", device)
    assert result.stdout == "y: f32[2, 3]\n  [[ 1,  3,  5],\n   [ 7,  9, 11]]\n"
    assert result.stderr.startswith("Running on ")
    assert result.stderr.endswith(", n=2\n")
    assert netrun("run", "--device", device, "--input", "x=x.npy", affine).stdout == result.stdout


def test_large_outputs_are_summarised(netrun, tmp_path):
    np.save(tmp_path / "x.npy", np.array([np.nan, np.inf] + [1, 3] * 100, np.float32))
    result = netrun(netrun.script("input x: f32[202]\noutput y = x"), "--input", "x.npy")
    assert result.stdout.splitlines() == [
        "y: f32[202]",
        "  [nan, inf, 1, 3, 1, 3, ...]",
        "  min 1, max 3, mean 2, std 1; 1 NaN; 1 infinite",
    ]


def test_labels_give_the_best_five(netrun, tmp_path):
    (tmp_path / "names.txt").write_text("a\nb\nc\nd\ne\nf\n")
    np.save(tmp_path / "x.npy", np.array([[0.5, -1, 10, 2, -3, 2]], np.float32))
    script = netrun.script('input x: f32[1, 6]\noutput y = x @labels("names.txt")')
    lines = netrun(script, "--input", "x.npy").stdout.splitlines()
    assert lines[1:] == ["  10.0000  c", "   2.0000  d", "   2.0000  f", "   0.5000  a", "  -1.0000  b"]
    [output] = netrun.json(script, "--input", "x.npy")["outputs"]
    assert output["best"][0][0] == {"index": 2, "label": "c", "value": 10}


def test_random_inputs_are_seeded_and_announced(netrun, affine):
    first = netrun(affine, "--seed", 5)
    assert "random (--seed 5)" in first.stderr
    assert netrun(affine, "--seed", 5).stdout == first.stdout
    assert "(--seed 10)" in netrun(affine, "--seed", "010").stderr
    assert netrun(affine, "--seed", 6).stdout != first.stdout


def test_dimensions_and_settings(netrun, affine):
    assert netrun.json(affine)["dims"] == {"n": 2}
    assert netrun.json(affine, "--dim", "n=7")["outputs"][0]["shape"] == [7, 3]
    [output] = netrun.json(affine, "--input", "x.npy", "--set", "gain=-1")["outputs"]
    assert output["values"] == [1, 0, -1, -2, -3, -4]


def test_one_safetensors_file_serves_several_tensors(netrun, tmp_path):
    safetensors.numpy.save_file({"a": X[0, :2], "b": X[1, :2]}, tmp_path / "in.safetensors")
    netrun(netrun.script(PAIR), "--input", "in.safetensors", "--output", "out.safetensors")
    outputs = safetensors.numpy.load_file(tmp_path / "out.safetensors")
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "total": [3, 5],
        "less": [True, True],
    }


def test_a_path_may_hold_an_equals_sign(netrun, affine, tmp_path):
    (tmp_path / "x.npy").rename(tmp_path / "lr=3.npy")
    assert netrun(affine, "--input", "./lr=3.npy").stdout == netrun(affine, "--input", "x=lr=3.npy").stdout


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (None, "cannot read 'bad.npy': No such file"),
        (np.zeros((2, 4), np.float32), "[2, 4]"),
        (np.zeros(3, np.float32), "[3]"),
        (np.full((2, 3), 1e300), "f32 cannot hold"),
    ],
)
def test_a_bad_input_is_one_message_at_its_line(netrun, affine, tmp_path, array, words):
    if array is not None:
        np.save(tmp_path / "bad.npy", array)
    result = netrun(affine, "--input", "bad.npy", "--verbose", status=1)
    assert only_error(result).startswith("script.net:3:")
    assert words in only_error(result)
    assert "compiling" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("", 2, "name a script"),
        ("benhc script.net", 2, "'benhc' is neither a command nor a file"),
        ("script.net --fast", 2, "--fast"),
        ("script.net --device gpu", 2, "cpu, cuda or cuda:N"),
        ("script.net --dim n", 2, "NAME=VALUE"),
        ("script.net --dim n=2.5", 2, "an integer"),
        ("script.net --dim n=1 --dim n=2", 2, "twice"),
        ("script.net --seed -1", 2, "--seed"),
        ("script.net --providers netrun,mkl", 2, "mkl"),
        ("bench script.net --tune-seconds -1", 2, "--tune-seconds"),
        ("bench script.net --tune-seconds nan", 2, "--tune-seconds"),
        ("build script.net", 2, "-o"),
        ("build script.net -o script.net", 2, "would replace"),
        ("inspect script.net --target sm_90 --device cpu", 1, "is not a GPU"),
        ("pair.net --input x.npy", 2, "--input a=x.npy"),
        ("import model.onnx -o model.txt", 1, "the name of a script ends in .net"),
        ("import script.net", 2, "is not an ONNX model"),
        ("script.net --plugin a.so", 1, "cannot load a plugin library: a.so"),
        ("model.onnx", 1, "model.onnx"),
        ("absent.net", 1, "No such file"),
        ("script.net --device cuda:999", 1, ""),
        ("script.net --dim m=1", 1, "'m'"),
        ("script.net --dim n=65", 1, "65"),
        ("script.net --dim n=3 --input x.npy", 1, "3"),
        ("script.net --input z=x.npy", 1, "no input named 'z'; it has 'x'"),
        ("script.net --input x.csv", 1, "ends in none of"),
        ("script.net --output z=y.npy", 1, "no output named 'z'"),
        ("script.net --output y.txt", 1, "ends in none of"),
        ("script.net --output absent/y.npy", 1, "cannot write 'absent/y.npy'"),
        ("pair.net --input a=x.npy", 1, "pair.net:2:"),
        ("pair.net --output total=y.npy --output less=./y.npy", 1, "two outputs"),
    ],
)
def test_refusals(netrun, affine, arguments, status, words):
    netrun.script(PAIR, "pair.net")
    assert words in only_error(netrun(*arguments.split(), status=status))


@pytest.mark.parametrize(
    "arguments",
    [
        "run script.net --output w.safetensors",
        "run script.net --weights other.safetensors --output ./other.safetensors",
        "bench script.net --output link.safetensors",
        "build script.net -o w.safetensors",
        "build script.net -o layers.net",
        "build script.net -o a.engine --save-tactics labels.txt",
    ],
)
def test_no_file_of_the_network_is_written_over(netrun, tmp_path, arguments):
    netrun.script("layer twice(x) = 2 * x", "layers.net")
    netrun.script("a\nb", "labels.txt")
    netrun.script("""
        import "layers.net"
        weights w = "w.safetensors"
        output y = twice(param(w.a)) @labels("labels.txt")
    """)
    for name in "w", "other":
        safetensors.numpy.save_file({"a": np.ones(2, np.float32)}, tmp_path / f"{name}.safetensors")
    (tmp_path / "link.safetensors").symlink_to("w.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    assert "would replace" in only_error(netrun(*arguments.split(), "--device", "cpu", status=2))
    assert before == {path: path.read_bytes() for path in before}


def test_an_empty_argument_is_not_a_default(netrun, affine):
    assert "empty" in only_error(netrun(affine, "--weights", "", status=2))


def test_a_full_disk_is_a_failure(affine, tmp_path):
    with Path("/dev/full").open("w") as full:
        assert (
            subprocess.run([BINARY, "check", affine], cwd=tmp_path, stdout=full, check=False).returncode == 1
        )


def test_check_lists_the_signature(netrun, affine):
    assert netrun("check", affine).stdout.splitlines() == [
        "dim     n in 1..64 @tune(2, 4)",
        "input   x: f32[n, 3]",
        "output  y: f32[n, 3]",
    ]
    assert netrun.json("check", affine)["inputs"][0]["shape"] == ["n", 3]


def test_an_engine_stands_in_for_its_script(netrun, affine, tmp_path, device):
    expected = netrun(affine, "--input", "x.npy", "--device", device).stdout
    built = netrun.json("build", affine, "-o", "a.engine", "--device", device, "--save-tactics", "a.yaml")
    assert built["shapes"] == [{"n": 2}, {"n": 4}]
    netrun("build", affine, "-o", "b.engine", "--device", device, "--tactics", "a.yaml")
    assert (tmp_path / "a.engine").read_bytes() == (tmp_path / "b.engine").read_bytes()

    (tmp_path / affine).unlink()
    assert netrun("a.engine", "--input", "x.npy", "--device", device).stdout == expected
    for command in ["check", "bench", "verify", "inspect"]:
        netrun(command, "a.engine", "--device", device, "--dim", "n=5")
    assert "is an engine" in only_error(netrun("a.engine", "--set", "gain=3", status=1))
    assert "no weights to replace" in only_error(netrun("a.engine", "--weights", "random", status=1))


def test_an_engine_for_another_device_says_so(netrun, affine):
    netrun("build", affine, "-o", "a.engine", "--target", "sm_90")
    result = netrun("a.engine", "--device", "cpu", "--input", "x.npy", "--json")
    assert "warning:" in result.stderr
    assert json.loads(result.stdout)["outputs"][0]["values"] == [1, 3, 5, 7, 9, 11]


def test_bench_saves_what_it_timed(netrun, affine, tmp_path, device):
    report = netrun.json("bench", affine, "--device", device, "--input", "x.npy", "--output", "y.npy")
    assert report.keys() >= {"device", "median_ms", "p99_ms", "build_s"}
    assert 0 < report["median_ms"] <= report["p99_ms"]
    assert report["items_per_s"] == pytest.approx(2000 / report["median_ms"])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * X + 1)


def test_profile_accounts_for_steps_and_lines(netrun, device):
    arguments = ["bench", netrun.script(CONVOLUTION), "--device", device, "--profile", "--tune-seconds", 0]
    report = netrun.json(*arguments)
    gaps = [step["us"] - step["floor_us"] for step in report["steps"]]
    assert gaps == sorted(gaps, reverse=True)
    lines = {line["line"]: line for line in report["lines"]}
    assert lines.keys() >= {4, 5, 6}
    assert sum(line["self_us"] for line in lines.values()) == pytest.approx(
        sum(s["us"] for s in report["steps"])
    )
    assert " 5  h = Block(x, w.first)" in netrun(*arguments).stdout


def test_verify_compares_with_expected_results(netrun, affine, tmp_path, device):
    arguments = ["verify", affine, "--device", device, "--input", "x.npy", "--expect", "y.npy"]
    np.save(tmp_path / "y.npy", 2 * X + 1)
    assert netrun.json(*arguments)["passed"]

    np.save(tmp_path / "y.npy", 2 * X + 1.1)
    result = netrun(*arguments, status=1)
    assert "FAILED  y against --expect" in result.stdout
    assert result.stderr.startswith("script.net:4:")

    np.save(tmp_path / "y.npy", X.T)
    assert "[3, 2]" in only_error(netrun(*arguments, status=1))


def test_verify_can_force_every_tactic(netrun, device):
    arguments = ["verify", netrun.script(CONVOLUTION), "--device", device]
    chosen, every = [
        {(step["name"], step["tactic"]) for step in netrun.json(*arguments, *more)["steps"]}
        for more in [[], ["--all-tactics"]]
    ]
    assert chosen < every


def test_inspect_describes_a_gpu_plan_with_no_gpu(netrun):
    script = netrun.script(CONVOLUTION.replace("8, 8]", "8, 8] @format(hwc8)"))
    report = netrun.json("inspect", script, "--target", "sm_90", "--providers", "netrun")
    assert report["tensors"][0] == {
        "name": "x",
        "type": "f16",
        "shape": [2, 16, 8, 8],
        "format": "hwc8",
        "strides": [128, 1, 16, 2],
        "vectorized_dim": 1,
        "components_per_element": 8,
        "bytes": 4096,
        "location": "device",
        "is_shape_tensor": False,
        "is_execution_tensor": True,
        "is_broadcast": False,
        "range": None,
    }
    first = report["steps"][0]
    assert first.keys() == {
        "name",
        "lines",
        "provider",
        "tactic",
        "precision",
        "workspace",
        "metadata",
        "inputs",
        "outputs",
    }
    assert first["inputs"] == report["tensors"][:1]
    assert 4 in first["lines"]
    assert {step["provider"] for step in report["steps"]} == {"netrun"}
    assert first["name"] in netrun("inspect", script, "--target", "sm_90").stdout


def test_download_progress_shows_only_on_a_terminal(netrun, tmp_path):
    client = netrun.script(
        "#!/bin/sh\nprintf '\\r50%%\\nError: Model not found.\\nHint: no\\n' >&2\nexit 1", "hf"
    )
    client.chmod(0o700)
    script = netrun.script('weights w = "hf://me/net"\noutput y = param(w.a, [2])')
    env = {"PATH": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "cache")}
    result = netrun("check", script, env=env, status=1)
    assert only_error(result).endswith("cannot download model.safetensors from hf://me/net: Model not found.")
    assert "50%" not in result.stderr

    ours, theirs = os.openpty()
    subprocess.run([BINARY, "check", script], env=os.environ | env, stderr=theirs, check=False)
    os.close(theirs)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    assert shown.startswith("\r50%")
    assert "Hint" not in shown
