"""Runs each script in the manual, and checks the values that its `# gives` comments state."""

import re
import runpy

import pytest

from command import ROOT

SCRIPTS = {
    f"{page.name}-{number}": text
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, text in enumerate(re.findall(r"^```net\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_script(netrun, name):
    claims = dict(re.findall(r"^output (\w+).*# gives (.*)$", SCRIPTS[name], re.M))
    script = netrun.script(SCRIPTS[name])
    weights = ["--weights", "random"] if re.search(r"^weights ", SCRIPTS[name], re.M) else []
    results = netrun.evaluate(script, {}, claims, "--device", "cpu", *weights)
    for output, values in claims.items():
        assert results[output].ravel().tolist() == [float(value) for value in values.split(",")], output


def test_library_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/library_reference.py")
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/library_reference.py"


def test_each_tensorrt_layer_maps_to_the_library():
    table = (ROOT / "docs/tensorrt.md").read_text("utf-8").split("| `LayerType` |")[1]
    named = {name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[2])}
    reference = (ROOT / "docs/library.md").read_text("utf-8")
    known = {*re.findall(r"`(\w+)\(", reference), *re.search(r"`(abs [a-z ]+)`", reference)[1].split()}
    assert len(named) > 100
    assert named <= known
