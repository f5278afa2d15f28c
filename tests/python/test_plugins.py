"""Inline CUDA, the example plugins, and libraries from other compilers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import EXAMPLES, ROOT, relative_error

CUSTOM = EXAMPLES / "custom.net"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
FORMATS = ["linear", "chw2", "hwc8", "chw4", "chw16", "chw32", "dhwc8", "cdhw32", "hwc", "dla_linear"]
FORMATS += ["dla_hwc4", "hwc16", "dhwc"]


def plugin(name):
    return "--plugin", ROOT / f"build/lib/lib{name}.so"


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def plugin_steps(netrun, *arguments):
    steps = netrun.json("inspect", *arguments)["steps"]
    return [step for step in steps if step["provider"] == "plugin"]


def compile_library(netrun, compiler, source, *options):
    command = [Path(sys.prefix) / f"bin/x86_64-conda-linux-gnu-{compiler}", "-shared", "-fPIC", *options]
    command += ["-Wall", "-Wextra", "-Werror", f"-I{ROOT}/ir/include", source, "-o", "libmine.so"]
    subprocess.run(command, cwd=netrun.folder, check=True)


def test_custom_net_through_an_engine(netrun, device):
    x, gain = normal(2, 8, 6, 6), normal(8)
    y = x * gain[:, None, None] / (1 + np.exp(-2 * x))
    pooled = np.sqrt((y.reshape(2, 8, 3, 2, 3, 2) ** 2).mean(axis=(3, 5)))
    inputs, on_device = {"x": x, "gain": gain}, ("--device", device)
    assert relative_error(netrun.evaluate(CUSTOM, inputs, ["pooled"], *on_device)["pooled"], pooled) < 1e-6

    options = *on_device, *plugin("gram")
    netrun("build", CUSTOM, "--set", "with_gram=true", "-o", "model.engine", *options)
    results = netrun.evaluate("model.engine", inputs, ["pooled", "style"], *options)
    rows = pooled.reshape(2, 8, 9)
    assert relative_error(results["pooled"], pooled) < 1e-6
    assert relative_error(results["style"], rows @ rows.transpose(0, 2, 1)) < 1e-6
    assert len(plugin_steps(netrun, "model.engine", *options)) == (2 if device == "cuda" else 1)
    netrun("verify", "model.engine", "--all-tactics", *options)

    error = netrun("model.engine", *on_device, status=1).stderr
    assert "custom.net:32:31: error: plugin 'demo::gram' version 1 is not registered" in error
    assert "--plugin" in error


def test_lrn_agrees_with_its_definition(netrun, device):
    options = "--device", device, *plugin("lrn")
    x = normal(3, 8, 6, 6)
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    expected = x / (1 + 0.5 / 3 * (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:])) ** 0.75
    script = EXAMPLES / "plugins/lrn.net"
    assert relative_error(netrun.evaluate(script, {"x": x}, ["y"], *options)["y"], expected) < 1e-6
    assert len(plugin_steps(netrun, script, *options)) == (device == "cuda")


def test_an_engine_carries_saved_state(netrun, device):
    options = "--device", device, *plugin("curve")
    build = "build", EXAMPLES / "plugins/curve.net", "-o", "model.engine", *options
    assert "failed in build: 'curve.txt' must hold 256 numbers" in netrun(*build, status=1).stderr
    table = np.random.default_rng(0).permutation(256).astype(np.uint8)
    np.savetxt(netrun.folder / "curve.txt", table, fmt="%d")
    netrun(*build)
    (netrun.folder / "curve.txt").unlink()
    image = np.arange(11 * 8 * 3).astype(np.uint8).reshape(11, 8, 3)
    toned = netrun.evaluate("model.engine", {"image": image}, ["toned"], *options)["toned"]
    assert (toned == table[image]).all()
    assert len(plugin_steps(netrun, "model.engine", *options)) == 1


def test_plugins_in_control_flow_keep_their_state(netrun, device):
    script = netrun.script("""
