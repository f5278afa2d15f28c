"""Builds inference engines from scripts, ONNX models and PyTorch modules, and runs them on arrays."""

from netrun import _core
from netrun._engine import Context, Dimension, Engine, Port
from netrun._errors import Diagnostic, Error, NetrunWarning, OutOfMemory
from netrun._loading import Options, compile, load, load_plugins
from netrun._torch import from_torch

__version__ = _core.version

__all__ = [
    "Context",
    "Diagnostic",
    "Dimension",
    "Engine",
    "Error",
    "NetrunWarning",
    "Options",
    "OutOfMemory",
    "Port",
    "compile",
    "from_torch",
    "load",
    "load_plugins",
]
