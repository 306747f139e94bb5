"""Jobs on a tree of many files and on one large file, each at two sizes a factor of ten apart."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from pathlib import Path

import inputs
from downloads import CONTROL
from harness import THREADED_ZSTD, THREADS, Bench, Job

SPEC = """%global debug_package %{nil}
%global __os_install_post %{nil}
Name: data
Version: 1
Release: 1
Summary: s
License: MIT
Source: data.tar
%description
d
%prep
%setup -q -n data-1
%install
mkdir -p %{buildroot}/opt
mv share %{buildroot}/opt/data
%files
/opt/data
"""
# What packs the directory $1 into $0.
PEERS = {
    "tar": f"tar -I 'zstd -3 -T{THREADS}' -cf $0/peer.tar.zst -C \"$1\" .",
    "deb": f"cp -al \"$1\" files; mkdir files/DEBIAN; printf '{CONTROL}' >files/DEBIAN/control;"
    "dpkg-deb --root-owner-group -Zzstd -z3 -b files $0",
    "squashfs": 'mksquashfs "$1" $0/peer.sqfs -quiet -all-root -b 256K -comp zstd -Xcompression-level 3',
}


def many_files(count: int, top: Path) -> None:
    """Pieces of real source code, of 2 kB on average."""
    text, numbers = b"".join(map(Path.read_bytes, inputs.unpacked("sympy==1.13.3").rglob("*.py"))), random.Random(1)
    for index in range(count):
        path, start = top / f"share/{index // 100}/{index}.txt", numbers.randrange(len(text))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text[start : start + numbers.randrange(4096)])


def one_file(size: int, top: Path) -> None:
    """cuDNN's libraries over and over, too far apart for a compressor to see that."""
    libraries = sorted(inputs.unpacked(inputs.CUDNN).rglob("*.so.9"))
    (top / "share").mkdir(parents=True)
    with (top / "share/data").open("wb") as file:
        file.write(b"data")
        while file.tell() < size:
            file.writelines(map(Path.read_bytes, libraries))
        file.truncate(size)


SHAPES: dict[str, Callable[[Path], None]] = {
    "20000-files": functools.partial(many_files, 20_000),
    "200000-files": functools.partial(many_files, 200_000),
    "0.6-GiB-file": functools.partial(one_file, (6 << 30) // 10),
    "6-GiB-file": functools.partial(one_file, 6 << 30),
}


def jobs(bench: Bench) -> list[Job]:
    def tree(shape: str) -> Path:
        return inputs.directory(f"{shape}/data-1", SHAPES[shape])

    def pack(shape: str, form: str) -> Job:
        ours = f'{bench.program} build "$1" --license MIT --to {form} -o $0'
        return Job(
            f"{shape}-to-{form}",
            1,
            lambda: bench.script(PEERS[form], tree(shape)),
            lambda: bench.script(ours, tree(shape)),
        )

    def through_spec(shape: str) -> Job:
        spec = bench.work / "data.spec"

        def sources() -> Path:
            spec.write_text(SPEC)
            if not (tree(shape).parent / "data.tar").exists():
                bench.run(["tar", "-C", str(tree(shape).parent), "-cf", f"{tree(shape).parent}/data.tar", "data-1"])
            return tree(shape).parent

        return Job(
            f"{shape}-spec",
            1,
            lambda: bench.rpmbuild(spec, sources(), THREADED_ZSTD, is_tuned=True),
            lambda: bench.cold(spec, sources()),
        )

    return [job for shape in SHAPES for job in (*(pack(shape, form) for form in PEERS), through_spec(shape))]
