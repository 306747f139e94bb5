"""Helpers for files."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import os
import re
import shutil
from typing import Any, Iterable, Iterator


class SpackError(Exception):
    def __init__(self, message: Any = "", long_message: Any = None, **details: Any) -> None:
        super().__init__(f"{message}\n{long_message}" if long_message else message)


class NoLibrariesError(SpackError):
    pass


def dedupe(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def listed(one_or_more: Any) -> list[str]:
    return [str(one_or_more)] if isinstance(one_or_more, (str, os.PathLike)) else list(map(str, one_or_more))


def is_system_path(path: Any) -> bool:
    return bool(re.fullmatch(r"(/usr(/local)?)?/*(bin|bin64|include|lib|lib64)?/*", str(path)))


def join_path(*parts: Any) -> str:
    return os.path.join(*map(str, parts))


def ancestor(path: str, n: int = 1) -> str:
    return os.path.abspath(os.path.join(path, *[".."] * n))


def is_exe(path: Any) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def mkdirp(*paths: Any, mode: int = 0o777) -> None:
    for path in paths:
        os.makedirs(path, mode, exist_ok=True)


def touch(path: Any) -> None:
    with open(path, "a"):
        os.utime(path)


def set_executable(path: Any) -> None:
    mode = os.stat(path).st_mode
    os.chmod(path, mode | (mode & 0o444) >> 2)


def set_install_permissions(path: Any) -> None:
    if not os.path.islink(path):
        os.chmod(path, 0o755 if os.path.isdir(path) else 0o644)


def force_remove(*paths: Any) -> None:
    for path in filter(os.path.lexists, paths):
        os.remove(path)


def force_symlink(source: Any, link: Any) -> None:
    force_remove(link)
    os.symlink(source, link)


def remove_linked_tree(path: Any) -> None:
    shutil.rmtree(os.path.realpath(path), ignore_errors=True)
    force_remove(path)


def remove_directory_contents(directory: Any) -> None:
    for entry in os.scandir(directory) if os.path.exists(directory) else ():
        shutil.rmtree(entry) if entry.is_dir(follow_symlinks=False) else os.remove(entry)


def matching(pattern: Any) -> list[str]:
    found = sorted(glob.glob(str(pattern)))
    if not found:
        raise FileNotFoundError(f"no file matches {pattern}")
    return found


def copy(src: Any, dest: Any) -> None:
    if len(matching(src)) > 1 and not os.path.isdir(dest):
        raise NotADirectoryError(f"several files match {src}, and {dest} is no directory")
    for path in matching(src):
        shutil.copy(path, dest)


def copy_tree(src: Any, dest: Any, symlinks: bool = True, ignore: Any = None) -> None:
    for top in map(os.path.abspath, matching(src)):
        if os.path.join(os.path.abspath(dest), "").startswith(os.path.join(top, "")):
            raise ValueError(f"{dest} is inside {top}")
        mkdirp(dest)
        for directory, directories, files in os.walk(top, followlinks=not symlinks):
            below = os.path.relpath(directory, top)
            for name in directories + files:
                path, target = os.path.join(directory, name), os.path.join(dest, below, name)
                if ignore and ignore(os.path.normpath(os.path.join(below, name))):
                    directories[:] = [kept for kept in directories if kept != name]
                elif symlinks and os.path.islink(path):
                    force_symlink(os.readlink(path).replace(top, os.path.abspath(dest), 1), target)
                elif os.path.isdir(path):
                    mkdirp(target)
                else:
                    force_remove(target)
                    shutil.copy2(path, target)


@contextlib.contextmanager
def working_dir(path: Any, create: bool = False) -> Iterator[None]:
    before = os.getcwd()
    if create:
        mkdirp(path)
    os.chdir(path)
    try:
        yield
    finally:
        os.chdir(before)


@contextlib.contextmanager
def keep_modification_time(*paths: Any) -> Iterator[None]:
    before = {path: os.stat(path) for path in paths if os.path.exists(path)}
    yield
    for path in filter(os.path.exists, before):
        os.utime(path, ns=(before[path].st_atime_ns, before[path].st_mtime_ns))


@contextlib.contextmanager
def safe_remove(*patterns: Any) -> Iterator[None]:
    """Nothing is put back after a failure, since hoist then drops the whole prefix."""
    for path in [path for pattern in patterns for path in glob.glob(str(pattern))]:
        remove_linked_tree(path) if os.path.isdir(path) and not os.path.islink(path) else os.remove(path)
    yield


def filter_file(regex: Any, repl: Any, *paths: Any, string: bool = False, **options: Any) -> None:
    def replace(found: re.Match[str]) -> str:
        if callable(repl):
            return str(repl(found))
        return re.sub(r"\\([1-9])", lambda group: found[int(group[1])] or "", str(repl).replace("\\\\", "\\"))

    pattern = re.compile(re.escape(str(regex)) if string else regex)
    start, stop = options.get("start_at"), options.get("stop_at")
    for path in filter(os.path.exists, paths) if options.get("ignore_absent") else paths:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            lines = file.readlines()
        is_on = start is None
        for index, line in enumerate(lines):
            if is_on and line.strip() == stop:
                break
            lines[index], is_on = pattern.sub(replace, line) if is_on else line, is_on or line.strip() == start
        mode = os.stat(path).st_mode
        os.chmod(path, mode | 0o200)
        with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.writelines(lines)
        os.chmod(path, mode)


class FileFilter:
    def __init__(self, *filenames: Any) -> None:
        self.filenames = filenames

    def filter(self, regex: Any, repl: Any, string: bool = False, **options: Any) -> None:
        filter_file(regex, repl, *self.filenames, string=string, **options)


def find(root: Any, files: Any, recursive: bool = True, max_depth: int | None = None) -> list[str]:
    root, found = os.path.abspath(root), []
    for directory, directories, names in os.walk(root):
        depth = directory[len(root) :].count("/")
        found += [os.path.join(directory, name) for name in sorted(names + directories)]
        if not recursive or depth == max_depth:
            directories.clear()
    found.sort(key=lambda path: (path.count("/"), path))

    def hits(pattern: str) -> list[str]:
        if "/" in pattern and not recursive:
            return sorted(glob.glob(os.path.join(glob.escape(root), pattern)))
        return [
            path for path in found if fnmatch.fnmatchcase("/".join(path.split("/")[-1 - pattern.count("/") :]), pattern)
        ]

    return dedupe(path for pattern in listed(files) for path in hits(pattern))


def find_first(root: Any, files: Any, bfs_depth: int = 2) -> str | None:
    return next(iter(find(root, files)), None)


class FileList:
    def __init__(self, files: Any) -> None:
        self.files = dedupe(listed(files))

    def __getitem__(self, index: Any) -> Any:
        return self.files[index] if isinstance(index, int) else type(self)(self.files[index])

    def __len__(self) -> int:
        return len(self.files)

    def __add__(self, other: Any) -> Any:
        return type(self)(self.files + list(other))

    __radd__ = __add__

    def joined(self, separator: str = " ") -> str:
        return separator.join(self.files)

    __str__ = joined

    @property
    def directories(self) -> list[str]:
        return dedupe(filter(None, map(os.path.dirname, self.files)))

    basenames = property(lambda self: dedupe(map(os.path.basename, self.files)))


class LibraryList(FileList):
    libraries = property(lambda self: self.files)
    names = property(lambda self: dedupe(re.sub(r"^lib|\.(so|a)(\.[\d.]+)?$", "", name) for name in self.basenames))
    search_flags = property(lambda self: " ".join(f"-L{directory}" for directory in self.directories))
    link_flags = property(lambda self: " ".join(f"-l{name}" for name in self.names))
    ld_flags = property(lambda self: f"{self.search_flags} {self.link_flags}")


class HeaderList(FileList):
    def __init__(self, files: Any) -> None:
        super().__init__(files)
        self.macros: list[str] = []
        self.stated: list[str] | None = None

    @property
    def directories(self) -> list[str]:
        return self.stated or dedupe(re.sub(r"(.*/include)/.*", r"\1", path) for path in super().directories)

    @directories.setter
    def directories(self, value: Any) -> None:
        self.stated = listed(value)

    def add_macro(self, macro: str) -> None:
        self.macros.append(macro)

    headers = property(lambda self: self.files)
    names = property(lambda self: dedupe(os.path.splitext(name)[0] for name in self.basenames))
    include_flags = property(lambda self: " ".join(f"-I{directory}" for directory in self.directories))
    macro_definitions = property(lambda self: " ".join(self.macros))
    cpp_flags = property(lambda self: " ".join([self.include_flags, *self.macros]))


def find_headers(headers: Any, root: Any, recursive: bool = False) -> HeaderList:
    endings = ("h", "hpp", "hxx", "hh", "H", "txx", "tcc", "icc", "mod", "inc", "cuh")
    return HeaderList(find(root, [f"{name}.{ending}" for name in listed(headers) for ending in endings], recursive))


def find_libraries(
    libraries: Any, root: Any, shared: bool = True, recursive: bool = False, **options: Any
) -> LibraryList:
    names = [f"{name}.{'so' if shared else 'a'}" for name in listed(libraries)]
    if not recursive:
        return LibraryList(find(root, names, False))
    # An external's root may be all of /usr, so the usual places come first.
    usual = [path for path in (join_path(root, "lib"), join_path(root, "lib64")) if os.path.isdir(path)]
    places = [(path, depth) for depth in (0, 1) for path in usual] + [(root, options.get("max_depth"))]
    return LibraryList(next(filter(None, (find(path, names, max_depth=depth) for path, depth in places)), []))


def find_system_libraries(libraries: Any, shared: bool = True) -> LibraryList:
    found = (find_libraries(name, "/usr", shared, recursive=True, max_depth=2) for name in listed(libraries))
    return LibraryList([one[0] for one in found if one])
