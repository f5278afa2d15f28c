"""Refitting, layer queries and the tuner's options, through the command."""

import numpy as np
import yaml
from safetensors.numpy import save_file

from command import relative_error

LINEAR = """input x: f32[4, 256]
weights w = "old.safetensors"
h = Linear(x, w.fc, 64) @name("head") @metadata("last")
output y = h
"""


def save_weights(path, seed):
    random = np.random.default_rng(seed)
    weights = {"fc.weight": random.normal(size=(64, 256)), "fc.bias": random.normal(size=64)}
    save_file({name: array.astype(np.float32) for name, array in weights.items()}, path)
    return weights


def tactics_in(path):
    return [step["tactic"] for step in yaml.safe_load(path.read_text())["plans"][0]["steps"]]


def test_a_refit_keeps_the_tactics_and_gives_the_bytes_of_a_build(netrun, tmp_path, device):
    save_weights(tmp_path / "old.safetensors", 0)
    new = save_weights(tmp_path / "new.safetensors", 1)
    script = netrun.script(LINEAR)
    options = ["--device", device, "--tune-seconds", 1, "--no-timing-cache"]
    netrun("build", script, "-o", "old.engine", "--save-tactics", "old.yaml", *options)
    options += ["--weights", "new.safetensors"]
    refit = netrun(
        "build", "old.engine", "-o", "new.engine", "--save-tactics", "new.yaml", "--verbose", *options
    )
    assert "us measured" not in refit.stderr
    assert tactics_in(tmp_path / "new.yaml") == tactics_in(tmp_path / "old.yaml")

    netrun("build", script, "-o", "direct.engine", "--tactics", "old.yaml", *options)
    assert (tmp_path / "new.engine").read_bytes() == (tmp_path / "direct.engine").read_bytes()
    x = np.random.default_rng(2).normal(size=(4, 256)).astype(np.float32)
    y = netrun.evaluate("new.engine", {"x": x}, ["y"], "--device", device)["y"]
    assert relative_error(y, x @ new["fc.weight"].T + new["fc.bias"]) < 1e-5


def test_inspect_lists_layers(netrun):
    (layer,) = netrun.json("inspect", netrun.script(LINEAR), "--weights", "random", "--device", "cpu")[
        "layers"
    ]
    assert (layer["name"], layer["kind"], layer["line"], layer["metadata"]) == ("head", "Linear", 3, ["last"])
    assert layer["arguments"]["features"] == 64
    assert layer["outputs"] == [{"name": "y", "type": "f32", "shape": [4, 64], "range": None}]


def test_workspace_is_capped(netrun):
    script = netrun.script("input a: f32[2048, 2048]\noutput y = matmul(a, a)")
    arguments = ["inspect", script, "--target", "sm_80", "--providers", "cublas"]
    needed = netrun.json(*arguments)["steps"][0]["workspace"]
    netrun(*arguments, "--max-workspace", needed)
    assert "limit on workspace" in netrun(*arguments, "--max-workspace", needed - 1, status=1).stderr


def test_the_cap_covers_what_follows_an_extent_from_data(netrun):
    script = netrun.script("""
        input x: f32[4096, 64]
        input count: i64[]
        y = x[:count]
        for i in range(3) while true { y = softmax(y, 0) + 1 }
        output z = y
    """)
    inputs = netrun.save_inputs({"x": np.ones((4096, 64), np.float32), "count": np.int64(4001)})
    arguments = ["run", script, *inputs, "--device", "cpu", "--max-workspace"]
    assert "f32[4001, 64]" in netrun(*arguments, 10**8).stdout
    assert "limit on workspace" in netrun(*arguments, 4001, status=1).stderr


def test_the_cap_covers_a_general_loop_at_each_shape(netrun):
    script = netrun.script("""
        dim n in 1..4096
        input x: f32[n, 64]
        for i in range(n % 2 + 2) { x = softmax(x, 0) + 1 }
        output y = x
    """)
    netrun("build", script, "--device", "cpu", "--tune-seconds", "0", "-o", "a.engine")
    arguments = ["inspect", "a.engine", "--device", "cpu", "--dim", "n=4001"]

    def workspace(*options):
        return max(step["workspace"] for step in netrun.json(*arguments, *options)["steps"])

    needed = workspace()
    assert workspace("--max-workspace", needed) == needed >= 4001 * 64 * 4
    assert "limit on workspace" in netrun(*arguments, "--max-workspace", 4001, status=1).stderr
