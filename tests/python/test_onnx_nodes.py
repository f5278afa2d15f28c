"""ONNX's own node tests, and what the manual says of them."""

import re
from collections import Counter

import onnx_nodes
from command import ROOT


def test_node_tests():
    outcomes = dict(onnx_nodes.run_all(onnx_nodes.collect(), "cpu", jobs=2))
    faults = {
        name: details for name, (outcome, details) in outcomes.items() if outcome in ("wrong", "failed")
    }
    assert not faults
    counts = Counter(outcome for outcome, _ in outcomes.values())
    assert counts["passed"] >= 0.95 * len(outcomes)

    page = (ROOT / "docs/onnx-operators.md").read_text("utf-8")
    assert f"| CPU | {counts['passed']} | {counts['closer']} | {counts['refused']} | 0 |" in page
    refusals = [details.splitlines()[0] for outcome, details in outcomes.values() if outcome == "refused"]
    listed = page.split("## Refused")[1]
    assert {name for line in refusals for name in line.split(", ")} <= set(re.findall(r"`([\w.]+)`", listed))
