"""Installs netrun into a clean virtual environment, and uses it with nothing of the checkout in reach."""

import os
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from command import ROOT

SCRIPT = """precision f16
input x: f32[1, 8, 8, 8]
weights w = random
output y = x |> Conv(w, 16, 3) |> relu
"""
MODEL = """<ir_version: 10, opset_import: ["": 18]>
square (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }
"""
USE_MODULE = """
import netrun
engine = netrun.load("square.onnx", device="cpu", tune_seconds=0)
assert engine([[1, 2], [3, 4]]).tolist() == [[7, 10], [15, 22]]
try:
    netrun.compile("output y = 1 +")
except netrun.Error as error:
    assert error.diagnostics[0].line == 1
else:
    raise AssertionError
print(open("/proc/self/maps").read())
"""
# All that a wheel may take from the system: the C library, and the unwinder.
SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|gcc_s))\.so")


@dataclass
class Installation:
    folder: Path

    @property
    def package(self):
        return next(self.folder.glob("venv/lib/*/site-packages/netrun"))

    def __call__(self, program, *arguments, status=0):
        """With no PATH, so that neither the tools' `dot` and `hf` nor the system's are found."""
        environment = {"PATH": "", "HOME": str(self.folder), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "2"}
        command = [self.folder / "venv/bin" / program, *arguments]
        result = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stderr
        return result


def pip(python, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True)


def install_wheel(folder, python):
    """Leaves out cuDNN and cuBLAS, which are a gigabyte and need a GPU."""
    subprocess.run(["make", "-C", ROOT, "wheel", f"DIST={folder}"], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA")))
    needs = re.findall(r"^Requires-Dist: ((?!nvidia-cudnn|nvidia-cublas)[^;\n]+)$", metadata.decode(), re.M)
    pip(python, "install", "--no-compile", "--no-deps", wheel)
    pip(python, "install", "--no-compile", "--no-warn-conflicts", *needs)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    base = os.environ.get("NETRUN_TEST_PYTHON", sys.executable)
    subprocess.run([base, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    python = folder / "venv/bin/python"
    if "NETRUN_TEST_GIT" in os.environ:
        pip(python, "install", "--no-compile", f"git+file://{ROOT}")
    else:
        install_wheel(folder, python)
    (folder / "conv.net").write_text(SCRIPT)
    onnx.save(onnx.parser.parse_model(MODEL), folder / "square.onnx")
    return Installation(folder)


def check_command(installed):
    np.save(installed.folder / "x.npy", np.array([[1, 2], [3, 4]], np.float32))
    installed("netrun", "square.onnx", "--input", "x.npy", "--output", "y.npy", "--device", "cpu")
    assert np.load(installed.folder / "y.npy").tolist() == [[7, 10], [15, 22]]
    installed("netrun", "verify", "conv.net", "--device", "cpu")
    installed("netrun", "build", "conv.net", "--target", "sm_90", "-o", "conv.engine")
    installed("netrun", "inspect", "conv.net", "--device", "cpu", "--svg", "conv.svg")
    assert "conv.net:4" in (installed.folder / "conv.svg").read_text("utf-8")
    # This is the hub's own client speaking.
    failure = installed("netrun", "check", "conv.net", "--weights", "hf://me/net", status=1).stderr
    assert re.search(r"cannot download .*(offline|cache)", failure, re.I)


def check_module(installed):
    assert "libnetrun_onednn.so" in installed("python", "-c", USE_MODULE).stdout
    # As PyTorch does, which puts another libstdc++ ahead of ours.
    installed("python", "-c", "import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)" + USE_MODULE)
    assert (installed.package / "py.typed").exists()
    assert (installed.package / "_core.pyi").exists()


def check_libraries(installed):
    package = installed.package
    for binary in [*package.rglob("*.so*"), package / "bin/netrun", package / "lib/netrun/dot"]:
        listing = subprocess.check_output(["/usr/bin/ldd", binary], env={}, text=True)
        for name, path in re.findall(r"(\S+) => (\S+)", listing):
            home = package.parent / "nvidia" if "nvrtc" in name else package
            assert SYSTEM.match(name) or Path(path).resolve().is_relative_to(home), (binary.name, name, path)


def check_nvidia_libraries(installed):
    """netrun opens these by name, and only on a GPU."""
    library = installed.package / "lib/libnetrun_cuda.so"
    search_path = subprocess.check_output([ROOT / ".env/bin/patchelf", "--print-rpath", library], text=True)
    folders = search_path.strip().replace("$ORIGIN", str(library.parent)).split(":")
    for name in ["libcudnn.so.9", "libcublas.so.13", "libcublasLt.so.13"]:
        assert any((Path(folder) / name).exists() for folder in folders), name


# One test, so that parallel workers do not each install.
def test_installation(installed):
    check_command(installed)
    check_module(installed)
    check_libraries(installed)
    if "NETRUN_TEST_GIT" in os.environ:
        check_nvidia_libraries(installed)
