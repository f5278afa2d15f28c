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
