"""Runs and times commands, and the builds that several jobs share."""

from __future__ import annotations

import functools
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import inputs

ROOT = Path(__file__).resolve().parent.parent
DISTRIBUTIONS = ["el8", "el9", "el10", "sles15"]
THREADS = len(os.sched_getaffinity(0))
THREADED_ZSTD = f"w3T{THREADS}.zstdio"


@dataclass(frozen=True)
class Result:
    seconds: float
    megabytes: float
    peak_megabytes: float


@dataclass(frozen=True)
class Job:
    name: str
    target: float | None
    peer: Callable[[], Result]
    hoist: Callable[[], Result]


class Bench:
    def __init__(self, hoist: Path, tools: Path, work: Path, runs: int) -> None:
        self.program, self.tools, self.work, self.runs = hoist, tools, work, runs
        self.output, self.home = work / "output", work / "home"
        self.environment = {"HOME": str(self.home), "HOIST_CACHE": str(work / "cache")}
        # rpmbuild finds eu-strip among the tools.
        self.environment["PATH"] = f"/usr/bin:/bin:{tools}/bin"

    def measure(self, commands: list[list[str]], prepare: Callable[[], object]) -> Result:
        """The run of median time. Each starts with the inputs in the page cache and no writeback pending."""
        results: list[Result] = []
        while len(results) < self.runs and sum(result.seconds for result in results) < 60:
            shutil.rmtree(self.output, ignore_errors=True)
            prepare()
            os.sync()
            started = time.perf_counter()
            peak = max(self.run(command) for command in commands)
            seconds = time.perf_counter() - started
            size = sum(path.lstat().st_size for path in self.output.rglob("*") if not path.is_dir())
            results.append(Result(seconds, size / 1e6, peak))
        median = statistics.median_low(result.seconds for result in results)
        return next(result for result in results if result.seconds == median)

    def run(self, command: list[str]) -> float:
        """Give the peak memory of the command's largest process."""
        log, peak = self.work / "log", self.work / "peak"
        with log.open("w") as file:
            timed = ["/usr/bin/time", "-f", "%M", "-o", str(peak), *command]
            status = subprocess.run(timed, env=self.environment, stdout=file, stderr=file, check=False).returncode
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-2000:]}")
        return int(peak.read_text()) * 1024 / 1e6

    def script(self, text: str, *paths: Path) -> Result:
        """Time shell commands in an empty home. $0 is the output's directory, and the paths follow it."""

        def prepare() -> None:
            self.reset(self.work)
            self.output.mkdir()

        return self.measure([["bash", "-ec", f"cd; {text}", str(self.output), *map(str, paths)]], prepare)

    def reset(self, sources: Path, macros: str = "") -> None:
        for directory in (self.work / "cache", self.home):
            shutil.rmtree(directory, ignore_errors=True)
        self.home.mkdir()
        (self.home / ".rpmmacros").write_text(f"%_sourcedir {sources}\n%_rpmdir {self.output}\n{macros}")
        subprocess.run(["cat", *sources.glob("*x86_64*.tar.xz"), "/dev/null"], stdout=subprocess.DEVNULL, check=True)

    @functools.cache  # noqa: B019 (there is one bench, and jobs share their peers)
    def rpmbuild(self, spec: Path, sources: Path, payload: str, *, is_tuned: bool, dists: int = 1) -> Result:
        macros = f"%_binary_payload {payload}\n" if payload else ""
        macros += f"%__xz {self.tools}/bin/xz -T0\n" if is_tuned else ""
        command = [f"{self.tools}/bin/rpmbuild", "-bb", "--quiet", str(spec)]
        commands = [[*command, "-D", f"dist .{name}"] for name in DISTRIBUTIONS[:dists]] if dists > 1 else [command]
        return self.measure(commands, lambda: self.reset(sources, macros))

    def build_command(self, spec: Path, sources: Path, *options: str) -> list[str]:
        return [str(self.program), "build", str(spec), "--sources", str(sources), "-o", str(self.output), *options]

    @functools.cache  # noqa: B019
    def cold(self, spec: Path, sources: Path, *options: str) -> Result:
        return self.measure([self.build_command(spec, sources, *options)], lambda: self.reset(sources))

    def after_edit(self, spec: Path, sources: Path) -> Result:
        edited = self.work / spec.name
        self.reset(sources)
        self.run(self.build_command(spec, sources))

        def edit() -> None:
            edited.write_text(spec.read_text().replace("%{?dist}", f".{time.time_ns()}%{{?dist}}", 1))

        return self.measure([self.build_command(edited, sources)], edit)

    def drop_in(self, spec: Path, sources: Path) -> Result:
        command = ["env", f"RPM_CONFIGDIR={self.tools}/lib/rpm", str(self.program), "rpmbuild", "-bb", "--quiet"]
        return self.measure([[*command, str(spec)]], lambda: self.reset(sources, f"%_binary_payload {THREADED_ZSTD}\n"))

    @functools.cache  # noqa: B019
    def finished_cudnn(self, spec: Path) -> Path:
        self.reset(inputs.cudnn())
        self.run([*self.build_command(spec, inputs.cudnn())[:-1], str(self.work / "finished")])
        return max((self.work / "finished").iterdir(), key=lambda path: path.stat().st_size)

    def reissue(self, spec: Path, *command: str) -> Result:
        """The package is the command's last argument."""
        package = str(self.finished_cudnn(spec))
        return self.measure([[*command, package]], lambda: self.reset(self.work))

    @functools.cache  # noqa: B019
    def repository(self) -> Path:
        self.reset(self.work)
        directory, spec = self.work / "repository", self.work / "split.spec"
        spec.write_text(inputs.split_spec(2000))
        self.run([*self.build_command(spec, inputs.many_files())[:-1], str(directory), "--allow-foreign-binaries"])
        return directory

    def index(self, *command: str) -> Result:
        directory = self.repository()
        return self.measure([[*command, str(directory)]], lambda: shutil.rmtree(directory / "repodata", True))
