#!python
"""The wheel's `netrun` command. It finds the package without importing it, and becomes the real program."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("netrun")
assert package is not None and package.origin is not None
program = package.origin.removesuffix("__init__.py") + "bin/netrun"
# `netrun serve` comes back to this Python.
os.environ["NETRUN_PYTHON"] = sys.executable
# Python ignores these, and the program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(program, [program, *sys.argv[1:]])
