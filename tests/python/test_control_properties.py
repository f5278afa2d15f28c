"""Random programs of nested branches, loops and scatters, against Python running the same statements.

Small integers keep every result exact. Loops swap, share and overwrite their values, which is where the reuse
of memory could go wrong.
"""

import random

import numpy as np
import pytest

NAMES = ["a", "b", "c"]


def put(x, index, value):
    result = x.copy()
    result[index] = value
    return result


class Program:
    """Holds each line in both languages."""

    def __init__(self, rng, width):
        self.rng, self.width, self.script, self.python, self.stacks = rng, width, [], [], []

    def add(self, depth, line, python=None):
        self.script.append(line)
        self.python.append("  " * depth + (line if python is None else python))

    def element(self, counters=()):
        return self.rng.choice([*counters, f"{self.rng.choice(NAMES)}[{self.rng.randrange(self.width)}]"])

    def assignment(self, counters):
        x, y, z = (self.rng.choice(NAMES) for _ in range(3))
        one = self.element(counters)
        return self.rng.choice(
            [
                f"{x} = ({y} * 3 + {z}[::-1] + {one}) % 101",
                f"{x} = put({x}, {one} % {self.width}, {self.element(counters)})",
                f"{x} = put({y}, {one} % {self.width}, 7)",
                f"{x} = cumsum({y}, 0) % 101",
                f"{x} = ({y} + sum({z}[{z} > {one}])) % 101",
                f"{x} = {y}",
                "a, b, c = b, c, a",
            ]
        )

    def block(self, depth, counters):
        for _ in range(self.rng.randint(1, 3)):
            kind = self.rng.choice(
                ["assign"] * (1 + 2 * depth) + ["if", "counted", "data", "while"] * (depth < 3)
            )
            if kind == "assign":
                self.add(depth, self.assignment(counters))
            elif kind == "if":
                self.branch(depth, counters)
            else:
                self.loop(kind, depth, counters)

    def branch(self, depth, counters):
        condition = f"if {self.rng.choice([self.element(counters)] * 3 + ['len(a)'])} % 2 == 0"
        self.add(depth, condition + " {", condition + ":")
        self.block(depth + 1, counters)
        self.add(depth, "} else {", "else:")
        self.block(depth + 1, counters)
        self.add(depth, "}", "")

    def loop(self, kind, depth, counters):
        counter, stack = f"i{depth}", f"rows{len(self.stacks)}" if depth == 0 and kind != "data" else None
        if stack:
            self.stacks.append(stack)
            self.add(depth, f"{stack} = []")
        known = self.rng.choice([self.rng.randrange(5), f"(len(a) + {self.rng.randrange(4)}) % 4"])
        count = f"{self.element()} % 4" if kind == "data" else known
        head = f"for {counter} in range({count})"
        condition = f"{self.element()} % 4 != 0" if kind == "while" else "true"
        self.add(depth, f"{head} while {condition} {{", head + ":")
        self.add(depth + 1, "", f"if not {condition}: break")
        self.block(depth + 1, [*counters, counter])
        if stack:
            self.add(depth + 1, f"{stack} += [{self.rng.choice(NAMES)}]")
        self.add(depth, "}", "")


@pytest.mark.parametrize(
    ("device", "number"),
    [*(("cpu", n) for n in range(20)), *(pytest.param("cuda", n, marks=pytest.mark.gpu) for n in range(2))],
)
@pytest.mark.parametrize("ranged", [False, True], ids=["fixed", "ranged"])
def test_random_program(netrun, monkeypatch, device, seed, number, ranged):
    if number % 2 and not ranged:
        monkeypatch.setenv("NETRUN_RELOAD", "1")  # Through an engine file.
    rng = random.Random(f"{seed} {number}")
    program = Program(rng, width=rng.choice([5, 32]))
    for _ in range(2):
        program.block(0, [])
    inputs = {name: np.array([rng.randrange(101) for _ in range(program.width)]) for name in NAMES}
    state = {"put": put, "cumsum": np.cumsum, "true": True, **inputs}
    exec("\n".join(program.python), state)

    lines = [f"dim width in {program.width}..40 @tune(39)" if ranged else f"const width = {program.width}"]
    lines += [f"input {name}: i64[width]" for name in NAMES] + program.script
    lines += [f"output last_{name} = {name} " + rng.choice(["", f"@alias({name})"]) for name in NAMES]
    lines += [f"output last_{name} = stack({name})" for name in program.stacks]
    outputs = [f"last_{name}" for name in NAMES + program.stacks]
    network = netrun.script("\n".join(lines))
    if ranged:
        options = "--device", device, "--tune-seconds", 0, "--verbose"
        log = netrun("build", network, "-o", "a.engine", *options).stderr
        assert "no general plan" not in log or "the dimensions alone decide" in log
        network = "a.engine"
    found = netrun.evaluate(network, inputs, outputs, "--device", device)
    for name in NAMES + program.stacks:
        assert found[f"last_{name}"].tolist() == np.array(state[name]).tolist(), name
