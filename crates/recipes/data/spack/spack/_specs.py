"""Versions and resolved specs. What they mean is asked of hoist, through a pipe."""

from __future__ import annotations

import functools
import json
import os
import re
import subprocess
from types import SimpleNamespace
from typing import Any, Iterator

from . import _files

# The request that hoist made of this process.
request: dict[str, Any] = {}
nodes: list[Spec] = []


@functools.lru_cache(maxsize=None)
def helper() -> Any:
    command = [request["hoist"], "__helper", "spack", request["path"]]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}, text=True)


@functools.lru_cache(maxsize=None)
def ask(question: str, *arguments: Any) -> Any:
    print(json.dumps({question: arguments}), file=helper().stdin, flush=True)
    answer = json.loads(helper().stdout.readline())
    if "Err" in answer:
        raise ValueError(answer["Err"])
    return answer["Ok"]


@functools.total_ordering
class Version:
    def __init__(self, text: Any) -> None:
        self.string = str(text)

    @property
    def order(self) -> Any:
        return ask("order", self.string, None)

    @property
    def version(self) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        return tuple(part[1] if part[0] == 1 else part[2] for part in self.order[0]), tuple(self.order[1])

    def __str__(self) -> str:
        return self.string

    __repr__ = __str__

    def __format__(self, form: str) -> str:
        return format(self.string, form)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self.order == other.order

    def __lt__(self, other: Version) -> bool:
        return bool(self.order < other.order)

    def __hash__(self) -> int:
        return hash(str(self.order))

    def __len__(self) -> int:
        return len(self.version[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.version[0])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int):
            return self.version[0][index]
        parts = re.findall(r"(?:[0-9]+|[a-zA-Z]+)[_.-]*", self.string)[: len(self)]
        return Version("".join(parts[index]).rstrip("_.-"))

    def __contains__(self, other: Any) -> bool:
        return Version(other).satisfies(self)

    def satisfies(self, other: Any) -> bool:
        return bool(ask("within", self.string, str(other)))

    def up_to(self, count: int) -> Any:
        return self[:count]

    def separated(self, mark: str) -> Version:
        return Version(re.sub("[_.-]", mark, self.string))

    def isdevelop(self) -> bool:
        return any(part[0] == 2 for part in self.order[0])

    def is_prerelease(self) -> bool:
        return bool(self.order[1] != [3])

    dotted = property(lambda self: self.separated("."))
    dashed = property(lambda self: self.separated("-"))
    underscored = property(lambda self: self.separated("_"))
    joined = property(lambda self: self.separated(""))
    up_to_1 = property(lambda self: self[:1])
    up_to_2 = property(lambda self: self[:2])
    up_to_3 = property(lambda self: self[:3])
    dotted_numeric_string = property(lambda self: ".".join(str(n if isinstance(n, int) else 0) for n in self))


class Prefix(str):
    def __getattr__(self, name: str) -> Prefix:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.join(name)

    def join(self, name: str) -> Prefix:  # type: ignore[override]
        return Prefix(os.path.join(self, name))


class Target(str):
    """A CPU family. hoist builds for no narrower one, so it has no optional feature."""

    family = generic = microarchitecture = property(lambda self: self)
    name = property(str.__str__)
    vendor, features, ancestors = "generic", (), ()

    def __contains__(self, feature: object) -> bool:
        return False

    def optimization_flags(self, *compiler: Any) -> str:
        return ""


class Variant:
    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, tuple(value) if isinstance(value, list) else value
        self.values = self.value if isinstance(self.value, tuple) else (self.value,)

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def __str__(self) -> str:
        return "~+"[self.value] + self.name if isinstance(self.value, bool) else f"{self.name}={','.join(self.values)}"


FLAGS = ("cflags", "cxxflags", "fflags", "cppflags", "ldflags", "ldlibs")


