"""The scripts in examples/pretrained with their real checkpoints, against `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from command import EXAMPLES, relative_error
from test_pretrained import PHOTOS

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"
VIT = "google/vit-base-patch16-224"
IN_F32 = "--precision", "f32", "--device", "cpu"

SENTENCES = [
    "A compiler turns a description of a network into kernels, and then picks the fastest of them.",
    "Hello.",
    "The cat slept on the warm windowsill all afternoon.",
]


def load(kind, name):
    return kind.from_pretrained(name).eval().requires_grad_(False)


def tokenize(name, *texts, **options):
    return dict(transformers.AutoTokenizer.from_pretrained(name)(*texts, padding=True, **options))


def run(netrun, script, inputs, outputs, *options):
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    return netrun.evaluate(EXAMPLES / script, arrays, outputs, *options)


def sentence_embeddings(inputs):
    inputs = {name: torch.tensor(value) for name, value in inputs.items()}
    hidden = load(transformers.AutoModel, MINILM)(**inputs).last_hidden_state
    return torch.nn.functional.normalize((hidden * inputs["attention_mask"][:, :, None]).sum(1)).numpy()


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("script", [["pretrained/minilm.net"], ["bert.net", "--set", "pooled=true"]], ids=str)
def test_minilm_in_f32(netrun, script, side):
    inputs = tokenize(MINILM, SENTENCES, padding_side=side, return_token_type_ids=False)
    found = run(netrun, script[0], inputs, ["embedding"], *script[1:], *IN_F32)["embedding"]
    for row, expected in zip(found, sentence_embeddings(inputs), strict=True):
        assert relative_error(row, expected) < 1e-4


def test_minilm_in_f16(netrun, device):
    inputs = tokenize(MINILM, SENTENCES, return_token_type_ids=False)
    found = run(netrun, "pretrained/minilm.net", inputs, ["embedding"], "--device", device)["embedding"]
    assert (found * sentence_embeddings(inputs)).sum(1).min() >= 0.9999


def test_bert_in_f32(netrun):
    inputs = tokenize(BERT, SENTENCES, SENTENCES[::-1], return_tensors="pt")
    expected = load(transformers.AutoModel, BERT)(**inputs)
    for name, found in run(netrun, "pretrained/bert_base.net", inputs, list(expected), *IN_F32).items():
        assert relative_error(found, expected[name]) < 1e-4
        assert np.abs(found - expected[name].numpy()).max() < 1e-4


def test_vit_in_f32(netrun):
    photos = [Image.open(PHOTOS[name]).convert("RGB") for name in ("cat", "coffee")]
    inputs = transformers.AutoImageProcessor.from_pretrained(VIT)(photos, return_tensors="pt")
    expected = load(transformers.AutoModelForImageClassification, VIT)(**inputs).logits.numpy()
    found = run(netrun, "pretrained/vit_base.net", inputs, ["logits"], *IN_F32)["logits"]
    assert relative_error(found, expected) < 1e-4
    assert np.abs(found - expected).max() < 1e-4
