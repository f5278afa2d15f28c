"""The scripts in examples/dynamic against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn

from command import EXAMPLES, relative_error

GPT2 = "distilbert/distilgpt2"
LIMITS = {"f32": 1e-4, "f16": 5e-3}


@pytest.fixture(autouse=True)
def _seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def with_weights(netrun, model):
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    save_file(state, netrun.folder / "weights.safetensors")
    return "--weights", "weights.safetensors"


def test_detector(netrun, device):
    from torchvision.models.detection import fcos_resnet50_fpn

    model = fcos_resnet50_fpn(weights_backbone=None, num_classes=5, fixed_size=(128, 128)).eval()
    # An untrained head would give every box one score and no size.
    model.head.classification_head.cls_logits.weight *= 5
    model.head.regression_head.bbox_reg.bias += 2
    photo = torch.randint(256, (90, 150, 3), dtype=torch.uint8)
    expected = model([photo.permute(2, 0, 1) / 255])[0]
    assert 10 < len(expected["boxes"]) < 100
    options = "--set", "size=128", "--set", "classes=5", "--precision", "f32", "--device", device
    found = netrun.evaluate(
        EXAMPLES / "dynamic/detector.net",
        {"photo": photo.numpy()},
        expected,
        *with_weights(netrun, model),
        *options,
    )
    assert found["labels"].tolist() == expected["labels"].tolist()
    assert relative_error(found["boxes"], expected["boxes"]) < 1e-4
    assert relative_error(found["scores"], expected["scores"]) < 1e-4


class UNet(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        widths = [width * 2**level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(self.double_conv, [3, *widths], widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in widths[:-1])
        self.merge = nn.ModuleList(self.double_conv(2 * n, n) for n in widths[:-1])
        self.head = nn.Conv2d(width, 2, 1)

    @staticmethod
    def double_conv(inputs, channels):
        units = [
            [nn.Conv2d(n, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.ReLU()]
            for n in (inputs, channels)
        ]
        for conv, _, _ in units:
            nn.init.kaiming_normal_(conv.weight)
        return nn.Sequential(*units[0], *units[1])

    def forward(self, x):
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for skip, up, merge in reversed(list(zip(skips, self.up, self.merge, strict=True))):
            x = F.pad(up(x), [0, skip.shape[3] % 2, 0, skip.shape[2] % 2])
            x = merge(torch.cat([skip, x], 1))
        return self.head(x)


def test_one_unet_engine_takes_any_size(netrun, device):
    model, precision = UNet(8, 2).eval(), "f32" if device == "cpu" else "f16"
    options = "--set", "width=8", "--set", "depth=2", "--precision", precision, "--device", device
    script = EXAMPLES / "dynamic/unet.net"
    netrun("build", script, *with_weights(netrun, model), *options, "--tune-seconds", 0, "-o", "unet.engine")
    for shape in [(1, 3, 4, 4), (2, 3, 37, 50), (1, 3, 64, 127)]:
        image = torch.randn(shape)
        found = netrun.evaluate("unet.engine", {"image": image.numpy()}, ["logits"], "--device", device)
        assert relative_error(found["logits"], model(image)) < LIMITS[precision]


@pytest.mark.parametrize("precision", LIMITS)
def test_lstm(netrun, device, precision):
    model = nn.ModuleDict(
        {"embedding": nn.Embedding(10000, 128), "lstm": nn.LSTM(128, 256), "head": nn.Linear(256, 9)}
    )
    tokens = torch.randint(10000, (50, 3))
    options = *with_weights(netrun, model), "--precision", precision, "--device", device
    found = netrun.evaluate(EXAMPLES / "dynamic/lstm.net", {"tokens": tokens.numpy()}, ["logits"], *options)
    expected = model["head"](model["lstm"](model["embedding"](tokens))[0])
    assert relative_error(found["logits"], expected) < LIMITS[precision]


def load_gpt2(netrun, device):
    """The real model on the CPU. A GPU's machine may have no network, so there it is a small seeded one."""
    import transformers

    if device == "cpu":
        prompt = transformers.AutoTokenizer.from_pretrained(GPT2)("The quickest way to learn a language is")
        return transformers.GPT2LMHeadModel.from_pretrained(GPT2).eval(), prompt["input_ids"], []
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, initializer_range=0.05)).eval()
    return model, [5, 9000, 17, 40000], [*with_weights(netrun, model), "--set", "depth=2"]


def test_gpt2_generates_what_transformers_does(netrun, device):
    model, prompt, options = load_gpt2(netrun, device)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False)[
        0, len(prompt) :
    ].tolist()
    # The last token serves as the end of the text, so that the loop has to stop early.
    options += ["--set", f"end_of_text={expected[-1]}", "--precision", "f32", "--device", device]
    found = netrun.evaluate(
        EXAMPLES / "dynamic/gpt2.net", {"prompt": np.array(prompt)}, ["continuation"], *options
    )
    assert found["continuation"].tolist() == expected[: expected.index(expected[-1])] != []


def test_gpt2_steps_from_its_caches(netrun, device):
    model, prompt, options = load_gpt2(netrun, device)
    expected = model(torch.tensor([prompt])).logits[0]
    names = [f"{kind}{i}" for kind in ("keys", "values") for i in range(model.config.n_layer)]
    script, caches = EXAMPLES / "dynamic/gpt2_step.net", {}
    for start, end in [(0, len(prompt) - 1), (len(prompt) - 1, len(prompt))]:
        inputs = {"tokens": np.array(prompt[start:end]), "position": np.array(start), **caches}
        outputs = ["logits", *(f"new_{name}" for name in names)]
        found = netrun.evaluate(script, inputs, outputs, *options, "--device", device)
        assert relative_error(found["logits"], expected[end - 1]) < LIMITS["f16"]
        caches = {name: found[f"new_{name}"] for name in names}


@pytest.mark.filterwarnings("ignore")
def test_an_exported_two_stage_detector(netrun):
    """Its extents come from data many times over, and convolutions run on them."""
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=4, min_size=128, max_size=160
    )
    # Without statistics of its own, the untrained backbone would give every box one score.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.backbone(torch.randn(2, 3, 128, 160))
    image = torch.rand(3, 100, 120)
    expected = model.eval()([image])[0]
    names = {"input_names": ["image"], "output_names": list(expected)}
    torch.onnx.export(
        model, ([image],), netrun.folder / "model.onnx", dynamo=False, opset_version=17, **names
    )
    found = netrun.evaluate("model.onnx", {"image": image.numpy()}, expected, "--device", "cpu")
    assert found["labels"].tolist() == expected["labels"].tolist()
    assert relative_error(found["boxes"], expected["boxes"]) < 1e-4
