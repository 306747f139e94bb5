"""Answers one request of hoist's: to read recipes, to give their releases or addresses, or to build one."""

from __future__ import annotations

import functools
import json
import os
import platform
import re
import signal
import sys
import traceback
from types import ModuleType
from typing import Any

import spack

from . import _build, _directives, _files, _packages, _releases, _specs, package
from ._specs import request

MOST_SECONDS = 10


def describe(error: BaseException) -> dict[str, Any]:
    """The message, with the innermost line of a recipe, or else of a build system."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    places = [place for place in places if "/spack_repo/" in place[0] or place[0] == request.get("file")]
    file, line = ([place for place in places if "/build_systems/" not in place[0]] or places or [("", 0)])[-1]
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    is_plain = type(error).__module__.startswith("spack") or isinstance(error, (NotImplementedError, TimeoutError))
    return {"message": message if is_plain else f"{type(error).__name__}: {message}", "file": file, "line": line or 0}


def give_up(*details: object) -> None:
    raise TimeoutError(f"the recipe is still being read after {MOST_SECONDS} seconds; it may loop without end")


@functools.lru_cache(maxsize=None)
def imported_by(name: str) -> set[str]:
    """The modules of the repositories that this one names, found among what it holds and in its import lines."""
    module = sys.modules[name]
    found = {
        getattr(own, "__name__" if isinstance(own, ModuleType) else "__module__", "") for own in vars(module).values()
    }
    with open(module.__file__ or "", "rb") as file:
        for dots, rest in re.findall(rb"^\s*from (\.*)([\w.]*) import", file.read(), re.MULTILINE):
            found.add(".".join(filter(None, [*(name.split(".")[: -len(dots)] if dots else []), rest.decode()])))
    return {
        own for own in found if str(own).startswith("spack_repo.") and getattr(sys.modules.get(own), "__file__", None)
    }


def read(module: str) -> dict[str, Any]:
    for stack in (_directives.pending, _directives.pending_callbacks, _directives.conditions, _directives.defaults):
        stack.clear()
    signal.alarm(MOST_SECONDS)
    try:
        cls = _packages.package_class(module)
    except (Exception, SystemExit) as error:
        return {"Err": describe(error)}
    finally:
        signal.alarm(0)
    modules = [module]
    for name in modules:
        modules += sorted(imported_by(name) - set(modules))
    recipe: dict[str, Any] = {"summary": " ".join((cls.__doc__ or "").split()), "homepage": str(cls.homepage or "")}
    recipe.update(inputs=[sys.modules[name].__file__ for name in modules])
    for entry in cls.inherited("_directives"):
        if not (entry.get("is_implied") and cls.name == "python-venv"):
            recipe.setdefault(entry["kind"], []).append({key: own for key, own in entry.items() if key != "_values"})
    return {"Ok": recipe}


def read_all() -> dict[str, Any]:
    """Goes on to their dependencies, since hoist will most likely ask for those next."""
    answers, queue = {}, list(request["names"])
    for name in queue:
        if name not in answers and name in request["modules"]:
            answers[name] = read(request["modules"][name])
            needs = answers[name].get("Ok", {}).get("depends_on", []) if request["follows"] else []
            queue += (re.split(r"[^\w-]", need["spec"].strip())[0] for need in needs)
    return answers


def addresses(spec: _specs.Spec) -> dict[str, Any]:
    pkg, source = spec.package, spec.package.versions.get(spec.version, {})
    is_archive = pkg.has_code and source.get("checksum")
    urls = [source.get("url") or pkg.url_for_version(spec.version)] if is_archive or "url" in source else []
    for other in list(getattr(pkg, "urls", ()))[1:] if is_archive else ():
        urls.append(_specs.ask("url", other, pkg.url_version(spec.version), tuple(map(str, pkg.versions))))
    return {"urls": list(filter(None, urls)), "git": getattr(pkg, "git", None), "has_code": bool(pkg.has_code)}


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        request.update(json.load(file), path=sys.argv[1])
    sys.path += request["roots"]
    platform.machine = lambda: str(request["cpu"])
    signal.signal(signal.SIGALRM, give_up)
    # A few recipes reach past the API, for names that it has too.
    for name in ("util", "util.environment", "util.executable", "install_test"):
        sys.modules[f"spack.{name}"] = package
    vars(spack).update(util=package)
    vars(package).update(environment=package, executable=package)
    # What a recipe or its commands print must not get into the answer.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    _specs.nodes += (_specs.Spec().resolve(index, node) for index, node in enumerate(request["graph"]["nodes"]))
    answer: dict[str, Any]
    try:
        if request["task"] == "read":
            answer = {"Ok": read_all()}
        elif request["task"] == "releases":
            signal.alarm(MOST_SECONDS)
            answer = {"Ok": _releases.read()}
        elif request["task"] == "addresses":
            answer = {"Ok": [addresses(_specs.nodes[index]) for index in request["indexes"]]}
        else:
            answer = {"Ok": _build.build(_specs.nodes[request["index"]])}
    except (Exception, SystemExit) as error:
        if not isinstance(error, _files.SpackError):
            traceback.print_exc()
        answer = {"Err": describe(error)}
    answers.write(json.dumps(answer))
    answers.close()


main()
