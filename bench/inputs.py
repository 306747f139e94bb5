"""Real inputs for the benchmarks, laid out from wheels on the index that pip is set up to use."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

DIRECTORY = Path(os.environ.get("PAYLOADS", Path.home() / ".cache/gpu-payloads"))
CUDNN_TOP = "cudnn-linux-x86_64-9.6.0.74_cuda12-archive"
CUDNN = "nvidia-cudnn-cu12==9.6.0.74"
SCIENCE = ["astropy==7.0.1", "matplotlib==3.10.1", "numpy==2.2.4", "pandas==2.2.3", "scikit-learn==1.6.1"]
SCIENCE += ["scipy==1.15.2", "statsmodels==0.14.4", "sympy==1.13.3"]


def wheel(requirement: str) -> Path:
    wheels = DIRECTORY / "wheels"
    name, version = requirement.split("==")

    def downloaded() -> list[Path]:
        found = wheels.glob(f"{name.replace('-', '_')}-{version}-*.whl")
        return [path for path in found if path.stem.endswith(("x86_64", "any"))]

    if not downloaded():
        platforms = [f"--platform={tag}_x86_64" for tag in ("manylinux2014", "manylinux_2_27", "manylinux_2_28")]
        download = ["download", "-q", "--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--dest={wheels}"]
        subprocess.run([sys.executable, "-m", "pip", *download, *platforms, requirement], check=True)
    return downloaded()[0]


def unpack_wheel(requirement: str, into: Path) -> None:
    with zipfile.ZipFile(wheel(requirement)) as opened:
        opened.extractall(into)


def directory(name: str, fill: Callable[[Path], None]) -> Path:
    """Make it unless it exists."""
    path = DIRECTORY / "unpacked" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DIRECTORY) as work:
            fill(Path(work, "partial"))
            Path(work, "partial").rename(path)
    return path


def unpacked(requirement: str) -> Path:
    return directory(requirement, lambda top: unpack_wheel(requirement, top))


def archive(path: Path, top: str, compressor: str, fill: Callable[[Path], None]) -> Path:
    """Make the archive unless it exists, and give its directory."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DIRECTORY) as work:
            fill(Path(work, top))
            steady = ["--sort=name", "--owner=0", "--group=0", "--mtime=2024-11-22"]
            subprocess.run(["tar", *steady, "-I", compressor, "-cf", "archive", top], cwd=work, check=True)
            Path(work, "archive").rename(path)
    return path.parent


def fill_cudnn(top: Path) -> None:
    """The wheel has the archive's libraries under other names. Empty archives stand in for the static ones."""
    wheel, lib, include = top.with_name("wheel"), top / "lib", top / "include"
    unpack_wheel(CUDNN, wheel)
    lib.mkdir(parents=True)
    include.mkdir()
    next(wheel.glob("*.dist-info/License.txt")).rename(top / "LICENSE")
    for header in wheel.glob("nvidia/cudnn/include/*_v9.h"):
        header.rename(include / header.name)
        (include / header.name.replace("_v9", "")).symlink_to(header.name)
    for library in wheel.glob("nvidia/cudnn/lib/*.so.9"):
        name = library.name.removesuffix(".so.9")
        library.rename(lib / f"{name}.so.9.6.0")
        (lib / f"{name}.so.9").symlink_to(f"{name}.so.9.6.0")
        (lib / f"{name}.so").symlink_to(f"{name}.so.9")
        (lib / f"{name}_static_v9.a").write_bytes(b"!<arch>\n")
        (lib / f"{name}_static.a").symlink_to(f"{name}_static_v9.a")


def cudnn() -> Path:
    return archive(DIRECTORY / f"{CUDNN_TOP}.tar.xz", CUDNN_TOP, "xz -1 -T2 --block-size=24MiB", fill_cudnn)


def cudnn_one_block() -> Path:
    return archive(DIRECTORY / "1block" / f"{CUDNN_TOP}.tar.xz", CUDNN_TOP, "xz -1 -T1", fill_cudnn)


def many_files() -> Path:
    def fill(top: Path) -> None:
        for requirement in SCIENCE:
            unpack_wheel(requirement, top)
        for library in top.rglob("*.so*"):
            library.chmod(0o755)

    return archive(DIRECTORY / "science-1.tar.gz", "science-1", "gzip -n", fill)


def split_spec(count: int) -> str:
    """A spec that deals the files of `many_files` out to this many packages."""
    head = "".join(f"%global {name} %{{nil}}\n" for name in ("debug_package", "__os_install_post"))
    head += "Name: part\nVersion: 1\nRelease: 1\nSummary: s\nLicense: BSD\nSource: science-1.tar.gz\n%description\nd\n"
    deal = f"""awk '{{ print "\\"/opt/" $0 "\\"" >(NR %% {count} ".list") }}'"""
    head += "%prep\n%setup -q -n science-1\n%install\ncp -a . %{buildroot}/opt\n"
    head += f"(cd %{{buildroot}}/opt; find * -type f | sort) | {deal}\n"
    part = "%package {0}\nSummary: Part {0}\nRequires: part-0\n%description {0}\nSome files.\n%files {0} -f {0}.list\n"
    return head + "".join(part.format(number) for number in range(count))
