"""With `--allow-read`, a script or a model reads only what the host has listed."""

import json

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

OUTSIDE = "it is outside what this network is allowed to read"
# How a script reads each kind of file, given the folder that holds it.
READS = {
    "import": 'import "{}/layers.net"',
    "weights": 'weights w = "{}/model.safetensors"',
    "folder": 'weights w = "{}"',
    "shards": 'weights w = "{}/index.json"',
    "labels": 'output z = x @labels("{}/labels.txt")',
}


@pytest.fixture(autouse=True)
def folders(tmp_path):
    """`job-2` is not allowed, though its name starts like that of `job`."""
    for folder in [tmp_path / "job/own", tmp_path / "job-2"]:
        folder.mkdir(parents=True)
        (folder / "layers.net").write_text("const secret = 1")
        (folder / "labels.txt").write_text("cat\ndog")
        (folder / "index.json").write_text(json.dumps({"weight_map": {"a": "model.safetensors"}}))
        save_file({"a": np.arange(2)}, folder / "model.safetensors")
    (tmp_path / "job/linked").symlink_to("../job-2")
    (tmp_path / "job/links").mkdir()
    for file in (tmp_path / "job-2").iterdir():
        (tmp_path / "job/links" / file.name).symlink_to(file)


def check(netrun, line, *options, status=0):
    script = netrun.script(f"input x: f32[2]\n{line}\noutput y = x", "job/main.net")
    return netrun("check", script, *options, status=status).stderr


@pytest.mark.parametrize("kind", READS)
def test_each_way_out_is_closed(netrun, kind):
    check(netrun, READS[kind].format("own"), "--allow-read", "job")
    for place in ["../job-2", "own/../../job-2", netrun.folder / "job-2", "linked", "links"]:
        line = READS[kind].format(place)
        check(netrun, line)
        check(netrun, line, "--allow-read", "job", "--allow-read", "job-2")
        assert OUTSIDE in check(netrun, line, "--allow-read", "job", status=1)
    assert OUTSIDE in check(netrun, READS[kind].format("../absent"), "--allow-read", "job", status=1)


def test_what_an_allowed_file_names_is_confined_too(netrun):
    netrun.script('import "../../job-2/layers.net"', "job/own/layers.net")
    assert OUTSIDE in check(netrun, READS["import"].format("own"), "--allow-read", "job", status=1)
    index = netrun.folder / "job/own/index.json"
    assert OUTSIDE in check(netrun, READS["shards"].format("own"), "--allow-read", index, status=1)


def test_the_hosts_own_choice_is_read(netrun):
    check(netrun, READS["weights"].format("own"), "--allow-read", "job", "--weights", "job-2")


def test_what_cannot_be_confined_is_refused(netrun):
    assert "not a regular file" in check(netrun, 'import "/dev/null"', "--allow-read", "/dev", status=1)
    assert "cannot allow 'jbo'" in check(netrun, "", "--allow-read", "jbo", status=1)
    netrun("build", "job/main.net", "--device", "cpu", "--tune-seconds", "0", "-o", "a.engine")
    assert "cannot be confined" in netrun("check", "a.engine", "--allow-read", "job", status=1).stderr


@pytest.mark.parametrize("command", [["check"], ["import", "-o", "out.net"]])
def test_a_models_external_data(netrun, command):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[99] x) => (float[99] y) { y = Add(x, b) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(99, dtype=np.float32), "b"))
    onnx.save(model, netrun.folder / "job/m.onnx", save_as_external_data=True, location="b", size_threshold=0)
    netrun(*command, "job/m.onnx", "--allow-read", "job")
    assert OUTSIDE in netrun(*command, "job/m.onnx", "--allow-read", "job/own", status=1).stderr
