"""The benchmark networks, with seeded random weights whose activations stay in f16 range."""

import copy
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch import nn

import transformers_models
from encoder import VOCABULARY, Encoder, SentenceEncoder

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
BINARY = os.environ.get("NETRUN", str(EXAMPLES.parent / "build/netrun"))
TOKENS = 128
# netrun's error against f32 may be this many times PyTorch's own in the same type.
ERROR_LIMIT = 1.25
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}

Inputs = dict[str, torch.Tensor]


def images(batch: int, _tokens: int) -> Inputs:
    return {"image": torch.randn(batch, 3, 224, 224).half()}


def prompts(batch: int, tokens: int) -> Inputs:
    return {"input_ids": torch.randint(0, VOCABULARY, (batch, tokens))}


def full_sentences(batch: int, tokens: int) -> Inputs:
    return prompts(batch, tokens) | {"attention_mask": torch.ones(batch, tokens, dtype=torch.int64)}


def padded_sentences(batch: int, tokens: int) -> Inputs:
    """Their lengths are drawn evenly from 8 up."""
    lengths = torch.randint(min(8, tokens), tokens + 1, (batch, 1))
    return prompts(batch, tokens) | {"attention_mask": (torch.arange(tokens) < lengths).long()}


def spectrograms(batch: int, _tokens: int) -> Inputs:
    return {"features": torch.randn(batch, 80, 3000).half()}


@dataclass(frozen=True)
class Network:
    make: Callable[[], nn.Module]
    # From the batch size and the number of tokens, under the script's names and in the model's order.
    inputs: Callable[[int, int], Inputs] = images
    # Without one, the model is exported to ONNX.
    script: str | None = None
    settings: dict[str, object] = field(default_factory=dict)
    output: str = "logits"
    # The time to reach in f16 on an H100, in ms, for each batch size.
    targets: dict[int, float] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        """Selects this network's script on netrun's command line."""
        settings = [word for name, value in self.settings.items() for word in ("--set", f"{name}={value}")]
        return [str(EXAMPLES / str(self.script)), *settings]


def vision(name: str, script: str, targets: dict[int, float]) -> Network:
    return Network(partial(torchvision.models.get_model, name), script=script, targets=targets)


def bert(targets: dict[int, float], **sizes: int) -> Network:
    return Network(partial(Encoder, **sizes), full_sentences, "bert.net", dict(sizes), "hidden", targets)


NETWORKS = {
    "resnet18": vision("resnet18", "resnet18.net", {}),
    "resnet50": vision("resnet50", "resnet50.net", {1: 0.177, 8: 0.327, 128: 3.12}),
    "mobilenet_v2": vision("mobilenet_v2", "mobilenet_v2.net", {1: 0.127, 128: 1.26}),
    "efficientnet_b0": vision("efficientnet_b0", "efficientnet_b0.net", {1: 0.210, 128: 1.71}),
    "minilm": bert({1: 0.080}, width=384, depth=6),
    "bert_base": bert({1: 0.232, 32: 1.45}, width=768, depth=12),
    "vit_b_16": vision("vit_b_16", "vit.net", {1: 0.326, 64: 4.36}),
    "minilm_pooled": Network(
        partial(SentenceEncoder, 384, 6), padded_sentences, "bert.net", {"pooled": "true"}, "embedding"
    ),
    "dinov2_small": Network(transformers_models.dinov2_small, output="hidden"),
    "whisper_base": Network(transformers_models.whisper_base_encoder, spectrograms, output="hidden"),
    "gpt2": Network(transformers_models.gpt2, prompts),
}


@dataclass(frozen=True)
class Case:
    name: str
    batch: int = 1
    tokens: int = TOKENS
    precision: str = "f16"

    @staticmethod
    def parse(text: str) -> "Case | None":
        """From `NETWORK:BATCH[xTOKENS][:bf16]`."""
        found = re.fullmatch(r"(\w+):([1-9]\d*)(?:x([1-9]\d*))?(?::(b?f16))?", text)
        return found and Case(found[1], int(found[2]), int(found[3] or TOKENS), found[4] or "f16")

    def __str__(self) -> str:
        tokens = f"x{self.tokens}" if self.tokens != TOKENS else ""
        return f"{self.name}:{self.batch}{tokens}" + (f":{self.precision}" if self.precision != "f16" else "")

    @property
    def target_ms(self) -> float | None:
        return NETWORKS[self.name].targets.get(self.batch) if self == Case(self.name, self.batch) else None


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
    with torch.device(device):
        model = NETWORKS[name].make()
    if name.startswith("vit"):
        # It starts as zeros, which would hide every error.
        nn.init.normal_(model.get_parameter("heads.head.weight"), std=0.02)
    settle_batch_norms(model, device)
    return model


def make_inputs(name: str, batch: int, device: str, tokens: int = TOKENS) -> Inputs:
    torch.manual_seed(1)
    return {key: x.to(device) for key, x in NETWORKS[name].inputs(batch, tokens).items()}


def in_f16(
    model: nn.Module, inputs: Inputs, precision: str = "f16"
) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """A copy of the model and its inputs as PyTorch runs them fastest: in 16 bits, and channels last."""
    layout, kind = torch.channels_last, TYPES[precision]
    half = copy.deepcopy(model).to(kind).to(memory_format=layout)  # type: ignore[call-overload]
    narrow = (x.to(kind) if x.is_floating_point() else x for x in inputs.values())
    return half, tuple(x.contiguous(memory_format=layout) if x.ndim == 4 else x for x in narrow)


@torch.no_grad()
def run_f16(model: nn.Module, inputs: Inputs, precision: str = "f16") -> torch.Tensor:
    half, arguments = in_f16(model, inputs, precision)
    result: torch.Tensor = half(*arguments)
    return result.cpu()


def widened(inputs: Inputs) -> Inputs:
    return {name: x.float() if x.is_floating_point() else x for name, x in inputs.items()}


@torch.no_grad()
def run_f32(model: nn.Module, inputs: Inputs) -> torch.Tensor:
    torch.backends.cudnn.allow_tf32 = False
    result: torch.Tensor = model(*widened(inputs).values())
    return result.cpu()


def export(model: nn.Module, inputs: Inputs, output: str, file: Path) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model, tuple(inputs.values()), file, input_names=list(inputs), output_names=[output], dynamo=False
        )


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The norm of the difference over the norm of what was expected."""
    if actual.shape != expected.shape:
        raise ValueError(f"expected the shape {list(expected.shape)}, not {list(actual.shape)}")
    return float((actual.double() - expected.double()).norm() / expected.double().norm())
