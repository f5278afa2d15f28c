"""`inspect --svg`, the listing, `--report`, `--trace`, and `inspect` of a file of weights."""

import json
import re
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

NETWORK = """\
import "block.net"
dim batch in 1..8 @tune(2)
input x: f32[batch, 3, 16, 16]
weights w = random

x = x |> Conv(w.stem, 16, 3, pad = 1) |> relu
for i in range(4) { x = Block(x, w.blocks[i]) }
output y = x |> Conv(w.head, 32, 1)
"""
BLOCK = """\
# A residual block.
layer Block(x, w) {
  y = x |> Conv(w.a, 48, 3, pad = 1) |> relu
  return x + Conv(y, w.b, 16, 3, pad = 1)
}
"""
AWKWARD = r"""</td><script>alert("é")</script> &lt; \N \ ' ]]>"""
ON_CPU = ["--device", "cpu", "--tune-seconds", "0"]


@pytest.fixture
def network(netrun):
    netrun.script(BLOCK, "block.net")
    return netrun.script(NETWORK).name


def groups(svg, kind):
    """The texts of each node, edge or cluster of a picture, by its title."""
    found = ElementTree.parse(svg).findall(f".//{{*}}g[@class='{kind}']")
    return {
        group.findtext("{*}title"): [
            text.text.replace("\xa0", " ").strip() for text in group.findall("{*}text")
        ]
        for group in found
    }


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.replace("\xa0", " "))


def test_the_graph_folds_repeats_and_boxes_what_is_fused(netrun, network):
    steps = netrun.json("inspect", network, *ON_CPU, "--svg", "a.svg")["steps"]
    svg = netrun.folder / "a.svg"
    nodes, edges = groups(svg, "node"), groups(svg, "edge")
    [[times]] = groups(svg, "cluster").values()
    assert times == "\N{MULTIPLICATION SIGN} 4"
    folded = [texts for texts in nodes.values() if texts[1:] and texts[1].startswith("to ")]
    assert len(nodes) - 2 + 3 * len(folded) == len(steps)
    assert any("+" in texts for texts in folded)
    assert ["blocks.0.a", "to blocks.3.a", "Conv"] in [texts[:3] for texts in folded]
    assert edges["input0->step0"] == ["f32[2, 3, 16, 16]", "linear"]
    assert {end for title in edges for end in title.split("->")} == nodes.keys()


@pytest.mark.parametrize(
    "outputs",
    [
        "output c = exp(a); output d = exp(b)",
        "output c = a |> Conv(w.a, 1, 1) |> Conv(w.b, 1, 3, pad = 1)",
        "output c = a |> Conv(w.a, 1, 3, pad = 1) |> Conv(w.b, 1, 3, pad = 2, dilation = 2)",
    ],
)
def test_steps_that_only_look_alike_are_not_folded(netrun, outputs):
    script = netrun.script(
        f"input a: f32[1, 1, 8, 8]\ninput b: f32[1, 1, 8, 8]\nweights w = random\n{outputs}"
    )
    netrun("inspect", script, *ON_CPU, "--svg", "a.svg")
    assert groups(netrun.folder / "a.svg", "cluster") == {}


@pytest.mark.parametrize(
    "outputs",
    [
        "output y = x",
        "output y = 1.0",
        "while sum(x) < 9 { x = abs(x) + 1 }\nindex, n = nonzero(x, 4)\noutput y = index[:n]",
    ],
)
def test_plans_with_few_steps_or_control_flow(netrun, outputs):
    netrun(
        "bench", netrun.script(f"input x: f32[4]\n{outputs}\n"), *ON_CPU, "--profile", "--report", "a.html"
    )
    assert {"x", "y"} <= {*Page(netrun.folder / "a.html").texts}


def test_a_dense_network_names_the_feeds_that_it_does_not_draw(netrun):
    script = netrun.script("""
        input x: f32[1, 2, 4, 4]
        weights w = random
        parts = [x]
        for i in range(20) { parts += [Conv(concat(parts, 1), w[i], 2, 1)] }
        output y = parts[-1]
    """)
    steps = netrun.json("inspect", script, *ON_CPU, "--svg", "a.svg")["steps"]
    svg = netrun.folder / "a.svg"
    named = [text for texts in groups(svg, "node").values() for text in texts if text.startswith("reads ")]
    assert named
    assert len(named) + len(groups(svg, "edge")) == sum(len(step["inputs"]) for step in steps) + 1


