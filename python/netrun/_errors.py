"""The exceptions and warnings that the extension raises."""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One message. `line` and `column` count from 1, and are 0 where there is no such place."""

    message: str
    file: str
    line: int
    column: int
    source_line: str
    notes: tuple[str, ...]


class Error(Exception):
    """A fault in the user's files, arguments or machine. Its text is what the command would print."""

    def __init__(self, text: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = tuple(diagnostics)


class OutOfMemory(Error):
    """The device has no room for an allocation. All that was made before still works."""


class NetrunWarning(UserWarning):
    """What the command would print as a warning."""


for _public in (Diagnostic, Error, OutOfMemory, NetrunWarning):
    _public.__module__ = "netrun"


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def make_error(
    text: bytes, fields: list[tuple[bytes, bytes, int, int, bytes, list[bytes]]], is_out_of_memory: bool
) -> Error:
    diagnostics = [
        Diagnostic(decode(message), decode(file), line, column, decode(source), tuple(map(decode, notes)))
        for message, file, line, column, source, notes in fields
    ]
    return (OutOfMemory if is_out_of_memory else Error)(decode(text), diagnostics)


def warn(text: bytes) -> None:
    """Blames the innermost caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(decode(text), NetrunWarning, stacklevel=level)
