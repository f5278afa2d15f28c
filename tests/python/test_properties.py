"""What a tensor can declare: names, ranges, locations, broadcasting and shape tensors."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file, save_file

from cases import Cases, mismatch
from command import EXAMPLES

SCRIPT = EXAMPLES / "tensors.net"
OUTPUTS = ["edges", "smooth", "mixed", "thumbnail", "extents"]


def example_inputs(batch, height, width, size):
    rng = np.random.default_rng(batch)
    return {
        "camera:0": rng.standard_normal((batch, 3, height, width)).astype(np.float16),
        "tint": rng.uniform(0.5, 1, (1, 3, 1, 1)).astype(np.float16),
        "size": np.array(size),
    }


def example_outputs(inputs):
    x = torch.from_numpy(inputs["camera:0"]).double() * torch.from_numpy(inputs["tint"])
    rows = 2 if x.shape[2] % 2 else 1
    edges = F.max_pool2d(F.pad(x, [2, 2, rows // 2, 1], value=-np.inf), [3, 5], [2, 1])
    largest = F.max_pool2d(x, 3, 2, 1, ceil_mode=True)
    average = F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)
    return {
        "edges": edges.half(),
        "smooth": F.avg_pool2d(F.pad(x, [0, 1, 1, 2]), 3, 2).half(),
        "mixed": (0.75 * largest + 0.25 * average).half(),
        "thumbnail": F.interpolate(x, list(inputs["size"]), mode="bilinear").half(),
        "extents": torch.tensor(edges.shape),
    }


def test_the_example_from_one_engine_at_several_sizes(netrun, device):
    netrun("build", SCRIPT, "-o", "tensors.engine", "--device", device, "--tune-seconds", 0)
    for inputs in [example_inputs(1, 224, 224, [8, 8]), example_inputs(3, 37, 50, [64, 21])]:
        results = netrun.evaluate("tensors.engine", inputs, OUTPUTS, "--device", device)
        # The product that it pools is an f16 tensor.
        assert results["mixed"].dtype == np.float32
        results["mixed"] = results["mixed"].astype(np.float16)
        for name, expected in example_outputs(inputs).items():
            assert mismatch(torch.from_numpy(results[name]), expected, exact=False) is None, name
    netrun("verify", SCRIPT, "--dim", "batch=2", "--dim", "size[1]=40", "--device", device, "--all-tactics")


@pytest.mark.parametrize("stored", [False, True], ids=["script", "engine"])
def test_inspect_shows_every_property(netrun, stored):
    if stored:
        netrun("build", SCRIPT, "-o", "tensors.engine", "--device", "cpu", "--tune-seconds", 0)
    arguments = ["inspect", "tensors.engine" if stored else SCRIPT, "--dim", "batch=4", "--device", "cpu"]
    report = netrun.json(*arguments)
    tensors = {tensor["name"]: tensor for tensor in report["tensors"]}

    def having(key, value=True):
        return {name for name, tensor in tensors.items() if tensor[key] == value}

    assert having("is_shape_tensor") == having("is_execution_tensor", False) == {"size", "extents"}
    assert having("location", "host") == {"size"}
    assert having("is_broadcast") == {"tint"}
    assert having("range", [-2.7, 2.7]) == {"camera:0"}
    assert (tensors["tint"]["shape"], tensors["tint"]["bytes"]) == ([1, 3, 1, 1], 6)
    camera = tensors["camera:0"]
    assert (camera["strides"], camera["vectorized_dim"]) == ([224 * 224, 1, 224, 1], 1)
    (step,) = [step for step in report["steps"] if step["outputs"][0]["name"] == "mixed"]
    assert (step["metadata"], step["precision"]) == (["a quarter average, three quarters max"], "f32")
    text = netrun(*arguments).stdout
    for words in ["range -2.7 to 2.7", "broadcast", "shape tensor, on the host", "a quarter average"]:
        assert words in text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": np.array([8, 513])}, "element 1 cannot be 513 with 'size[1]' in its range 8..512"),
        ({"size": np.array([8, 8, 8])}, "axis 0 must be 2, not 3"),
        ({"tint": np.ones((2, 3, 1, 1), np.float16)}, "@broadcast takes one item"),
    ],
)
def test_inputs_that_break_a_promise(netrun, change, words):
    inputs = netrun.save_inputs(example_inputs(2, 16, 16, [8, 8]) | change)
    assert words in netrun("run", SCRIPT, *inputs, "--device", "cpu", status=1).stderr


def test_arithmetic_on_shape_tensors(netrun, device):
    cases = Cases()
    x = cases.randn(6, 10)
    cases.bind(x=x)
    cases.input(torch.tensor([3, 5], dtype=torch.int32), "size", "@values(1, [6, 10])")
    cases.input(torch.tensor(-2), "shift", "@values(-3, 3)")
    cases.inputs["shift"] = np.array(-2)
    cases.lines.append("head[i < size[0]] = x[i, 0]")
    for expression, expected in {
        "reshape(x, concat([size[::-1], tensor([-1], i32)]))": x.reshape(5, 3, 4),
        "full(size * 2 + 1, 1.5)": torch.full((7, 11), 1.5),
        "x[:size[0], size[1] + shift:]": x[:3, 3:],
        "arange(int(prod(size)))": torch.arange(15),
        "head": x[:3, 0],
        "x * shift": x * -2,
        "size * size": torch.tensor([9, 25], dtype=torch.int32),
    }.items():
        cases.expect(expression, expected, exact=True)
    cases.check(netrun, device)


def test_work_on_a_broadcast_input_is_done_once(netrun, device):
    cases = Cases()
    style, x, kernel = cases.randn(1, 8, 9, 9), cases.randn(5, 8, 4, 4), cases.randn(8, 8, 3, 3)
    cases.bind(x=x)
    cases.inputs["style"] = style.numpy()
    cases.lines.append("input style: f32[5, 8, 9, 9] @broadcast")
    shared = f"max_pool(relu(conv(sin(style), {cases.constant(kernel)}, pad = 1)), 2, 2)"
    cases.expect(f"x + {shared}", x + F.max_pool2d(F.conv2d(style.sin(), kernel, padding=1).relu(), 2))
    cases.check(netrun, device)
    steps = netrun.json("inspect", "script.net", "--device", device)["steps"]
    assert [step["outputs"][0]["shape"][0] for step in steps] == [1] * (len(steps) - 1) + [5]

    # Here the batch matters, although its items are alike.
    style = style.expand(5, -1, -1, -1)
    cases.expect("style", style, exact=True)
    cases.expect("sum(exp(style), axes = 0)", style.exp().sum(0))
    cases.expect("concat([style, -style])[4:7]", torch.cat([style, -style])[4:7])
    cases.expect("conv(style, style)", F.conv2d(style, style))
    cases.expect("matmul(style[:, 0, :5, 0], style[:, 1, 2])", style[:, 0, :5, 0] @ style[:, 1, 2])
    cases.check(netrun, device)


def test_a_range_follows_what_only_picks_elements(netrun):
    script = netrun.script(
        """
        input x: f32[1, 2, 8, 8] @range(-1, 2)
        y = x * 3 @range(-3, 6)
        output pooled = max_pool(transpose(x, [0, 1, 3, 2]), 3, 2, pad = 1)
        output joined = concat([x, y])
        output summed = x + y
        output stated = tanh(x) @range(-1, 1)
        """
    )
    for where in [["--device", "cpu"], ["--target", "sm_90"]]:
        ranges = [tensor["range"] for tensor in netrun.json("inspect", script, *where)["tensors"]]
        assert ranges == [[-1, 2], [-1, 2], [-3, 6], None, [-1, 1]]


def test_long_names_in_any_script(netrun, device):
    given, result = "入力 */ 'x' \"y\" {}\\ 🙂" + "é" * 2030, "résultat: #1 " + "й" * 2041
    assert len(given.encode()) > 4080 and len(result.encode()) > 4080
    spelt = [json.dumps(name, ensure_ascii=False) for name in (given, result)]
    script = netrun.script(f"input x: f32[3] @name({spelt[0]})\noutput y = -x @name({spelt[1]})\n")
    netrun("build", script, "-o", "a.engine", "--save-tactics", "a.yaml", "--device", device)
    save_file({given: np.ones(3, np.float32)}, netrun.folder / "in.safetensors")
    for file in [["a.engine"], [script, "--tactics", "a.yaml"]]:
        netrun(*file, "--input", f"{given}=in.safetensors", "--output", "out.safetensors", "--device", device)
        assert load_file(netrun.folder / "out.safetensors")[result].tolist() == [-1, -1, -1]


def test_rank_eight_and_empty_tensors(netrun, device):
    cases = Cases()
    x, empty = cases.randn(2, 3, 2, 1, 2, 5, 4, 6), cases.randn(0, 3, 4, 6)
    cases.input(x, "x", "@format(hwc8)")
    cases.input(empty, "empty", "@format(chw4)")
    kernel, order = cases.randn(5, 3, 3, 3), [7, 0, 6, 1, 5, 2, 4, 3]
    cases.expect(f"transpose(x, {order})", x.permute(order), True, "@format(cdhw32)")
    cases.expect("sum(x, axes = [1, 6])", x.sum([1, 6]))
    cases.expect("max_pool(x, [2, 2], [2, 2])", F.max_pool2d(x.flatten(0, 5), 2).reshape(*x.shape[:6], 2, 3))
    cases.expect("max_pool(empty, 2, 2)", torch.empty(0, 3, 2, 3), attributes="@format(hwc8)")
    cases.expect(f"conv(empty, {cases.constant(kernel)})", torch.empty(0, 5, 2, 4))
    cases.expect("sum(empty, axes = 0)", torch.zeros(3, 4, 6))
    cases.expect("max(empty)", torch.tensor(-np.inf))
    cases.expect("concat([empty, x[:, :, 0, 0, 0, 0]])", x[:, :, 0, 0, 0, 0])
    cases.check(netrun, device, all_tactics=True)


@pytest.mark.gpu
def test_more_than_two_to_the_31_elements(netrun):
    """Two steps read `plane`, so it lies in memory."""
    side = 47_000
    cases = Cases()
    rows, columns = (cases.randint(0, 100, side, dtype=torch.uint8) for _ in range(2))
    cases.bind(rows=rows, columns=columns)
    cases.lines.append("plane = rows[:, none] + columns")
    cases.expect("sum(cast(plane, i64))", side * (rows.sum() + columns.sum()))
    cases.expect("max(plane, axes = 1)", rows + columns.max())
    cases.expect("plane[-3:]", rows[-3:, None] + columns)
    cases.check(netrun, "cuda")
    steps = netrun.json("inspect", "script.net", "--device", "cuda")["steps"]
    assert steps[0]["outputs"][0]["bytes"] == side**2 > 2**31
