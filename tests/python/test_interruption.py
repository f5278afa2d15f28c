"""A build that is killed or runs out of disk in the middle of a write leaves no piece of a file.

A limit on the size of files brings either about at an exact byte: the system kills the process with SIGXFSZ,
or fails the write if that signal is ignored.
"""

import os
import resource
import signal
import subprocess

import pytest

from command import BINARY

SCRIPT = "input x: f32[64, 64]\noutput y = exp(x)"
BUILD = ["build", "script.net", "--target", "sm_90", "-o", "out/a.engine"]
# LLVM's OpenMP starts by sizing a file in /dev/shm to 1024 bytes. Under a lower limit the file stays empty,
# and the next process with the same id dies of SIGBUS on it.
LEAST_ROOM = 1024


def build_with_room_for(netrun, size, handler):
    assert size >= LEAST_ROOM

    def limit():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    # Reloading would write an engine of its own first.
    env = os.environ | {"NETRUN_CACHE_DIR": "out/cache", "NETRUN_RELOAD": ""}
    return subprocess.run(
        [BINARY, *BUILD], cwd=netrun.folder, env=env, preexec_fn=limit, capture_output=True, check=False
    )


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("handler", "status"), [(signal.SIG_DFL, -signal.SIGXFSZ), (signal.SIG_IGN, 1)])
def test_no_piece_is_left(netrun, handler, status):
    netrun.script(SCRIPT)
    out = netrun.folder / "out"
    out.mkdir()
    # The first write is that of a kernel to the cache.
    assert build_with_room_for(netrun, LEAST_ROOM, handler).returncode == status
    assert (out / "cache/kernels").is_dir()
    assert files_in(out) == {}

    netrun(*BUILD, env={"NETRUN_CACHE_DIR": "out/cache"})
    before = files_in(out)
    assert len(before) > 1
    netrun.script(SCRIPT + "  # The same kernel, in another engine.")
    result = build_with_room_for(netrun, len(before[out / "a.engine"]) // 2, handler)
    assert result.returncode == status
    assert status < 0 or b"cannot write 'out/a.engine'" in result.stderr
    assert files_in(out) == before
