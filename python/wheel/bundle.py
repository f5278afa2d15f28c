"""Copies the libraries that a package's binaries need into it: `bundle.py PACKAGE ENVIRONMENT`.

The copies get names of their own, so that they never meet another version in the same process. auditwheel
does that too, but leaves libstdc++ to the system, and most systems' is too old.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE, TOOLS = map(Path, sys.argv[1:])
BINUTILS = "x86_64-conda-linux-gnu-"
# The environment has these too. NVIDIA's come from its wheels, and a process must have only one unwinder.
NOT_BUNDLED = ("libnvrtc.", "libcublas", "libcudnn", "libgcc_s.")
NVIDIA_FOLDERS = ["nvidia/cu13/lib", "nvidia/cudnn/lib"]
# That name may lead to LLVM's OpenMP, which aborts when it meets another copy of itself.
SUBSTITUTES = {"libgomp.so.1": "libgomp.so"}


def run(tool: str, *arguments: str | Path) -> list[str]:
    return subprocess.check_output([TOOLS / "bin" / tool, *arguments], text=True).splitlines()


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def private_name(name: str) -> str:
    return name.replace(".so", "-netrun.so", 1)


def find_library(name: str) -> Path | None:
    places = (TOOLS / folder / SUBSTITUTES.get(name, name) for folder in ("lib", "lib/graphviz"))
    return None if name.startswith(NOT_BUNDLED) else next(filter(Path.exists, places), None)


def gather(binaries: list[Path]) -> dict[Path, list[str]]:
    """Each of the binaries and of the copies, with the names of the copied libraries that it needs."""
    needs: dict[Path, list[str]] = {}
    while binaries:
        binary = binaries.pop()
        needs[binary] = []
        for name in run("patchelf", "--print-needed", binary):
            if (source := find_library(name)) is None:
                continue
            needs[binary].append(name)
            copy = PACKAGE / "lib" / private_name(name)
            if not copy.exists():
                shutil.copy(source, copy)
                binaries.append(copy)
    return needs


def clashing_symbols(library: Path) -> set[str]:
    """Those that the loader would mix with another copy's in spite of the file's name.

    It keeps one definition of each `u` symbol for the whole process, and PyTorch puts all of the system's
    libstdc++ ahead of ours.
    """
    is_runtime = library.name.startswith("libstdc++")
    lines = run(BINUTILS + "nm", "--dynamic", "--defined-only", "--without-symbol-versions", library)
    return {name for _, kind, name in map(str.split, lines) if kind == "u" or (is_runtime and kind != "A")}


def search_path(binary: Path) -> str:
    folders = [PACKAGE / "lib", *(PACKAGE.parent / folder for folder in NVIDIA_FOLDERS)]
    return ":".join(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders)


def rewrite(binary: Path, needed: list[str], renames: str) -> None:
    run(BINUTILS + "strip", binary)
    run("patchelf", "--rename-dynamic-symbols", renames, binary)
    options = [word for name in needed for word in ("--replace-needed", name, private_name(name))]
    if "-netrun.so" in binary.name:
        options += ["--set-soname", binary.name]
    if options:
        run("patchelf", *options, binary)
    # Unlike a RUNPATH, it also serves the libraries that NVIDIA's own load later.
    run("patchelf", "--force-rpath", "--set-rpath", search_path(binary), binary)


def main() -> None:
    own = [path for path in PACKAGE.rglob("*") if path.is_file() and is_binary(path)]
    needs = gather(list(own))
    symbols = {name for library in needs.keys() - set(own) for name in clashing_symbols(library)}
    with tempfile.NamedTemporaryFile("w") as renames:
        renames.writelines(f"{name} {name}.netrun\n" for name in sorted(symbols))
        renames.flush()
        for binary, needed in needs.items():
            rewrite(binary, needed, renames.name)


main()
