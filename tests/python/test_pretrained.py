"""timm's ResNets with their real weights, on real photos, against PyTorch."""

import functools
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms.functional import normalize

from command import EXAMPLES, relative_error


def shipped(package, path):
    return Path(find_spec(package).origin).parent / path


PHOTOS = {
    "portrait": shipped("matplotlib", "mpl-data/sample_data/grace_hopper.jpg"),
    "cat": shipped("skimage", "data/chelsea.png"),
    "coffee": shipped("skimage", "data/coffee.png"),
}


@functools.cache
def resnet(depth):
    model = timm.create_model(f"resnet{depth}")
    model.load_state_dict(load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors")))
    return model.eval().requires_grad_(False)


def preprocess(photo):
    pixels = torch.tensor(np.array(Image.open(photo).convert("RGB"))).permute(2, 0, 1)[None] / 255
    height, width = pixels.shape[2:]
    side = min(height, width)
    square = pixels.narrow(2, (height - side) // 2, side).narrow(3, (width - side) // 2, side)
    x = F.interpolate(square, (224, 224), mode="bilinear", antialias=True)
    return normalize(x, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


@pytest.mark.parametrize("depth", [18, 50])
def test_logits_in_f32(netrun, depth):
    images = torch.cat([preprocess(photo) for photo in PHOTOS.values()]).half().contiguous()
    options = "--precision", "f32", "--device", "cpu"
    results = netrun.evaluate(
        EXAMPLES / f"resnet{depth}.net", {"image": images.numpy()}, ["logits"], *options
    )
    for logits, expected in zip(results["logits"], resnet(depth)(images.float()), strict=True):
        assert relative_error(logits, expected) < 1e-4


@pytest.mark.parametrize("size", [(451, 300), (3, 700), (224, 224), (1201, 1600)], ids=str)
def test_classify_prepares_a_photo_of_any_size_as_pytorch_does(netrun, size):
    photo = netrun.folder / "photo.png"
    Image.open(PHOTOS["portrait"]).resize(size).save(photo)
    options = "--input", photo, "--set", "depth=18", "--precision", "f32", "--device", "cpu"
    results = netrun.evaluate(EXAMPLES / "classify.net", {}, ["classes"], *options)
    assert relative_error(results["classes"], resnet(18)(preprocess(photo)).softmax(1)) < 1e-4


# In the two pairs left out, PyTorch's fifth and sixth logits are within 0.02, which f16 may swap.
@pytest.mark.parametrize(
    ("device", "depth", "photo"),
    [
        ("cpu", 50, "portrait"),
        ("cpu", 50, "cat"),
        ("cpu", 18, "coffee"),
        ("cpu", 18, "cat"),
        pytest.param("cuda", 18, "cat", marks=pytest.mark.gpu),
    ],
)
def test_classify_prints_the_top_five_of_pytorch(netrun, device, depth, photo):
    options = "--input", f"photo={PHOTOS[photo]}", "--set", f"depth={depth}", "--device", device
    printed = netrun(EXAMPLES / "classify.net", *options).stdout
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    best = resnet(depth)(preprocess(PHOTOS[photo]))[0].topk(5).indices.tolist()
    for line, index in zip(printed.splitlines()[-5:], best, strict=True):
        assert config["id2label"][str(index)] in line, printed
