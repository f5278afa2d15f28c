"""Convolution, deconvolution and pooling in every padding mode, against TensorRT's documented rules."""

import itertools
import math
import random
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F

from cases import FLOATS, Cases, call, random_format

MODES = [
    "explicit_round_down",
    "explicit_round_up",
    "same_upper",
    "same_lower",
    "caffe_round_down",
    "caffe_round_up",
]


@dataclass
class Axis:
    size: int
    window: int
    stride: int
    dilation: int
    pre: int
    post: int

    @property
    def reach(self):
        return self.dilation * (self.window - 1) + 1


def random_axes(rng, rank, mode, dilate=True):
    axes = []
    for _ in range(rank):
        window, dilation = rng.randint(1, 4), rng.randint(1, 2) if dilate else 1
        pre, post = rng.randint(0, 3), rng.randint(0, 3)
        if mode.startswith("same"):
            pre = post = 0
        axes.append(Axis(rng.randint(7, 12), window, rng.randint(1, 3), dilation, pre, post))
    return axes


def window_arguments(axes, mode):
    named = {"stride": [a.stride for a in axes], "dilation": [a.dilation for a in axes], "pad_mode": mode}
    if not mode.startswith("same"):
        named |= {"pre_pad": [a.pre for a in axes], "post_pad": [a.post for a in axes]}
    return named


