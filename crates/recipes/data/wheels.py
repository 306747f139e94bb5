"""The part of the %pyproject macros that must run in the build's own Python."""

from __future__ import annotations

import compileall
import configparser
import fnmatch
import os
import re
import sys
import zipfile
from pathlib import Path

LAUNCHER = """#!{python}
import sys
from {module} import {root}
if __name__ == "__main__":
    sys.exit({function}())
"""


def requires() -> None:
    """Print what building the project needs, as far as its pyproject.toml says."""
    needs = ["setuptools"]
    project = Path("pyproject.toml")
    if project.exists() and sys.version_info >= (3, 11):
        import tomllib

        needs = tomllib.loads(project.read_text("utf-8")).get("build-system", {}).get("requires", needs)
    for need in ["pip", *needs]:
        # A need under a marker may not apply here; pip says so if it does and is missing.
        if ";" not in need:
            name = re.split(r"[^\w.-]", need, maxsplit=1)[0]
            print(f"python3dist({re.sub(r'[-_.]+', '-', name).lower()})")


def install(wheel_directory: str, listing: str, prefix: str, purelib: str, platlib: str) -> None:
    """Unpack each wheel into the build root, and list what that made."""
    root = Path(os.environ["RPM_BUILD_ROOT"])
    before = set(root.rglob("*"))
    for path in sorted(Path(wheel_directory).glob("*.whl")):
        with zipfile.ZipFile(path) as wheel:
            places = {"purelib": purelib, "platlib": platlib, "data": prefix}
            places.update(scripts=f"{prefix}/bin", headers=f"{prefix}/include")
            install_wheel(wheel, {kind: root / place.lstrip("/") for kind, place in places.items()})
    sites = [root / site.lstrip("/") for site in {purelib, platlib}]
    for site in filter(Path.is_dir, sites):
        compileall.compile_dir(site, ddir=f"/{site.relative_to(root)}", quiet=1)
    lines = []
    for path in sorted(set(root.rglob("*")) - before):
        top = next((path.relative_to(site).parts for site in sites if site in path.parents), ())
        if top or not path.is_dir():
            # A lone module's byte code is in a __pycache__ that all packages share.
            owner = "".join(top[1:2] if top[:1] == ("__pycache__",) else top[:1])
            lines.append(f"{owner}\t{'%dir ' if path.is_dir() else ''}\t/{path.relative_to(root)}\n")
    Path(listing).write_text("".join(lines), "utf-8")


def install_wheel(wheel: zipfile.ZipFile, places: dict[str, Path]) -> None:
    info = next(name for name in wheel.namelist() if name.endswith(".dist-info/WHEEL")).rpartition("/")[0]
    site = places["purelib" if b"root-is-purelib: true" in wheel.read(f"{info}/WHEEL").lower() else "platlib"]
    for member in wheel.infolist():
        parts, data = member.filename.split("/"), wheel.read(member)
        # Without RECORD, pip leaves a package that rpm owns alone.
        if member.is_dir() or member.filename == f"{info}/RECORD":
            continue
        kind = parts[1] if parts[0].endswith(".data") else ""
        if kind == "scripts":
            data = re.sub(rb"\A#!pythonw?", b"#!" + os.fsencode(sys.executable), data)
        target = places[kind].joinpath(*parts[2:]) if kind else site.joinpath(*parts)
        write(target, data, is_executable=kind == "scripts" or member.external_attr >> 16 & 0o100 != 0)
    write(site / info / "INSTALLER", b"rpm\n", is_executable=False)

    entry_points = configparser.ConfigParser(delimiters="=", interpolation=None)
    entry_points.optionxform = str  # type: ignore[assignment,method-assign]
    entry_points.read(site / info / "entry_points.txt", "utf-8")
    for group in {"console_scripts", "gui_scripts"}.intersection(entry_points.sections()):
        for name, reference in entry_points[group].items():
            module, _, function = reference.split("[")[0].strip().partition(":")
            text = LAUNCHER.format(python=sys.executable, module=module, root=function.split(".")[0], function=function)
            write(places["scripts"] / name, text.encode(), is_executable=True)


def write(path: Path, data: bytes, *, is_executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    path.chmod(0o755 if is_executable else 0o644)


def select(listing: str, output: str, wanted: str) -> None:
    """Write the %files lines for the modules that match `wanted`, and for the metadata."""
    patterns = [word.strip("'\"") for word in wanted.split()]
    lines, modules = [], set()
    for row in Path(listing).read_text("utf-8").splitlines():
        owner, directive, path = row.split("\t")
        module = owner.split(".")[0]
        if owner.endswith(".dist-info"):
            if not directive and re.search(r"\.dist-info/(licenses/|LICEN[CS]E|COPYING)", path):
                directive = "%license "
        elif module and any(fnmatch.fnmatchcase(module, pattern) for pattern in patterns):
            modules.add(module)
        elif directive or owner or "+auto" not in patterns:
            continue
        quoted = path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
        lines.append(f'{directive}"{quoted}"\n')
    for pattern in patterns:
        if pattern != "+auto" and not fnmatch.filter(modules, pattern):
            sys.exit(f"%pyproject_save_files: no installed module matches {pattern}")
    Path(output).write_text("".join(lines), "utf-8")
    Path(f"{output}.modules").write_text(" ".join(sorted(modules)), "utf-8")


if __name__ == "__main__":
    action, *arguments = sys.argv[1:]
    if action == "requires":
        requires()
    elif action == "install":
        install(*arguments)
    else:
        select(*arguments)
