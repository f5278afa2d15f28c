"""The library's layers in each of their modes, against PyTorch in f64."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torchvision import ops

from cases import FLOATS, Cases, call


def word(text):
    return f'"{text}"'


@FLOATS
def test_elementwise(netrun, device, dtype):
    cases = Cases()
    x = torch.cat([3 * cases.randn(60), torch.tensor([0, 1, -1, 1e-3, math.nan])]).to(dtype)
    cases.bind(x=x, b=x.flip(0), far=torch.tensor([math.inf, -math.inf, math.nan, 6e4, -6e4, 0], dtype=dtype))
    z, far = x.double(), torch.from_numpy(cases.inputs["far"]).double()
    for expression, expected in {
        "selu(x)": F.selu(z),
        "celu(x, 2.0)": F.celu(z, 2),
        "threshold(x, 1.0)": F.threshold(z, 1, 0),
        "shrink(x, 1.5, 1.5)": F.softshrink(z, 1.5),
        "softsign(x)": F.softsign(z),
        "scaled_tanh(x, 2, 0.5)": 2 * torch.tanh(z / 2),
        "softplus(x, 2.0, alpha = 3.0)": 6 * F.softplus(z, 2, 100),
        "hard_sigmoid(x, 0.2, 0.4)": (0.2 * z + 0.4).clamp(0, 1),
        "logaddexp(x, b)": torch.logaddexp(z, z.flip(0)),
        "logaddexp(far, far)": torch.logaddexp(far, far),
        "fmod(x, b)": torch.fmod(z, z.flip(0)),
    }.items():
        cases.expect(expression, expected.to(dtype))
    for layer in ["asinh", "acosh", "atanh", "log1p", "expm1", "reciprocal", "trunc"]:
        cases.expect(f"{layer}(x)", getattr(torch, layer)(z).to(dtype))
        cases.expect(f"{layer}(far)", getattr(torch, layer)(far).to(dtype))
    tiny = cases.randn(9) * 1e-9
    for layer in ["asinh", "atanh", "log1p", "expm1"]:
        cases.expect(f"{layer}({cases.input(tiny)})", tiny)
    cases.expect("isinf(far, positive = false)", far.isneginf())
    cases.expect("isfinite(far)", far.isfinite())

    m, n = torch.arange(-9, 9, dtype=torch.int32), torch.tensor([[3], [-4]], dtype=torch.int32)
    cases.bind(m=m, n=n)
    cases.expect("trunc_div(m, n)", torch.div(m, n, rounding_mode="trunc"))
    cases.expect("fmod(m, n)", torch.fmod(m, n))
    cases.check(netrun, device)


@FLOATS
def test_norms(netrun, device, dtype):
    cases = Cases()
    # The squares of these overflow f16.
    x = (200 * cases.randn(2, 6, 5, 7) + 100).to(dtype)
    gain, bias, row = (cases.randn(count, dtype=dtype) for count in (6, 6, 7))
    cases.bind(x=x, gain=gain, bias=bias, row=row)
    cases.weights |= {
        "norm.weight": gain,
        "norm.bias": bias,
        "slopes.weight": gain.clone(),
        "rms.weight": row,
    }
    z, gain, bias, row = (tensor.double() for tensor in (x, gain, bias, row))
    for expression, expected in {
        "InstanceNorm(x, w.norm)": F.instance_norm(z, weight=gain, bias=bias),
        "GroupNorm(x, w.norm, 2, eps = 900.0)": F.group_norm(z, 2, gain, bias, 900),
        "group_norm(x, 3, gain[:3])": F.group_norm(z, 3, gain[:3].repeat_interleave(2)),
        "standardize(x, [1, 3], row)": F.layer_norm(z.transpose(1, 2), (6, 7)).transpose(1, 2) * row,
        "RMSNorm(x, w.rms)": F.rms_norm(z, (7,), row, 1e-5),
        "PReLU(x, w.slopes, 6)": F.prelu(z, gain),
        "normalize(x)": F.normalize(z),
        "normalize(x, 1, -1)": F.normalize(z, 1, -1),
        "vector_norm(x, 3, [0, 2])": torch.linalg.vector_norm(z, 3, (0, 2)),
        "vector_norm(x, inf)": z.abs().max(),
        "logsumexp(x, axes = [1, 2])": z.logsumexp((1, 2)),
        "local_response_norm(x, 3, 0.01, 0.6, 2.0)": F.local_response_norm(z, 3, 0.01, 0.6, 2),
        "scale_shift(x, gain, bias)": z * gain[:, None, None] + bias[:, None, None],
        "scale_shift(x, 0.125, x[0], 1.0)": z / 8 + z[0],
        "scale_shift(x, 0.125, row, 2, axis = 3)": (z / 8 + row) ** 2,
        "lp_pool(abs(x), 2, 2, p = 3)": F.lp_pool2d(z.abs(), 3, 2, 2),
    }.items():
        cases.expect(expression, expected.to(dtype))
    cases.check(netrun, device)


@FLOATS
def test_rows(netrun, device, dtype):
    """Lengths that fill a part of a run, a warp, a block and several chunks, with every special value."""
    cases = Cases()
    for length in [3, 200, 4099, 40011]:
        x = (4 * cases.randn(9, length)).round().to(dtype)
        x[0], x[1, 1:], x[2, ::2], x[3, -1], x[4] = -math.inf, -math.inf, math.nan, math.inf, 0.0
        x[4, 0], x[5, 2] = -0.0, 40
        name, z = cases.input(x), x.double()
        cases.expect(f"softmax({name})", z.softmax(1).to(dtype))
        cases.expect(f"log_softmax({name})", z.log_softmax(1).to(dtype))
        cases.expect(f"argmax({name}, 1)", z.argmax(1))
        cases.expect(f"argmin({name}, 1, last = true)", length - 1 - z.flip(1).argmin(1))
    tiny = torch.tensor([-2 * math.exp(-20)])
    cases.expect(f"log_softmax({cases.input(torch.tensor([0.0, 20, 0]))})[1:2]", tiny)
    cases.check(netrun, device, all_tactics=device == "cuda")


def test_rows_of_any_length(netrun, device):
    script = netrun.script(
        "dim n in 1..9\ndim length in 1..3000\ninput x: f32[n, length]\n"
        "output y = softmax(x)\noutput best = argmax(x, 1)\n"
    )
    netrun("build", script, "-o", "rows.engine", "--device", device, "--tune-seconds", 0)
    for shape in [(9, 7), (2, 2999)]:
        x = Cases().randn(*shape)
        results = netrun.evaluate("rows.engine", {"x": x.numpy()}, ["y", "best"], "--device", device)
        torch.testing.assert_close(torch.from_numpy(results["y"]), x.softmax(1), rtol=1e-5, atol=0)
        assert results["best"].tolist() == x.argmax(1).tolist()


def test_indexing(netrun, device):
    cases = Cases()
    x, index, wild = cases.randn(3, 5, 4), cases.randint(-4, 4, 3, 2, 4), cases.randint(-9, 9, 6)
    pairs, lengths = cases.randint(0, 3, 3, 6, 2, dtype=torch.int32), torch.tensor([3, 0, 1, 2, 3])
    cases.bind(x=x, index=index, wild=wild, pairs=pairs, lengths=lengths, start=torch.tensor([1, 2]))
    items, inside = torch.arange(3)[:, None], (wild >= -5) & (wild < 5)
    steps = torch.arange(-7, 13, 2)
    reversed_steps = x.clone()
    for item, length in enumerate(lengths):
        reversed_steps[:length, item] = x[:length, item].flip(0)
    picture = cases.randn(2, 8, 4, 6)
    cases.bind(picture=picture)
    for expression, expected in {
        "take(x, index, 1)": x[:, index],
        "take(x, -1, 2)": x[..., -1],
        "take(x, index, 1, batch_axes = 1)": x[items[..., None], index],
        "take(x, wild, 1, fill = 0)": x[:, wild % 5] * inside[:, None],
        "gather(x, index, 1)": x.gather(1, index % 5),
        "gather_nd(x, pairs)": x[pairs[..., 0], pairs[..., 1]],
        "gather_nd(x, pairs, 1)": x[items, pairs[..., 0], pairs[..., 1]],
        "one_hot(wild, 5, 0)": (F.one_hot(wild % 5, 5) * inside[:, None]).T,
        "one_hot(index, 4, off = -1.0, on = 2.0)": F.one_hot(index % 4, 4) * 3.0 - 1,
        "slice(x, [2, 4, 1], [2, 3, 2], [0, -2, 1])": x[[2, 2]][:, [4, 2, 0], 1:3],
        "slice(x, start, [2, 2], axes = [0, -1])": x[1:3, :, 2:4],
        'slice(x, [-7], [10], 2, 1, "wrap")': x[:, steps % 5],
        'slice(x, [-7], [10], 2, 1, "clamp")': x[:, steps.clamp(0, 4)],
        'slice(x, [-7], [10], 2, 1, "reflect")': x[:, [1, 3, 3, 1, 1, 3, 3, 1, 1, 3]],
        'slice(x, [-7], [10], 2, 1, "fill", 9)': F.pad(x, (0, 0, 7, 7), value=9)[:, ::2],
        'pad(x, [-1, 2], "circular")': F.pad(x, (-1, 2), "circular"),
        "flip(x, [0, -1])": x.flip(0, -1),
        "roll(x, -7, 1)": x.roll(-7, 1),
        "reverse_sequence(x, lengths)": reversed_steps,
        "tile(x, [2, 3])": x.tile(2, 3),
        "repeat_interleave(x, 3, 1)": x.repeat_interleave(3, 1),
        "triu(x, 1)": x.triu(1),
        "tril(x, start[0])": x.tril(1),
        "shuffle(x, [2, 0, 1], [0, -1], [1, 0])": x.permute(2, 0, 1).flatten(1).T,
        "x |> unsqueeze([0, -1, 2]) |> squeeze([0, 2])": x[..., None],
        "pixel_shuffle(picture, 2)": F.pixel_shuffle(picture, 2),
        "pixel_unshuffle(picture, 2)": F.pixel_unshuffle(picture, 2),
        "picture |> pixel_unshuffle(2, false) |> pixel_shuffle(2, false)": picture,
        "argmax(index, 0, last = true)": 2 - index.flip(0).argmax(0),
        "eye(3, 4, 1)": torch.ones(3).diag(1)[:3],
        "ramp([2, 3], 1, [10, -1], i32)": torch.tensor([[1, 0, -1], [11, 10, 9]], dtype=torch.int32),
        "linspace(-1, 2, 5)": torch.linspace(-1, 2, 5),
    }.items():
        cases.expect(expression, expected, exact=True)
    cases.check(netrun, device)


@FLOATS
def test_resize_modes(netrun, device, dtype):
    cases = Cases()
    x, volume = cases.randn(2, 3, 13, 22, dtype=dtype), cases.randn(1, 2, 4, 5, 6, dtype=dtype)
    cases.bind(x=x, volume=volume)

    def expect(source, named, **options):
        tensor = torch.from_numpy(cases.inputs[source]).double()
        cases.expect(call("resize", source, **named), F.interpolate(tensor, **options).to(dtype))

    for size in [(26, 31), (5, 7)]:
        for flags in [{}, {"align_corners": True}, {"antialias": True}]:
            expect("x", {"size": size, "mode": word("cubic"), **flags}, size=size, mode="bicubic", **flags)
        named = {"size": size, "coordinates": word("half_pixel"), "rounding": word("half_up")}
        expect("x", named, size=size, mode="nearest-exact")
    for mode, theirs in {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}.items():
        expect("x", {"scales": [1.75, 0.3], "mode": word(mode)}, scale_factor=(1.75, 0.3), mode=theirs)
    expect("volume", {"size": [7, 3, 9], "mode": word("linear")}, size=(7, 3, 9), mode="trilinear")
    cases.expect('resize(x, [1], "linear", single = "first")', x[..., :1], exact=True)
    for rounding, cells in {"floor": [0, 1, 3, 4], "ceil": [0, 2, 3, 5], "half_down": [0, 1, 3, 4]}.items():
        cases.expect(call("resize", "volume", [4], rounding=word(rounding)), volume[..., cells], exact=True)
    cases.check(netrun, device)


@FLOATS
def test_grid_sample(netrun, device, dtype):
    cases = Cases()
    x, grid = cases.randn(2, 3, 6, 9, dtype=dtype), 1.3 * cases.randn(2, 5, 7, 2, dtype=dtype)
    cases.bind(x=x, grid=grid)
    modes = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
    for mode, padding, corners in itertools.product(modes, ["zeros", "border", "reflection"], [False, True]):
        y = F.grid_sample(x.double(), grid.double(), modes[mode], padding, corners)
        cases.expect(call("grid_sample", "x", "grid", word(mode), word(padding), corners), y.to(dtype))
    volume, grid = cases.randn(1, 2, 4, 5, 6, dtype=dtype), cases.randn(1, 3, 4, 5, 3, dtype=dtype)
    y = F.grid_sample(volume.double(), grid.double(), align_corners=False)
    cases.expect(call("grid_sample", cases.input(volume), cases.input(grid)), y.to(dtype))
    cases.check(netrun, device)


@pytest.mark.gpu
def test_interpolations_share_work_between_channels(netrun):
    cases = Cases()
    # Positions that f32 holds exactly, since rounding one would move a result by more than the tolerance.
    x, grid = cases.randn(1, 37, 40, 50), cases.randint(-300, 300, 1, 90, 94, 2) / 256
    cases.bind(x=x, grid=grid)
    cases.expect(
        "grid_sample(x, grid)", F.grid_sample(x.double(), grid.double(), align_corners=False).float()
    )
    cases.expect('resize(x, [90, 94], "cubic")', F.interpolate(x.double(), (90, 94), mode="bicubic").float())
    cases.check(netrun, "cuda", all_tactics=True)


def test_vision(netrun, device):
    cases = Cases()
    x, theta = cases.randn(2, 4, 9, 11), cases.randn(2, 2, 3)
    boxes = torch.tensor([[1, 2, 15.5, 9], [-3, -3, 6, 4], [4, 4, 4.2, 4.1], [0, 0, 23, 19]])
    items = torch.tensor([1, 0, 0, 1])
    cases.bind(x=x, theta=theta, boxes=boxes, items=items)
    for flag in (False, True):
        cases.expect(
            call("affine_grid", "theta", [2, 1, 4, 5], flag), F.affine_grid(theta, [2, 1, 4, 5], flag)
        )
        for samples in (2, None):
            y = ops.roi_align(x, torch.cat([items[:, None], boxes], 1), (3, 2), 0.5, samples or -1, flag)
            cases.expect(call("roi_align", "x", "boxes", "items", [3, 2], 0.5, samples, flag), y)

    kernel, bias = cases.randn(6, 2, 3, 2), cases.randn(6)
    offsets, mask = cases.randn(2, 24, 5, 6), cases.randn(2, 12, 5, 6)
    operands = map(cases.input, (kernel, offsets, bias, mask))
    y = ops.deform_conv2d(x, offsets, kernel, bias, stride=2, padding=1, mask=mask)
    cases.expect(call("deform_conv", "x", *operands, stride=2, pad=1, groups=2), y)

    columns = F.unfold(x, 3, dilation=2, padding=1, stride=2)
    y = F.fold(columns, (9, 11), 3, dilation=2, padding=1, stride=2)
    cases.expect(call("fold", cases.input(columns), [9, 11], 3, stride=2, pad=1, dilation=2), y)
    cases.check(netrun, device)


@FLOATS
def test_einsum(netrun, device, dtype):
    cases = Cases()
    for equation, shapes in {
        "ij->ji": [(3, 5)],
        "ii": [(4, 4)],
        "...ii ->...i": [(2, 4, 4)],
        "i,i": [(7,), (7,)],
        "i,j->ij": [(3,), (5,)],
        "bhqd,bhkd->bhqk": [(2, 3, 5, 16), (2, 3, 7, 16)],
        "bqhd,hdo->bqo": [(2, 5, 3, 8), (3, 8, 16)],
        "kA,kb": [(6, 2), (6, 3)],
        "...ij,...jk": [(2, 1, 3, 4), (5, 4, 2)],
        "ijx,jk,kly->li": [(3, 4, 2), (4, 5), (5, 6, 2)],
        "ij,ij->j": [(1, 4), (3, 4)],
        ",ij->i": [(), (2, 3)],
    }.items():
        # Small integers, so that f16 rounds nothing between the products.
        operands = [cases.randint(-2, 3, *shape, dtype=dtype) for shape in shapes]
        y = torch.einsum(equation, *(operand.double() for operand in operands))
        names = [cases.input(operand[None]) + "[0]" for operand in operands]
        cases.expect(call("einsum", word(equation), names), y.to(dtype))
    cases.check(netrun, device)


def test_algebra_and_losses(netrun, device):
    cases = Cases()
    x, kernel, bias = cases.randn(2, 3, 4, 4), cases.randn(5, 48), cases.randn(5)
    x[1, 1, :, 0] = 0
    targets, weight = cases.randint(0, 3, 2, 4, 4), cases.randn(3).abs()
    cases.bind(x=x, kernel=kernel, bias=bias, targets=targets, weight=weight)
    cases.expect("det(x)", x.double().det().float())
    cases.expect("fully_connected(x, kernel, bias)", F.linear(x.flatten(1), kernel, bias)[..., None, None])
    cases.expect("cross_entropy(x, targets)", F.cross_entropy(x, targets))
    for reduction in ("none", "sum", "mean"):
        y = F.nll_loss(x, targets, weight, ignore_index=1, reduction=reduction)
        cases.expect(call("nll_loss", "x", "targets", "weight", 1, word(reduction)), y)
    cases.check(netrun, device)


def test_decoder_parts(netrun, device):
    cases = Cases()
    q, k, v = (cases.randn(2, 3, tokens, 8) for tokens in (5, 7, 7))
    angles, positions = cases.randn(9, 3), cases.randint(0, 9, 2, 5)
    cases.bind(q=q, k=k, v=v, angles=angles, positions=positions)
    turns = torch.polar(torch.ones(9, 3), angles)[positions][:, None]
    halves = torch.complex(q[..., :3], q[..., 3:6]) * turns
    neighbours = torch.view_as_real(torch.complex(q[..., 0:6:2], q[..., 1:6:2]) * turns).flatten(-2)
    rotary = "rotary(q, cos(angles), sin(angles), positions"
    cases.expect(rotary + ")", torch.cat([halves.real, halves.imag, q[..., 6:]], -1))
    cases.expect(rotary + ", true)", torch.cat([neighbours, q[..., 6:]], -1))
    cases.expect(
        "attention(q, k, v, window_mask(5, 7, after = 0))",
        F.scaled_dot_product_attention(q, k, v, is_causal=True),
    )
    cases.expect("window_mask(5, 7, 1, 2, 1)", torch.ones(5, 7, dtype=torch.bool).tril(2).triu(-1))
    cases.expect("unnormalized_attention(q, k, v, window_mask(5, 7, after = 0))", (q @ k.mT).tril() @ v)

    parts = [
        F.scaled_dot_product_attention(q[0, :, a:b], k[0, :, c:d], v[0, :, c:d], mask)
        for a, b, c, d in [(0, 2, 0, 4), (2, 5, 4, 7)]
        for mask in [torch.ones(b - a, d - c, dtype=torch.bool).tril(d - c - b + a)]
    ]
    packed = [cases.input(tensor[0].transpose(0, 1)) for tensor in (q, k, v)]
    starts = [cases.input(torch.tensor(bounds)) for bounds in ([0, 2, 5], [0, 4, 7])]
    cases.expect(call("packed_attention", *packed, *starts, True), torch.cat(parts, 1).transpose(0, 1))

    rows, lengths = cases.randn(3, 6), torch.tensor([[6], [2], [0]])
    y = torch.stack([F.pad(row[:n].softmax(0), (0, 6 - n)) for row, n in zip(rows, [6, 2, 0], strict=True)])
    cases.expect(call("ragged_softmax", cases.input(rows), cases.input(lengths)), y)

    experts, scores = cases.randint(0, 4, 3, 2), cases.randn(3, 2)
    gate, up, down = cases.randn(4, 6, 5), cases.randn(4, 6, 5), cases.randn(4, 5, 6)
    y = ((F.silu(rows @ gate) * (rows @ up)) @ down)[experts, torch.arange(3)[:, None]]
    operands = map(cases.input, (rows, experts, scores, gate, up, down))
    cases.expect(call("moe", *operands), (y * scores[..., None]).sum(1))
    cases.check(netrun, device)


def test_caches(netrun, device):
    cases = Cases()
    cache, update, start = cases.randn(2, 3, 5, 4), cases.randn(2, 3, 2, 4), torch.tensor([1, 4])
    cases.bind(cache=cache, update=update, start=start)
    y = cache.clone()
    y[0, :, 1:3], y[1, :, [4, 0]] = update
    cases.expect("update_cache(cache, update, start, circular = true)", y, exact=True)
    cases.expect("logcumsumexp(40 * cache, 2)", (40 * cache).logcumsumexp(2))

    decay = -cases.randn(2, 3, 5, 1).abs()
    q, k = cases.randn(2, 3, 5, 4), cases.randn(2, 3, 5, 4)
    fading = (decay.cumsum(2) - decay.cumsum(2).mT).exp().tril()
    operands = cases.input(q), cases.input(k), "cache"
    cases.expect(
        call("linear_attention", *operands, decay=cases.input(decay)) + "[0]", (q @ k.mT * fading) @ cache / 2
    )
    cases.check(netrun, device)


def test_dynamic_quantize(netrun, device):
    cases = Cases()
    x = 50 * cases.randn(3, 2, 32)
    x[0, 0] = 0
    cases.bind(x=x.flatten(1))
    peaks = x.abs().amax(2, keepdim=True)
    scales = (peaks / 448).log2().ceil().clamp(min=-126).exp2()
    cases.lines.append("q, scales = dynamic_quantize(x, power_of_two = true)")
    cases.expect("scales", scales[..., 0], exact=True)
    cases.expect("cast(q, f32)", (x / scales).to(torch.float8_e4m3fn).float().flatten(1), exact=True)
    codes = (x / peaks * 127).nan_to_num().round().to(torch.int8)
    cases.expect("dynamic_quantize(x, type = i8)[0]", codes.flatten(1))
    cases.check(netrun, device)


def test_signals(netrun, device):
    cases = Cases()
    x = cases.randn(2, 11, 3, 2)
    cases.bind(x=x)
    z, parts = torch.view_as_complex(x), torch.view_as_real
    cases.expect("dft(x, 8, 1)", parts(torch.fft.fft(z, 8, 1)))
    cases.expect("dft(x, 5, inverse = true)", parts(torch.fft.ifft(z, 5)))
    cases.expect("dft(x[..., :1], axis = 1, onesided = true)", parts(torch.fft.rfft(z.real, dim=1)))
    cases.expect("dft(x, axis = 1, inverse = true, onesided = true)", torch.fft.irfft(z, dim=1)[..., None])
    y = torch.stft(z.real[..., 0], 6, 2, window=torch.hann_window(6), center=False, return_complex=True)
    cases.expect("stft(x[:, :, 0, :1], 2, hann_window(6))", parts(y.mT))
    cases.expect("hamming_window(9, false)", torch.hamming_window(9, False))
    cases.expect("blackman_window(9)", torch.blackman_window(9))
    cases.check(netrun, device)


def test_random_fills(netrun, device):
    script = netrun.script(
        "input seed: i32[1]\n"
        "output u = rand([200, 500], -1, 3, seed[0])\n"
        "output other = rand([200, 500], -1, 3, seed[0] + 1)\n"
        "output n = randn([200, 500], 5, 2, seed[0])\n"
    )
    seed = {"seed": torch.tensor([7], dtype=torch.int32).numpy()}
    results = netrun.evaluate(script, seed, ["u", "other", "n"], "--device", device)
    u, other, n = (torch.from_numpy(values).double().flatten() for values in results.values())
    # Kolmogorov-Smirnov at 0.1%, and correlations within four standard errors.
    for shares in ((u + 1) / 4, torch.special.ndtr((n - 5) / 2)):
        assert (shares.sort().values - torch.linspace(0, 1, len(u))).abs().max() < 1.95 / len(u) ** 0.5
    correlations = torch.stack([u, u.roll(1), u.roll(500), other, n]).corrcoef()
    assert (correlations - torch.eye(5)).abs().max() < 4 / len(u) ** 0.5
