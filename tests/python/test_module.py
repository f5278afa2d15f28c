"""The Python module: loading, options, errors, threads and stubs."""

import gc
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import netrun as nr
from command import EXAMPLES, ROOT, relative_error

LINEAR = """dim batch in 1..64
input x: f32[batch, 6]
weights w = random
output y = x |> Linear(w, 4) |> relu
"""
# Tens of milliseconds on a CPU.
SLOW = """input x: f32[256, 256]
for i in range(200) while true { x = tanh(matmul(x, x)) }
output y = x
"""
COUNTER = """input total: f32[2]
input step: f32[2]
output updated = total + step @alias(total)
output doubled = 2 * updated
"""


def build(text, device="cpu", **options):
    return nr.compile(text, device=device, tune_seconds=0, **options)


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(Path(nr.__file__).parents[1])}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@torch.no_grad()
def test_weights_are_copied_from_a_state_dict_and_can_be_refitted(device):
    first, second = torch.nn.Linear(6, 4).to(device), torch.nn.Linear(6, 4).to(device)
    x = torch.randn(5, 6, device=device)
    expected = first(x).relu()
    engine = build(LINEAR, device, weights=dict(first.named_parameters()))
    first.weight.zero_()
    refitted = engine.refit(second.state_dict())
    torch.testing.assert_close(engine(x), expected)
    torch.testing.assert_close(engine.refit({"bias": first.bias})(x), expected)
    torch.testing.assert_close(refitted(x), second(x).relu())
    with pytest.raises(TypeError, match="takes arrays by name"):
        engine.refit("model.safetensors")


@pytest.mark.parametrize("is_refitted", [False, True])
def test_an_engine_outlives_the_contents_of_its_weights_file(tmp_path, is_refitted):
    file, x = tmp_path / "w.safetensors", np.ones((1, 6), np.float32)
    save_file({"weight": np.ones((4, 6), np.float32), "bias": np.ones(4, np.float32)}, file)
    engine = build(LINEAR, weights=file, dims={"batch": 2})
    if is_refitted:
        engine.save(tmp_path / "first.engine")
        engine = nr.load(tmp_path / "first.engine", weights=file, device="cpu", dims={"batch": 2})
    file.write_bytes(bytes(file.stat().st_size))
    engine.save(tmp_path / "second.engine")
    assert engine(x).tolist() == nr.load(tmp_path / "second.engine", device="cpu")(x).tolist() == [[7] * 4]


def test_a_refit_tells_two_sets_of_weights_apart():
    script = (
        "weights a = random\nweights b = random\noutput y = concat([param(a.k, [1]), param(b.k, [1])], 0)"
    )
    engine = build(script).refit({"k": np.float32([1]), "2:k": np.float32([2])})
    assert engine.refit({"k": np.float32([3])})().tolist() == [3, 2]


def test_engine_files_pass_between_the_module_and_the_command(netrun, tmp_path, device):
    x = np.random.default_rng(0).normal(size=(3, 6)).astype(np.float32)
    engine = nr.load(netrun.script(LINEAR), device=device, tune_seconds=0, seed=5)
    engine.save(tmp_path / "a.engine")
    expected = netrun.evaluate("script.net", {"x": x}, ["y"], "--seed", 5, "--device", device)["y"]
    assert relative_error(engine(x), expected) < 1e-6
    assert relative_error(nr.load(tmp_path / "a.engine", device=device)(x), expected) < 1e-6
    assert relative_error(netrun.evaluate("a.engine", {"x": x}, ["y"])["y"], expected) < 1e-6

    weights = {"weight": np.eye(4, 6, dtype=np.float32), "bias": np.zeros(4, np.float32)}
    refitted = nr.load(tmp_path / "a.engine", device=device, weights=weights, tune_seconds=0)
    assert relative_error(refitted(x), np.maximum(x[:, :4], 0)) < 1e-6
    with pytest.raises(nr.Error, match="fixed when it was built"):
        nr.load(tmp_path / "a.engine", device=device, precision="f16")


