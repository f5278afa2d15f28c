"""From files and text to engines."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from netrun import _core
from netrun._engine import Array, Engine, Path

if TYPE_CHECKING:
    from typing_extensions import Unpack

Setting = bool | int | float | str | None | Sequence["Setting"]
# The least size, and the greatest if there is one.
Bounds = tuple[int, int | None]


class Options(TypedDict, total=False):
    """The keywords of `load`, `compile` and `from_torch`. One that is None takes its default."""

    # "cpu", "cuda" or "cuda:N". By default the GPU if the machine has one.
    device: str | None
    # Replace the script's: arrays by name, which are copied, or a path, an hf:// address or "random".
    weights: Mapping[str, Array] | Path | None
    # Replace the script's `const` values.
    settings: Mapping[str, Setting] | None
    precision: str | None
    # A file from `netrun calibrate`.
    ranges: Path | None
    # The sizes to tune for. Naming all dimensions builds for that one shape.
    dims: Mapping[str, int] | None
    # The least and greatest size of an ONNX model's open dimensions.
    bounds: Mapping[str, Bounds] | None
    # A script that supplies an ONNX model's own operators.
    layers: Path | None
    # The budget for tuning each shape. 0 trusts the cost model.
    tune_seconds: float | None
    providers: Sequence[str] | None
    # A tactics file to replay.
    tactics: Path | None
    seed: int | None
    # All that the script or model may read: files, folders and hf://owner[/name]. By default anything.
    readable: Sequence[Path] | None


@dataclass
class Request:
    """`Options` as the extension reads them."""

    device: str
    weights: dict[str, Array] | None
    weights_path: bytes | None
    settings: dict[str, str]
    precision: str | None
    ranges: bytes
    dims: dict[str, int]
    sizes: dict[str, int]
    bounds: dict[str, Bounds]
    layers: bytes
    tune_seconds: float | None
    providers: Sequence[str]
    tactics: bytes
    seed: int
    readable: list[bytes] | None

    def changes_network(self) -> bool:
        """Whether an engine file would have to be refitted or planned again, or to refuse the options."""
        has_weights = self.weights is not None or self.weights_path is not None
        others = self.settings, self.precision, self.ranges, self.dims, self.bounds, self.layers
        return has_weights or self.readable is not None or any(others)


def spell(value: Setting) -> str:
    """As a script would. Text is taken as `--set` takes it."""
    if isinstance(value, str):
        return value
    if isinstance(value, Sequence):
        return f"[{', '.join(map(spell, value))}]"
    return str(value).lower()


def make_request(options: Options, is_onnx: bool = False) -> Request:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"'{min(unknown)}' is not an option; they are {', '.join(Options.__annotations__)}")
    weights = options.get("weights")
    dims = dict(options.get("dims") or {})
    bounds = dict(options.get("bounds") or {})
    limited = {name for name, (_, greatest) in bounds.items() if greatest is not None}
    readable = options.get("readable")
    # Its letters would be taken for paths, and "/" for the whole disk.
    if isinstance(readable, str | os.PathLike):
        raise TypeError("the option 'readable' takes a list of paths")
    return Request(
        device=str(options.get("device") or ""),
        weights=dict(weights) if isinstance(weights, Mapping) else None,
        weights_path=None if weights is None or isinstance(weights, Mapping) else os.fsencode(weights),
        settings={name: spell(value) for name, value in (options.get("settings") or {}).items()},
        precision=options.get("precision"),
        ranges=os.fsencode(options.get("ranges") or ""),
        # The importer makes these the script's `@tune`, which leaves the rest of their ranges planned too.
        dims={name: size for name, size in dims.items() if name not in limited},
        sizes=dims if is_onnx else {},
        bounds=bounds,
        layers=os.fsencode(options.get("layers") or ""),
        tune_seconds=options.get("tune_seconds"),
        providers=options.get("providers") or [],
        tactics=os.fsencode(options.get("tactics") or ""),
        seed=options.get("seed") or 0,
        readable=None if readable is None else [os.fsencode(path) for path in readable],
    )


def load(path: Path, **options: Unpack[Options]) -> Engine:
    """Builds a `.net` script or an `.onnx` model, or reads an `.engine` file."""
    file = os.fsencode(path)
    request = make_request(options, is_onnx=file.lower().endswith(b".onnx"))
    if file.lower().endswith(b".engine") and not request.changes_network():
        return Engine(_core.load_engine(file, request))
    return Engine(_core.build(file, True, request))


def compile(text: str, **options: Unpack[Options]) -> Engine:
    """Builds a script. Its paths are relative to the working directory."""
    return Engine(_core.build(text.encode(), False, make_request(options)))


def load_plugins(library: Path) -> None:
    """Registers the plugin classes of a shared library, for all later builds."""
    _core.load_plugins(os.fsencode(library))
