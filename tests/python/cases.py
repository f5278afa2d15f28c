"""Many expressions checked by one script, since starting a process on a GPU takes about a second."""

import pytest
import torch
from safetensors.torch import save_file

TYPE_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint8: "u8",
    torch.bool: "bool",
}
# Each element may be off by this share of its own size plus the tensor's root mean square.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3}
FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["f32", "f16"])


def spell(value):
    """A Python value in the language's spelling. Strings are taken as code."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(spell, value)) + "]"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def call(layer, *arguments, **named):
    words = [*map(spell, arguments), *(f"{name} = {spell(value)}" for name, value in named.items())]
    return f"{layer}({', '.join(words)})"


def mismatch(actual, expected, exact):
    """Says how a result differs from what was expected, or returns None."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    wrong = actual != expected
    if expected.is_floating_point():
        tolerance = 0 if exact else TOLERANCES[expected.dtype]
        size = expected[expected.isfinite()].double().square().mean().sqrt().nan_to_num().item()
        wrong = ~torch.isclose(
            actual.double(), expected.double(), tolerance, tolerance * size, equal_nan=True
        )
    if not wrong.any():
        return None
    at = tuple(wrong.nonzero()[0].tolist())
    return f"differs in {wrong.sum()} of {wrong.numel()} elements: {at} is {actual[at]}, not {expected[at]}"


class Cases:
    def __init__(self):
        self.lines, self.inputs, self.weights, self.expected = [], {}, {}, {}
        self.generator = torch.Generator().manual_seed(0)

    def randn(self, *shape, dtype=torch.float32):
        return torch.randn(shape, generator=self.generator).to(dtype)

    def randint(self, low, high, *shape, dtype=torch.int64):
        return torch.randint(low, high, shape, generator=self.generator).to(dtype)

    def input(self, tensor, name=None):
        """Declares an input with this value, and returns its name."""
        name = name or f"input{len(self.inputs)}"
        self.inputs[name] = tensor.contiguous().numpy()
        self.lines.append(f"input {name}: {TYPE_NAMES[tensor.dtype]}{list(tensor.shape)}")
        return name

    def bind(self, **tensors):
        for name, tensor in tensors.items():
            self.input(tensor, name)

    def constant(self, tensor):
        """Like `input`, but the value is a weight, which the build may fold and repack."""
        name = f"weight{len(self.weights)}"
        self.weights[name] = tensor.contiguous()
        return f"param(w.{name})"

    def expect(self, expression, expected, exact=False):
        name = f"output{len(self.expected)}"
        self.expected[name] = (expression, expected, exact)
        self.lines.append(f"output {name} = {expression}")

    def check(self, netrun, device):
        """Runs the script, and fails with a list of every expression that is wrong."""
        header = []
        if self.weights:
            save_file(self.weights, netrun.folder / "weights.safetensors")
            header = ['weights w = "weights.safetensors"']
        script = netrun.script("\n".join([*header, *self.lines, ""]))
        results = netrun.evaluate(script, self.inputs, self.expected, "--device", device)
        faults = [
            f"{expression} {fault}"
            for name, (expression, expected, exact) in self.expected.items()
            if (fault := mismatch(torch.from_numpy(results[name]), expected, exact))
        ]
        assert not faults, "\n".join([f"in {script}:", *faults])
