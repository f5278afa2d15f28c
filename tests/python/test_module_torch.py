"""`netrun.from_torch`, against the modules themselves."""

import pytest
import torch
from torch import nn

import netrun as nr


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, ids, mask):
        pooled = (self.embed(ids) * mask[..., None]).sum(1)
        return self.head(pooled), pooled


@torch.no_grad()
def test_a_module_in_training_is_exported_for_inference_and_left_as_it_was(device):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.ReLU()).to(device)
    module[1].running_mean.normal_()
    module[3].eval()
    x = torch.randn(2, 3, 8, 8, device=device)
    engine = nr.from_torch(module, x, tune_seconds=0)
    assert [part.training for part in module] == [True, True, True, False]
    with torch.backends.cudnn.flags(allow_tf32=False):
        torch.testing.assert_close(engine(x), module.eval()(x))


@torch.no_grad()
def test_dynamic_shapes_become_dimensions():
    def inputs(batch, tokens):
        return {"ids": torch.randint(10, (batch, tokens)), "mask": torch.rand(batch, tokens)}

    module = Scorer()
    axes = {0: torch.export.Dim("batch", max=16), 1: torch.export.Dim("tokens", min=3, max=40)}
    shapes = {"ids": axes, "mask": axes}
    engine = nr.from_torch(module, inputs(2, 5), dynamic_shapes=shapes, device="cpu", tune_seconds=0)
    assert engine.dimensions == (nr.Dimension("batch", 1, 16, (2,)), nr.Dimension("tokens", 3, 40, (5,)))
    for given in [inputs(1, 3), inputs(16, 40)]:
        torch.testing.assert_close(engine(**given), module(**given))
    with pytest.raises(nr.Error, match="tokens"):
        engine(**inputs(2, 41))


@torch.no_grad()
def test_a_dimension_without_a_limit_takes_any_size():
    module = nn.Linear(4, 2)
    shapes = [{0: torch.export.Dim.AUTO}]
    engine = nr.from_torch(module, (torch.randn(3, 4),), dynamic_shapes=shapes, device="cpu", tune_seconds=0)
    x = torch.randn(700, 4)
    torch.testing.assert_close(engine(x), module(x))


class Formula(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("count", torch.zeros(1))

    def forward(self, a, b):
        return self.function(self, a, b)


def export(module, examples, **options):
    return nr.from_torch(module, examples, device="cpu", tune_seconds=0, **options)


def test_inputs_stay_apart_and_in_order_whatever_the_example():
    example = torch.ones(2)
    engine = export(Formula(lambda _, a, b: a - 2 * b), {"b": example, "a": example})
    assert engine(torch.tensor([5.0, 6]), torch.tensor([1.0, 2])).tolist() == [3, 2]


def test_a_lower_limit_holds_without_an_upper_one():
    module = Formula(lambda _, a, b: a * b if a.shape[0] > 4 else a + b)
    shapes = [{0: torch.export.Dim("n", min=5)}, None]
    engine = export(module, (torch.ones(6), torch.ones(1)), dynamic_shapes=shapes)
    assert engine(torch.ones(9), torch.ones(1)).tolist() == [1] * 9
    with pytest.raises(nr.Error, match="5"):
        engine(torch.ones(2), torch.ones(1))


def test_a_change_to_a_buffer_is_refused_and_one_to_an_input_is_named():
    examples = torch.ones(1), torch.ones(1)
    with pytest.raises(nr.Error, match="changes its buffer 'count'"):
        export(Formula(lambda module, a, b: a + b + module.count.add_(1)), examples)
    with pytest.warns(nr.NetrunWarning, match="changes its input 'a'"):
        engine = export(Formula(lambda _, a, b: 2 * a.add_(b)), examples)
    assert engine(*examples).tolist() == [4]


@torch.no_grad()
def test_a_refit_takes_the_modules_own_weights():
    def make():
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.LayerNorm(6), nn.LayerNorm(6)).eval()

    x, trained = torch.randn(2, 3, 8, 8), make()
    weights = {name: w.uniform_(0.5, 1) for name, w in trained.state_dict().items() if w.is_floating_point()}
    torch.testing.assert_close(export(make(), x).refit(weights)(x), trained(x), rtol=1e-4, atol=1e-4)


def test_derived_dimensions_keep_their_limits():
    class Pairs(torch.nn.Module):
        def forward(self, x, pairs, y):
            return x[1:] + pairs.reshape(-1, 2).sum(1) + y

    def inputs(n):
        return torch.randn(n + 1), torch.randn(2 * n), torch.randn(n)

    d = torch.export.Dim("d", max=16)
    engine = export(Pairs(), inputs(4), dynamic_shapes=({0: d + 1}, {0: 2 * d}, {0: d}))
    for arguments in map(inputs, (2, 7, 16)):
        torch.testing.assert_close(engine(*arguments), Pairs()(*arguments))
    with pytest.raises(nr.Error, match="17"):
        engine(*inputs(17))
