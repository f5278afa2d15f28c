"""Real models, exported by both of PyTorch's exporters, with inputs and what PyTorch gives for them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

EXPORTERS = ["torchscript", "dynamo"]


@dataclass
class Case:
    # Takes whether to use real weights.
    make: Callable
    # Gives the inputs for the export (0), and those of other sizes for the test (1).
    inputs: Callable
    # The names of each input's open axes.
    axes: dict
    outputs: list
    # torchvision's own checkpoints are not on the hub, so only some of its models have real weights.
    is_pretrained: bool = True
    # Older opsets spell out the norms and GELU.
    opset: int = 17


class Picked(nn.Module):
    """Takes a model's inputs by position, and gives some of its results."""

    def __init__(self, model, inputs, outputs, **options):
        super().__init__()
        self.model, self.inputs, self.outputs, self.options = model, inputs, outputs, options

    def forward(self, *tensors):
        results = self.model(**dict(zip(self.inputs, tensors, strict=True)), **self.options)
        return tuple(results[name] for name in self.outputs)


def load_in_order(model, repository):
    """timm's checkpoints hold the same tensors as torchvision's models, in timm's order and names."""
    import timm

    source = timm.create_model(repository.removeprefix("timm/"), pretrained=True)
    free = [(name.split(".")[-1], tensor) for name, tensor in source.state_dict().items()]
    for name, target in model.state_dict().items():
        if not target.is_floating_point():
            continue
        leaf = name.split(".")[-1].replace("layer_scale", "gamma")
        at = next(i for i, (other, x) in enumerate(free) if other == leaf and x.numel() == target.numel())
        target.copy_(free.pop(at)[1].reshape(target.shape))


def settle(model, example):
    """Fresh running statistics let activations vanish, and a head of zeros would hide every error."""
    for module in model.modules():
        if isinstance(module, nn.Linear) and not module.weight.any():
            nn.init.normal_(module.weight, std=0.02)
    norms = [
        module for module in model.eval().modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)
    ]
    for norm in norms:
        norm.train().momentum = 1.0
        norm.eps = 1e-2
    if norms:
        model(example)


def vision(name, shapes, checkpoint=None, opset=17, **options):
    is_dense = "weights_backbone" in options

    def make(real):
        import torchvision

        model = torchvision.models.get_model(name, **options)
        if real and checkpoint:
            load_in_order(model.backbone if is_dense else model, checkpoint)
        if is_dense or not (real and checkpoint):
            settle(model, torch.randn(4, *shapes[0][1:]))
        return Picked(model, ["x"], ["out"]) if is_dense else model

    names = {0: "batch", 2: "height", 3: "width"}
    axes = {axis: label for axis, label in names.items() if shapes[0][axis] != shapes[1][axis]}
    inputs = lambda variant: {"image": torch.randn(shapes[variant])}  # noqa: E731
    return Case(make, inputs, {"image": axes}, ["scores"], checkpoint is not None, opset)


def transformer(kind, repository, config, inputs, axes, outputs, opset=17, **options):
    def make(real):
        import transformers

        model_class = getattr(transformers, kind)
        model = (
            model_class.from_pretrained(repository)
            if real
            else model_class(model_class.config_class(**config))
        )
        return Picked(model, list(inputs(0)), outputs, **options)

    return Case(make, inputs, axes, outputs, opset=opset)


def sentences(variant):
    batch, tokens = [(2, 9), (3, 20)][variant]
    mask = torch.ones(batch, tokens, dtype=torch.int64)
    mask[1, -4:] = 0
    return {"input_ids": torch.randint(1000, 30000, (batch, tokens)), "attention_mask": mask}


def speech_and_tokens(variant):
    tokens = torch.randint(0, 50000, (1, [4, 7][variant]))
    return {
        "input_features": torch.randn(1, 80, 3000) / 2,
        "decoder_input_ids": tokens,
        "decoder_attention_mask": torch.ones_like(tokens),
    }


IMAGES = [(2, 3, 224, 224), (1, 3, 224, 224)]
SCENES = [(2, 3, 96, 128), (1, 3, 150, 117)]
CLIPS = [(2, 3, 4, 56, 56), (1, 3, 4, 56, 56)]
TEXT_AXES = {name: {0: "batch", 1: "tokens"} for name in ["input_ids", "attention_mask"]}
WHISPER_TINY = {
    f"{side}_{setting}": value
    for side in ["encoder", "decoder"]
    for setting, value in [("layers", 4), ("attention_heads", 6), ("ffn_dim", 1536)]
} | {"d_model": 384}