dim n in 1..5
input x: u8[n]
plugin curve(x: u8[*shape], file) -> y: u8[*shape] @namespace("demo")
y = x
if x[0] > 0 { y = curve(y, "curve.txt") }
for i in range(n) { y = curve(y, "curve.txt") }
output looped = y
output cut = curve(x[: cast(x[0], i64)], "curve.txt")
""")
    options = "--device", device, *plugin("curve")
    np.savetxt(netrun.folder / "curve.txt", (np.arange(256) + 1) % 256, fmt="%d")
    netrun("build", script, "-o", "model.engine", "--tune-seconds", "0", *options)
    (netrun.folder / "curve.txt").unlink()
    results = netrun.evaluate("model.engine", {"x": np.uint8([2, 10, 20])}, ["looped", "cut"], *options)
    assert (results["looped"].tolist(), results["cut"].tolist()) == ([6, 14, 24], [3, 11])


def test_a_plugin_supplies_an_onnx_operator(netrun):
    text = """<ir_version: 9, opset_import: ["" : 18, "demo" : 1]>
        model (float[1, 2, 3, 3] x) => (float[1, 2, 2] y) { y = demo.gram(x) }"""
    onnx.save(onnx.parser.parse_model(text), netrun.folder / "model.onnx")
    netrun.script('plugin gram(x: f32[n, c, h, w]) -> y: f32[n, c, c] @namespace("demo")', "mine.net")
    netrun("import", "model.onnx", "--layers", "mine.net", "-o", "model.net")
    x = normal(1, 2, 3, 3)
    y = netrun.evaluate("model.net", {"x": x}, ["y"], "--device", "cpu", *plugin("gram"))["y"]
    assert relative_error(y[0], x.reshape(2, 9) @ x.reshape(2, 9).T) < 1e-6


def test_a_class_alone_supplies_an_onnx_operator(netrun):
    def save(node, shape):
        text = f"""<ir_version: 9, opset_import: ["" : 18, "demo" : 1]>
            model (float[1, 6, 3, 3] x) => (float{shape} y) {{ y = {node}(x) }}"""
        onnx.save(onnx.parser.parse_model(text), netrun.folder / "model.onnx")

    x = normal(1, 6, 3, 3)
    compile_library(netrun, "gcc", ROOT / "tests/plugins/negate.c", "-DABI=1")
    save("demo.negate", [1, 6, 3, 3])
    results = netrun.evaluate("model.onnx", {"x": x}, ["y"], "--device", "cpu", "--plugin", "libmine.so")
    assert (results["y"] == -x).all()
    save("demo.lrn<size = 3, alpha = 0.5>", [1, 6, 3, 3])
    netrun("import", "model.onnx", *plugin("lrn"))
    netrun("check", "model.net", *plugin("lrn"))
    assert "lrn(x, alpha = 0.5, size = 3)" in (netrun.folder / "model.net").read_text()
    save("demo.gram", [1, 6, 6])
    assert "declare it in --layers" in netrun("check", "model.onnx", *plugin("gram"), status=1).stderr


def test_a_library_in_plain_c(netrun):
    script = netrun.script("input x: f32[3]\nplugin negate(x: f32[n]) -> y\noutput y = negate(x)")
    options = "--device", "cpu", "--plugin", "libmine.so"
    compile_library(netrun, "gcc", ROOT / "tests/plugins/negate.c", "-std=c99", "-pedantic", "-DABI=1")
    assert (netrun.evaluate(script, {"x": normal(3)}, ["y"], *options, *options[2:])["y"] == -normal(3)).all()

    (netrun.folder / "libmine.so").rename(netrun.folder / "first.so")
    assert "libmine.so: cannot open" in netrun(script, *options, status=1).stderr
    compile_library(netrun, "gcc", ROOT / "tests/plugins/negate.c", "-DABI=1")
    assert "already registered" in netrun(script, "--plugin", "first.so", *options, status=1).stderr
    compile_library(netrun, "gcc", ROOT / "tests/plugins/negate.c", "-DABI=2")
    assert "built for plugin ABI 2" in netrun(script, *options, status=1).stderr
    assert "exports no plugin" in netrun(script, "--plugin", "libm.so.6", status=1).stderr


def test_the_manuals_class_with_another_standard_library_abi(netrun):
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    source = netrun.script(page.split("```cpp\n")[1].split("```")[0], "scale.cpp")
    compile_library(netrun, "g++", source, "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=0")
    script = netrun.script(page.split("# scale.net\n")[1].split("```")[0])
    results = netrun.evaluate(script, {"x": normal(4)}, ["y"], "--device", "cpu", "--plugin", "libmine.so")
    assert (results["y"] == 3 * normal(4)).all()


def kernel_script(text, launch="grid = 1, block = n", body="return x + 1"):
    return f'''input x: f32[4]
plugin mine(x: f32[n]) -> y: f32[n] {{
  cuda({launch}) """{text}"""
  {body}
}}
output y = mine(x)
'''


@pytest.mark.parametrize(
    ("text", "place", "message", "shown"),
    [
        ("\n    int i = threadIdx.x;\n    y(i) = x(i) + bais;\n", "5:19", '"bais" is undefined', "+ bais;"),
        ("y(0, 0) = 1;", "3:32", "matches the argument list", "y(0, 0) = 1;"),
        ("\n\tx(0) = 1;", "4:2", "modifiable lvalue", "x(0) = 1;"),
        ('\n#include "nowhere.h"\n', "4:", "nowhere.h", "#include"),
        ("__shared__ float s[1 << 20]; s[n] = 1; y(0) = s[threadIdx.x];", "3:", "too much shared", ""),
    ],
)
def test_a_compile_error_points_at_the_script(netrun, text, place, message, shown):
    netrun.script(kernel_script(text), "a {b} (1).net")
    error = netrun("build", "a {b} (1).net", "--target", "sm_90", "-o", "e", env=NO_GPU, status=1).stderr
    assert f"a {{b}} (1).net:{place}" in error
    assert message in error
    assert shown in error


@pytest.mark.parametrize(
    "launch",
    ["grid = [1, 65536], block = 1", "grid = 1, block = [64, 32]", "grid = 1, block = 1, shared = 10 ** 6"],
)
def test_an_impossible_launch_is_refused(netrun, launch):
    script = netrun.script(kernel_script("", launch))
    error = netrun("build", script, "--target", "sm_90", "-o", "e", env=NO_GPU, status=1).stderr
    assert "script.net:3:" in error
    assert "cannot launch" in error


def test_text_alone_needs_a_gpu(netrun):
    script = netrun.script(kernel_script("y(threadIdx.x) = 1;", body=""))
    assert "plugin 'mine' version 1 runs only on a GPU" in netrun(script, "--device", "cpu", status=1).stderr


@pytest.mark.gpu
def test_verify_checks_the_text_against_the_body(netrun):
    right, wrong = (f"y(threadIdx.x) = x(threadIdx.x) + {number};" for number in (1, 1.001))
    netrun("verify", netrun.script(kernel_script(right)))
    result = netrun("verify", netrun.script(kernel_script(wrong)), status=1)
    assert "script.net:6:12: error: step 'plugin:mine.1' departs" in result.stderr
    result = netrun("verify", netrun.script(kernel_script(right, body="")), status=1)
    assert "has neither a body nor" in result.stderr
    error = netrun(netrun.script(kernel_script("y(threadIdx.x + 1) = 0;")), status=1).stderr
    assert "script.net:6:12: error: an index is out of range" in error


EACH_FORMAT = """
input x: f16[2, 3, 3, 2, 5]
""" + "".join(
    f'''plugin in_{name}(x: T[n, c, d, h, w], shift: T[*_]) -> y @supports([f16], [{name}]) {{
  cuda(grid = [n, c], block = [d, h, w]) """
    const int b = blockIdx.x, k = blockIdx.y, i = threadIdx.x, j = threadIdx.y, l = threadIdx.z;
    y(b, k, i, j, l) = x(b, k, i, j, w - 1 - l) + shift(0, k, i, 0, 0);
  """
  return x[..., ::-1] + shift
}}
output {name}_y = in_{name}(x, cast(reshape(arange(9), [1, 3, 3, 1, 1]), f16))
'''
    for name in FORMATS
)

STAGES = '''
dim rows in 0..300 @tune(4)
dim columns in 1..2000 @tune(64)
input x: f16[rows, columns]
const floor = 0.25

plugin centre(x: T[n, m], gains = [1.0, 2.0], on = true) -> y: T[n, m], places: i32[n]
  @supports([f32], [linear])
{
  cuda() """ T gate(T v) { return on ? fmaxf(v, floor) : v; } """
  threads = 64
  cuda(grid = n, block = threads, shared = 4 * threads, workspace = 4 * n) """
    extern __shared__ float sums[];
    sums[threadIdx.x] = 0;
    for (int i = threadIdx.x; i < m; i += threads) sums[threadIdx.x] += gate(x(blockIdx.x, i));
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int i = 1; i < threads; ++i) sums[0] += sums[i];
    static_cast<float*>(workspace)[blockIdx.x] = sums[0] / m;
    places(blockIdx.x) = blockIdx.x * m;
  """
  cuda(grid = [(m + 127) // 128, n], block = 128) """
    const int i = blockIdx.x * 128 + threadIdx.x, row = blockIdx.y;
    if (i < m) y(row, i) = gains[i % 2] * x(row, i) - static_cast<float*>(workspace)[row];
  """
  scale = tensor(gains, T)[arange(m) % 2]
  return x * scale - mean(maximum(x, floor), axes = 1, keep = true), arange(n) * m
}
y, places = centre(x)
output centred = y
output starts = places
'''


@pytest.mark.parametrize("text", [EACH_FORMAT, STAGES], ids=["formats", "stages"])
def test_compiles_without_a_gpu(netrun, text):
    built = netrun("build", netrun.script(text), "--target", "sm_90", "-o", "model.engine", env=NO_GPU)
    assert "no general plan" not in built.stderr
    steps = plugin_steps(netrun, "model.engine", "--target", "sm_90")
    formats = FORMATS if text is EACH_FORMAT else ["linear"]
    assert [step["outputs"][0]["format"] for step in steps] == formats


@pytest.mark.gpu
def test_accessors_know_each_format(netrun):
    netrun("verify", netrun.script(EACH_FORMAT), "--tune-seconds", "0")


def test_one_engine_serves_every_size(netrun, device):
    netrun("build", netrun.script(STAGES), "-o", "model.engine", "--device", device, "--tune-seconds", "0")
    cache = netrun.folder / "cache"
    for shape in [(4, 64), (0, 5), (1, 1), (300, 1999)]:
        x = normal(*shape).astype(np.float16)
        outputs = "--output", "centred=y.npy", "--output", "starts=starts.npy"
        arguments = *netrun.save_inputs({"x": x}), *outputs, "--device", device
        netrun("model.engine", *arguments, env={"NETRUN_CACHE_DIR": str(cache)})
        x = x.astype(np.float32)
        expected = x * (1 + np.arange(shape[1]) % 2) - np.maximum(x, 0.25).mean(axis=1, keepdims=True)
        np.testing.assert_allclose(np.load(netrun.folder / "y.npy"), expected, rtol=1e-3, atol=1e-4)
        assert (np.load(netrun.folder / "starts.npy") == np.arange(shape[0]) * shape[1]).all()
    # Whatever is compiled goes into the cache.
    assert not list(cache.glob("kernels/*"))


def test_the_format_follows_a_convolution(netrun):
    text = CUSTOM.read_text("utf-8").replace(
        "y = x |> gated", "y = x |> Conv(w, 8, 3, pad = 1) |> relu |> gated"
    )
    script = netrun.script("weights w = random\nprecision f16\n" + text)
    steps = netrun.json("inspect", script, "--target", "sm_90")["steps"]
    place = [step["provider"] for step in steps].index("plugin")
    assert steps[place]["inputs"][0]["format"] == "hwc8"
    assert "conv" in "".join(step["name"] for step in steps[:place])
