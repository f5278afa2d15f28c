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


def suitable_formats(shape):
    formats = ["linear"]
    if len(shape) >= 3:
        formats += ["chw2", "chw4", "chw16", "chw32", "hwc", "hwc8", "hwc16", "dla_linear"]
        formats += ["dla_hwc4"] if len(shape) == 4 and shape[1] in (1, 3, 4) else []
    return formats + (["dhwc", "dhwc8", "cdhw32"] if len(shape) >= 4 else [])


def random_format(rng, shape):
    return f"@format({rng.choice(suitable_formats(shape))})"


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
    def __init__(self, seed=0):
        self.lines, self.inputs, self.weights, self.expected = [], {}, {}, {}
        self.generator = torch.Generator().manual_seed(seed)

    def randn(self, *shape, dtype=torch.float32):
        return torch.randn(shape, generator=self.generator).to(dtype)

    def randint(self, low, high, *shape, dtype=torch.int64):
        return torch.randint(low, high, shape, generator=self.generator).to(dtype)

    def sample(self, rng, *shape):
        """Random values of a random type."""
        dtype = rng.choice(
            [torch.float16] * 3 + [torch.float32, torch.float64, torch.int8, torch.uint8, torch.int32]
        )
        if dtype.is_floating_point:
            return self.randn(*shape, dtype=dtype)
        return self.randint(0 if dtype == torch.uint8 else -100, 100, *shape, dtype=dtype)

    def input(self, tensor, name=None, attributes=""):
        """Declares an input with this value, and returns its name."""
        name = name or f"input{len(self.inputs)}"
        self.inputs[name] = tensor.contiguous().numpy()
        self.lines.append(f"input {name}: {TYPE_NAMES[tensor.dtype]}{list(tensor.shape)} {attributes}")
        return name

    def bind(self, **tensors):
        for name, tensor in tensors.items():
            self.input(tensor, name)

    def constant(self, tensor):
        """Like `input`, but the value is a weight, which the build may fold and repack."""
        name = f"weight{len(self.weights)}"
        self.weights[name] = tensor.contiguous().clone()
        return f"param(w.{name})"

    def expect(self, expression, expected, exact=False, attributes=""):
        name = f"output{len(self.expected)}"
        self.expected[name] = (expression, expected, exact)
        self.lines.append(f"output {name} = {expression} {attributes}")

    def check(self, netrun, device, all_tactics=False):
        """Runs the script, and fails with a list of every expression that is wrong.

        With `all_tactics`, each tactic of each step is then forced, and judged by the reference. That in turn
        must agree with the results that were just checked.
        """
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
        if all_tactics:
            inputs = netrun.save_inputs(self.inputs)
            netrun("verify", script, *inputs, "--device", device, "--all-tactics", "--verbose")