def test_signature(netrun):
    engine = build("dim n in 2..9 @tune(4)\ninput x: u8[n, 3]\noutput y = x[1:] > 0")
    assert engine.inputs == (nr.Port("x", "u8", ("n", 3), ()),)
    assert engine.dimensions == (nr.Dimension("n", 2, 9, (4,)),)
    assert repr(engine) == "<netrun.Engine on cpu: x: u8[n, 3] -> y: bool[n - 1, 3]>"
    assert nr.__version__ in netrun("--version").stdout


def test_settings_are_spelt_for_the_script():
    script = """const gain = 1.0
const flip = false
const sizes = [1]
const mode = "a"
output y = full(sizes, -gain if flip and mode == "Big b" else gain, f32)
"""
    engine = build(script, settings={"gain": 1e-5, "flip": True, "sizes": (2, 1), "mode": "Big b"})
    assert engine().tolist() == [[np.float32(-1e-5)]] * 2


def test_inputs_go_by_position_or_by_name():
    engine = build(
        "dim n in 1..4\ninput a: f32[]\ninput self: f32[]\noutput z = a - self\noutput b = arange(n)"
    )
    assert engine(5, 3)[0] == engine(5, self=3)[0] == engine(self=3, a=5)[0] == 2
    results = engine.run({"a": 5, "self": 3}, dims={"n": 3})
    assert list(results) == ["z", "b"]
    assert results["b"].tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="3 inputs were given"):
        engine(1, 2, 3)
    with pytest.raises(TypeError, match="'a' was given twice"):
        engine(1, a=2)
    with pytest.raises(TypeError, match="give inputs by name to `run`"):
        engine({"a": 5, "self": 3})
    with pytest.raises(nr.Error, match="input 'self' was not given"):
        engine(1)
    with pytest.raises(nr.Error, match="no input named 'c'"):
        engine(1, 2, c=3)


def test_errors_are_the_commands(netrun):
    script = netrun.script("input x: f32[2, 3]\noutput y = matmul(x, x)\noutput z = rellu(x)\n")
    with pytest.raises(nr.Error) as caught:
        nr.load(script)
    assert str(caught.value).strip() == netrun("check", script, status=1).stderr.strip()
    places = [(each.file, each.line, each.source_line) for each in caught.value.diagnostics]
    assert places == [(str(script), 2, "output y = matmul(x, x)"), (str(script), 3, "output z = rellu(x)")]
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.diagnostics) == (str(caught.value), caught.value.diagnostics)


def test_warnings_are_the_commands_and_blame_the_caller(netrun):
    save_file(
        {"used": np.ones(2, np.float32), "spare": np.ones(2, np.float32)}, netrun.folder / "w.safetensors"
    )
    script = netrun.script('weights w = "w.safetensors"\noutput y = param(w.used, [2])')
    with pytest.warns(nr.NetrunWarning) as caught:
        nr.load(script, device="cpu")
    assert str(caught[0].message).strip() in netrun("check", script).stderr
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"presicion": "f16"}, TypeError, "'presicion' is not an option"),
        ({"dims": {"batch": 8.5}}, TypeError, "'dims' has a value of the wrong type"),
        ({"dims": {"batch": 65}}, nr.Error, "65"),
        ({"device": "gpu"}, nr.Error, "'gpu' is not a device"),
        (
            {"weights": {"weight": np.zeros((4, 6), complex)}},
            nr.Error,
            "'weight' has elements of type complex",
        ),
        ({"weights": os.fsdecode(b"caf\xe9.safetensors")}, nr.Error, "caf.*safetensors"),
    ],
)
def test_bad_options(options, kind, message):
    with pytest.raises(kind, match=message):
        nr.compile(LINEAR, **{"device": "cpu"} | options)


