"""The benchmark networks, with seeded random weights whose activations stay in f16 range."""

import copy
from dataclasses import dataclass, field
from pathlib import Path

import torch
import torchvision
from torch import nn

from encoder import VOCABULARY, Encoder

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TOKENS = 128
# netrun's f16 error against f32 may be this many times PyTorch's own.
ERROR_LIMIT = 1.25

Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Network:
    script: str
    # The time to reach in f16 on an H100, in ms, for each batch size.
    targets: dict[int, float]
    # The sizes of a text encoder, which the script takes as settings. Image networks have none.
    encoder: dict[str, int] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return "hidden" if self.encoder else "logits"

    @property
    def arguments(self) -> list[str]:
        """Selects this network on netrun's command line."""
        settings = [word for name, size in self.encoder.items() for word in ("--set", f"{name}={size}")]
        return [str(EXAMPLES / self.script), *settings]


NETWORKS = {
    "resnet18": Network("resnet18.net", {}),
    "resnet50": Network("resnet50.net", {1: 0.177, 8: 0.327, 128: 3.12}),
    "mobilenet_v2": Network("mobilenet_v2.net", {1: 0.127, 128: 1.26}),
    "efficientnet_b0": Network("efficientnet_b0.net", {1: 0.210, 128: 1.71}),
    "minilm": Network("bert.net", {1: 0.080}, {"width": 384, "depth": 6}),
    "bert_base": Network("bert.net", {1: 0.232, 32: 1.45}, {"width": 768, "depth": 12}),
    "vit_b_16": Network("vit.net", {1: 0.326, 64: 4.36}),
}


def torch_device(netrun_device: str | None) -> str:
    """Where PyTorch works out what to expect. A CPU build of it can still check netrun on a GPU."""
    return "cuda" if netrun_device != "cpu" and torch.cuda.is_available() else "cpu"


def settle_batch_norms(model: nn.Module, device: str) -> None:
    """Fresh running statistics let activations vanish or overflow; measure real ones."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        model.train()(torch.randn(8, 3, 224, 224, device=device))
    model.eval()


@torch.no_grad()
def make_model(name: str, device: str) -> nn.Module:
    """The f32 model, in eval mode."""
    torch.manual_seed(0)
    if sizes := NETWORKS[name].encoder:
        return Encoder(**sizes).to(device).eval()
    model: nn.Module = torchvision.models.get_model(name).to(device)
    if name.startswith("vit"):
        # It starts as zeros, which would hide every error.
        nn.init.normal_(model.get_parameter("heads.head.weight"), std=0.02)
    settle_batch_norms(model, device)
    return model


def make_inputs(name: str, batch: int, device: str) -> Inputs:
    """Inputs under the script's names and in its types, in the order that the model takes them."""
    torch.manual_seed(1)
    if NETWORKS[name].encoder:
        ids = torch.randint(0, VOCABULARY, (batch, TOKENS), device=device)
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return {"image": torch.randn(batch, 3, 224, 224, device=device).half()}


def in_f16(model: nn.Module, inputs: Inputs) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """A copy of the model and its inputs as PyTorch runs them fastest: f16 and channels last."""
    layout = torch.channels_last
    half = copy.deepcopy(model).half().to(memory_format=layout)  # type: ignore[call-overload]
    return half, tuple(x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in inputs.values())


@torch.no_grad()
def run_f16(model: nn.Module, inputs: Inputs) -> torch.Tensor:
    half, arguments = in_f16(model, inputs)
    result: torch.Tensor = half(*arguments)
    return result.cpu()


@torch.no_grad()
def run_f32(model: nn.Module, inputs: Inputs) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = False
    result: torch.Tensor = model(*(x.float() if x.is_floating_point() else x for x in inputs.values()))
    return result.cpu()


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The norm of the difference over the norm of what was expected."""
    if actual.shape != expected.shape:
        raise ValueError(f"expected the shape {list(expected.shape)}, not {list(actual.shape)}")
    return float((actual.double() - expected.double()).norm() / expected.double().norm())
