"""The names of Spack's package API. One that hoist lacks fails when it is used."""

from __future__ import annotations

import functools
import os
import shutil
import sys
import typing
from types import SimpleNamespace
from typing import Any

from . import _build, _commands, _directives, _files, _packages, _specs


class Missing:
    def __init__(self, name: str) -> None:
        self.missing = name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(f"hoist lacks Spack's `{self.missing}`")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self()


def say(*words: Any, **options: Any) -> None:
    print("==>", *words, file=sys.stderr, flush=True)


def die(*words: Any) -> None:
    raise _files.SpackError(" ".join(map(str, words)))


def on_package_attributes(**wanted: Any) -> Any:
    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def guarded(owner: Any, *arguments: Any, **options: Any) -> None:
            if all(getattr(getattr(owner, "pkg", owner), name, None) == value for name, value in wanted.items()):
                method(owner, *arguments, **options)

        return guarded

    return decorate


def has_shebang(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def _named(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


_API: dict[str, Any] = {
    **_named(typing, "Dict Iterable List Optional Tuple"),
    **_named(os, "makedirs mkdir readlink remove removedirs rename symlink"),
    **_named(shutil, "move rmtree"),
    **_named(
        _directives, "all_deptypes any_combination_of auto_or_any_combination_of build_system conditional conflicts"
    ),
    **_named(_directives, "default_args depends_on disjoint_sets extends license patch provides requires resource"),
    **_named(_directives, "run_after run_before variant version when"),
    **_named(_specs, "Prefix Spec Version"),
    **_named(_files, "FileFilter FileList HeaderList LibraryList NoLibrariesError SpackError ancestor copy copy_tree"),
    **_named(
        _files, "dedupe filter_file find find_first find_headers find_libraries find_system_libraries force_remove"
    ),
    **_named(_files, "force_symlink is_exe is_system_path join_path keep_modification_time mkdirp safe_remove touch"),
    **_named(_files, "remove_directory_contents remove_linked_tree set_executable set_install_permissions working_dir"),
    **_named(_commands, "EnvironmentModifications Executable MakeExecutable ProcessError set_env which which_string"),
    **_named(_packages, "BaseBuilder Builder GenericBuilder ModuleChangePropagator Package PackageBase classproperty"),
    **_named(_packages, "build_system_flags create_builder env_flags inject_flags register_builder"),
    **_named(_build, "determine_number_of_jobs filter_compiler_wrappers get_cmake_prefix_path"),
    **_named(sys.modules[__name__], "has_shebang on_package_attributes"),
    **{
        name: type(name, (_files.SpackError,), {})
        for name in "CompilerError InstallError NoHeadersError SkipTest".split()
    },
    **dict.fromkeys("apply_macos_rpath_fixups can_splice execute_install_time_tests".split(), _directives.ignored),
    **dict.fromkeys("cache_extra_test_sources maintainers redistribute".split(), _directives.ignored),
    **dict.fromkeys(("microarchitecture_flags", "microarchitecture_flags_from_target"), lambda *given, **named: ""),
    "BuilderWithDefaults": _packages.Builder,
    "ClassProperty": _packages.classproperty,
    "bash_completion_path": lambda root: os.path.join(root, "share/bash-completion/completions"),
    "can_access": lambda path: os.access(path, os.R_OK | os.W_OK),
    "cd": os.chdir,
    "compiler_spec": lambda spec: spec.compiler,
    "env": os.environ,
    "filter_system_paths": lambda paths: [path for path in paths if not _files.is_system_path(path)],
    "find_all_headers": lambda root: _files.find_headers("*", root, recursive=True),
    "fish_completion_path": lambda root: os.path.join(root, "share/fish/vendor_completions.d"),
    "get_effective_jobs": lambda jobs, parallel=True, **options: jobs if parallel else 1,
    "host_platform": lambda: type("Platform", (str,), {"name": "linux", "default_os": _specs.request["graph"]["os"]})(
        "linux"
    ),
    "install": _files.copy,
    "install_tree": _files.copy_tree,
    "join_url": lambda base, *parts, **options: "/".join([base.rstrip("/"), *(part.strip("/") for part in parts)]),
    "kernel_version": lambda: _specs.Version(os.uname().release.split("-")[0].rstrip("+")),
    "library_extensions": ["so", "a"],
    "memoized": functools.lru_cache(maxsize=None),
    "path_contains_subdirectory": lambda path, root: os.path.join(path, "").startswith(os.path.join(root, "")),
    "pwd": os.getcwd,
    "shared_library_suffix": lambda spec: "so",
    "static_library_suffix": lambda spec: "a",
    "substitute_version_in_url": lambda url, version: _specs.ask("url", url, str(version), ()),
    "tty": SimpleNamespace(debug=_directives.ignored, info=say, msg=say, warn=say, error=say, die=die),
    "ver": _specs.Version,
    "windows_sfn": lambda path: path,
    "zsh_completion_path": lambda root: os.path.join(root, "share/zsh/site-functions"),
}
_LACKING = """CompilerPropertyDetector HKEY LC_ID_DYLIB LinkTree MachO WindowsRegistryView change_sed_delimiter
check_outputs compare_output compare_output_file compile_c_and_execute delete_needed_from_elf delete_rpath
environment_modifications_for_specs find_all_libraries find_compilers find_required_file fix_darwin_install_name
get_elf_compat get_escaped_text_output get_path_args_from_module_line get_user install_test_root filter_shebang
libc_from_dynamic_linker macos_version make_package_test_rpath module_command parse_dynamic_linker parse_elf
sbang_install_path sbang_shebang_line spack_script test_part"""
_API.update({name: Missing(name) for name in _LACKING.split()})
globals().update(_API)
__all__ = list(_API)


def __getattr__(name: str) -> Missing:
    if name.startswith("_"):
        raise AttributeError(name)
    return Missing(name)
