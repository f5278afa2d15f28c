"""Follows a page of the manual from top to bottom, as a reader would. docs/testing.md has the rules."""

import io
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

from command import BINARY, ROOT, Netrun
from serving import served, watched_environment

TOOLS = Path(sys.executable).parent
COMPILER = TOOLS / "x86_64-conda-linux-gnu-g++"
ENVIRONMENT = os.environ | {
    "PATH": os.pathsep.join([str(BINARY.parent), str(TOOLS), os.environ["PATH"]]),
    "CXX": str(COMPILER),
    "CUDA_VISIBLE_DEVICES": "",
    # A page has its own home, but shares the downloaded models.
    "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
}
# The tests run after the build, and must not start another.
ALIASES = 'make() { command make --old-file=build "$@"; }; c++() { "$CXX" "$@"; }; '
REASON = re.compile(r"# (needs a GPU|takes minutes|runs until Ctrl-C)")
FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")
NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
FENCE = re.compile(r"^( *)(```+|~~~+)(.*)\n((?:.*\n)*?)\1\2$", re.M)


@dataclass
class Block:
    place: str
    language: str
    text: str


def read_blocks(page):
    text = page.read_text("utf-8")
    assert not re.search("```|~~~", FENCE.sub("", text)), f"{page.name} has a fence that is not closed"
    return [
        Block(f"{page.name}:{len(text[: match.start()].splitlines()) + 1}", match[3], match[4])
        for match in FENCE.finditer(text)
    ]


