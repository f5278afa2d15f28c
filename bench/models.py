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

import convolutional_models
import transformers_models
from encoder import VOCABULARY, Encoder, SentenceEncoder

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
BINARY = os.environ.get("NETRUN", str(EXAMPLES.parent / "build/netrun"))
TOKENS = 128
# netrun's error against f32 may be this many times PyTorch's own in the same type.
ERROR_LIMIT = 1.25
# In f32 PyTorch is its own reference, so the limit is a fixed one.
F32_ERROR_LIMIT = 1e-4
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}

Inputs = dict[str, torch.Tensor]


def noise(name: str, shape: tuple[int, ...], batch: int, _tokens: int) -> Inputs:
    return {name: torch.randn(batch, *shape).half()}


images = partial(noise, "image", (3, 224, 224))
large_images = partial(noise, "image", (3, 640, 640))
clips = partial(noise, "clip", (3, 16, 112, 112))
signals = partial(noise, "signal", (12, 5000))
spectrograms = partial(noise, "features", (80, 3000))


def prompts(batch: int, tokens: int) -> Inputs:
    return {"input_ids": torch.randint(0, VOCABULARY, (batch, tokens))}


def full_sentences(batch: int, tokens: int) -> Inputs:
    return prompts(batch, tokens) | {"attention_mask": torch.ones(batch, tokens, dtype=torch.int64)}


def padded_sentences(batch: int, tokens: int) -> Inputs:
    """Their lengths are drawn evenly from 8 up."""
    lengths = torch.randint(min(8, tokens), tokens + 1, (batch, 1))
    return prompts(batch, tokens) | {"attention_mask": (torch.arange(tokens) < lengths).long()}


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


def vision(name: str, script: str | None = None, targets: dict[int, float] | None = None) -> Network:
    return Network(partial(torchvision.models.get_model, name), script=script, targets=targets or {})


def bert(targets: dict[int, float], **sizes: int) -> Network:
    return Network(partial(Encoder, **sizes), full_sentences, "bert.net", dict(sizes), "hidden", targets)


# One for each kind of convolutional block. Those that PyTorch is slowest to compile come first.
SURVEY = {
    "densenet121": vision("densenet121"),
    "fcos": Network(convolutional_models.Fcos, large_images, output="predictions"),
    "shufflenet_v2": vision("shufflenet_v2_x1_0"),
    "mobilenet_v3": vision("mobilenet_v3_large"),
    "convnext_tiny": Network(convolutional_models.convnext_tiny),
    "deeplab_v3": Network(convolutional_models.deeplab_v3),
    "resnetv2_50": Network(convolutional_models.preactivation_resnet50),
    "resnext50": vision("resnext50_32x4d"),
    "unet": Network(convolutional_models.UNet, large_images),
    "r3d_18": Network(torchvision.models.video.r3d_18, clips),
    "resnet18_1d": Network(convolutional_models.signal_resnet18, signals),
}

NETWORKS = {
    "resnet18": vision("resnet18", "resnet18.net"),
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
} | SURVEY


@dataclass(frozen=True)
class Case:
    name: str
    batch: int = 1
    tokens: int = TOKENS
    precision: str = "f16"

    @staticmethod
    def parse(text: str) -> "Case | None":
        """From `NETWORK:BATCH[xTOKENS][:PRECISION]`."""
        found = re.fullmatch(r"(\w+):([1-9]\d*)(?:x([1-9]\d*))?(?::(b?f16|t?f32))?", text)
        return found and Case(found[1], int(found[2]), int(found[3] or TOKENS), found[4] or "f16")

    def __str__(self) -> str:
        tokens = f"x{self.tokens}" if self.tokens != TOKENS else ""
        return f"{self.name}:{self.batch}{tokens}" + (f":{self.precision}" if self.precision != "f16" else "")

    @property
    def stem(self) -> str:
        """For the names of files."""
        return str(self).replace(":", "-")

    @property
    def target_ms(self) -> float | None:
        return NETWORKS[self.name].targets.get(self.batch) if self == Case(self.name, self.batch) else None


def torch_device(netrun_device: str | None) -> str:
    """Where PyTorch works out what to expect. A CPU build of it can still check netrun on a GPU."""
    return "cuda" if netrun_device != "cpu" and torch.cuda.is_available() else "cpu"


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def batch_norms(model: nn.Module) -> list[nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d]:
    kinds = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d
    return [module for module in model.modules() if isinstance(module, kinds)]


def settle_batch_norms(model: nn.Module, network: Network, device: str) -> None:
    """Fresh running statistics let activations vanish or overflow; measure real ones."""
    for norm in batch_norms(model):
        norm.momentum = 1.0
    if batch_norms(model):
        model.train()(*(x.to(device) for x in widened(network.inputs(8, TOKENS)).values()))
    model.eval()


@torch.no_grad()
def make_model(name: str, device: str) -> nn.Module:
    """The f32 model, in eval mode."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = False
    allow_tf32(False)
    with torch.device(device):
        model = NETWORKS[name].make()
    if name.startswith("vit"):
        # It starts as zeros, which would hide every error.
        nn.init.normal_(model.get_parameter("heads.head.weight"), std=0.02)
    settle_batch_norms(model, NETWORKS[name], device)
    return model


def make_inputs(name: str, batch: int, device: str, tokens: int = TOKENS) -> Inputs:
    torch.manual_seed(1)
    return {key: x.to(device) for key, x in NETWORKS[name].inputs(batch, tokens).items()}


def in_precision(
    model: nn.Module, inputs: Inputs, precision: str
) -> tuple[nn.Module, tuple[torch.Tensor, ...]]:
    """A copy of the model and its inputs as PyTorch runs them fastest: on tensor cores, channels last."""
    allow_tf32(precision == "tf32")
    layouts = {} if precision == "f32" else {4: torch.channels_last, 5: torch.channels_last_3d}

    def converted(x: torch.Tensor) -> torch.Tensor:
        layout = layouts.get(x.ndim, torch.preserve_format)
        return x.to(TYPES[precision], memory_format=layout) if x.is_floating_point() else x

    twin = copy.deepcopy(model)
    for tensor in (*twin.parameters(), *twin.buffers()):
        tensor.data = converted(tensor.data)
    return twin, tuple(map(converted, inputs.values()))


@torch.no_grad()
def run_in(model: nn.Module, inputs: Inputs, precision: str) -> torch.Tensor:
    twin, arguments = in_precision(model, inputs, precision)
    result: torch.Tensor = twin(*arguments)
    return result.cpu()


def widened(inputs: Inputs) -> Inputs:
    return {name: x.float() if x.is_floating_point() else x for name, x in inputs.items()}


@torch.no_grad()
def run_f32(model: nn.Module, inputs: Inputs) -> torch.Tensor:
    allow_tf32(False)
    result: torch.Tensor = model(*widened(inputs).values())
    return result.cpu()


def export(model: nn.Module, inputs: Inputs, output: str, file: Path, open_batch: bool = False) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={name: {0: "batch"} for name in inputs} if open_batch else None,
            dynamo=False,
        )


def relative_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The norm of the difference over the norm of what was expected."""
    if actual.shape != expected.shape:
        raise ValueError(f"expected the shape {list(expected.shape)}, not {list(actual.shape)}")
    return float((actual.double() - expected.double()).norm() / expected.double().norm())
