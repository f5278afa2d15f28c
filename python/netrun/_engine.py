"""Engines and their contexts."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from netrun import _core

# Of NumPy, PyTorch or CuPy.
Array = Any
Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Port:
    """An input or output as the script declares it."""

    name: str
    # As a script spells it, such as "f32".
    type: str
    # An extent that varies is in script syntax, such as "batch".
    shape: tuple[int | str, ...]
    # Names for the positions of the last axis, or empty.
    labels: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self.type}[{', '.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Dimension:
    name: str
    min: int
    max: int
    # The values of `@tune`.
    tuned: tuple[int, ...]


def read_ports(fields: list[tuple[str, str, list[str], list[str]]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, type_, tuple(int(size) if size.isdecimal() else size for size in shape), tuple(labels))
        for name, type_, shape, labels in fields
    )


class Context:
    """The memory for runs, and the `@alias` inputs that they leave out. For one thread at a time."""

    def __init__(self, engine: "Engine") -> None:
        self._runner = _core.Runner(engine._core)
        self._names = [port.name for port in engine.inputs]

    def __call__(self, /, *inputs: Array, **named: Array) -> Any:
        """Takes inputs in the script's order or by name. Returns the one output, or a tuple of several."""
        return self._call(inputs, named)

    def run(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None = None, *, check: bool = True
    ) -> dict[str, Array]:
        """Takes and returns arrays by name. `dims` is for dimensions that no input has.

        With `check=False`, a fault on a GPU is not waited for, and is left for `check()`.
        """
        return self._runner.call(dict(inputs), dict(dims or {}), check)

    def check(self) -> None:
        """Waits for the runs so far, and raises a fault that they met, such as an index out of range."""
        self._runner.check()

    def _call(self, inputs: tuple[Array, ...], named: dict[str, Array]) -> Any:
        if len(inputs) > len(self._names):
            raise TypeError(f"{len(inputs)} inputs were given, but the network has {self._names}")
        for position, array in enumerate(inputs):
            name = self._names[position]
            if name in named:
                raise TypeError(f"the input '{name}' was given twice")
            named[name] = array
        outputs = self._runner.call(named, {}, True)
        return outputs.popitem()[1] if len(outputs) == 1 else tuple(outputs.values())


class Engine:
    """A network that is built for a device. Each thread that calls it gets a `Context` of its own."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dimensions: tuple[Dimension, ...]
    # "cpu" or "cuda:N".
    device: str

    def __init__(self, core: _core.Engine) -> None:
        self._core = core
        self._threads = threading.local()
        self.inputs = read_ports(core.inputs())
        self.outputs = read_ports(core.outputs())
        self.dimensions = tuple(
            Dimension(name, least, most, tuple(tuned)) for name, least, most, tuned in core.dimensions()
        )
        self.device = "cpu" if core.gpu() is None else f"cuda:{core.gpu()}"

    def __call__(self, /, *inputs: Array, **named: Array) -> Any:
        """Takes inputs in the script's order or by name. Returns the one output, or a tuple of several."""
        return self._context()._call(inputs, named)

    def run(
        self, inputs: Mapping[str, Array], dims: Mapping[str, int] | None = None, *, check: bool = True
    ) -> dict[str, Array]:
        """`Context.run`, on this thread's context."""
        return self._context().run(inputs, dims, check=check)

    def check(self) -> None:
        """`Context.check`, on this thread's context."""
        self._context().check()

    def create_context(self) -> Context:
        """One more context, for runs that overlap on several streams or that keep separate caches."""
        return Context(self)

    def refit(self, weights: Mapping[str, Array]) -> "Engine":
        """An engine with some or all of the weights replaced, and the same tactics."""
        if isinstance(weights, str | os.PathLike):
            raise TypeError("refit takes arrays by name; for a file, use load(engine_file, weights=path)")
        return Engine(self._core.refit(dict(weights)))

    def save(self, path: Path) -> None:
        """Writes an engine file, which `load` and the command read."""
        self._core.save(os.fsencode(path))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<netrun.Engine on {self.device}: {inputs} -> {outputs}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an engine cannot be pickled; `save` it, and `load` it in the other process")

    def _context(self) -> Context:
        try:
            context: Context = self._threads.context
        except AttributeError:
            context = self._threads.context = Context(self)
        return context
