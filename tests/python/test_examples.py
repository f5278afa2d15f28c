"""Every example network against PyTorch, with seeded weights."""

import pytest
import torch
from safetensors.torch import save_file

import models
from command import EXAMPLES, relative_error

# One network for each script.
NAMES = list(
    {network.script: name for name, network in reversed(models.NETWORKS.items()) if network.script}.values()
)


@torch.no_grad()
def seeded(name, device):
    """The benchmark's model and a batch of two, changed so that no weight or input can be ignored."""
    model, inputs = models.make_model(name, device), models.make_inputs(name, 2, device)
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter += 0.05 * torch.randn_like(parameter)
    if "attention_mask" in inputs:
        inputs["attention_mask"][1, 77:] = 0
    return model, inputs


def run(netrun, name, model, inputs, *options):
    network = models.NETWORKS[name]
    save_file(model.state_dict(), netrun.folder / "weights.safetensors")
    script, *settings = network.arguments
    arrays = {key: tensor.cpu().numpy() for key, tensor in inputs.items()}
    options = *settings, "--weights", "weights.safetensors", *options
    return netrun.evaluate(script, arrays, [network.output], *options)[network.output]


@pytest.mark.parametrize("name", NAMES)
def test_f32_agrees_with_pytorch(netrun, name):
    model, inputs = seeded(name, "cpu")
    result = run(netrun, name, model, inputs, "--precision", "f32", "--device", "cpu")
    # bert.net declares its output as f16, whose rounding alone is up to 2 ** -11.
    limit = 2**-11 if result.dtype == "float16" else 1e-4
    assert relative_error(result, models.run_f32(model, inputs)) < limit


@pytest.mark.parametrize("name", NAMES)
def test_f16_is_as_accurate_as_pytorch(netrun, device, name):
    model, inputs = seeded(name, models.torch_device(device))
    exact = models.run_f32(model, inputs)
    limit = models.ERROR_LIMIT * relative_error(models.run_in(model, inputs, "f16"), exact)
    assert relative_error(run(netrun, name, model, inputs, "--device", device), exact) <= limit


@pytest.mark.parametrize("script", sorted(path.name for path in EXAMPLES.glob("*.net")))
def test_builds_for_hopper_without_a_gpu(netrun, script):
    """At one shape, since a whole range takes a few hundred kernels; tests/ranges has smaller ones."""
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    dimensions = netrun.json("check", EXAMPLES / script)["dimensions"]
    shape = [f"--dim={each['name']}={(each['tune'] or [each['min']])[-1]}" for each in dimensions]
    netrun("build", EXAMPLES / script, *shape, "--target", "sm_90", "-o", "model.engine", env=hidden)
    assert netrun.json("inspect", "model.engine")["steps"]