class Spec:
    """A node of the graph. One that a recipe makes from text has only that text and a name."""

    platform, is_develop = "linux", False
    query: tuple[str, ...] = ()

    def __init__(self, text: str = "") -> None:
        self.text, self.concrete, self.name = text, False, re.split(r"[^\w-]", text.strip())[0]

    def resolve(self, index: int, node: dict[str, Any]) -> Spec:
        self.index, self.node, self.concrete, self.name = index, node, True, node["name"]
        self.version, self.prefix, self.text = Version(node["version"]), Prefix(node["prefix"]), node["text"]
        self.variants = {name: Variant(name, value) for name, value in node["variants"].items()}
        self.external, self.external_path = bool(node["external"]), node["external"] and self.prefix
        self.extra_attributes = {"compilers": node["compilers"]}
        self.compiler_flags = {name: node["flags"].get(name, "").split() for name in FLAGS}
        self.os, self.target, self.versions = request["graph"]["os"], Target(request["cpu"]), self.version
        self.architecture = SimpleNamespace(platform=self.platform, os=self.os, target=self.target)
        return self

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(self.text)

    @property
    def package(self) -> Any:
        from ._packages import package_of

        return package_of(self.index)

    def satisfies(self, other: Any) -> bool:
        return bool(ask("satisfies", self.index, str(other)))

    intersects = satisfies

    def __contains__(self, other: Any) -> bool:
        return bool(ask("contains", self.index, str(other)))

    def edges_to_dependencies(self, name: Any = None, deptype: Any = "all", virtuals: Any = None) -> list[Any]:
        types = {deptype} if isinstance(deptype, str) else set(deptype)
        wanted = {virtuals} if isinstance(virtuals, str) else set(virtuals or ())
        edges = [SimpleNamespace(spec=nodes[edge["node"]], parent=self, **edge) for edge in self.node["edges"]]
        edges = [edge for edge in edges if name in (None, edge.spec.name) and types & {"all", *edge.types}]
        return [edge for edge in edges if not wanted or wanted & set(edge.virtuals)]

    def dependencies(self, name: Any = None, deptype: Any = "all", virtuals: Any = None) -> list[Spec]:
        return [edge.spec for edge in self.edges_to_dependencies(name, deptype, virtuals)]

    def has_virtual_dependency(self, virtual: str) -> bool:
        return bool(self.dependencies(virtuals=virtual))

    def traverse(self, root: bool = True, deptype: Any = "all", order: str = "pre", cover: str = "nodes") -> list[Spec]:
        """Each node once; dependents come before their dependencies, unless the order is `post`."""
        reached = {self.index}
        for node in reversed(nodes[: self.index + 1]):
            reached.update(own.index for own in (node.dependencies(deptype=deptype) if node.index in reached else ()))
        return [nodes[index] for index in sorted(reached, reverse=order != "post") if root or index != self.index]

    def __getitem__(self, query: str) -> Any:
        name, _, parameters = query.partition(":")
        if name == "compiler-wrapper":
            return SimpleNamespace(package=SimpleNamespace(bin_dir=lambda: request["wrappers"]))
        index = ask("find", self.index, name)
        if index is None:
            raise KeyError(f"{self.name} does not depend on {name}")
        found = Spec()
        vars(found).update(vars(nodes[index]), query=(name, *filter(None, parameters.split(","))))
        return found

    @property
    def last_query(self) -> Any:
        name, *parameters = self.query or (self.name,)
        return SimpleNamespace(name=name, extra_parameters=parameters, isvirtual=name != self.name)

    def forwarded(self, what: str) -> Any:
        package = self.package
        package.spec.query = self.query
        names = (f"{self.last_query.name}_{what}", what)
        return next((getattr(package, name) for name in names if hasattr(type(package), name)), None)

    @property
    def libs(self) -> Any:
        own, name = self.forwarded("libs"), "lib" + re.sub("^lib", "", self.name).replace("-", "?")
        usual = (_files.find_libraries(name, self.home, shared, recursive=True) for shared in (True, False))
        found = next(filter(None, usual), None) if own is None else own
        if found is None:
            raise _files.NoLibrariesError(f"{self.name} has no {name} under {self.home}")
        return found

    @property
    def headers(self) -> Any:
        own = self.forwarded("headers")
        return _files.find_headers("*", self.home.include, recursive=True) if own is None else own

    @property
    def home(self) -> Any:
        return self.forwarded("home") or self.prefix

    @property
    def command(self) -> Any:
        from ._commands import which

        return self.forwarded("command") or which(self.name, path=self.home.bin, required=True)

    @property
    def compiler(self) -> Any:
        return next(iter(self.dependencies(virtuals=("c", "cxx", "fortran"))), None)

    def dag_hash(self, length: int | None = None) -> str:
        return str(self.node["hash"][:length])

    def format(self, form: str = "{name}@{version}") -> str:
        def field(found: re.Match[str]) -> str:
            path = found[2].split(".")
            return found[1] + str(self.dag_hash() if path == ["hash"] else functools.reduce(getattr, path, self))

        return re.sub(r"\{([@/%]?)([\w.]+)(?::\d+)?\}", field, form)
