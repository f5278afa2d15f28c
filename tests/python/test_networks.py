"""Small networks of many families, in odd sizes that no kernel was tuned for."""

from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent / "networks").glob("*.net"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_every_step_and_output_agrees_with_the_reference(netrun, device, script):
    report = netrun.json("verify", script, "--device", device)
    assert report["passed"]
    assert report["steps"]
    assert report["outputs"]
