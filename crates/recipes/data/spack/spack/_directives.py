"""Records what a recipe's class body declares. hoist gives the records their meaning."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from types import SimpleNamespace
from typing import Any, Callable, Iterator

pending: list[dict[str, Any]] = []
pending_callbacks: list[tuple[str, str, Any, Any]] = []
conditions: list[Any] = []
defaults: list[dict[str, Any]] = []


def texts(*specs: Any) -> list[str] | None:
    """The specs that must all hold, or None if one is the constant False."""
    return None if any(spec is False for spec in specs) else [str(spec) for spec in specs if spec and spec is not True]


def directive(describe: Callable[..., dict[str, Any]]) -> Callable[..., Any]:
    def record(*arguments: Any, **options: Any) -> dict[str, Any]:
        options = {key: value for given in (*defaults, options) for key, value in given.items()}
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals["__name__"] == __name__:
            frame = frame.f_back
        entry = describe(*arguments, **options)
        entry.update(kind=describe.__name__, file=frame.f_code.co_filename, line=frame.f_lineno)
        entry["when"] = texts(*conditions, entry.get("when"))
        if entry["when"] is not None:
            pending.append(entry)
        return entry

    return record


def source(options: dict[str, Any]) -> dict[str, Any]:
    sums = [options.get(key) for key in ("sha256", "sha512", "sha384", "sha224", "sha1", "md5", "checksum")]
    words = {key: str(options[key]) for key in ("url", "git", "tag", "branch", "commit") if options.get(key)}
    other = next((key for key in ("svn", "hg", "cvs", "go") if key in options), None)
    expands, submodules = bool(options.get("expand", True)), bool(options.get("submodules"))
    return dict(words, checksum=next(filter(None, sums), None), expand=expands, submodules=submodules, other=other)


@directive
def version(ver: Any, checksum: str | None = None, **options: Any) -> dict[str, Any]:
    marks = {key: bool(options.get(key)) for key in ("preferred", "deprecated")}
    return dict(marks, name=str(ver), source=source({"checksum": checksum, **options}))


@directive
def depends_on(spec: Any, when: Any = None, type: Any = ("build", "link"), patches: Any = None) -> dict[str, Any]:
    listed = patches if isinstance(patches, (list, tuple)) else [patches] if patches else []
    entries = [patch(item) if isinstance(item, str) else item for item in listed]
    if entries:
        pending[:] = [entry for entry in pending if not any(entry is own for own in entries)]
    types = list(all_deptypes) if type == "all" else [type] if isinstance(type, str) else list(type)
    return {"spec": str(spec), "when": when, "types": types, "patches": [e for e in entries if e["when"] is not None]}


def extends(spec: str, when: Any = None, type: Any = None, patches: Any = None) -> None:
    given = {key: value for key, value in {"when": when, "type": type, "patches": patches}.items() if value is not None}
    usual = {} if any("type" in options for options in defaults) else {"type": ("build", "run")}
    entry = depends_on(spec, **{**usual, **given})
    entry["extends"] = True
    if "".join(itertools.takewhile(lambda mark: mark not in "@+~ ", spec)) == "python":
        depends_on("python-venv", **{**given, "type": ("build", "run"), "patches": None})["is_implied"] = True


@directive
def conflicts(conflict_spec: Any, when: Any = None, msg: str | None = None) -> dict[str, Any]:
    return {"specs": [str(conflict_spec)], "when": when, "message": msg}


@directive
def requires(*specs: Any, policy: str = "one_of", when: Any = None, msg: str | None = None) -> dict[str, Any]:
    return {"specs": list(map(str, specs)), "is_exclusive": policy == "one_of", "when": when, "message": msg}


@directive
def provides(*specs: Any, when: Any = None) -> dict[str, Any]:
    return {"specs": list(map(str, specs)), "when": when}


@directive
def patch(
    url_or_filename: str, level: int = 1, when: Any = None, working_dir: str = ".", **options: Any
) -> dict[str, Any]:
    more = {key: options.get(key) for key in ("sha256", "archive_sha256")}
    reverse = bool(options.get("reverse"))
    return dict(more, path=str(url_or_filename), level=level, when=when, directory=working_dir, reverse=reverse)


@directive
def resource(when: Any = None, destination: str = "", placement: Any = None, **options: Any) -> dict[str, Any]:
    return {"when": when, "destination": destination, "placement": placement, "source": source(options)}


@directive
def license(license_identifier: str, checked_by: Any = None, when: Any = None) -> dict[str, Any]:
    return {"specs": [license_identifier], "when": when}


def ignored(*arguments: Any, **options: Any) -> None:
    """For what has no bearing on a build."""


def conditional(*values: Any, when: Any = None) -> list[Any]:
    return [SimpleNamespace(value=value, when=when) for value in values]


def flatten(values: Any) -> Iterator[tuple[Any, list[str] | None]]:
    for value in values:
        if isinstance(value, list):
            yield from flatten(value)
        else:
            yield (value.value, texts(value.when)) if isinstance(value, SimpleNamespace) else (value, [])


class disjoint_sets:
    """Sets of values, of which a spec takes from one alone."""

    def __init__(self, *sets: Any) -> None:
        self.sets, self.default = [list(one) for one in sets], "none"
        self.feature_values = tuple(value for one in self.sets for value, _ in flatten(one))
        self.allow_empty_set()

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain(*self.sets)

    def with_default(self, default: str) -> disjoint_sets:
        self.default = default
        return self

    def with_error(self, message: str) -> disjoint_sets:
        return self

    def with_non_feature_values(self, *values: str) -> disjoint_sets:
        self.feature_values = tuple(value for value in self.feature_values if value not in values)
        return self

    def allow_empty_set(self) -> disjoint_sets:
        self.prohibit_empty_set().sets.append(["none"])
        return self

    def prohibit_empty_set(self) -> disjoint_sets:
        self.sets = [one for one in self.sets if one != ["none"]]
        return self


def any_combination_of(*values: Any) -> disjoint_sets:
    return disjoint_sets(values)


def auto_or_any_combination_of(*values: Any) -> disjoint_sets:
    return disjoint_sets(("auto",), values).with_default("auto").with_non_feature_values("auto")


def word(value: Any) -> str:
    return str(value).lower() if str(value).lower() in ("true", "false") else str(value)


@directive
def variant(
    name: str, default: Any = None, description: str = "", values: Any = None, multi: Any = None, **options: Any
) -> dict[str, Any]:
    sets = []
    if isinstance(values, disjoint_sets):
        default, multi, sets = values.default, True, [[word(value) for value, _ in flatten(s)] for s in values.sets]
    if values is None and word(default) in ("true", "false"):
        values = (True, False)
    is_open = values is None or values == "*" or callable(values)
    listed = [] if is_open else [(value, when) for value, when in flatten(values) if when is not None]
    usual = default if isinstance(default, (tuple, list)) else str(default).split(",") if multi else [default]
    return {
        "name": name,
        "when": options.get("when"),
        "default": [word(value).strip() for value in usual],
        "values": None if is_open else [(word(value), when) for value, when in listed],
        "sets": sets,
        "is_multi": bool(multi),
        "is_sticky": bool(options.get("sticky")),
        "_values": values if isinstance(values, disjoint_sets) else tuple(value for value, _ in listed),
    }


def build_system(*values: Any, **options: Any) -> None:
    variant("build_system", values=values, default=options.get("default") or next(flatten(values))[0], multi=False)


@contextlib.contextmanager
def default_args(**options: Any) -> Iterator[None]:
    defaults.append(options)
    yield
    defaults.pop()


class Multimethod:
    """The first definition whose spec holds; else the plain one, or the base class's."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain
        self.cases: list[tuple[Any, Any]] = []

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.__name__ = owner, name

    def __call__(self, instance: Any, *arguments: Any, **options: Any) -> Any:
        holds = (
            method for specs, method in self.cases if specs is not None and all(map(instance.spec.satisfies, specs))
        )
        method = next(holds, self.plain)
        inherited = None if method else getattr(super(self.owner, instance), self.__name__, None)
        if not method and not inherited and self.__name__ == "patch":
            return None
        if not method and not inherited:
            raise AttributeError(f"no definition of {self.__name__} is for {instance.spec}")
        return inherited(*arguments, **options) if inherited else method(instance, *arguments, **options)

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else functools.partial(self, instance)