def split_padding(total, mode):
    return (total // 2, total - total // 2) if mode == "same_upper" else (total - total // 2, total // 2)


def slide(axis, mode, pooling):
    """The padding before and after an axis, and the number of windows."""
    if mode.startswith("same"):
        count = math.ceil(axis.size / axis.stride)
        return *split_padding(max((count - 1) * axis.stride + axis.reach - axis.size, 0), mode), count
    caffe = mode.startswith("caffe")
    post = axis.pre if caffe and not pooling else axis.post
    rounding = math.ceil if mode.endswith("up") else math.floor
    count = rounding((axis.size + axis.pre + post - axis.reach) / axis.stride) + 1
    if caffe and pooling and (count - 1) * axis.stride >= axis.size + axis.pre:
        count -= 1
    return axis.pre, post, count


def convolve(x, kernel, bias, axes, mode, groups):
    slides = [slide(axis, mode, pooling=False) for axis in axes]
    # More zeros than any window can hang over; the surplus results are cut off.
    padded = F.pad(x.double(), [amount for pre, _, _ in reversed(slides) for amount in (pre, 12)])
    conv = getattr(F, f"conv{len(axes)}d")
    y = conv(
        padded,
        kernel.double(),
        bias.double(),
        [a.stride for a in axes],
        0,
        [a.dilation for a in axes],
        groups,
    )
    return y[(..., *(slice(count) for _, _, count in slides))].to(x.dtype)


def deconvolve(x, kernel, bias, axes, mode, groups):
    deconv = getattr(F, f"conv_transpose{len(axes)}d")
    strides, dilations = [a.stride for a in axes], [a.dilation for a in axes]
    y = deconv(x.double(), kernel.double(), bias.double(), strides, groups=groups, dilation=dilations)
    crops = [
        split_padding(max(a.reach - a.stride, 0), mode) if mode.startswith("same") else (a.pre, a.post)
        for a in axes
    ]
    return F.pad(y, [-amount for crop in reversed(crops) for amount in crop]).to(x.dtype)


def pool(x, axes, mode, exclude_pad):
    """The maximum and the average of every window, one window at a time."""
    slides = [slide(axis, mode, pooling=True) for axis in axes]
    shape = [*x.shape[:2], *(count for _, _, count in slides)]
    largest, average = torch.full(shape, -math.inf).double(), torch.zeros(shape).double()
    for at in itertools.product(*map(range, shape[2:])):
        cells, covered = x.double(), 1
        for number, (axis, (pre, post, _), index) in enumerate(zip(axes, slides, at, strict=True)):
            taps = [index * axis.stride - pre + tap * axis.dilation for tap in range(axis.window)]
            real = torch.tensor([tap for tap in taps if 0 <= tap < axis.size], dtype=torch.long)
            cells = cells.index_select(2 + number, real)
            covered *= len(real) if exclude_pad else sum(tap < axis.size + post for tap in taps)
        if cells.numel():
            largest[(..., *at)] = cells.flatten(2).amax(2)
            average[(..., *at)] = cells.flatten(2).sum(2) / covered
    return largest, average


@FLOATS
@pytest.mark.parametrize("layer", ["conv", "deconv"])
def test_convolutions_in_every_mode(netrun, device, dtype, layer, seed):
    cases, rng = Cases(seed), random.Random(f"{layer} {dtype} {seed}")
    for mode, rank in zip(MODES, rng.sample([1, 2, 3] * 2, 6), strict=True):
        axes, groups = random_axes(rng, rank, mode), rng.choice([1, 1, 2, 3])
        inner, outer = rng.choice([1, 3, 8]), rng.choice([1, 5, 8])
        channels = (groups * outer, inner) if layer == "conv" else (groups * inner, outer)
        x = cases.randn(2, groups * inner, *(a.size for a in axes), dtype=dtype)
        kernel = cases.randn(*channels, *(a.window for a in axes), dtype=dtype)
        bias = cases.randn(groups * outer, dtype=dtype)
        operands = cases.input(x), rng.choice([cases.input, cases.constant])(kernel), cases.constant(bias)
        oracle = convolve if layer == "conv" else deconvolve
        cases.expect(
            call(layer, *operands, groups=groups, **window_arguments(axes, mode)),
            oracle(x, kernel, bias, axes, mode, groups),
        )
    cases.check(netrun, device, all_tactics=True)


def test_deconvolution_with_output_padding(netrun, device):
    cases = Cases()
    x, kernel = cases.randn(2, 4, 5, 6), cases.randn(4, 3, 3, 3)
    cases.bind(x=x, kernel=kernel)
    for pad, extra in [(1, 1), (0, 1), (2, 0)]:
        cases.expect(
            call("deconv", "x", "kernel", stride=2, pad=pad, output_pad=extra),
            F.conv_transpose2d(x, kernel, stride=2, padding=pad, output_padding=extra),
        )
    cases.check(netrun, device)


@FLOATS
def test_convolutions_of_real_networks_with_fused_tails(netrun, device, dtype):
    """These sizes reach the tuned kernels, and most are no multiple of a tile."""
    cases = Cases()
    for batch, size, channels, features, window, stride, groups in [
        (1, 37, 3, 64, 7, 2, 1),
        (3, 14, 64, 64, 3, 1, 1),
        (2, 15, 128, 72, 3, 2, 1),
        (1, 7, 512, 256, 1, 1, 1),
        (5, 9, 24, 144, 1, 1, 1),
        (2, 13, 64, 136, 1, 2, 1),
        (2, 14, 96, 96, 5, 2, 96),
        (1, 12, 64, 64, 3, 1, 4),
    ]:
        x = cases.randn(batch, channels, size, size + 3, dtype=dtype)
        kernel = cases.randn(features, channels // groups, window, window)
        kernel = (kernel / math.sqrt(kernel[0].numel())).to(dtype)
        bias = cases.randn(features, dtype=dtype)
        y = F.conv2d(x.double(), kernel.double(), bias.double(), stride, window // 2, 1, groups)
        shortcut = cases.randn(*y.shape, dtype=dtype)
        operands = cases.input(x), cases.constant(kernel), cases.constant(bias)
        conv = call("conv", *operands, stride=stride, pad=window // 2, groups=groups)
        cases.expect(f"relu({conv} + {cases.input(shortcut)})", F.relu(y + shortcut).to(dtype))
    cases.check(netrun, device)


def expect_pools(cases, rng, x, axes, mode):
    """The maximum and one other pool of `x`, each from and to a random format."""
    exclude_pad = rng.random() < 0.5
    largest, average = pool(x, axes, mode, exclude_pad)
    operands = cases.input(x, attributes=random_format(rng, x.shape)), [a.window for a in axes]
    named, averaged = window_arguments(axes, mode), x.dtype if x.is_floating_point() else torch.float32
    if not x.is_floating_point():
        largest = largest.clamp(min=torch.iinfo(x.dtype).min)
    cases.expect(call("max_pool", *operands, **named), largest.to(x.dtype), True, random_format(rng, x.shape))
    if x.is_floating_point() and rng.random() < 0.3:
        named, layer, average = named | {"factor": 0.25}, "blend_pool", 0.75 * largest + 0.25 * average
    else:
        layer = "avg_pool"
    expression = call(layer, *operands, exclude_pad=exclude_pad, **named)
    cases.expect(expression, average.to(averaged), attributes=random_format(rng, x.shape))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools_in_every_mode_format_and_type(netrun, device, rank, seed):
    cases, rng = Cases(seed), random.Random(f"{rank} {seed}")
    for mode in MODES:
        axes = random_axes(rng, rank, mode)
        x = cases.sample(rng, 2, rng.choice([1, 3, 8, 19, 36]), *(a.size for a in axes))
        expect_pools(cases, rng, x, axes, mode)
    cases.check(netrun, device, all_tactics=True)


def test_wide_windows(netrun, device, seed):
    """A GPU pools these one axis at a time."""
    cases, rng = Cases(seed), random.Random(seed)
    for mode in rng.sample(MODES, 3):
        axes = random_axes(rng, 2, mode)
        for axis in axes:
            axis.window = rng.randint(5, 13)
            axis.size += axis.reach
        x = cases.sample(rng, 2, rng.choice([5, 16]), *(a.size for a in axes))
        expect_pools(cases, rng, x, axes, mode)
    cases.check(netrun, device, all_tactics=True)


@pytest.mark.gpu
def test_pools_that_fill_a_gpu(netrun, seed):
    """Only these get the tactics with large tiles."""
    cases, rng = Cases(seed), random.Random(seed)
    mode = rng.choice(MODES)
    axes = random_axes(rng, rng.choice([2, 2, 3]), mode)
    for axis in axes:
        axis.window = max(axis.window, axis.stride + 1)
        axis.size = max(axis.size, axis.reach)
    channels = rng.choice([64, 75, 160])
    windows = math.prod(slide(axis, mode, pooling=True)[2] for axis in axes)
    x = cases.sample(rng, 1_200_000 // (channels * windows) + 1, channels, *(a.size for a in axes))
    expect_pools(cases, rng, x, axes, mode)
    cases.check(netrun, "cuda", all_tactics=True)


def test_integer_convolutions(netrun, device, seed):
    cases, rng = Cases(seed), random.Random(seed)
    for mode, (layer, oracle) in zip(MODES, itertools.cycle([("conv", convolve), ("deconv", deconvolve)])):
        axes, dtype = random_axes(rng, rng.randint(1, 3), mode), rng.choice([torch.int32, torch.int64])
        x = cases.randint(-1000, 1000, 2, 3, *(a.size for a in axes), dtype=dtype)
        kernel = cases.randint(-1000, 1000, 3, 3, *(a.window for a in axes), dtype=dtype)
        bias = cases.randint(-9, 9, 3, dtype=dtype)
        operands = cases.input(x), cases.input(kernel), cases.input(bias)
        cases.expect(
            call(layer, *operands, **window_arguments(axes, mode)), oracle(x, kernel, bias, axes, mode, 1)
        )
    cases.check(netrun, device, all_tactics=True)


def test_adaptive_and_global_pools_and_indices(netrun, device, seed):
    cases, rng = Cases(seed), random.Random(seed)
    for rank in [1, 2, 3]:
        dtype = rng.choice([torch.float32, torch.float16])
        x = cases.randn(2, rng.choice([3, 16]), *(rng.randint(5, 14) for _ in range(rank)), dtype=dtype)
        name = cases.input(x, attributes=random_format(rng, x.shape))
        size = [rng.randint(1, 9) for _ in range(rank)]
        for kind in ["avg", "max"]:
            oracle = getattr(F, f"adaptive_{kind}_pool{rank}d")
            cases.expect(call(f"adaptive_{kind}_pool", name, size), oracle(x.double(), size).to(dtype))
            cases.expect(f"global_{kind}_pool({name})", oracle(x.double(), 1).to(dtype))

        # Few distinct values, so that most windows have ties.
        codes = cases.randint(0, 4, *x.shape, dtype=rng.choice([dtype, torch.int8]))
        window, stride, dilation = rng.randint(2, 3), rng.randint(1, 3), rng.randint(1, 2)
        pooled = call("max_pool_with_indices", cases.input(codes), window, stride, 1, dilation=dilation)
        largest, places = getattr(F, f"max_pool{rank}d")(
            codes.double(), window, stride, 1, dilation, return_indices=True
        )
        cases.lines.append(f"largest, places = {pooled}")
        cases.expect("largest", largest.to(codes.dtype), exact=True)
        cases.expect("places", places)
    cases.bind(odd=torch.tensor([[[1, math.nan, -math.inf, -math.inf]]]))
    cases.expect("max_pool_with_indices(odd, 2, 2, pad = 2)[1]", torch.tensor([[[-1, 1, 2, -1]]]))
    cases.check(netrun, device, all_tactics=True)


def test_pools_against_pytorch_and_documented_values(netrun, device):
    cases = Cases()
    x = cases.randn(2, 5, 11, 9)
    x[0, 1, 4, 4] = math.nan
    codes = cases.randint(-128, 128, 2, 5, 11, 9, dtype=torch.int8)
    cases.bind(x=x, codes=codes, **{f"to{n}": torch.arange(1.0, n + 1)[None, None] for n in (5, 6, 9)})

    cases.expect("max_pool(x, 3, stride = 2, pad = 1)", F.max_pool2d(x, 3, 2, 1), exact=True)
    cases.expect(
        "max_pool(codes, 3, stride = 2, pad = 1)", F.max_pool2d(codes.float(), 3, 2, 1).to(torch.int8)
    )
    cases.expect(
        "avg_pool(x, 2, stride = 2, pad = 1, pad_mode = caffe_round_up, exclude_pad = false)",
        F.avg_pool2d(x, 2, 2, 1, ceil_mode=True),
    )
    overhang = "to9, 7, stride = 3, pre_pad = 0, post_pad = 3, pad_mode = explicit_round_up"
    for expression, values in {
        f"avg_pool({overhang}, exclude_pad = true)": [4, 6.5, 8],
        f"avg_pool({overhang}, exclude_pad = false)": [4, 39 / 7, 4],
        "avg_pool(to5, 2, stride = 2, pad_mode = explicit_round_up, exclude_pad = true)": [1.5, 3.5, 5],
        "avg_pool(to5, 2, stride = 2, pad_mode = explicit_round_up, exclude_pad = false)": [1.5, 3.5, 5],
        "max_pool(to5, 2, stride = 2, pad = 1, pad_mode = explicit_round_up)": [1, 3, 5, -math.inf],
        "max_pool(to6, 3, stride = 2, pre_pad = 3, post_pad = 2)": [-math.inf, 2, 4, 6, 6],
        "max_pool(to6, 3, stride = 2, pad_mode = same_upper)": [3, 5, 6],
        "max_pool(to6, 3, stride = 2, pad_mode = same_lower)": [2, 4, 6],
        "max_pool(to6, 3, stride = 2, pad = 3, pad_mode = caffe_round_down)": [-math.inf, 2, 4, 6, 6],
        "max_pool(to6, 3, stride = 2, pad = 3, pad_mode = caffe_round_up)": [-math.inf, 2, 4, 6, 6],
    }.items():
        cases.expect(expression, torch.tensor([[values]], dtype=torch.float32))
    cases.check(netrun, device)
