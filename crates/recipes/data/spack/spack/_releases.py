"""Reads the releases of one recipe, of any age, with stand-ins for all that it cannot import."""

from __future__ import annotations

import ast
import builtins
import functools
import platform
import re
import sys
from types import ModuleType
from typing import Any, Iterator

from . import _directives, _files, _packages, package
from ._specs import Spec, Version, request

OTHER_DIRECTIVES = "conflicts depends_on extends license patch provides requires resource variant"
# The attributes from which build systems make a recipe's address. A registry's own is not known here.
ADDRESSES = {
    "pypi": "pypi:///{}",
    "cran": "cran:///{}_0.0.tar.gz",
    "gnu_mirror_path": "https://ftp.gnu.org/gnu/{}",
    "sourceforge_mirror_path": "https://prdownloads.sourceforge.net/{}",
    "sourceware_mirror_path": "https://sourceware.org/pub/{}",
    "xorg_mirror_path": "https://www.x.org/archive/individual/{}",
}


class StandIn:
    """Serves as a module, a base class, a decorator or a value."""

    def __init__(self, name: str) -> None:
        self.stands_for = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return StandIn(name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else self

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        has_base = any(isinstance(base, _directives.Declaring) for base in bases)
        is_first = self is next(base for base in bases if isinstance(base, StandIn))
        return (_packages.Package,) if is_first and not has_base and not self.stands_for.endswith("Builder") else ()

    def __instancecheck__(self, other: object) -> bool:
        return False

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __repr__(self) -> str:
        return self.stands_for

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    __add__ = __radd__ = __getitem__ = __or__ = __call__


class Builtins(dict):  # type: ignore[type-arg]
    """Older recipes got the build systems' names from `spack.package`."""

    def __missing__(self, name: str) -> StandIn:
        return StandIn(name)


def import_or_stand_in(api: ModuleType, name: str, *details: Any) -> Any:
    wanted = details[2] if len(details) > 2 else None
    if (name == "spack.package" and wanted) or (name in ("spack", "spack.pkgkit") and wanted == ("*",)):
        return api
    try:
        module = StandIn(name) if name.split(".")[0] == "spack" else __import__(name, *details)
        return module if all(hasattr(module, own) for own in wanted or () if own != "*") else StandIn(name)
    except (ImportError, KeyError):
        return StandIn(name)


class Release(Spec):
    """A spec of which only the version is known."""

    def __init__(self, name: str, version: str) -> None:
        super().__init__(name)
        self.version = Version(version)

    def satisfies(self, other: Any) -> bool:
        return self.version.satisfies(re.sub(r"^@([^ +~%^]+)$", r"\1", str(other)))

    __contains__ = satisfies


def address(cls: Any, entry: dict[str, Any]) -> str:
    source, pkg = entry["source"], cls(Release(cls.name, entry["name"]))
    if "commit" in source:
        git = re.sub(r"\.git$", "", source.get("git") or str(getattr(pkg, "git", "")))
        return f"{git}/archive/{source['tag']}.tar.gz" if "tag" in source else ""
    if "url" in source or not source["checksum"]:
        return str(source.get("url", ""))
    try:
        return str(pkg.url_for_version(Version(entry["name"])) or "")
    except Exception:  # It may need what only a resolved spec has.
        return ""


def evaluate(code: Any, machine: str) -> dict[str, Any]:
    system, _, cpu = machine.rpartition("-")
    platform.machine, platform.system = lambda: cpu or "x86_64", lambda: system.capitalize() or "Linux"
    vars(sys)["platform"] = system or "linux"
    others: list[str] = []
    resources: list[dict[str, Any]] = []

    def record(kind: str, *arguments: Any, **options: Any) -> None:
        others.append(re.sub(" at 0x[0-9a-f]+", "", f"{kind}{(*_directives.conditions, *arguments, options)}"))
        if kind != "resource":
            return
        when = " ".join(_directives.texts(*_directives.conditions, options.get("when")) or ())
        alone = re.match(r"[^^%]*?@=?([\w.-]+)(?:[ +~%^]|$)", when)
        if alone and options.get("url") and options.get("sha256"):
            described = {"name": alone[1], "url": str(options["url"]), "line": sys._getframe(1).f_lineno}
            resources.append(dict(described, source=_directives.source(options)))

    api = ModuleType("spack.package")
    vars(api).update(vars(package), **{kind: functools.partial(record, kind) for kind in OTHER_DIRECTIVES.split()})
    vars(api).update(macos_version=lambda: Version("15"))
    module = sys.modules[request["module"]] = ModuleType(request["module"])
    given = Builtins(vars(builtins), __import__=functools.partial(import_or_stand_in, api))
    vars(module).update(__builtins__=given, __file__=request["file"])
    exec(code, vars(module))
    classes = [own for own in vars(module).values() if isinstance(own, type) and hasattr(own, "declared")]
    classes = [own for own in classes if own.__module__ == module.__name__]
    if not classes:
        raise _files.SpackError("this file defines no package")
    cls: Any = max(classes, key=lambda own: len(own.declared("version")))
    cls.versions = dict(cls.versions)
    for name, form in ADDRESSES.items():
        if getattr(cls, name, None) and not getattr(cls, "url", None):
            cls.url = form.format(getattr(cls, name))
    releases = [dict(entry, url=address(cls, entry)) for entry in cls.declared("version")]
    releases = [entry for entry in releases if entry["file"] == request["file"]]
    listing = str(cls.list_url or "")
    return {"releases": releases, "resources": resources, "others": others, "listing": listing, "machine": machine}


class WithoutDeletions(ast.NodeTransformer):
    """A loop over a stand-in binds no name, so none can be deleted after it."""

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        is_of_names = all(isinstance(target, ast.Name) for target in node.targets)
        return ast.copy_location(ast.Pass(), node) if is_of_names else node


def read() -> list[dict[str, Any]]:
    code = compile(WithoutDeletions().visit(ast.parse(request["text"], request["file"])), request["file"], "exec")
    return [evaluate(code, machine) for machine in request["machines"]]
