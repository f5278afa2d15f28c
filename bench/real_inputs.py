"""Real inputs for the real checkpoints: crops of photos that packages ship, and sentences of Python's manual.

Each comes in two parts that share nothing: one to calibrate on, and one to test on.
"""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

Part = Literal["calibration", "test"]
Batch = dict[str, NDArray[Any]]

SIDE = 224
TOKENS = 32
PHOTOS = {
    "calibration": {
        "skimage": [
            "astronaut.png",
            "motorcycle_left.png",
            "camera.png",
            "coffee.png",
            "ihc.png",
            "coins.png",
            "grass.png",
        ]
    },
    "test": {"skimage": ["chelsea.png", "rocket.jpg", "brick.png"], "matplotlib": ["grace_hopper.jpg"]},
}
PHOTO_FOLDERS = {"skimage": "data", "matplotlib": "mpl-data/sample_data"}


def photos(part: Part) -> list[Image.Image]:
    found = []
    for package, names in PHOTOS[part].items():
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"the photos come from the package {package}")
        folder = Path(spec.origin).parent / PHOTO_FOLDERS[package]
        found += [Image.open(folder / name).convert("RGB") for name in names]
    return found


def crops(part: Part, count: int) -> NDArray[np.float32]:
    """Seeded squares of half the photo or more, as [count, 3, 224, 224] between 0 and 1."""
    rng, sources, squares = random.Random(part), photos(part), []
    for i in range(count):
        photo = sources[i % len(sources)]
        side = round(min(photo.size) * rng.uniform(0.5, 1))
        left, top = (rng.randint(0, extent - side) for extent in photo.size)
        squares.append(
            photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        )
    return np.ascontiguousarray(
        np.stack([np.asarray(square) for square in squares]).transpose(0, 3, 1, 2), np.float32
    ) / np.float32(255)


def sentences(part: Part, count: int) -> list[str]:
    text = " ".join(" ".join(topics.values()).split())
    prose = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,;-]{80,160}\.", text)))
    random.Random(0).shuffle(prose)
    return prose[part == "test" :: 2][:count]


def images(name: str, centre: list[float], spread: list[float], dtype: type) -> Callable[[Part, int], Batch]:
    def make(part: Part, count: int) -> Batch:
        pixels = (crops(part, count) - np.reshape(centre, (3, 1, 1))) / np.reshape(spread, (3, 1, 1))
        return {name: pixels.astype(dtype)}

    return make


def texts(checkpoint: str, has_segments: bool) -> Callable[[Part, int], Batch]:
    def make(part: Part, count: int) -> Batch:
        tokenizer = Tokenizer.from_pretrained(checkpoint)
        tokenizer.enable_truncation(TOKENS)
        tokenizer.enable_padding(length=TOKENS)
        encoded = tokenizer.encode_batch(sentences(part, count))
        ids = np.array([one.ids for one in encoded])
        batch = {"input_ids": ids, "attention_mask": np.array([one.attention_mask for one in encoded])}
        return batch | {"token_type_ids": np.zeros_like(ids)} if has_segments else batch

    return make


@dataclass(frozen=True)
class Checkpoint:
    script: str
    precision: str
    inputs: Callable[[Part, int], Batch]
    # How many items to calibrate on, and how many of them are in one file.
    items: int
    batch: int


IMAGENET = images("image", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], np.float16)
CHECKPOINTS = {
    "resnet18": Checkpoint("resnet18.net", "int8", IMAGENET, 32, 1),
    "resnet50": Checkpoint("resnet50.net", "int8", IMAGENET, 32, 1),
    "vit_b_16": Checkpoint(
        "pretrained/vit_base.net", "fp8", images("pixel_values", [0.5] * 3, [0.5] * 3, np.float32), 24, 1
    ),
    "bert_base": Checkpoint(
        "pretrained/bert_base.net", "fp8", texts("google-bert/bert-base-uncased", True), 96, 4
    ),
    "minilm": Checkpoint(
        "pretrained/minilm.net", "fp8", texts("sentence-transformers/all-MiniLM-L6-v2", False), 96, 4
    ),
}