MOBILENET_V3 = "timm/mobilenetv3_large_100.ra_in1k"

CASES = {
    "resnet50": vision("resnet50", IMAGES, "timm/resnet50.a1_in1k"),
    "efficientnet_b0": vision("efficientnet_b0", IMAGES, "timm/efficientnet_b0.ra_in1k", opset=13),
    "mobilenet_v2": vision("mobilenet_v2", SCENES, "timm/mobilenetv2_100.ra_in1k", opset=9),
    "densenet121": vision("densenet121", IMAGES, "timm/densenet121.tv_in1k", opset=11),
    "convnext_tiny": vision("convnext_tiny", IMAGES, "timm/convnext_tiny.fb_in1k", opset=13),
    "mobilenet_v3": vision("mobilenet_v3_large", IMAGES, MOBILENET_V3, opset=14),
    "resnet18": vision("resnet18", SCENES, "timm/resnet18.a1_in1k", opset=10),
    "resnet34": vision("resnet34", IMAGES, "timm/resnet34.a1_in1k", opset=12),
    "shufflenet_v2": vision("shufflenet_v2_x0_5", IMAGES),
    "vit_b_32": vision("vit_b_32", IMAGES),
    "swin_t": vision("swin_t", [IMAGES[1]] * 2, "timm/swin_tiny_patch4_window7_224.ms_in1k"),
    "deeplabv3": vision("deeplabv3_mobilenet_v3_large", SCENES, MOBILENET_V3, weights_backbone=None),
    "r2plus1d_18": vision("r2plus1d_18", CLIPS),
    "bert": transformer(
        "BertModel", "google-bert/bert-base-uncased", {}, sentences, TEXT_AXES, ["last_hidden_state"]
    ),
    "distilgpt2": transformer(
        "GPT2LMHeadModel", "distilbert/distilgpt2", {"n_layer": 6}, sentences, TEXT_AXES, ["logits"],
        opset=14, use_cache=False,
    ),
    "whisper_tiny": transformer(
        "WhisperForConditionalGeneration", "openai/whisper-tiny", WHISPER_TINY, speech_and_tokens,
        {name: {1: "tokens"} for name in ["decoder_input_ids", "decoder_attention_mask"]},
        ["logits"], use_cache=False,
    ),
    "wav2vec2": transformer(
        "Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h", {},
        lambda variant: {"input_values": torch.randn(1, [8000, 12345][variant])},
        {"input_values": {1: "samples"}}, ["logits"],
    ),
    "detr": transformer(
        "DetrForObjectDetection", "facebook/detr-resnet-50", {},
        lambda variant: {"pixel_values": torch.randn([(2, 3, 160, 192), (1, 3, 160, 192)][variant])},
        {"pixel_values": {0: "batch"}}, ["logits", "pred_boxes"],
    ),
}  # fmt: skip


def export(model, case, exporter, path):
    inputs = case.inputs(0)
    if exporter == "torchscript":
        options = {"dynamo": False, "dynamic_axes": case.axes, "opset_version": case.opset}
    else:
        axes = tuple(case.axes.get(name, {}) for name in inputs)
        options = {"dynamic_shapes": (axes,) if isinstance(model, Picked) else axes, "verbose": False}
    # Its fused form has no ONNX operator.
    torch.backends.mha.set_fastpath_enabled(False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=case.outputs,
            **options,
        )


@torch.no_grad()
def prepare(name, exporter, real, cache):
    """Gives the model's path, its inputs and its expected outputs. What `cache` holds is not made again."""
    case = CASES[name]
    folder = Path(cache) / f"{name}.{exporter}.{'real' if real and case.is_pretrained else 'seeded'}"
    if not (folder / "expected.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        model = case.make(real).eval()
        export(model, case, exporter, folder / "model.onnx")
        inputs = case.inputs(1)
        results = model(*inputs.values())
        results = results if isinstance(results, tuple) else [results]
        np.savez(folder / "inputs.npz", **inputs)
        np.savez(folder / "expected.npz", **dict(zip(case.outputs, results, strict=True)))
    return folder / "model.onnx", dict(np.load(folder / "inputs.npz")), dict(np.load(folder / "expected.npz"))
