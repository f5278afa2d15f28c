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