def shell(command, folder, status=0):
    process = subprocess.run(
        ["bash", "-o", "pipefail", "-c", ALIASES + command],
        cwd=folder,
        env=ENVIRONMENT | {"HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=900,
        check=False,
    )
    assert process.returncode == status, f"{command}: exit status {process.returncode}:\n{process.stdout}"
    return process.stdout


def is_printed(shown, printed, measured):
    """Whether one line matches. Numbers may differ by 1%, or by any amount if they were measured."""
    shown = re.sub(r"AMD EPYC, \d+ threads?", "...", " ".join(shown.split()))
    parts = re.split(rf"(\.\.\.|(?<![\w.]){NUMBER})", shown)
    numbers = [float(part) for part in parts[1::2] if part != "..."]
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [".*" if part == "..." else f" ?({NUMBER})" for part in parts[1::2]]
    match = re.fullmatch("".join(parts), " ".join(printed.split()))
    return bool(match) and (measured or [*map(float, match.groups())] == pytest.approx(numbers, rel=0.01))


@cache
def help_of(*program):
    if program[0] != "python":
        return shell(f"{shlex.join(program)} --help", ROOT)
    # In this process, which imports PyTorch only once.
    text = io.StringIO()
    with patch("sys.argv", [program[1], "--help"]), redirect_stdout(text), suppress(SystemExit):
        runpy.run_path(ROOT / program[1], run_name="__main__")
    passes_on = "parse_known_args" in (ROOT / program[1]).read_text("utf-8")
    return text.getvalue() + (help_of("netrun", "bench") if passes_on else "")


def check_without_running(command):
    """The program exists, and so do its targets or options."""
    words = [word for word in shlex.split(command, comments=True) if not re.match(r"[A-Z_]+=", word)]
    if words[0] == "make":
        shell(f"make --dry-run {shlex.join(words[1:])}", ROOT)
        return
    program = words[:2] if words[0] in ("netrun", "python", "pip") else words[:1]
    if program[0] == "netrun" and not re.fullmatch("[a-z]+", program[1]):
        program[1] = "run"
    if program[0] == "netrun":
        assert re.search(rf"^  {program[1]} ", help_of("netrun"), re.M), command
    if program[0] == "python" or program[0].startswith("build/"):
        assert (ROOT / program[-1]).is_file(), command
    for option in re.findall(r"(?<= )--\w[\w-]*", shlex.join(words)):
        assert re.search(rf"{option}(?![\w-])", help_of(*program)), f"{command}: no option {option}"


class Reader(ExitStack):
    """Works in a folder that has what the pages use of the checkout."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.python_names = {}
        self.statements = []
        self.address = "127.0.0.1:8000"
        self.script = None
        for name in [".env", "Makefile", "api", "build", "editors", "examples", "ir"]:
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(ROOT / name)

    def follow(self, blocks):
        for position, block in enumerate(blocks):
            print(block.place)
            if name := FILE_NAME.match(block.text):
                self.save(name[1], block.text, blocks[position + 1 :])
            else:
                run = getattr(self, f"run_{block.language}", None)
                assert run, f"{block.place}: nothing runs a block of '{block.language}'"
                run(block.text)
        if self.statements:
            self.run_program()

    def save(self, name, text, later):
        user = "cmake" if name.endswith("CMakeLists.txt") else Path(name).name
        assert any(user in block.text for block in later), f"nothing uses {name}"
        self.script = self.folder / name
        self.script.parent.mkdir(exist_ok=True)
        self.script.write_text(text, "utf-8")

    def run_diff(self, text):
        lines = text.splitlines(keepends=True)
        old, new = ("".join(line[1:] or line for line in lines if line[0] != sign) for sign in "+-")
        before = self.script.read_text("utf-8")
        assert before.count(old) == 1, f"the change does not fit:\n{before}"
        self.script.write_text(before.replace(old, new), "utf-8")

    def run_net(self, text):
        netrun = Netrun(self.folder)
        claims = dict(re.findall(r"^output (\w+).*# gives (.*)$", text, re.M))
        weights = ["--weights", "random"] if re.search(r"^weights ", text, re.M) else []
        results = netrun.evaluate(netrun.script(text), {}, claims, "--device", "cpu", *weights)
        for output, values in claims.items():
            assert results[output].ravel().tolist() == [float(value) for value in values.split(",")], output

    def run_sh(self, text):
        for command in text.replace("\\\n", "").splitlines():
            if REASON.search(command):
                check_without_running(command)
            elif command.startswith("netrun serve "):
                env = self.enter_context(watched_environment()) | {"CUDA_VISIBLE_DEVICES": ""}
                server = served(*shlex.split(command, comments=True)[2:], cwd=self.folder, env=env)
                _, self.address = self.enter_context(server)
            else:
                shell(command, self.folder)

    def run_console(self, text):
        before, *sessions = re.split(r"^\$ ", text, flags=re.M)
        assert not before, "a console block starts with a command"
        for session in sessions:
            command, *shown = session.splitlines()
            printed = shell(command, self.folder, status=int(" error: " in session))
            measured = re.match(r"netrun (bench|build|verify|calibrate) ", command)
            for line in shown:
                found = any(is_printed(line, each, measured) for each in printed.splitlines())
                assert found or not line, f"{command} did not print\n{line}\nbut\n{printed}"

    def run_python(self, text):
        code = compile(text.replace("127.0.0.1:8000", self.address), "the manual", "exec")
        if not REASON.match(text):
            with chdir(self.folder):
                exec(code, self.python_names)

    def run_cpp(self, text):
        self.statements += text.splitlines()

    def run_program(self):
        includes = [line for line in self.statements if line.startswith("#include")]
        body = [line for line in self.statements if line not in includes]
        lines = ["#include <netrun/netrun.h>", *includes, "int main() {", *body, "}"]
        (self.folder / "page.cpp").write_text("\n".join(lines), "utf-8")
        libraries = shlex.quote(str(BINARY.parent / "lib"))
        link = f"-L {libraries} -lnetrun_api -lnetrun_runtime -lnetrun_ir"
        link += f" -Wl,-rpath,{libraries},--allow-shlib-undefined"
        shell(f"c++ -std=c++20 -Iapi/include -Iir/include page.cpp {link} -o page && ./page", self.folder)
