"""Running programs, and changes to their environment."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import sys
from typing import Any, Iterator, MutableMapping

from ._files import SpackError, is_exe, listed


class ProcessError(SpackError):
    pass


class EnvironmentModifications:
    def __init__(self) -> None:
        self.changes: list[tuple[str, str, str, str]] = []

    def set(self, name: str, value: Any, **options: Any) -> None:
        self.changes.append(("set", name, str(value), ""))

    def unset(self, name: str) -> None:
        self.changes.append(("unset", name, "", ""))

    def set_path(self, name: str, elements: Any, separator: str = ":") -> None:
        self.set(name, separator.join(map(str, elements)))

    def prepend_path(self, name: str, path: Any, separator: str = ":") -> None:
        self.changes.append(("prepend", name, str(path), separator))

    def append_path(self, name: str, path: Any, separator: str = ":") -> None:
        self.changes.append(("append", name, str(path), separator))

    def remove_path(self, name: str, path: Any, separator: str = ":") -> None:
        self.changes.append(("remove", name, str(path), separator))

    def append_flags(self, name: str, value: Any, sep: str = " ") -> None:
        self.append_path(name, value, sep)

    def remove_flags(self, name: str, value: Any, sep: str = " ") -> None:
        self.remove_path(name, value, sep)

    def extend(self, other: EnvironmentModifications) -> None:
        self.changes += other.changes

    def apply_modifications(self, env: MutableMapping[str, str] = os.environ) -> None:
        for action, name, value, separator in self.changes:
            if action == "unset":
                env.pop(name, None)
            elif action == "set":
                env[name] = value
            else:
                is_kept = action == "append" and separator == " "
                old = [item for item in env.get(name, "").split(separator) if item and (is_kept or item != value)]
                env[name] = separator.join({"prepend": [value, *old], "append": [*old, value], "remove": old}[action])


@contextlib.contextmanager
def set_env(**values: str | None) -> Iterator[None]:
    def assign(pairs: dict[str, str | None]) -> None:
        for name, value in pairs.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})

    before = {name: os.environ.get(name) for name in values}
    assign(values)
    try:
        yield
    finally:
        assign(before)


class Executable:
    def __init__(self, name: Any) -> None:
        self.exe, self.changes, self.returncode = [str(name)], EnvironmentModifications(), 1

    path = property(lambda self: self.exe[0])
    name = property(lambda self: os.path.basename(self.path))
    command = property(lambda self: " ".join(self.exe))

    def __str__(self) -> str:
        return " ".join(self.exe)

    def add_default_arg(self, *arguments: Any) -> None:
        self.exe += map(str, arguments)

    def add_default_env(self, name: str, value: Any) -> None:
        self.changes.set(name, value)

    def add_default_envmod(self, changes: EnvironmentModifications) -> None:
        self.changes.extend(changes)

    def with_default_args(self, *arguments: Any) -> Executable:
        other = Executable(self.path)
        other.add_default_arg(*self.exe[1:], *arguments)
        other.add_default_envmod(self.changes)
        return other

    copy = with_default_args

    def __call__(
        self, *arguments: Any, output: Any = None, error: Any = None, input: Any = None, **options: Any
    ) -> Any:
        environment = {} if options.get("env") is not None else dict(os.environ)
        for changes in (self.changes, options.get("env") or {}, options.get("extra_env") or {}):
            environment.update(changes) if isinstance(changes, dict) else changes.apply_modifications(environment)
        command, captures = [*self.exe, *map(str, arguments)], (str, str.split)
        print("==>", " ".join(map(shlex.quote, command)), file=sys.stderr, flush=True)
        with contextlib.ExitStack() as files:

            def stream(given: Any, mode: str) -> Any:
                if isinstance(given, str):
                    return files.enter_context(open(given, mode))
                return subprocess.PIPE if given in captures else given

            streams = {"stdin": stream(input, "rb"), "stdout": stream(output, "wb"), "stderr": stream(error, "wb")}
            try:
                done = subprocess.run(command, env=environment, timeout=options.get("timeout"), check=False, **streams)
            except (OSError, subprocess.TimeoutExpired) as problem:
                raise ProcessError(f"cannot run {self.path}: {problem}") from problem
        self.returncode, allowed = done.returncode, options.get("ignore_errors", ())
        said = b"".join(filter(None, (done.stdout, done.stderr))).decode(errors="replace")
        is_allowed = done.returncode in (0, *([allowed] if isinstance(allowed, int) else allowed))
        if options.get("fail_on_error", True) and not is_allowed:
            raise ProcessError(f"{self.name} failed with status {done.returncode}", said[-2000:])
        return said if output in captures or error in captures else None


class MakeExecutable(Executable):
    def __init__(self, name: Any, *, jobs: int, supports_jobserver: bool = True) -> None:
        super().__init__(name)
        self.jobs = jobs

    def __call__(self, *arguments: Any, parallel: bool = True, jobs_env: Any = None, **options: Any) -> Any:
        jobs = self.jobs if parallel else 1
        if jobs_env:
            options["extra_env"] = {**options.get("extra_env", {}), jobs_env: str(jobs)}
        return super().__call__(f"-j{jobs}", *arguments, **options)


def which_string(*names: str, path: Any = None, required: bool = False) -> str | None:
    directories = ":".join(listed(os.environ.get("PATH", "") if path is None else path)).split(":")
    paths = (os.path.join(directory, name) for name in names for directory in (["."] if "/" in name else directories))
    found = next(filter(is_exe, paths), None)
    if not found and required:
        raise ProcessError(f"{names[0]} is not in {':'.join(directories)}")
    return found and os.path.abspath(found)


def which(*names: str, path: Any = None, required: bool = False) -> Executable | None:
    found = which_string(*names, path=path, required=required)
    return Executable(found) if found else None
