"""Scripts that come close to what a pass rewrites, and must keep their meaning."""

import pytest
import torch
import torch.nn.functional as F

from cases import Cases


def products(cases, x, *kernels):
    """Each on an input of its own, so that no two merge."""
    return [f"matmul({cases.input(x)}, {cases.constant(kernel)})" for kernel in kernels]


@pytest.mark.parametrize(
    "formula",
    [
        "({} - {}) / 0.01",
        "cast(cast({}, f32) * 100 - cast({}, f32) * 100, f16)",
        "({} - 1024) * 100 - ({} - 1024) * 100",
    ],
)
def test_a_scale_does_not_make_a_product_overflow(netrun, device, formula):
    cases = Cases()
    first = torch.full((1024, 8), 1 / 1024).half()
    second = first.clone()
    second[:16] = 0
    x = torch.full((2, 1024), 1024).half()
    cases.expect(formula.format(*products(cases, x, first, second)), torch.full((2, 8), 1600).half())
    cases.check(netrun, device)


def test_a_sum_with_no_product_in_it_keeps_its_brackets(netrun, device):
    cases = Cases()
    x, kernel, time = cases.randn(2, 8), cases.randn(8, 4), torch.full((2, 4), 1.7e9)
    for offset in cases.input(-time), "-1.7e9":
        cases.expect(f"{products(cases, x, kernel)[0]} + ({cases.input(time)} + {offset})", x @ kernel)
    cases.check(netrun, device)


def test_a_designed_filter_keeps_its_sum_of_zero(netrun, device):
    cases = Cases()
    laplacian = torch.tensor([[[[1, 4, 1], [4, -20, 4], [1, 4, 1]]]]).half()
    flat = cases.input(torch.full((1, 1, 4, 4), 255).half())
    cases.expect(f"conv({flat}, {cases.constant(laplacian)}) / 6", torch.zeros(1, 1, 2, 2).half(), exact=True)
    cases.check(netrun, device)


def test_a_lookup_by_a_product_is_not_taken_for_its_bias(netrun, device):
    cases = Cases()
    x, a, b, table = cases.randn(5, 16), cases.randn(16, 2), cases.randn(16, 2), cases.randn(3)
    cases.bind(x=x, table=table)
    level = f"cast(clip(matmul(x, {cases.constant(a)}) + 1.5, 0, 2), i64)"
    expected = torch.cat([table[(x @ a + 1.5).clip(0, 2).long()] + 1, x @ b], 1)
    cases.expect(f"concat([table[{level}] + 1, matmul(x, {cases.constant(b)})], 1)", expected)
    cases.check(netrun, device)


def test_products_of_one_input_that_are_joined_again(netrun, device):
    cases = Cases()
    a, b = cases.randint(-3, 4, 2, 64, 64, dtype=torch.float16)
    x = cases.randint(-3, 4, 128, 64, dtype=torch.float16)
    for other in torch.tensor(3).half(), cases.randint(-3, 4, 128, 128, dtype=torch.float16):
        name = cases.input(x)
        joined = f"concat([matmul({name}, {cases.constant(a)}), matmul({name}, {cases.constant(b)})], -1)"
        cases.expect(f"{cases.input(other)} * {joined}", other * torch.cat([x @ a, x @ b], 1), exact=True)
    cases.check(netrun, device)


def test_a_maximum_equals_one_of_its_terms(netrun, device):
    cases = Cases()
    x = cases.input(torch.randperm(512, generator=cases.generator).reshape(8, 64).half())
    hits = f"sum({x} / 0.7 == max({x} / 0.7, axes = 1, keep = true), axes = 1)"
    cases.expect(hits, torch.ones(8, dtype=torch.int64), exact=True)
    cases.check(netrun, device)


def test_a_zero_point_costs_small_results_no_digits(netrun, device):
    cases = Cases()
    x = F.pad(torch.arange(4, dtype=torch.uint8)[:, None], (0, 4095))
    kernel = cases.randint(100, 128, 4096, 8, dtype=torch.int8)
    product = f"matmul(dequantize({cases.input(x)}, 0.1), dequantize({cases.constant(kernel)}, 0.3))"
    cases.expect(product, (x.double() @ kernel.double() * 0.03).float())
    cases.check(netrun, device)


def test_scores_in_f64_keep_their_digits(netrun, device):
    cases = Cases()
    q, v, bias = cases.randn(4, 8), cases.randn(4, 8), 1e9 + cases.randn(4, 4).double()
    cases.bind(q=q, v=v, bias=bias)
    weights = "cast(softmax(matmul(q, q, transpose_b = true) + bias), f32)"
    cases.expect(f"matmul({weights}, v)", (q @ q.T + bias).softmax(-1).float() @ v)
    cases.check(netrun, device)


def test_the_sums_of_two_products_do_not_wrap(netrun, device):
    cases = Cases()
    x = torch.full((1, 65536), -128, dtype=torch.int8)
    product = f"matmul(cast({cases.input(x)}, f32), cast({cases.constant(x.T)}, f32))"
    cases.expect(f"{product} + {product}", torch.full((1, 1), 2.0**31), exact=True)
    cases.check(netrun, device)


def test_a_product_of_codes_leaves_other_sums_their_brackets(netrun, device):
    cases = Cases()
    codes, kernel = cases.randint(-3, 4, 2, 8, 8, dtype=torch.int8)
    step = cases.randint(-9, 10, 8, 8, dtype=torch.float32)
    cases.bind(x=step + 2**23 + 16, z=torch.full((8, 8), 2.0**23 + 16))
    product = f"matmul(cast({cases.input(codes)}, f32), cast({cases.constant(kernel)}, f32))"
    cases.expect(f"{product} + (x - z) * 11", codes.float() @ kernel.float() + step * 11, exact=True)
    cases.expect("cast(round((x - z) * 11), i8)", (step * 11).to(torch.int8))
    cases.check(netrun, device)
