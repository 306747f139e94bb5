"""The base classes of packages and builders, and the choice of a package's builder."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from types import SimpleNamespace
from typing import Any, Callable

from . import _specs
from ._directives import Declaring, build_system, ignored
from ._specs import Version, request

builders: dict[str, Any] = {}


class classproperty:
    def __init__(self, getter: Any) -> None:
        self.getter = getter

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.getter(owner)

    def __class_getitem__(cls, item: Any) -> Any:
        return cls


class Forward:
    """A property that an instance may override."""

    def __init__(self, getter: Callable[[Any], Any]) -> None:
        self.getter = getter

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self.getter(instance)


def inject_flags(*arguments: Any) -> tuple[Any, Any, Any]:
    return arguments[-1], None, None


def env_flags(*arguments: Any) -> tuple[Any, Any, Any]:
    return None, arguments[-1], None


def build_system_flags(*arguments: Any) -> tuple[Any, Any, Any]:
    return None, None, arguments[-1]


def compiler_of(spec: Any) -> Any:
    """The older view of a package's compilers as one object."""
    found = {own: next(iter(spec.dependencies(virtuals=own)), None) for own in ("c", "cxx", "fortran")}
    packages = {language: own.package for language, own in found.items() if own}
    main = next(iter(packages.values()))
    view = dict(name=main.spec.name, version=main.spec.version, spec=main.spec, prefix=main.spec.prefix)
    for short, language, attribute in (("cc", "c", "cc"), ("cxx", "cxx", "cxx"), ("fc", "fortran", "fortran")):
        path = getattr(packages.get(language), attribute, None)
        for name in (short, "f77") if short == "fc" else (short,):
            view.update({name: path, f"{name}_pic_flag": main.pic_flag, f"{name}_rpath_arg": main.rpath_arg})
    view.update({name: getattr(main, name, None) for name in ("openmp_flag", "linker_arg", "opt_flags", "debug_flags")})

    def flag(language: str, standard: str) -> Any:
        return property(lambda _: packages.get(language, main).standard_flag(language=language, standard=standard))

    standards = {"c": ("99", "11", "17", "23"), "cxx": ("98", "11", "14", "17", "20", "23")}
    view.update(
        {f"{language}{year}_flag": flag(language, year) for language in standards for year in standards[language]}
    )
    return type("Compiler", (), view)()


class PackageBase(metaclass=Declaring):
    has_code, parallel, manual_download, run_tests, extendable, license_required = (
        True,
        True,
        False,
        False,
        False,
        False,
    )
    homepage = list_url = None
    sanity_check_is_file: list[str] = []
    sanity_check_is_dir: list[str] = []
    tags: list[str] = []
    flag_handler = inject_flags
    inject_flags, env_flags, build_system_flags = inject_flags, env_flags, build_system_flags
    setup_run_environment = setup_dependent_run_environment = setup_dependent_package = ignored

    def __init__(self, spec: Any) -> None:
        self.spec = spec

    name = classproperty(lambda cls: cls.__module__.split(".")[-2].lstrip("_").replace("_", "-"))
    module = classproperty(lambda cls: sys.modules[cls.__module__])
    package_dir = classproperty(lambda cls: os.path.dirname(cls.module.__file__))
    versions = classproperty(lambda cls: {Version(own["name"]): own["source"] for own in cls.declared("version")})
    prefix = home = Forward(lambda self: self.spec.prefix)
    version = Forward(lambda self: self.spec.version)
    stage = Forward(lambda self: SimpleNamespace(**request["stage"]))
    compiler = Forward(lambda self: compiler_of(self.spec))
    builder = Forward(lambda self: create_builder(self))  # type: ignore[has-type]
    cmake_prefix_paths = Forward(lambda self: [self.prefix])
    is_extension = Forward(lambda self: self.extendee_spec is not None)
    extendee_spec = Forward(lambda self: next(filter(self.extends, self.spec.dependencies()), None))

    @classmethod
    def declared(cls, kind: str) -> list[Any]:
        return [entry for entry in cls.inherited("_directives") if entry["kind"] == kind]

    def __getitem__(self, name: str) -> Any:
        return self.spec[name].package

    def extends(self, spec: Any) -> bool:
        return any(own.get("extends") and spec.satisfies(own["spec"]) for own in self.declared("depends_on"))

    @classmethod
    def has_variant(cls, name: str) -> bool:
        return any(entry["name"] == name for entry in cls.declared("variant"))

    def get_variant(self, name: str) -> Any:
        own = [
            one
            for one in self.declared("variant")
            if one["name"] == name and all(map(self.spec.satisfies, one["when"]))
        ]
        return SimpleNamespace(name=name, values=own[-1]["_values"], default=",".join(own[-1]["default"]))

    def url_version(self, version: Any) -> str:
        return str(version)

    def url_for_version(self, version: Any) -> str | None:
        """That of the nearest version that has one, unless the class has a later one, with this version put in."""
        stated = {own: source["url"] for own, source in self.versions.items() if "url" in source}
        usual = getattr(self, "url", None) or next(iter(getattr(self, "urls", ())), None)
        nearest = [own for own in sorted(stated) if own > version] or sorted(stated, reverse=True)
        model = stated.get(version) or usual or (stated[nearest[0]] if nearest else None)
        if version in stated or not model:
            return model
        return str(_specs.ask("url", model, self.url_version(version), tuple(map(str, self.versions))))

    def flags_to_build_system_args(self, flags: dict[str, list[str]]) -> None:
        if any(flags.values()):
            raise NotImplementedError("this build system takes no compiler flags as arguments")


