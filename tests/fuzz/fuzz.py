"""Runs the fuzzers in turns, until each has had its CPU time. A later run goes on where this one stopped.

The folder keeps `totals`, a corpus for each target, and in `findings/` each failing input beside its log.
"""

import argparse
import hashlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from seeds import ROOT, TARGETS, dictionary

TURN_SECONDS = 300
# Frames are several times larger under the sanitizer, and the limits on nesting are set for real ones.
STACK_BYTES = 32 << 20
ENVIRONMENT = {
    # As the system's does, the allocator refuses a tensor that is too large. Libraries that are built without
    # the sanitizer do not tell it how full their containers are.
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=256:detect_container_overflow=0"
    ":quarantine_size_mb=32:malloc_context_size=2:allow_addr2line=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:allow_addr2line=1",
    "OMP_NUM_THREADS": "1",
}


@dataclass
class Total:
    seconds: float = 0
    executions: int = 0
    edges: int = 0


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def last_number(pattern: str, log: str) -> int:
    return int([0, *re.findall(pattern, log, re.M)][-1])


class Campaign:
    def __init__(self, folder: Path, programs: Path, seconds: float, targets: list[str]) -> None:
        self.folder, self.programs, self.seconds = folder, programs, seconds
        self.idle = set(targets)
        self.totals = {name: Total() for name in TARGETS}
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        (folder / "findings").mkdir(parents=True, exist_ok=True)
        if (folder / "totals").exists():
            for name, *numbers in map(str.split, (folder / "totals").read_text().splitlines()[1:]):
                self.totals[name] = Total(float(numbers[0]), int(numbers[1]), int(numbers[2]))

    def report(self) -> str:
        rows = [("target", "cpu_seconds", "executions", "edges")]
        rows += [
            (name, f"{t.seconds:.0f}", str(t.executions), str(t.edges)) for name, t in self.totals.items()
        ]
        return "".join("{:12}{:>12}{:>12}{:>8}\n".format(*row) for row in rows)

    def prepare(self, name: str) -> None:
        """The fuzzer works in `scratch/`, and may read nothing else."""
        make_seeds, sources, longest = TARGETS[name]
        home = self.folder / name
        if (home / "dictionary").exists():
            return
        shutil.copytree(ROOT / "tests/frontend/files/imported", home / "scratch/imported", dirs_exist_ok=True)
        (home / "corpus").mkdir(exist_ok=True)
        for seed in make_seeds(home / "scratch"):
            if len(seed) <= longest:
                (home / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        (home / "dictionary").write_text(dictionary(sources))

    def take_turn(self, name: str) -> None:
        home, total = self.folder / name, self.totals[name]
        command = [str(self.programs / f"{name}_fuzzer"), "../corpus", "-dict=../dictionary"]
        command += [f"-max_len={TARGETS[name][2]}", f"-artifact_prefix=../../findings/{name}-"]
        command += ["-timeout=0", "-report_slow_units=100000", "-print_funcs=0", "-print_final_stats=1"]
        command += ["-mutate_depth=3", "-entropic_scale_per_exec_time=1"]
        allowed = min(TURN_SECONDS, self.seconds - total.seconds)
        with (home / "log").open("wb") as output:
            process = subprocess.Popen(
                command, cwd=home / "scratch", env=os.environ | ENVIRONMENT, stderr=output
            )
            used = 0.0
            while process.poll() is None and (used := cpu_seconds(process)) < allowed:
                if self.stopped.wait(1):
                    break
            process.terminate()
            process.wait()
        log = (home / "log").read_text(errors="replace")
        if finding := re.search(r"Test unit written to (\S+)", log):
            path = home / "scratch" / finding[1]
            path.with_suffix(".log").write_text(re.sub(r"^#\d+\t.*\n", "", log, flags=re.M))
            # A failing seed would end every turn at once.
            (home / "corpus" / path.name.rpartition("-")[2]).unlink(missing_ok=True)
        elif "run interrupted" not in log and not self.stopped.is_set():
            raise RuntimeError(f"{command[0]} failed; see {home / 'log'}")
        total.seconds += used
        total.executions += last_number(r"number_of_executed_units: (\d+)", log)
        total.edges = last_number(r" cov: (\d+)", log)

    def work(self) -> None:
        while not self.stopped.is_set():
            with self.lock:
                name = min(self.idle, key=lambda name: self.totals[name].seconds, default=None)
                if name is None or self.totals[name].seconds >= self.seconds:
                    return
                self.idle.remove(name)
            self.prepare(name)
            self.take_turn(name)
            with self.lock:
                self.idle.add(name)
                (self.folder / "totals").write_text(self.report())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=20, help="of CPU time for each target, in all")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-sanitized/fuzzing")
    parser.add_argument("--programs", type=Path, default=ROOT / "build-sanitized/tests/fuzz")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
    campaign = Campaign(given.folder.resolve(), given.programs.resolve(), 60 * given.minutes, given.targets)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: campaign.stopped.set())
    with ThreadPoolExecutor(given.jobs) as pool:
        for worker in [pool.submit(campaign.work) for _ in range(given.jobs)]:
            worker.result()
    findings = sorted(given.folder.glob("findings/*.log"))
    print(campaign.report(), *findings, sep="\n")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