class when:
    def __init__(self, condition: Any) -> None:
        self.condition = condition

    def __enter__(self) -> None:
        conditions.append(self.condition)

    def __exit__(self, *error: object) -> None:
        conditions.pop()

    def __call__(self, method: Any) -> Multimethod:
        earlier = sys._getframe(1).f_locals.get(method.__name__)
        chosen = earlier if isinstance(earlier, Multimethod) else Multimethod(earlier)
        chosen.__name__ = method.__name__
        chosen.cases.append((texts(self.condition), method))
        return chosen


def callback(moment: str, phase: str, when: Any = None) -> Callable[[Any], Any]:
    def record(function: Any) -> Any:
        pending_callbacks.append((moment, phase, when, function))
        return function

    return record


class Declaring(type):
    """Gives each class the directives and callbacks of its own body."""

    def __init__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> None:
        super().__init__(name, bases, body)
        cls._callbacks, pending_callbacks[:] = pending_callbacks[:], []
        # A builder may be defined inside a package's body, whose directives it must leave.
        if hasattr(cls, "declared"):
            cls._directives, pending[:] = pending[:], []

    def inherited(cls, what: str) -> list[Any]:
        return [entry for base in reversed(cls.__mro__) for entry in vars(base).get(what, [])]


all_deptypes = ("build", "link", "run", "test")
run_before, run_after = functools.partial(callback, "before"), functools.partial(callback, "after")
