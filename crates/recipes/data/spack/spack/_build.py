"""Builds one package, in the environment that its dependencies give it."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from ._commands import EnvironmentModifications, Executable, MakeExecutable
from ._directives import run_after
from ._files import SpackError, dedupe, filter_file, find, is_system_path, mkdirp, set_executable
from ._packages import ModuleChangePropagator, create_builder
from ._specs import FLAGS, Spec, request

# For each language: the attribute of its compiler, its flags, and its variables.
LANGUAGES = {
    "c": ("cc", "cflags", ["CC"]),
    "cxx": ("cxx", "cxxflags", ["CXX"]),
    "fortran": ("fortran", "fflags", ["FC", "F77"]),
}
# The caller's own arguments come first, so that its own headers and libraries win.
WRAPPER = """#!/bin/sh
case "$*" in -v | -V | --version | -dump* | -print-*) exec {real} "$@" ;; esac
for word; do
  case $word in -c | -S | -E | -M | -MM | -r) exec {real} {flags} "$@" {compiling} ;; esac
done
exec {real} {flags} "$@" {compiling} {linking}
"""
wrapped: dict[str, str] = {}


def determine_number_of_jobs(parallel: bool = False, **options: Any) -> int:
    return int(request["jobs"]) if parallel else 1


def existing(specs: list[Spec], *names: str) -> list[str]:
    paths = (os.path.join(spec.prefix, name) for spec in specs if not is_system_path(spec.prefix) for name in names)
    return list(filter(os.path.isdir, paths))


def needed_to_build(spec: Spec) -> list[Spec]:
    """Dependencies come before their dependents."""
    reached = (own for direct in spec.dependencies() for own in direct.traverse(deptype=("link", "run")))
    return sorted(set(reached), key=lambda own: own.index)


def get_cmake_prefix_path(pkg: Any) -> list[str]:
    specs = sorted(
        dedupe(pkg.spec.dependencies(deptype="build") + pkg.spec.traverse(False, "link")), key=lambda own: own.external
    )
    return dedupe(str(path) for own in specs for path in own.package.cmake_prefix_paths if not is_system_path(path))


def library_directories(specs: list[Spec]) -> list[str]:
    directories = []
    for spec in (spec for spec in specs if not is_system_path(spec.prefix)):
        try:
            directories += spec.libs.directories
        except (SpackError, RuntimeError):
            print(f"==> {spec.name} names no libraries", file=sys.stderr)
        directories += existing([spec], "lib", "lib64")
    return [path for path in dedupe(directories) if not is_system_path(path) and "stubs" not in path.split("/")]


def set_globals(spec: Spec) -> None:
    module, jobs = ModuleChangePropagator(spec.package), determine_number_of_jobs(spec.package.parallel)
    module.make_jobs, module.prefix, module.dso_suffix = jobs, spec.prefix, "so"
    module.configure = Executable("./configure")
    for name in ("make", "gmake", "ninja"):
        setattr(module, name, MakeExecutable(name.replace("gmake", "make"), jobs=jobs))
    for language, (_, _, variables) in LANGUAGES.items():
        for compiler in spec.dependencies(virtuals=language):
            for name in variables:
                path = request["wrappers"] / compiler.package.compiler_wrapper_link_paths[language]
                setattr(module, f"spack_{name.lower()}", str(path))
    for dependency in needed_to_build(spec):
        dependency.package.setup_dependent_package(module, spec)


def wrap_compilers(spec: Spec, env: EnvironmentModifications) -> None:
    handler, injected, arguments = spec.package.flag_handler, {}, {}
    for name in FLAGS:
        injected[name], exported, arguments[name] = (own or [] for own in handler(name, spec.compiler_flags[name][:]))
        if exported:
            env.set(name.upper(), " ".join(exported))
    spec.package.flags_to_build_system_args(arguments)
    if not spec.compiler:
        return
    linked = spec.traverse(False, "link")
    directories = library_directories(linked)
    linking = [*injected["ldflags"], *(f"-L{path}" for path in directories)]
    # A stub serves the linker, and must never be found at run time.
    for path in existing(linked, "lib/stubs", "lib64/stubs"):
        linking += [f"-L{path}", f"-Wl,-rpath-link,{path}"]
    linking += [f"-Wl,-rpath,{path}" for path in (spec.prefix.lib, spec.prefix.lib64, *directories)]
    linking += ["-Wl,--disable-new-dtags", *injected["ldlibs"]]
    for language, (attribute, flags, variables) in LANGUAGES.items():
        for compiler in (own.package for own in spec.dependencies(virtuals=language)):
            real, path = (
                getattr(compiler, attribute),
                request["wrappers"] / compiler.compiler_wrapper_link_paths[language],
            )
            compiling = [f"-I{include}" for include in existing(linked, "include")]
            words = {
                "real": [real],
                "flags": injected["cppflags"] + injected[flags],
                "compiling": compiling,
                "linking": linking,
            }
            mkdirp(path.parent)
            path.write_text(WRAPPER.format(**{key: " ".join(map(shlex.quote, own)) for key, own in words.items()}))
            set_executable(path)
            wrapped[str(path)] = real
            # Makefiles often call a compiler by its name.
            for name in {"c": ["cc"], "cxx": ["c++"], "fortran": ["f77", "f90", "f95"]}[language]:
                if not (path.parent / name).exists():
                    (path.parent / name).symlink_to(path.name)
            env.prepend_path("PATH", path.parent)
            for name in variables:
                env.set(name, path)
                env.set(f"SPACK_{name}", real)


def filter_compiler_wrappers(*files: str, after: str = "install", relative_root: str = "", **options: Any) -> None:
    def put_real_compilers(owner: Any) -> None:
        for path in find(os.path.join(owner.prefix, relative_root or ""), files, options.get("recursive", False)):
            for wrapper in sorted(wrapped, key=len, reverse=True) if not os.path.islink(path) else ():
                filter_file(wrapper, wrapped[wrapper], path, string=True)

    run_after(after)(put_real_compilers)


def add_run_environment(spec: Spec, env: EnvironmentModifications) -> None:
    for dependency in spec.traverse(False, ("link", "run"), "post"):
        dependency.package.setup_dependent_run_environment(env, spec)
    spec.package.setup_run_environment(env)


def build_environment(spec: Spec) -> EnvironmentModifications:
    env, needed = EnvironmentModifications(), needed_to_build(spec)
    runnable = {own for direct in spec.dependencies(deptype="build") for own in direct.traverse(deptype="run")}
    for dependency in sorted(needed, key=lambda own: not own.external):
        for path in existing([dependency], "lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"):
            env.prepend_path("PKG_CONFIG_PATH", path)
        if dependency in runnable and not dependency.extra_attributes["compilers"]:
            for path in existing([dependency], "bin"):
                env.prepend_path("PATH", path)
            add_run_environment(dependency, env)
    env.set_path("CMAKE_PREFIX_PATH", get_cmake_prefix_path(spec.package))
    wrap_compilers(spec, env)
    for dependency in needed:
        if not dependency.extra_attributes["compilers"]:
            create_builder(dependency.package).setup_dependent_build_environment(env, spec)
    return env


def build(spec: Spec) -> list[tuple[str, str, str, str]]:
    """Gives what loading the module must do."""
    request["wrappers"] = Path(request["stage"]["path"], "wrappers")
    for own in (*needed_to_build(spec), spec):
        set_globals(own)
    pkg, builder = spec.package, create_builder(spec.package)
    os.chdir(pkg.stage.source_path)
    build_environment(spec).apply_modifications()
    own_changes = EnvironmentModifications()
    builder.setup_build_environment(own_changes)
    if "HOIST_SHARING" in os.environ:
        own_changes.prepend_path("PATH", os.environ["HOIST_SHARING"])
    own_changes.apply_modifications()
    for patch in request["patches"]:
        options = ["-s", "--batch", "-p", patch["level"], "-i", patch["path"], "-d", patch["directory"]]
        Executable("patch")(*options, "-R" if patch["reverse"] else "-N")
    if callable(getattr(pkg, "patch", None)):
        pkg.patch()

    def call_back(moment: str, phase: str) -> None:
        for owner in (builder, pkg):
            for own_moment, own_phase, when, function in type(owner).inherited("_callbacks"):
                if (own_moment, own_phase) == (moment, phase) and (when is None or spec.satisfies(when)):
                    function(owner)

    for phase in builder.phases:
        print(f"==> {spec.name}: {phase}", file=sys.stderr, flush=True)
        os.chdir(pkg.stage.source_path)
        call_back("before", phase)
        getattr(builder, phase)(pkg, spec, spec.prefix)
        call_back("after", phase)
    for path in (*pkg.sanity_check_is_file, *pkg.sanity_check_is_dir):
        if not os.path.exists(os.path.join(spec.prefix, path)):
            raise SpackError(f"the recipe expects {path}, which was not installed")
    if builder.phases and not os.listdir(spec.prefix):
        raise SpackError("nothing was installed")

    env = EnvironmentModifications()
    # An external has no module to do this.
    for external in (own for own in spec.dependencies(deptype=("link", "run")) if own.external):
        for name, paths in (
            ("PATH", existing([external], "bin")),
            ("LD_LIBRARY_PATH", existing([external], "lib", "lib64")),
        ):
            for path in paths:
                env.append_path(name, path)
        if not is_system_path(external.prefix):
            external.package.setup_run_environment(env)
    add_run_environment(spec, env)
    return env.changes