def test_a_script_can_be_confined(tmp_path):
    save_file({"a": np.ones(2, np.float32)}, tmp_path / "w.safetensors")
    script = f'weights w = "{tmp_path}/w.safetensors"\noutput y = param(w.a, [2])'
    assert build(script, readable=[tmp_path])().tolist() == [1, 1]
    with pytest.raises(nr.Error, match=r"w\.safetensors"):
        build(script, readable=[])
    with pytest.raises(TypeError, match="takes a list"):
        build(script, readable=str(tmp_path))
    build(script).save(tmp_path / "a.engine")
    with pytest.raises(nr.Error, match="cannot be confined"):
        nr.load(tmp_path / "a.engine", device="cpu", readable=[tmp_path])


def test_plugins_load():
    nr.load_plugins(ROOT / "build/lib/liblrn.so")
    engine = nr.load(EXAMPLES / "plugins/lrn.net", device="cpu", tune_seconds=0)
    x = torch.randn(2, 8, 6, 6)
    torch.testing.assert_close(engine(x), torch.nn.functional.local_response_norm(x, 3, alpha=0.5))


def test_threads_share_an_engine(device):
    layer = torch.nn.Linear(6, 4).requires_grad_(False).to(device)
    engine = build(LINEAR, device, weights=layer.state_dict())

    def work(batch):
        x = torch.randn(batch % 64 + 1, 6, device=device)
        torch.testing.assert_close(engine(x), layer(x).relu())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(300)))


def test_a_run_releases_the_gil_and_its_context_refuses_another_thread():
    context = build(SLOW).create_context()
    x = np.zeros((256, 256), np.float32)
    # Without a switch of its own, this thread can only go on where the other releases the lock.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=context, args=[x])
        thread.start()
        with pytest.raises(nr.Error, match="in use by another thread"):
            context(x)
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert not context(x).any()


def test_each_context_keeps_its_own_cache_and_its_engine_alive(device):
    engine = build(COUNTER, device)
    first, second, gone = engine.create_context(), engine.create_context(), weakref.ref(engine)
    step = torch.tensor([1.0, 2.0], device=device)
    assert engine(step=step).tolist() == [2, 4]
    del engine
    gc.collect()
    assert gone() is None
    assert [first(step=step).tolist() for _ in range(3)] == [[2, 4], [4, 8], [6, 12]]
    assert second(step=step).tolist() == [2, 4]


def test_a_signal_stops_a_build():
    callers = []

    # Signals that waited for the end of the build would be handled as one.
    def interrupt(_, frame):
        callers.append(frame.f_code)
        if frame.f_code is nr.load.__code__ and callers.count(frame.f_code) == 3:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        with pytest.raises(KeyboardInterrupt):
            nr.load(EXAMPLES / "resnet18.net", weights="random", device="cpu")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert build(LINEAR)(np.ones((1, 6))).shape == (1, 4)


def test_the_module_is_light_and_exits_quietly():
    code = (
        f"import sys, netrun; e = netrun.compile({LINEAR!r}, device='cpu'); e([[0] * 6]); print(*sys.modules)"
    )
    result = python("-c", code)
    assert not {"torch", "cupy", "ray", "onnx"} & set(result.stdout.split())
    assert result.stderr == ""


def test_python_exits_while_a_daemon_thread_runs():
    code = f"""
import threading, netrun
engine, started = netrun.compile({LINEAR!r}, device='cpu', tune_seconds=0), threading.Event()
def work():
    while True:
        engine([[0] * 6])
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert python("-c", code).stderr == ""


def test_stub_names_all_of_the_extension():
    stub = (ROOT / "python/netrun/_core.pyi").read_text()
    declared = set(re.findall(r"^(?: *def |class )?([A-Za-z]\w*)[(:]", stub, re.M))
    scopes = [nr._core, nr._core.Engine, nr._core.Runner]
    assert declared == {name for scope in scopes for name in vars(scope) if not name.startswith("_")}


@pytest.mark.gpu
def test_the_manual_on_a_gpu():
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text("utf-8"), re.M | re.S)
    exec("\n".join(block for block in blocks if "cuda" in block), {})