def test_an_engine_lists_its_script_at_any_size(netrun, network):
    netrun("build", network, *ON_CPU, "-o", "a.engine")
    for script in netrun.folder.glob("*.net"):
        script.unlink()
    printed = netrun(
        "bench", "a.engine", *ON_CPU, "--dim", "batch=3", "--profile", "--report", "a.html"
    ).stdout
    listed = re.findall(r"^([ .\d]*?) +\d+(?:  (\D.*))?$", printed[printed.index("self µs") :], re.M)
    assert [text.strip() for _, text in listed] == [line.strip() for line in (NETWORK + BLOCK).splitlines()]
    assert [bool(times.strip()) for times, _ in listed[6:12]] == [True, True, False, False, True, True]


def test_the_trace_and_the_page_agree_with_the_profile(netrun, network):
    pictures = ["--trace", "a.json", "--report", "a.html"]
    result = netrun.json("bench", network, *ON_CPU, "--profile", *pictures)
    times = {step["name"]: max(step["us"], 0) for step in result["steps"]}

    events = json.loads((netrun.folder / "a.json").read_text())["traceEvents"]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    stack, spans, callers = [], {}, set()
    for event in events:
        if event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E" and "args" in (start := stack.pop()):
            spans[start["name"]] = event["ts"] - start["ts"]
            callers |= {call["name"] for call in stack}
    assert (stack, callers) == ([], {"Block (script.net:7)"})
    assert spans == pytest.approx(times, abs=1e-6)

    page = Page(netrun.folder / "a.html")
    assert {*times, *(f"{step['us']:.1f}" for step in result["steps"]), *BLOCK.splitlines()} <= {*page.texts}
    targets = {"#" + attributes["id"] for _, attributes in page.elements if "id" in attributes}
    assert {attributes["href"] for _, attributes in page.elements if "href" in attributes} <= targets

    pieces = [item for tag, item in page.elements if tag == "rect" and item.get("class") == "tensor"]
    assert len(pieces) >= 3
    for a, b in combinations(pieces, 2):
        overlaps = [
            min(float(p[start]) + float(p[size]) for p in (a, b)) - max(float(p[start]) for p in (a, b))
            for start, size in [("x", "width"), ("y", "height")]
        ]
        assert min(overlaps) < 0.05 or a["y"] == b["y"], (
            "two tensors share memory, and not as an update in place"
        )


def test_names_and_metadata_stay_text(netrun):
    quoted = json.dumps(AWKWARD, ensure_ascii=False)
    script = netrun.script(
        f"input x: f32[4] @name({quoted})\noutput y = exp(x) @metadata({quoted})\n", "<b>.net"
    )
    netrun("inspect", script, *ON_CPU, "--svg", "a.svg")
    nodes = groups(netrun.folder / "a.svg", "node")
    assert nodes["input0"] == [AWKWARD]
    assert AWKWARD in nodes["step0"]

    netrun("bench", script, *ON_CPU, "--report", "a.html", "--trace", "a.json")
    page = Page(netrun.folder / "a.html")
    assert [text.strip() for text in page.texts].count(AWKWARD) == 3
    assert not {tag for tag, _ in page.elements} & {"script", "b", "link", "img"}
    events = json.loads((netrun.folder / "a.json").read_text("utf-8"))["traceEvents"]
    assert events[2]["args"]["metadata"] == [AWKWARD]


@pytest.mark.parametrize(
    ("command", "option"), [("inspect", "--svg"), ("bench", "--report"), ("bench", "--trace")]
)
def test_a_picture_needs_a_place(netrun, network, command, option):
    assert "would replace the network" in netrun(command, network, option, network, status=2).stderr
    assert "nowhere/a" in netrun(command, network, option, "nowhere/a", status=1).stderr


def test_weights_as_a_tree(netrun):
    shapes = {f"encoder.layer.{i}.{name}": (2, 3) for i in range(11) for name in ["fc.weight", "gain"]}
    shapes |= {"encoder.layer.11.gain": (5,), "head10.w": (), "head2.w": (1,), "odd-name": (1,)}
    save_file(
        {name: np.zeros(shape, "f2") for name, shape in shapes.items()}, netrun.folder / "a.safetensors"
    )
    assert netrun("inspect", "a.safetensors").stdout.splitlines() == [
        "encoder.layer",
        "├─ [0..10]",
        "│  ├─ fc.weight  f16[2, 3]",
        "│  └─ gain       f16[2, 3]",
        "└─ [11].gain     f16[5]",
        "head2.w          f16[1]",
        "head10.w         f16[]",
        '["odd-name"]     f16[1]',
        "",
        "26 tensors, 140 elements, 280 B",
    ]
    listed = netrun.json("inspect", "a.safetensors")["tensors"]
    assert {tensor["name"]: tuple(tensor["shape"]) for tensor in listed} == shapes
    assert "--svg is for a network" in netrun("inspect", "a.safetensors", "--svg", "a.svg", status=2).stderr
