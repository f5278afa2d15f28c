"""From a PyTorch module to an engine, through ONNX."""

from __future__ import annotations

import contextlib
import inspect
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netrun._engine import Engine
from netrun._errors import Error, warn
from netrun._loading import Bounds, Options, load, make_request

if TYPE_CHECKING:
    from typing_extensions import Unpack


def from_torch(
    module: Any, example_inputs: Any, *, dynamic_shapes: Any = None, **options: Unpack[Options]
) -> Engine:
    """Exports a `torch.nn.Module` as it runs in `eval` mode, and builds that.

    `example_inputs` is a tensor, a tuple of arguments or a mapping of keywords. `dynamic_shapes` is as for
    `torch.export`: the limits of each `Dim` become its `bounds`, and the examples give the sizes to tune for.
    """
    import torch

    make_request(options)  # Finds a misspelt option before the slow export.
    # The exporter would read only one of the arguments that share a tensor.
    examples = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, example_inputs)
    args, kwargs = split_arguments(module, examples)
    with evaluating(module):
        # Its optimizer folds and merges weights but keeps their names, which would mislead a refit.
        program = torch.onnx.export(
            module,
            args,
            kwargs=kwargs,
            dynamic_shapes=dynamic_shapes,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None and program.exported_program is not None
    check_effects(program.exported_program.graph_signature)
    name_derived_axes(program.model.graph)
    sizes, bounds = find_dimensions(program)
    options["dims"] = sizes | dict(options.get("dims") or {})
    options["bounds"] = bounds | dict(options.get("bounds") or {})
    gpus = [value.device for value in (*args, *kwargs.values()) if getattr(value, "is_cuda", False)]
    if gpus and not options.get("device"):
        options["device"] = str(gpus[0])
    with tempfile.TemporaryDirectory(prefix="netrun-") as folder:
        path = Path(folder) / f"{type(module).__name__}.onnx"
        program.save(path)
        return load(path, **options)


def split_arguments(module: Any, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Keywords come in the order of `forward`, which becomes that of the engine's inputs."""
    if isinstance(inputs, Mapping):
        declared = inspect.signature(module.forward).parameters
        return (), {name: inputs[name] for name in declared if name in inputs} | dict(inputs)
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def check_effects(signature: Any) -> None:
    if signature.buffers_to_mutate:
        name = min(signature.buffers_to_mutate.values())
        raise Error(
            f"the module changes its buffer '{name}', which an engine cannot; pass it in and return it"
        )
    for name in signature.user_inputs_to_mutate.values():
        warn(f"the module changes its input '{name}', which the engine leaves as it is".encode())


@contextlib.contextmanager
def evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes:
            part.training = mode


def name_derived_axes(graph: Any) -> None:
    """Makes a dimension of each axis that is an expression in others, such as `2*d`."""
    for port in graph.inputs:
        port.shape = type(port.shape)(
            size if isinstance(size, int) or str(size).isidentifier() else f"{port.name}_{axis}"
            for axis, size in enumerate(port.shape)
        )


def find_dimensions(program: Any) -> tuple[dict[str, int], dict[str, Bounds]]:
    """The example's size for each open dimension, and the limits of those that have any, by ONNX name."""
    exported = program.exported_program
    values = {node.name: node.meta.get("val") for node in exported.graph.nodes}
    sizes: dict[str, int] = {}
    bounds: dict[str, Bounds] = {}
    for port in program.model.graph.inputs:
        for declared, size in zip(port.shape, getattr(values.get(port.name), "shape", ()), strict=False):
            if isinstance(declared, int):
                continue
            name = str(declared)
            sizes[name] = int(size.node.hint)
            limits = exported.range_constraints.get(size.node.expr)
            if limits is not None and limits.upper.is_Integer:
                bounds[name] = (max(int(limits.lower), 1), int(limits.upper))
            # The exporter itself starts every open dimension at 2.
            elif limits is not None and limits.lower > 2:
                bounds[name] = (int(limits.lower), None)
    return sizes, bounds
