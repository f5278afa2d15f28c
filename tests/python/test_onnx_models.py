"""Real models through the importer. `--all-models` runs every one, from both of PyTorch's exporters."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from command import EXAMPLES, relative_error
from onnx_text import run_oracle
from onnx_zoo import CASES, EXPORTERS, prepare, sentences

# What runs without `--all-models`.
SAMPLE = {
    ("resnet50", "torchscript"),
    ("efficientnet_b0", "torchscript"),
    ("bert", "torchscript"),
    ("deeplabv3", "torchscript"),
    ("shufflenet_v2", "dynamo"),
}


@pytest.fixture
def exported(request, tmp_path_factory):
    """Gives a model's path, inputs and expected outputs."""
    options = request.config.option

    def export(name, exporter, real):
        if (name, exporter) not in SAMPLE and not options.all_models:
            pytest.skip("needs --all-models")
        return prepare(name, exporter, real, options.model_cache or tmp_path_factory.getbasetemp())

    return export


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", CASES)
def test_exports_match_pytorch(netrun, exported, name, exporter, device):
    model, inputs, expected = exported(name, exporter, real=device == "cpu")
    results = netrun.evaluate(model, inputs, expected, "--device", device)
    errors = [relative_error(results[output], expected[output]) for output in expected]
    print(f"{name}, {exporter}, {device}: {max(errors):.1e}")
    assert all(error < 1e-3 for error in errors)


def test_minilm_as_published(netrun):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = {name: tensor.numpy() for name, tensor in sentences(1).items()}
    inputs["token_type_ids"] = inputs["input_ids"] % 2
    expected = run_oracle(model, inputs)["last_hidden_state"]
    results = netrun.evaluate(model, inputs, ["last_hidden_state"], "--device", "cpu")
    assert relative_error(results["last_hidden_state"], expected) < 1e-3


def test_a_piper_voice_as_published(netrun):
    model = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    # The phonemes of "hello", each followed by a pause. The first and the last scale are the noise.
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    inputs = {"input": phonemes, "input_lengths": np.array([15]), "scales": np.float32([0, 1, 0])}
    audio = netrun.evaluate(model, inputs, ["output"], "--device", "cpu")["output"]
    assert relative_error(audio, run_oracle(model, inputs)["output"]) < 1e-3


WRITTEN = {
    "resnet50": [EXAMPLES / "resnet50.net"],
    "efficientnet_b0": [EXAMPLES / "efficientnet_b0.net"],
    "bert": [EXAMPLES / "bert.net", "--set", "width=768", "--set", "depth=12"],
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", WRITTEN)
def test_an_import_gets_the_steps_of_the_written_script(netrun, exported, name, exporter):
    netrun("import", exported(name, exporter, real=True)[0], "-o", "imported.net")
    # The written scripts take images and give hidden states in f16.
    text = (netrun.folder / "imported.net").read_text()
    netrun.script(
        text.replace("image: f32", "image: f16").replace("state: f32", "state: f16"), "imported.net"
    )

    def steps(*script):
        sizes = ["--dim", "batch=8", *(["--dim", "tokens=128"] if name == "bert" else [])]
        plan = netrun.json("inspect", *script, *sizes, "--precision", "f16", "--target", "sm_90")
        return [(step["provider"], step["tactic"]) for step in plan["steps"]]

    assert sorted(steps("imported.net")) == sorted(steps(*WRITTEN[name], "--weights", "random"))
