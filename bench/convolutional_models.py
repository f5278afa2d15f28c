"""Convolutional architectures that need more than a name from torchvision, with one tensor in and one out."""

from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn

from transformers_models import Picked


def damped(model: nn.Module) -> nn.Module:
    """At full strength, a ResNet's seeded branches amplify rounding until it would hide faults."""
    for block in model.modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            nn.init.constant_(block.bn3.weight, 0.2)
    return model


def deeplab_v3() -> nn.Module:
    """A ResNet-50 whose last two stages are dilated, under a pyramid of rates up to 36."""
    return Picked(damped(torchvision.models.get_model("deeplabv3_resnet50", weights_backbone=None)), "out")


def convnext_tiny() -> nn.Module:
    """By default its blocks are scaled by 1e-6, which would hide their errors."""
    model: nn.Module = torchvision.models.convnext_tiny(layer_scale=0.5)
    return model


def preactivation_resnet50() -> nn.Module:
    import timm

    return timm.create_model("resnetv2_50", zero_init_last=False)


class Fcos(nn.Module):
    """A detector up to its NMS: class scores, box and centredness for each place of five pyramid levels."""

    def __init__(self) -> None:
        super().__init__()
        detector = torchvision.models.get_model("fcos_resnet50_fpn", weights_backbone=None)
        self.backbone, self.head = damped(detector.backbone), detector.head
        # The prior is the same everywhere, and so large that it would hide errors.
        nn.init.zeros_(self.head.classification_head.cls_logits.bias)

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat(list(self.head(list(self.backbone(image).values())).values()), -1)


def double_convolution(before: int, after: int) -> nn.Module:
    unit = torchvision.ops.Conv2dNormActivation
    return nn.Sequential(unit(before, after), unit(after, after))


class UNet(nn.Module):
    """Five levels, with max pools on the way down and transposed convolutions on the way up."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512), classes: int = 2) -> None:
        super().__init__()
        rising = list(pairwise(reversed(widths)))
        self.down = nn.ModuleList(double_convolution(*pair) for pair in pairwise((3, *widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.merge = nn.ModuleList(double_convolution(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        logits: Tensor = self.head(x)
        return logits


def signal_unit(before: int, after: int, taps: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv1d(before, after, taps, stride, taps // 2, bias=False), nn.BatchNorm1d(after))


class SignalBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.first, self.second = signal_unit(before, after, 7, stride), signal_unit(after, after, 7)
        self.shortcut = signal_unit(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


def signal_resnet18() -> nn.Module:
    """ResNet-18 in one dimension with 7 taps, as used on electrocardiograms of 12 leads."""
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    return nn.Sequential(
        signal_unit(12, widths[0], 15, stride=2),
        nn.ReLU(),
        nn.MaxPool1d(3, stride=2, padding=1),
        *(SignalBlock(*pair) for pair in pairwise(widths)),
        nn.AdaptiveAvgPool1d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], 71),
    )
