"""Scripts and YAML read the same however they were saved, and names stay text in what netrun writes."""

import json
import os
import re

import numpy as np
import pytest
import yaml

LAYERS = "# Größe: 大小\nlayer block(x, w) {\n  return x |> Linear(w, 16)\n           |> softmax\n}\n"
SCRIPT = """import "层 é/layers.net"
dim batch in 1..4
input x: f32[batch, 16] @name("entrée")
weights w = random
for i in range(2) {
  x = block(x, w[i])   # “Twice”
}
output y = x
  @labels("层 é/labels.txt")
"""
ON_CPU = ["--device", "cpu", "--tune-seconds", "0"]
AWKWARD = """a": [1] # */ }; \\ 'b' &c *d “é”\u00a0\t$(e) `f`\n#include <g>\n--- ??/"""


def with_tabs(width):
    def indent(match):
        tabs, spaces = divmod(len(match[0]), width)
        return "\t" * tabs + " " * spaces

    return lambda text: re.sub(r"^ +", indent, text, flags=re.M)


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "no last newline": str.rstrip,
    "tabs of 2": with_tabs(2),
    "tabs of 4": with_tabs(4),
    "tabs of 8": with_tabs(8),
    "tabs between": lambda text: text.replace(": ", ":\t").replace(", ", ",\t"),
    "all at once": lambda text: "\ufeff" + with_tabs(4)(text).rstrip().replace("\n", "\r\n"),
}


def save(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def save_network(folder, form=str):
    save(folder / "层 é/layers.net", form(LAYERS))
    save(folder / "层 é/labels.txt", form("".join(f"猫 {i}\n" for i in range(16))))
    return save(folder / "réseau.net", form(SCRIPT))


@pytest.mark.parametrize("form", SAVED)
def test_a_script_and_its_yaml(netrun, form):
    script = save_network(netrun.folder)
    ranges = "version: 1\nranges:\n        0.input: [-4, 4]\n        1.input: [0, 1]   # It’s “small”\n"  # noqa: RUF001
    run = [
        "run",
        script,
        *ON_CPU,
        "--precision",
        "int8",
        "--ranges",
        save(netrun.folder / "范围.yaml", ranges),
    ]
    expected = netrun.json(*run, "--save-tactics", "策略.yaml")
    tactics = (netrun.folder / "策略.yaml").read_text("utf-8")

    save_network(netrun.folder, SAVED[form])
    save(netrun.folder / "范围.yaml", SAVED[form](ranges))
    save(netrun.folder / "策略.yaml", SAVED[form](tactics))
    assert netrun.json(*run, "--tactics", "策略.yaml") == expected


def test_a_path_that_is_not_utf8(netrun):
    folder = netrun.folder / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    script = save_network(folder)
    netrun("build", script, *ON_CPU, "-o", "a.engine", "--save-tactics", "a.yaml")
    assert netrun.json("run", "a.engine", *ON_CPU) == netrun.json("run", script, *ON_CPU)


@pytest.mark.parametrize(
    ("option", "text", "line", "words"),
    [
        (None, "a = 1\nb = \u201cc\u201d", 2, "a curly quote"),
        (None, 'a = "c\u201d', 1, "a curly quote"),
        (None, "a =\u00a01", 1, "a no-break space"),
        ("--ranges", "version: 1\nprecision: \u201cint8\u201d", 2, "a curly quote"),
        ("--ranges", "version: 1\nranges:\n\u00a0\u00a0x: [0, 1]", 3, "a no-break space"),
        ("--tactics", "version:\u00a01", 1, "a no-break space"),
        ("--tactics", "version: 1\ntarget: \u2018cpu\u2019", 2, "a curly quote"),
        ("--tactics", "version: 1\nplans: &a [*a, *a]", 1, "its aliases add more than the limit"),
    ],
)
def test_what_misleads_is_named(netrun, option, text, line, words):
    save(netrun.folder / "a.txt", text)
    arguments = [save_network(netrun.folder), option, "a.txt"] if option else ["a.txt"]
    message = netrun("run", *arguments, *ON_CPU, status=1).stderr
    assert f"a.txt:{line}:" in message
    assert words in message


def quoted(name):
    return json.dumps(name, ensure_ascii=False)


def test_names_stay_text_in_yaml(netrun):
    script = netrun.script(f"""
        input x: f16[8, 16]
        input n: i32[] @values(1, 1) @name({quoted("n" + AWKWARD)})
        weights w = random
        output y = Linear(x, w[{quoted(AWKWARD)}], 16) * n @name({quoted(AWKWARD)})
    """)
    netrun("run", script, *ON_CPU, "--save-tactics", "tactics.yaml")
    netrun("run", script, *ON_CPU, "--tactics", "tactics.yaml")
    [plan] = yaml.safe_load((netrun.folder / "tactics.yaml").read_text("utf-8"))["plans"]
    assert [AWKWARD in name for name in plan["dims"]] == [True]
    assert any(AWKWARD in step["name"] for step in plan["steps"])

    netrun.script(f"input x: f16[8, 16]\nweights w = random\noutput y = Linear(x, w[{quoted(AWKWARD)}], 16)")
    (netrun.folder / "data").mkdir()
    np.save(netrun.folder / "data/0.npy", np.ones((8, 16), np.float16))
    netrun("calibrate", script, "--device", "cpu", "--data", "data", "-o", "ranges.yaml", "--min-cosine", "0")
    netrun("run", script, *ON_CPU, "--ranges", "ranges.yaml")
    assert AWKWARD + ".input" in yaml.safe_load((netrun.folder / "ranges.yaml").read_text("utf-8"))["ranges"]


def test_names_never_reach_generated_cuda(netrun):
    """The cache is keyed by each kernel's whole source, so other names must add nothing to it."""

    def kernels_after_building(word, text):
        script = netrun.script(
            f"""
            input {word}x: f16[64, 64] @name({quoted(text + "x")})
            input {word}ids: i32[64] @name({quoted(text + "ids")})
            weights w = random
            {word}h = {word}x |> Linear(w[{quoted(text)}], 64) |> relu @metadata({quoted(text)})
            {word}g[{word}i, {word}j] = {word}h[{word}ids[{word}i], {word}j] @name({quoted(text + "g")})
            output {word}y = softmax({word}g) @name({quoted(text + "y")}) @metadata({quoted(text)})
            """,
            text.replace("/", "") + ".net",
        )
        cache = netrun.folder / "cache"
        netrun("build", script, "--target", "sm_90", "-o", "a.engine", env={"NETRUN_CACHE_DIR": str(cache)})
        return {path for path in cache.rglob("*") if path.is_file()}

    plain = kernels_after_building("a", "a")
    assert plain
    assert kernels_after_building("asm_", AWKWARD) == plain
