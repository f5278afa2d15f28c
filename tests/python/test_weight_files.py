"""Weights in each kind of file, as other tools write them."""

import json
import zipfile

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

SCRIPT = """
input x: f32[2, 3, 5, 5]
weights w = "unused"
output y = x |> Conv(w[0], 4, 3) |> BatchNorm(w[1]) |> flatten(1) |> Linear(w[3], 6)
"""


@pytest.fixture
def model():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(36, 6))
    layers(torch.randn(8, 3, 5, 5))
    return layers.eval()


def check(netrun, model, source, env=None):
    x = torch.randn(2, 3, 5, 5)
    arguments = [*netrun.save_inputs({"x": x.numpy()}), "--output", "y.npy", "--device", "cpu"]
    process = netrun(netrun.script(SCRIPT), "--weights", source, *arguments, env=env)
    assert "warning" not in process.stderr
    np.testing.assert_allclose(np.load(netrun.folder / "y.npy"), model(x).detach(), atol=1e-5)


def refusal(netrun, source):
    return netrun("check", netrun.script(SCRIPT), "--weights", source, status=1).stderr


def wts_text(model, space=" ", newline="\n"):
    lines = [str(len(model.state_dict()))]
    for name, tensor in model.state_dict().items():
        bits = tensor.float().numpy().ravel().view(np.uint32)
        lines.append(space.join([name, str(len(bits)), *(f"{word:x}" for word in bits)]))
    return newline.join([*lines, ""])


def save_shards(model, folder):
    folder.mkdir(parents=True)
    names = {name: f"model-{name[0]}.safetensors" for name in model.state_dict()}
    for file in set(names.values()):
        save_file(
            {name: part for name, part in model.state_dict().items() if names[name] == file}, folder / file
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": names}))
    return names


def test_a_checkpoint_is_no_network(netrun, model):
    save_file(model.state_dict(), netrun.folder / "model.safetensors")
    assert "holds weights, not a network" in netrun("model.safetensors", status=1).stderr


def test_wts(netrun, model):
    for text in [wts_text(model), "\ufeff" + wts_text(model, "  ", "\r\n")]:
        (netrun.folder / "model.wts").write_bytes(text.encode())
        check(netrun, model, "model.wts")


def test_wts_refits_an_engine(netrun, model):
    (netrun.folder / "model.wts").write_text(wts_text(model))
    netrun("build", netrun.script(SCRIPT), "--weights", "random", "-o", "old.engine", "--device", "cpu")
    x = torch.randn(2, 3, 5, 5)
    y = netrun.evaluate("old.engine", {"x": x.numpy()}, ["y"], "--weights", "model.wts", "--device", "cpu")[
        "y"
    ]
    np.testing.assert_allclose(y, model(x).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("weight 1 0", "does not start with its number of entries"),
        ("2\nbias 1 0\n", "ends after 1 of its 2 entries"),
        ("1\nbias 1 0 0\n", "goes on after its 1 entries"),
        ("1\nbias 99999999999 0\n", 'cut short inside "bias"'),
        ("1\nbias 2 0.5 1.5\n", "2 values of 32 bits in hexadecimal"),
        ("1\n0.weight 2 0 0\n", "[4, 3, 3, 3]"),
    ],
)
def test_faulty_wts(netrun, text, message):
    (netrun.folder / "model.wts").write_text(text)
    assert message in refusal(netrun, "model.wts")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_limit", [zipfile.ZIP64_LIMIT, 100])
def test_npz(netrun, model, save, zip64_limit, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", zip64_limit)
    path = netrun.folder / "model.npz"
    save(path, **{name: np.array(part.numpy(), order="F") for name, part in model.state_dict().items()})
    check(netrun, model, path)

    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    assert "cut short" in refusal(netrun, path)
    path.write_bytes(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
    assert 'its entry "0.weight.npy"' in refusal(netrun, path)


def test_shards(netrun, model):
    names = save_shards(model, netrun.folder / "shards")
    check(netrun, model, "shards")
    check(netrun, model, "shards/model.safetensors.index.json")

    commit, repository = "a" * 40, netrun.folder / "hub/models--owner--name"
    save_shards(model, repository / "snapshots" / commit)
    check(netrun, model, f"hf://owner/name@{commit}", {"HF_HUB_CACHE": str(repository.parent)})

    for shard, message in {"model-3.safetensors": "does not hold it", "../x": "beside the index"}.items():
        (netrun.folder / "shards/other.json").write_text(
            json.dumps({"weight_map": names | {"0.bias": shard}})
        )
        assert message in refusal(netrun, "shards/other.json")