class BaseBuilder(metaclass=Declaring):
    phases: tuple[str, ...] = ()
    package_methods = package_long_methods = package_attributes = ()
    archive_files: list[str] = []
    setup_build_environment = setup_dependent_build_environment = ignored

    def __init__(self, pkg: Any) -> None:
        self.pkg = pkg

    spec = Forward(lambda self: self.pkg.spec)
    prefix = Forward(lambda self: self.pkg.prefix)
    stage = Forward(lambda self: self.pkg.stage)


class Builder(BaseBuilder):
    pass


def register_builder(name: str) -> Callable[[Any], Any]:
    def register(cls: Any) -> Any:
        builders[name], cls.build_system = cls, name
        return cls

    return register


@register_builder("generic")
class GenericBuilder(Builder):
    phases = ("install",)

    def install(self, pkg: Any, spec: Any, prefix: Any) -> None:
        raise NotImplementedError(f"{pkg.name} has no install method")


class Package(PackageBase):
    build_system_class, default_buildsystem = "Package", "generic"
    build_system("generic")


@functools.lru_cache(maxsize=None)
def create_builder(pkg: Any) -> Any:
    system = pkg.spec.variants.get("build_system")
    usual = builders[system.value if system else getattr(pkg, "default_buildsystem", "generic")]
    for base in type(pkg).__mro__:
        own = getattr(sys.modules[base.__module__], usual.__name__, None)
        if own and ".packages." in own.__module__:
            return own(pkg)

    # The package holds the builder's methods. Each is looked up there, and falls back to the usual builder's.
    def usual_member(name: str) -> Any:
        return getattr(super(type(builder), builder), name)

    names = (*usual.package_methods, *usual.package_long_methods, *usual.package_attributes)
    names += ("setup_build_environment", "setup_dependent_build_environment")
    phases = tuple(getattr(pkg, "phases", usual.phases))
    fallback: dict[str, Any] = {name: Forward(lambda _, name=name: usual_member(name)) for name in names}  # type: ignore[misc]
    adapter: dict[str, Any] = {name: Forward(lambda _, name=name: getattr(pkg, name)) for name in names}  # type: ignore[misc]
    for name in {*phases, *usual.phases}:
        fallback[name] = lambda self, spec, prefix, name=name: usual_member(name)(self, spec, prefix)
        adapter[name] = lambda _, pkg, spec, prefix, name=name: getattr(pkg, name)(spec, prefix)
    bases = (type(pkg), type("Fallback", (), fallback))
    pkg.__class__ = Declaring(type(pkg).__name__, bases, {"__module__": type(pkg).__module__})
    builder = Declaring(usual.__name__, (usual,), {**adapter, "phases": phases, "__module__": usual.__module__})(pkg)
    return builder


def package_class(module_name: str) -> Any:
    module = importlib.import_module(module_name)
    name = module_name.split(".")[-2].replace("_", "")
    for key, value in vars(module).items():
        if key.lower().lstrip("_") == name and isinstance(value, type) and value.__module__ == module_name:
            return value
    raise NameError(f"the recipe has no class named like its directory, such as {name.capitalize()}")


class HostCompiler(Package):
    """Stands for a compiler of which the repositories have no recipe."""

    pic_flag, rpath_arg, linker_arg, openmp_flag = "-fPIC", "-Wl,-rpath,", "-Wl,", "-fopenmp"
    cc = Forward(lambda self: self.spec.extra_attributes["compilers"].get("c"))
    cxx = Forward(lambda self: self.spec.extra_attributes["compilers"].get("cxx"))
    fortran = Forward(lambda self: self.spec.extra_attributes["compilers"].get("fortran"))
    compiler_wrapper_link_paths = {"c": "cc", "cxx": "c++", "fortran": "fc"}


@functools.lru_cache(maxsize=None)
def package_of(index: int) -> Any:
    spec = _specs.nodes[index]
    package = (package_class(spec.node["module"]) if spec.node["module"] else HostCompiler)(spec)
    create_builder(package)
    return package


class ModuleChangePropagator:
    """Sets a global in the module of a package and in those of its base classes."""

    def __init__(self, package: Any) -> None:
        names = {cls.__module__ for cls in (*type(package).__mro__, *type(create_builder(package)).__mro__)}
        vars(self)["modules"] = [
            package.module,
            *(sys.modules[name] for name in names if name.startswith("spack_repo.")),
        ]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.modules[0], name)

    def __setattr__(self, name: str, value: Any) -> None:
        for module in self.modules:
            setattr(module, name, value)

    propagate_changes_to_mro = ignored
