"""Branches, loops, assertions, extents that depend on data, and recurrent cells."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

from cases import Cases, call
from command import relative_error


def test_branches(netrun, device):
    cases = Cases()
    x, w = cases.randn(4, 64), cases.randn(64, 64)
    cases.bind(x=x, yes=torch.tensor(True), no=torch.tensor([False]), far=torch.tensor(9))
    cases.lines.append(f"""
        layer pick(x, flag, kernel) {{
          if flag {{ return relu(matmul(x, kernel)) }}
          return x[1:] if x[0, 0] > 100 else x[x[:, 0] > 0]
        }}
        kernel = {cases.constant(w)}
        row = x[0]
        if far < 4 {{ row = x[far]; assert false, "never reached" }}
    """)
    cases.expect("pick(x, yes, kernel)", (x @ w).relu())
    cases.expect("pick(x, no, kernel)", x[x[:, 0] > 0])
    cases.expect("row", x[0])
    cases.expect("x[far, 0] if far < 4 else -1", torch.tensor(-1.0))
    cases.check(netrun, device, all_tactics=True)


@pytest.mark.parametrize("width", [3, 64], ids=["odd rows", "aligned rows"])
def test_loops(netrun, device, width):
    cases = Cases()
    x = cases.randn(5, width)
    cases.bind(x=x, three=torch.tensor(3))
    cases.lines.append("""
        total, before, totals, numbers = x[0] * 0, x[0], [], []
        for row in x { before, total = total, total + row; totals += [total] }
        for i in range(4, 0, -1) while true { numbers += [x[i] * i] }
        a, b = x[0], x[1]
        for i in range(three) { a, b = b, a }
        cache, rounds = x * 0, 0
        while rounds < three { cache = put(cache, rounds, x[4 - rounds]); rounds += 1 }
        none_ran, few = [], []
        for i in range(5) while three > 3 { none_ran += [x[i]] }
        for i in range(5) while len(x) > 0 and sum(a) == sum(a) and rounds > 0 { few += [x[i]]; rounds -= 1 }
        pairs = 0
        for row in x { for other in x { if row[0] > other[0] { pairs += row[1] * other[1] } } }
        positives = []
        for row in x { positives += [sum(row[row > 0])] }
        long = x[0, 0] * 0
        for i in range(20000) while true { long = maximum(long, x[i % 5, 0]) + 1 - 1 }
    """)
    cases.expect("stack(totals, 1)", x.cumsum(0).T)
    cases.expect("before", x[:4].sum(0))
    cases.expect("concat(numbers)", (x * torch.arange(5)[:, None])[1:].flip(0).flatten())
    cases.expect("stack([a, b])", x[[1, 0]])
    cases.expect("cache", torch.cat([x[[4, 3, 2]], 0 * x[:2]]))
    cases.expect("stack(none_ran)", x[:0])
    cases.expect("stack(few)", x[:3])
    cases.expect("pairs", ((x[:, None, 0] > x[:, 0]) * x[:, None, 1] * x[:, 1]).sum())
    cases.expect("stack(positives)", x.relu().sum(1))
    cases.expect("long", x[:, 0].max().relu())
    cases.check(netrun, device)


BY_DIMENSIONS = """
    dim n in 0..64
    input x: f32[n]
    last = x[n - 1] if n > 0 else tensor(-1.0)
    if n > 2 { head = x[:3] } else { head = x }
    size, halvings, y = n, 0, x
    while size > 1 { size //= 2; halvings += 1; y *= 2 }
    sums = []
    for i in range(n) { sums += [sum(x) + i] }
    output all = concat([last[none], head, y, cast(halvings, f32)[none], stack(sums)])
"""


@pytest.mark.parametrize("n", [0, 2, 9])
def test_what_dimensions_decide_needs_no_wait(netrun, device, n):
    script, x = netrun.script(BY_DIMENSIONS), np.arange(n, dtype=np.float32) + 1
    halvings = max(n.bit_length() - 1, 0)
    expected = [n or -1, *x[:3], *x * 2**halvings, halvings, *x.sum() + np.arange(n)]
    assert netrun.evaluate(script, {"x": x}, ["all"], "--device", device)["all"].tolist() == expected
    steps = netrun.json("inspect", script, "--dim", f"n={n}", "--device", device)["steps"]
    assert not [step["name"] for step in steps if step["tactic"].startswith("wait")]


def test_a_count_may_follow_from_another_alone(netrun, device):
    script = netrun.script("""
        input x: f32[8]
        y = x[x > 1]
        output half = y[:extent(sum(full([len(y)], 1, i64)) // 2, 8)]
    """)
    found = netrun.evaluate(script, {"x": np.arange(8, dtype=np.float32)}, ["half"], "--device", device)
    assert found["half"].tolist() == [2, 3, 4]


def test_layers_run_on_an_extent_from_data(netrun, device):
    """As in a speech synthesiser, predicted durations give the length that convolutions then work on."""
    script = netrun.script("""
        dim tokens in 1..32
        input x: f32[1, 8, tokens]
        input durations: i64[tokens]
        weights w = "weights.safetensors"
        ends = cumsum(durations, 0)
        frames = extent(ends[-1], 4096)
        y = x[:, :, sum(arange(frames)[:, none] >= ends, axes = 1)]
        output wave = y |> Conv(w[0], 16, 3, pad = 1) |> relu |> Deconv(w[2], 1, 4, stride = 2)
        output loud = wave[abs(wave) > 0.1]
    """)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(8, 16, 3, padding=1), nn.ReLU(), nn.ConvTranspose1d(16, 1, 4, 2))
    save_file(model.state_dict(), netrun.folder / "weights.safetensors")
    options = "--device", device, "--tune-seconds", 0
    assert "no general plan" not in netrun("build", script, "-o", "voice.engine", *options).stderr
    x, durations = torch.randn(1, 8, 5), torch.tensor([3, 0, 7, 1, 20])
    inputs = {"x": x.numpy(), "durations": durations.numpy()}
    found = netrun.evaluate("voice.engine", inputs, ["wave", "loud"], "--device", device)
    wave = model(x.repeat_interleave(durations, 2)).detach()
    assert relative_error(found["wave"], wave) < 1e-5
    assert relative_error(found["loud"], wave[wave.abs() > 0.1]) < 1e-5
    np.save(netrun.folder / "wave.npy", wave.numpy())
    netrun("verify", script, *netrun.save_inputs(inputs), "--expect", "wave=wave.npy", "--device", device)


FAULTS = {
    'assert n < 5, "n is " + "too large"\noutput y = x': (3, "n is too large"),
    "y = x\nfor i in range(n) {\n  y += x[i]\n}\noutput z = y": (5, "an index is out of range"),
    'if n > 0 {\n  assert all(x > 0), "x must be positive"\n}\noutput y = x': (4, "x must be positive"),
    "output y = arange(extent(n, 6))": (3, "this extent is 7 in the run, outside its range 0..6"),
    "output y = x[:-n]": (3, "this extent is -7 in the run"),
    "y = x[:n - 5]\noutput z = y + x": (4, "do not broadcast"),
    "y = x[:n - 5]\noutput z = y[n]": (4, "an index is out of range"),
    "while n > 0 { n = n | 1 }\noutput y = n": (3, "gave up after 100000 rounds; does this loop ever end?"),
    "for i in range(10 ** 9) while true { x += 1 }\noutput y = x": (3, "this loop has 1000000000 rounds"),
}


@pytest.mark.parametrize("body", FAULTS, ids=[message[:24] for _, message in FAULTS.values()])
def test_faults_name_their_line(netrun, device, body):
    script = netrun.script("input x: f32[4]\ninput n: i64[]\n" + body)
    inputs = netrun.save_inputs({"x": np.arange(4, dtype=np.float32), "n": np.array(7)})
    error = netrun(script, *inputs, "--device", device, status=1).stderr
    line, message = FAULTS[body]
    assert f"script.net:{line}:" in error
    assert message in error


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@torch.no_grad()
def test_recurrent_modules(netrun, device, kind, precision):
    torch.manual_seed(0)
    options = {"bidirectional": True, "batch_first": True}
    model = getattr(nn, kind)(24, 64, num_layers=2, **options)
    save_file(model.state_dict(), netrun.folder / "weights.safetensors")
    x, h, lengths = torch.randn(4, 9, 24), torch.randn(4, 4, 64), torch.tensor([9, 5, 2, 1])
    script = netrun.script(f"""
        precision {precision}
        input x: f32[4, 9, 24]; input h: f32[4, 4, 64]; input lengths: i64[4]
        weights w = "weights.safetensors"
        output whole = {call(kind, "x", "w", 64, 2, **options)}[0]
        y, *states = {call(kind, "x", "w", 64, 2, h="h", lengths="lengths", **options)}
        output padded = y
        output last = states[-1]
    """)
    inputs = {"x": x.numpy(), "h": h.numpy(), "lengths": lengths.numpy()}
    found = netrun.evaluate(script, inputs, ["whole", "padded", "last"], "--device", device)
    packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True)
    y, states = model(packed, (h, 0 * h) if kind == "LSTM" else h)
    limit = 1e-5 if precision == "f32" else 2e-3
    assert relative_error(found["whole"], model(x)[0]) < limit
    assert relative_error(found["padded"], nn.utils.rnn.pad_packed_sequence(y, batch_first=True)[0]) < limit
    assert relative_error(found["last"], states[1] if kind == "LSTM" else states) < limit
    netrun("verify", script, *netrun.save_inputs(inputs), "--device", device)


def test_cells_with_options(netrun, device):
    cases = Cases()
    x, w, r, bias, peepholes = (cases.randn(*shape) for shape in [(4, 2, 3), (20, 3), (20, 5), (15,), (3, 5)])
    cases.bind(x=x, a=w, r=r, bias=bias, peepholes=peepholes)
    h = c = torch.zeros(2, 5)
    for step in x:
        i, f, g, o = (step @ w.T + h @ r.T).chunk(4, 1)
        i, f = (
            F.hardsigmoid((gate + peep * c).clip(-1, 1))
            for gate, peep in zip((i, f), peepholes[:2], strict=True)
        )
        c = f * c + i * g.clip(-1, 1).tanh()
        h = F.hardsigmoid((o + peepholes[2] * c).clip(-1, 1)) * c.relu()
    cases.expect(
        "lstm(x, a, r, activations = [hard_sigmoid, tanh, relu], clip = 1, peepholes = peepholes)[1]", h
    )
    h = torch.zeros(2, 5)
    for step in x.flip(0):
        reset, update = (step @ w[:10].T + h @ r[:10].T + bias[:10]).sigmoid().chunk(2, 1)
        h = update * h + (1 - update) * (step @ w[10:15].T + (reset * h) @ r[10:15].T + bias[10:]).tanh()
    cases.expect("gru(x, a[:15], r[:15], hidden_bias = bias, reverse = true, reset_after = false)[0][0]", h)
    cases.check(netrun, device, all_tactics=True)
