"""What an engine takes and gives, as plain values that can travel between processes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from netrun import Engine, Port

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    dimensions: dict[str, range]

    @staticmethod
    def of(engine: Engine) -> "Signature":
        return Signature(
            {port.name: port for port in engine.inputs},
            {port.name: port for port in engine.outputs},
            {each.name: range(each.min, each.max + 1) for each in engine.dimensions},
        )

    @cached_property
    def batch(self) -> str | None:
        """The dimension that is the first axis of every input and output, if no other extent varies with it.

        An extent that depends on data may.
        """
        shapes = [port.shape for port in [*self.inputs.values(), *self.outputs.values()]]
        first = str(shapes[0][0]) if self.inputs and all(shapes) else None
        if first not in self.dimensions or any(shape[0] != first for shape in shapes):
            return None
        others = " ".join(str(extent) for shape in shapes for extent in shape[1:])
        names = set(re.findall(r"[^\W\d]\w*\b(?!\()", others))
        return first if names <= self.dimensions.keys() - {first} else None

    @property
    def max_batch(self) -> int:
        """0 without a batch dimension."""
        return self.dimensions[self.batch][-1] if self.batch else 0

    def check_shapes(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """Raises `ValueError` for what is wrong on its face. The engine checks the rest."""
        seen: dict[str, int] = {}
        for name, port in self.inputs.items():
            shape = shapes[name]
            problem = f"input {port} cannot have the shape {list(shape)}"
            if len(shape) != len(port.shape):
                raise ValueError(problem)
            for extent, declared in zip(shape, port.shape, strict=True):
                if isinstance(declared, int):
                    if extent != declared:
                        raise ValueError(problem)
                elif declared in self.dimensions:
                    allowed = self.dimensions[declared]
                    if extent not in allowed:
                        raise ValueError(f"{problem}: '{declared}' is in {allowed[0]}..{allowed[-1]}")
                    if seen.setdefault(declared, extent) != extent:
                        raise ValueError(f"{problem}: '{declared}' is {seen[declared]} elsewhere")
